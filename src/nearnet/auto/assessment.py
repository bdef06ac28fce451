"""What `nearnet evaluate` does: score a fitted model on labelled rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearnet.auto.adapter import Adapter, Answered, TableAdapter, adapt
from nearnet.auto.importance import MOST_ROWS, FittedFold, Importance, permutation_importance
from nearnet.auto.queries import AnswerCounts, Chunk, QueryReader, naming_files, open_queries
from nearnet.auto.scoring import WEIGHS_THE_ROWS, read_weights, scorer_for
from nearnet.auto.sources import is_folder, is_path, working
from nearnet.base.errors import NearnetError, notice
from nearnet.base.types import Array, Data
from nearnet.base.workers import Workers
from nearnet.evaluation.splits import fingerprints
from nearnet.outofcore.folder import is_parquet, sample_size
from nearnet.tables.frames import as_text, find_column, match_name, match_names
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import stack
from nearnet.tables.phrases import listed, quoted
from nearnet.tables.schema.targets import choose_target

# AUC ranks rows against each other, so it needs their answers in one place.
KEPT_ANSWERS = 2**21


@dataclass(frozen=True)
class Evaluation:
    """A model's answers for rows whose target is known, and their `scores`.

    For classes, `truth` and `predicted` are places in `labels`, and the scores are `Scores`. For
    numbers there are no labels or probabilities, but `bounds` and `RegressionScores`.

    `row_ids` are 1-based row numbers, or the values of `id_column`. `seen` counts the rows that
    equal a training row in features and target; it is None if the model cannot tell. `cells` holds
    the rows themselves, if `study` was asked for.
    """

    model: Any
    target: str
    labels: list[str]
    row_ids: Array
    truth: Array
    predicted: Array
    probabilities: Array
    scores: Any
    bounds: Array | None = None
    weights: Array | None = None
    importance: tuple[Importance, ...] = ()
    seen: int | None = None
    id_column: str | None = None
    cells: pl.DataFrame | None = None


def assess(
    model: Any,
    target: str,
    labels: list[str],
    row_ids: Array,
    truth: Array,
    answers: Array,
    bounds: Array | None = None,
    weights: Array | None = None,
    **more: Any,
) -> Evaluation:
    """Score `answers`, deciding as the model does. `more` may be the `groups` or `totals`."""
    adapter = adapt(model)
    answered = Answered(answers, adapter.decide(answers), bounds)
    scores = scorer_for(adapter).score(labels, truth, answered, weights=weights, **more)
    by_row = row_ids, truth, answered.predicted, answers if labels else answers[:, :0]
    return Evaluation(adapter.model, target, labels, *by_row, scores, bounds, weights)


def evaluate(
    model: Any,
    frame: Data,
    target: str | int | None = None,
    study: bool = False,
    *,
    weight: str | int | None = None,
    coverage: float | None = None,
    rename: Mapping[str, str] | None = None,
    options: Options | None = None,
    date_order: str | None = None,
    workers: Workers | None = None,
) -> Evaluation:
    """Score a model, or the path of one, on a frame, a file or a folder that has the target.

    Rows without a target are skipped. The others count by the column `weight`, which is by default
    the one of training, if the table has it. With `study`, a table model's columns are also ranked.
    Every row of a large folder is counted, but only a sample is listed and gives the AUC.
    """
    adapter, options = adapt(model, coverage), options or Options()
    if coverage is not None and (adapter.classes is not None or adapter.state is None):
        raise NearnetError("`coverage=` is for the intervals of a table model of numbers")
    if adapter.classes is not None:
        named = (str(name) for name in (target, adapter.target) if name is not None)
        options = replace(options, text=(*options.text, *named))
    reader = QueryReader(adapter, options, date_order, adapter.outputs, rename or {})
    in_parts = is_folder(frame) or (workers is not None and is_path(frame) and is_parquet(frame))
    with working(workers, 1) as pool:
        sharing = pool if in_parts else workers
        queries = open_queries(reader, frame, sharing, in_parts=in_parts, needs="Parquet files")
        names, weight = queries.head.columns, _find_weight(adapter, queries.head.columns, weight)
        target = find_target(adapter, queries.head.drop(filter(None, [weight])), target)
        id_column = match_name(names, adapter.id_column)
        most = sample_size(len(names)) if study else KEPT_ANSWERS // reader.outputs
        columns = names if study else [target, *filter(None, [id_column, weight])]
        chunk_scorer = _ChunkScorer(
            adapter, target, weight, columns, most / max(most, queries.rows)
        )
        whole = _pooled(queries.map("Scoring", chunk_scorer.score))
        whole.counts.report(adapter, queries.drift)

        (labels, kept, truth), totals = scorer_for(adapter).resolve(
            whole.tally, whole.cells[target]
        )
        if not len(kept):
            raise NearnetError(f"column {quoted(target)} has no labels to score against")
        cells, (answers, _, bounds, _) = whole.cells[kept], whole.answered.take(kept)
        ids = as_text(cells[id_column]).fill_null("").to_numpy() if id_column else whole.rows[kept]
        weights = None if weight is None else read_weights(weight, cells)
        result = assess(
            adapter, target, labels, ids, truth, answers, bounds, weights, totals=totals
        )
        if len(kept) < (rows := result.scores.rows):
            what = "AUC" if labels else "the intervals"
            notice(f"{what}, and any report's charts, come from {len(kept):,} of the {rows:,} rows")
        return replace(
            result,
            importance=_importance(adapter, cells, truth) if study else (),
            seen=min(whole.seen, rows) if adapter.state else None,
            id_column=id_column,
            cells=cells if study else None,
        )


def _find_weight(model: Adapter, names: list[str], wanted: str | int | None) -> str | None:
    if wanted is not None:
        return find_column(names, wanted)
    in_training = (name for name, why in model.schema.dropped.items() if why == WEIGHS_THE_ROWS)
    if found := match_name(names, next(in_training, None)):
        notice(f"weighing the rows by {quoted(found)}, as in training")
    return found


def find_target(model: Adapter, frame: pl.DataFrame, wanted: str | int | None) -> str:
    """Return the column asked for, or the one named in training, or else the one left over."""
    if wanted is not None:
        return find_column(frame.columns, wanted)
    if found := match_name(frame.columns, model.target):
        return found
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


class _PartialResult(NamedTuple):
    """The result for part of a table: sums over all its rows, then a sample with row numbers."""

    tally: Any
    counts: AnswerCounts
    seen: int
    rows: Array
    cells: pl.DataFrame
    answered: Answered


@dataclass(frozen=True)
class _ChunkScorer:
    """Counts every row, and keeps these `columns` of a `share` of them."""

    model: Adapter
    target: str
    weight: str | None
    columns: list[str]
    share: float

    def score(self, chunks: Iterable[Chunk]) -> _PartialResult:
        return _pooled(map(self._score_chunk, chunks))

    def _score_chunk(self, chunk: Chunk) -> _PartialResult:
        model, frame, scorer = self.model, chunk.frame, scorer_for(self.model)
        with naming_files(chunk.files):
            answered = model.answer(typed := model.read(frame), held_out=True)
            weights = None if self.weight is None else read_weights(self.weight, frame)
        tally = scorer.tally(column := frame[self.target], answered, weights)
        seen = model.state.count_seen(typed, scorer.targets(column)) if model.state else 0
        rows = chunk.first + 1 + np.arange(frame.height)
        # Drawn by number, the sample is the same however the rows are shared among tasks.
        kept = np.flatnonzero(fingerprints(rows[:, np.newaxis]) >> 11 < self.share * 2**53)
        sample = rows[kept], frame[kept, self.columns], answered.take(kept)
        return _PartialResult(tally, AnswerCounts.of(model, typed, answered), seen, *sample)


def _pooled(partials: Iterable[_PartialResult]) -> _PartialResult:
    tally, counts, parts = None, AnswerCounts(), []
    for one in partials:
        tally, counts = one.tally if tally is None else tally + one.tally, counts + one.counts
        parts.append(one[2:])
    seen, rows, cells, answered = zip(*parts, strict=True)
    sample = np.hstack(rows), stack(list(cells)), Answered.joined(answered)
    return _PartialResult(tally, counts, sum(seen), *sample)


def _importance(model: Adapter, cells: pl.DataFrame, truth: Array) -> tuple[Importance, ...]:
    if not isinstance(model, TableAdapter):
        return ()
    rows = np.sort(np.random.default_rng(0).permutation(len(truth))[:MOST_ROWS])
    typed = model.schema.replay(cells[rows], check=False)
    return permutation_importance([FittedFold(model, typed, truth[rows])])
