"""What does the model rely on, and in which direction?"""

from collections.abc import Iterator, Sequence

import numpy as np

from nearnet.auto.importance import Importance
from nearnet.evaluation.scores import Scores
from nearnet.report import charts, listings
from nearnet.report.sections.section import Section, Subject
from nearnet.tabular.text.words import words_by_class

MOST_EFFECTS, MOST_CLASSES_DRAWN = 6, 6
_TEXTS_READ = 20_000


def sections(subject: Subject) -> Iterator[Section]:
    ranked = sorted(subject.evaluation.importance, key=lambda one: -one.harm)
    if not ranked:
        return
    yield Section(
        "Columns that matter",
        "How much worse the model does when one column is shuffled, give or take a standard error. "
        "Columns that repeat each other can each look unimportant, and reliance is not cause.",
        listings.column_importance(ranked),
    )
    yield from _effects(subject, [one for one in ranked if one.harm > 0.02 * ranked[0].harm])
    yield from _words(subject)


def _effects(subject: Subject, leading: Sequence[Importance]) -> Iterator[Section]:
    if (inspector := subject.inspector) is None:
        return
    effects = [effect for one in leading[:MOST_EFFECTS] if (effect := inspector.effect(one.column))]
    if not effects:
        return
    labels, scores = subject.evaluation.labels, subject.evaluation.scores
    if not isinstance(scores, Scores):
        curves, answer = {"": 0}, f"predicted {subject.evaluation.target}"
    elif scores.positive is not None:
        curves, answer = {"": labels.index(scores.positive)}, f'probability of "{scores.positive}"'
    else:
        moves = sum(np.ptp(effect.answers, axis=0) for effect in effects)
        codes = np.sort(np.argsort(-moves)[:MOST_CLASSES_DRAWN]).tolist()
        which = "each class" if len(codes) == len(labels) else "the classes that move most"
        curves, answer = {labels[code]: code for code in codes}, f"probability of {which}"
    yield Section(
        "Effect of each leading column",
        f"The mean {answer} as one column changes, while the others keep their usual spread of "
        "values (partial dependence).",
        chart=charts.effect_curves(effects, curves, are_shares=isinstance(scores, Scores)),
    )


def _words(subject: Subject) -> Iterator[Section]:
    state, evaluation = subject.model.state, subject.evaluation
    if state is None or evaluation.cells is None or not state.schema.textual:
        return
    texts = state.schema.replay(evaluation.cells[:_TEXTS_READ], check=False).texts
    names = evaluation.labels or ["lower", "higher"]
    for place, column in enumerate(state.schema.textual):
        words = words_by_class(state.encoding, place, texts[:, place])
        rows = [[name, ", ".join(own)] for name, own in zip(names, words, strict=False) if own]
        if rows:
            yield Section(
                f"Most predictive words in {column.name}",
                "The words of the scored rows that, on their own, speak most for each answer.",
                listings.Listing([evaluation.target, "Words"], rows, names=2),
            )
