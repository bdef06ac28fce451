"""What `nearnet evaluate` does: score a fitted model on labelled rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearnet.auto.adapter import Adapter, TableAdapter, adapt
from nearnet.auto.importance import MOST_ROWS, Importance, Trial, permutation_importance
from nearnet.auto.queries import Reading, Step, naming, open_queries
from nearnet.auto.sources import is_folder, is_path, working
from nearnet.base.errors import NearnetError, notice
from nearnet.base.types import Array, Data
from nearnet.base.workers import Workers
from nearnet.evaluation.scores import ClassTotals, Scores, log_losses, score
from nearnet.evaluation.splits import fingerprints
from nearnet.outofcore.folder import check_label_count, is_parquet, sample_size
from nearnet.tables.frames import as_text, find_column, match_names
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import stack
from nearnet.tables.parse.spelling import UNSEEN, Lookup
from nearnet.tables.phrases import listed, quoted
from nearnet.tables.schema.targets import choose_target, match_labels

# AUC ranks rows against each other, so it needs their answers in one place.
KEPT_ANSWERS = 2**21


@dataclass(frozen=True)
class Evaluation:
    """A model's answers for labelled rows. `truth` and `predicted` are places in `labels`.

    `row_ids` are 1-based row numbers, or the values of `id_column`. `seen` counts the rows that
    equal a training row in features and label; it is None if the model cannot tell. `cells` holds
    the rows themselves, where they were studied.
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
    cells: pl.DataFrame | None = None


def assess(
    model: Any,
    target: str,
    labels: Iterable[Any],
    row_ids: Array,
    truth: Array,
    answers: Array,
    *,
    groups: Array | None = None,
    totals: ClassTotals | None = None,
) -> Evaluation:
    """Score `answers`, deciding as the model does. See `score` for `groups` and `totals`."""
    adapter, names = adapt(model), [str(label) for label in labels]
    predicted = adapter.decide(answers)
    scores = score(truth, answers, names, predicted=predicted, groups=groups, totals=totals)
    return Evaluation(adapter.model, target, names, row_ids, truth, predicted, answers, scores)


def evaluate(
    model: Any,
    frame: Data,
    target: str | int | None = None,
    study: bool = False,
    *,
    options: Options | None = None,
    date_order: str | None = None,
    workers: Workers | None = None,
) -> Evaluation:
    """Score a model, or the path of one, on a frame, a file or a folder that has the labels.

    Rows without a label are skipped. With `study`, a table model's columns are also ranked. Every
    row of a large folder is counted, but only a sample is listed and gives the AUC.
    """
    adapter = adapt(model)
    reading = Reading(adapter, options or Options(), date_order, len(adapter.classes))
    in_parts = is_folder(frame) or (workers is not None and is_path(frame) and is_parquet(frame))
    with working(workers, 1) as pool:
        queries = open_queries(
            reading, frame, pool if in_parts else workers, in_parts=in_parts, needs="Parquet files"
        )
        names, target = queries.head.columns, find_target(adapter, queries.head, target)
        id_column = next(iter(match_names(names, filter(None, [adapter.id_column])).values()), None)
        most = sample_size(len(names)) if study else KEPT_ANSWERS // reading.outputs
        columns = names if study else [target, *filter(None, [id_column])]
        marker = _Marker(adapter, target, columns, most / max(most, queries.rows))
        marks = _pooled(queries.map("Scoring", marker.mark))

        labels, totals, truth = _count_labels(adapter, target, marks)
        kept = np.flatnonzero(truth >= 0)
        cells, truth = marks.cells[kept], truth[kept]
        ids = as_text(cells[id_column]).fill_null("").to_numpy() if id_column else marks.rows[kept]
        result = assess(adapter, target, labels, ids, truth, marks.answers[kept], totals=totals)
        if len(kept) < (rows := result.scores.rows):
            notice(f"AUC, and any report's charts, come from {len(kept):,} of the {rows:,} rows")
        return replace(
            result,
            importance=_importance(adapter, cells, truth) if study else (),
            seen=adapter.state and min(marks.seen, rows),
            id_column=id_column,
            cells=cells if study else None,
        )


