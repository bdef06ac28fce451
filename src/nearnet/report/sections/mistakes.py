"""What went wrong?"""

from collections.abc import Iterator, Sequence

import numpy as np

from nearnet.auto.holdout.suspects import Suspect
from nearnet.base.types import Array
from nearnet.evaluation.decisions import worst_in_turn
from nearnet.evaluation.scores import Scores, probability_of
from nearnet.report.listings import Listing
from nearnet.report.sections.section import Section, Subject
from nearnet.report.wording import percent
from nearnet.tables.phrases import amount
from nearnet.tabular.inspection.reasons import reasons

MOST_ROWS, MOST_CELLS = 15, 3
REASONS_HEADING = "Reasons"


def sections(subject: Subject) -> Iterator[Section]:
    if isinstance(subject.evaluation.scores, Scores):
        yield _confident_mistakes(subject)
    else:
        yield _largest_misses(subject)
    if subject.training and subject.training.suspects:
        yield _labels_to_check(subject, subject.training.suspects)


def _confident_mistakes(subject: Subject) -> Section:
    evaluation, title = subject.evaluation, "Most confident mistakes"
    labels, truth, predicted = evaluation.labels, evaluation.truth, evaluation.predicted
    confidences = probability_of(predicted, evaluation.probabilities)
    worst = worst_in_turn(np.flatnonzero(predicted != truth), truth, confidences, MOST_ROWS)
    if not len(worst):
        return Section(title, "The model got every scored row right.")
    rows = [
        [
            evaluation.row_ids[row],
            labels[truth[row]],
            labels[predicted[row]],
            percent(confidences[row]),
        ]
        for row in worst
    ]
    cells = _scored_cells(subject, worst, evaluation.probabilities[worst], predicted[worst])
    note = "Scored rows of each class that the model got wrong although it was sure."
    return _listed(subject, title, note, ["Predicted", "Confidence"], rows, cells)


def _largest_misses(subject: Subject) -> Section:
    evaluation = subject.evaluation
    truth, predicted = evaluation.truth, evaluation.predicted
    worst = np.argsort(-abs(truth - predicted), kind="stable")[:MOST_ROWS]
    rows = [[evaluation.row_ids[row], amount(truth[row]), amount(predicted[row])] for row in worst]
    cells = _scored_cells(subject, worst, predicted[worst, np.newaxis], None)
    note = "The scored rows whose predictions were furthest from the truth."
    return _listed(subject, "Largest misses", note, ["Predicted"], rows, cells)


def _labels_to_check(subject: Subject, suspects: Sequence[Suspect]) -> Section:
    rows = [[one.row, one.label, one.predicted, percent(one.confidence)] for one in suspects]
    cells = None
    if inspector := subject.inspector:
        cells = [
            reasons(
                inspector, None, one.typed, one.answers, MOST_CELLS, one.answers.argmax(axis=1)
            )[0]
            for one in suspects
        ]
    note = (
        "Training rows that look much more like another class than their own, even allowing for "
        "how common each class is. Some may be mislabelled, and some only unusual."
    )
    return _listed(subject, "Labels to check", note, ["Looks like", "Confidence"], rows, cells)


def _scored_cells(
    subject: Subject, rows: Array, answers: Array, outputs: Array | None
) -> list[Array] | None:
    if subject.inspector is None or subject.evaluation.cells is None:
        return None
    frame = subject.evaluation.cells[rows]
    typed = subject.model.schema.replay(frame, check=False)
    return list(reasons(subject.inspector, frame, typed, answers, MOST_CELLS, outputs))


def _listed(
    subject: Subject,
    title: str,
    note: str,
    headings: list[str],
    rows: Sequence[Sequence[object]],
    cells: list[Array] | None,
) -> Section:
    headings = [subject.id_column or "Row", subject.evaluation.target, *headings]
    lines = [[str(cell) for cell in row] for row in rows]
    if cells is not None:
        note += " The reasons are the cells that did most for (+) or against (-) the prediction."
        headings.append(REASONS_HEADING)
        lines = [
            [*line, "; ".join(filter(None, own))] for line, own in zip(lines, cells, strict=True)
        ]
    note += "" if subject.id_column else " Rows count from 1, without the header."
    return Section(title, note, Listing(headings, lines, names=len(headings)))
