"""How a fitted model does on labelled rows, and which columns it leans on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearnet.auto.answers import plain_input, schema_of
from nearnet.base.errors import NearnetError, notice
from nearnet.base.progress import track
from nearnet.base.types import Array, Data
from nearnet.evaluation.scores import Scores, log_losses, score
from nearnet.tables.frames import as_frame, as_text, find_column, match_names
from nearnet.tables.phrases import listed, quoted
from nearnet.tables.schema.targets import choose_target, match_labels
from nearnet.tabular.model import TableModel

# Importance predicts rows again for each column, so it shares this many among the columns.
PREDICTIONS = 100_000
MOST_COLUMNS = 1000
MOST_ROWS, MOST_SHUFFLES = 5000, 5

# A fitted model, encoded rows that it did not learn from, and their class codes.
Trial = tuple[TableModel, Array, Array]


@dataclass(frozen=True)
class Importance:
    """What shuffling one column costs. `spread` is the standard error of `accuracy_lost`."""

    column: str
    accuracy_lost: float
    spread: float
    log_loss_added: float


@dataclass(frozen=True)
class Evaluation:
    """A model's answers for labelled rows. `truth` and `predicted` are places in `labels`.

    `row_ids` are 1-based row numbers, or the values of `id_column`. `seen` counts the rows that
    equal a training row in features and label; it is None if the model cannot tell.
    """

    model: Any
    target: str
    labels: list[str]
    row_ids: Array
    truth: Array
    predicted: Array
    probabilities: Array
    scores: Scores
    importance: tuple[Importance, ...] = ()
    seen: int | None = None
    id_column: str | None = None


def assess(
    model: Any,
    target: str,
    labels: Iterable[Any],
    row_ids: Array,
    truth: Array,
    probabilities: Array,
    *,
    groups: Array | None = None,
    importance: Iterable[Importance] = (),
) -> Evaluation:
    """Score `probabilities`, choosing classes as the model does. See `score` for `groups`."""
    names, is_table = [str(label) for label in labels], isinstance(model, TableModel)
    predicted = model.decide(probabilities) if is_table else probabilities.argmax(axis=1)
    scores = score(truth, probabilities, names, predicted=predicted, groups=groups)
    answers = row_ids, truth, predicted, probabilities
    return Evaluation(model, target, names, *answers, scores, tuple(importance))


def evaluate(
    model: Any, frame: Data, target: str | int | None = None, study: bool = False
) -> Evaluation:
    """Score any fitted nearnet classifier on a table that has its columns and the labels.

    Rows without a label are skipped. With `study`, a `TableClassifier`'s columns are also ranked.
    """
    frame = as_frame(frame)
    target = find_target(model, frame, target)
    labels, codes = match_labels(frame[target], model.classes_)
    rows = np.flatnonzero(codes >= 0)
    if not len(rows):
        raise NearnetError(f"column {quoted(target)} has no labels to score against")
    truth = codes[rows]
    if not isinstance(model, TableModel):
        probabilities = model.predict_proba(plain_input(model, frame[rows]))
        return assess(model, target, labels, rows + 1, truth, probabilities)

    fitted, typed = model.fitted_, model.schema_.replay(frame)
    if len(rows) < len(codes):
        typed = typed.take(rows)
    features = fitted.encoding.apply(typed)
    probabilities = fitted.predictor.probabilities(features, model.n_jobs)
    named = match_names(frame.columns, filter(None, [fitted.id_column]))
    id_column = next(iter(named.values()), None)
    ids = as_text(frame[id_column]).fill_null("").to_numpy()[rows] if id_column else rows + 1
    return replace(
        assess(model, target, labels, ids, truth, probabilities),
        importance=permutation_importance([(model, features, truth)]) if study else (),
        seen=fitted.count_seen(typed, truth),
        id_column=id_column,
    )


def find_target(model: Any, frame: Any, wanted: str | int | None) -> str:
    """Return the column asked for, or the one named in training, or else the one left over."""
    schema, trained_on = schema_of(model), getattr(model, "target_", None)
    if wanted is not None:
        return find_column(frame.columns, wanted)
    if found := match_names(frame.columns, filter(None, [trained_on])):
        return next(iter(found.values()))
    taken = match_names(frame.columns, schema.names).values()
    spare = [name for name in frame.columns if name not in taken]
    if len(spare) == 1:
        notice(f"taking {quoted(spare[0])} as the target; --target chooses another column")
        return str(spare[0])
    if spare and not trained_on:
        return choose_target(frame.select(spare))
    raise NearnetError(
        f"the table has no column of labels{f' named {quoted(trained_on)}' * bool(trained_on)}; "
        + (f"choose among {listed(spare)} with --target" if spare else "`predict` needs none")
    )


def permutation_importance(trials: Sequence[Trial], seed: int = 0) -> tuple[Importance, ...]:
    """Shuffle each original column in turn, with all the features made from it, and rescore.

    The trials, such as the folds of a cross-validation, are pooled. Large ones are sampled.
    """
    width = max(len(model.schema_.columns) for model, _, _ in trials)
    if width > MOST_COLUMNS:
        notice(f"columns are not ranked where there are more than {MOST_COLUMNS:,}")
        return ()
    random = np.random.default_rng(seed)
    share = min(MOST_ROWS, PREDICTIONS // width) / sum(len(truth) for _, _, truth in trials)
    shuffles = int(np.clip(share, 1, MOST_SHUFFLES))
    harms: dict[str, list[Array]] = {}
    with track("Ranking the columns", width * len(trials)) as advance:
        for model, features, truth in trials:
            rows = random.permutation(len(truth))[: int(np.ceil(share * len(truth)))]
            donors = np.concatenate([random.permutation(len(truth))[rows] for _ in range(shuffles)])
            before = _faults(model, features[rows], truth[rows])
            rows = np.tile(rows, shuffles)
            for place, column in enumerate(model.schema_.numeric + model.schema_.categorical):
                own = np.flatnonzero(model.fitted_.encoding.sources == place)
                shuffled = features[rows]
                shuffled[:, own] = features[np.ix_(donors, own)]
                after = _faults(model, shuffled, truth[rows]).reshape(2, shuffles, -1)
                harms.setdefault(column.name, []).append(after.mean(axis=1) - before)
                advance(1)
    return tuple(_summarise(name, *np.hstack(parts)) for name, parts in harms.items())


def _faults(model: TableModel, features: Array, truth: Array) -> Array:
    """Return whether each row is wrong, above its log loss."""
    probabilities = model.fitted_.predictor.probabilities(features, model.n_jobs)
    return np.stack([model.decide(probabilities) != truth, log_losses(truth, probabilities)])


def _summarise(column: str, errors: Array, losses: Array) -> Importance:
    spread = errors.std() / np.sqrt(len(errors))
    return Importance(column, float(errors.mean()), float(spread), float(losses.mean()))