def find_target(model: Adapter, frame: pl.DataFrame, wanted: str | int | None) -> str:
    """Return the column asked for, or the one named in training, or else the one left over."""
    if wanted is not None:
        return find_column(frame.columns, wanted)
    if found := match_names(frame.columns, filter(None, [model.target])):
        return next(iter(found.values()))
    taken = match_names(frame.columns, model.schema.names).values()
    spare = [name for name in frame.columns if name not in taken]
    if len(spare) == 1:
        notice(f"taking {quoted(spare[0])} as the target; `target=` chooses another column")
        return spare[0]
    if spare and not model.target:
        return choose_target(frame.select(spare))
    named = f" named {quoted(model.target)}" if model.target else ""
    advice = f"choose among {listed(spare)} with `target=`" if spare else "`predict` needs none"
    raise NearnetError(f"the table has no column of labels{named}; {advice}")


class _Marks(NamedTuple):
    """How some rows fared. Labels stay text until all are known."""

    counts: pl.DataFrame  # for each label and predicted class: rows, and their summed loss
    seen: int
    rows: Array  # the numbers of those that are kept
    cells: pl.DataFrame
    answers: Array


@dataclass(frozen=True)
class _Marker:
    """Counts every row, and keeps these `columns` of a `share` of them."""

    model: Adapter
    target: str
    columns: list[str]
    share: float

    def mark(self, steps: Iterable[Step]) -> _Marks:
        return _pooled(map(self._mark_step, steps))

    def _mark_step(self, step: Step) -> _Marks:
        model, frame = self.model, step.frame
        with naming(step.files):
            answers = model.answers(typed := model.read(frame))
        labels = as_text(frame[self.target]).fill_null("")
        truth = Lookup([str(label) for label in model.classes]).codes(labels)
        seen = model.state.count_seen(typed, truth) if model.state else 0
        losses = log_losses(np.where(truth == UNSEEN, len(model.classes), truth), answers)
        counts = pl.DataFrame({"label": labels, "predicted": model.decide(answers), "loss": losses})
        rows = step.first + 1 + np.arange(frame.height)
        # Drawn by number, the sample is the same however the rows are shared among tasks.
        kept = np.flatnonzero(fingerprints(rows[:, np.newaxis]) >> 11 < self.share * 2**53)
        counts = _summed([counts.with_columns(rows=pl.lit(1, pl.Int64))])
        return _Marks(counts, seen, rows[kept], frame[kept, self.columns], answers[kept])


def _summed(counts: list[pl.DataFrame]) -> pl.DataFrame:
    summed = pl.concat(counts).group_by("label", "predicted", maintain_order=True).sum()
    check_label_count(summed["label"].unique())
    return summed


def _pooled(all_marks: Iterable[_Marks]) -> _Marks:
    counts: list[pl.DataFrame] = []
    parts = []
    for marks in all_marks:
        counts = [_summed([*counts, marks.counts])]
        parts.append(marks[1:])
    seen, rows, cells, answers = zip(*parts, strict=True)
    return _Marks(counts[0], sum(seen), np.hstack(rows), stack(list(cells)), np.vstack(answers))


def _count_labels(model: Adapter, target: str, marks: _Marks) -> tuple[Array, ClassTotals, Array]:
    """Return all the labels, the totals of every row, and the codes of the rows that were kept."""
    counts = marks.counts
    labels, codes = match_labels(counts["label"], model.classes, counts["rows"].to_numpy())
    if codes.max() < 0:
        raise NearnetError(f"column {quoted(target)} has no labels to score against")
    coded = counts.with_columns(truth=codes).filter(codes >= 0)
    confusion = np.zeros((len(labels), len(labels)), np.int64)
    *cells, sizes = coded["truth", "predicted", "rows"].to_numpy().T
    np.add.at(confusion, tuple(cells), sizes)
    code_of = dict(zip(counts["label"], codes.tolist(), strict=True))
    truth = as_text(marks.cells[target]).fill_null("").replace_strict(code_of, default=-1)
    return labels, ClassTotals(confusion, confusion, float(coded["loss"].sum())), truth.to_numpy()


def _importance(model: Adapter, cells: pl.DataFrame, truth: Array) -> tuple[Importance, ...]:
    if not isinstance(model, TableAdapter):
        return ()
    rows = np.sort(np.random.default_rng(0).permutation(len(truth))[:MOST_ROWS])
    typed = model.schema.replay(cells[rows], check=False)
    return permutation_importance([Trial(model, typed, truth[rows])])
