"""Scoring a model on a folder of Parquet files, from counts that each task sends back."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearnet.auto.answers import plain_input
from nearnet.auto.assessment import (
    MOST_ROWS,
    Evaluation,
    assess,
    find_target,
    permutation_importance,
)
from nearnet.auto.sharded_answers import Queries, plan_job
from nearnet.base.errors import NearnetError, notice
from nearnet.base.types import Array
from nearnet.base.workers import HERE, Workers
from nearnet.evaluation.scores import log_losses, scores_from, wilson
from nearnet.evaluation.splits import fingerprints
from nearnet.outofcore.folder import Batch, File, check_label_count, run_watched
from nearnet.tables.frames import as_text, match_names
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import Source
from nearnet.tables.parse.spelling import UNSEEN, Lookup
from nearnet.tables.phrases import quoted
from nearnet.tables.schema.targets import match_labels
from nearnet.tabular.model import TableModel

# AUC ranks rows against each other, so it needs their probabilities in one place.
KEPT_PROBABILITIES = 2**21


class _Marks(NamedTuple):
    """How some rows fared. Labels stay text until all are known."""

    counts: pl.DataFrame  # for each label and predicted class: rows, and their summed loss
    seen: int
    kept: pl.DataFrame  # for sampled rows: row, id, label, probabilities, and perhaps features


def evaluate_folder(
    model: Any,
    source: Source,
    target: str | int | None = None,
    options: Options | None = None,
    workers: Workers = HERE,
    *,
    study: bool = False,
    date_order: str | None = None,
) -> Evaluation:
    """Like `evaluate`. In a large table, only a sample of the rows is listed and gives the AUC."""
    queries, listing, workers = plan_job(model, source, options or Options(), date_order, workers)
    target, is_table = find_target(model, listing.head, target), isinstance(model, TableModel)
    wanted = [model.fitted_.id_column] if is_table and model.fitted_.id_column else []
    id_column = next(iter(match_names(listing.folder.names, wanted).values()), None)
    share = KEPT_PROBABILITIES / len(model.classes_) / listing.folder.rows
    studied = MOST_ROWS / listing.folder.rows if study and is_table else 0
    marker = _Marker(queries, target, id_column, share, studied)
    counts, seen, kept = _pooled(run_watched(workers, "Scoring", marker.mark, listing.groups))

    labels, codes = match_labels(counts["label"], model.classes_, counts["rows"].to_numpy())
    if codes.max() < 0:
        raise NearnetError(f"column {quoted(target)} has no labels to score against")
    coded = counts.with_columns(truth=codes).filter(codes >= 0)
    confusion = np.zeros((len(labels), len(labels)), np.int64)
    *cells, sizes = coded["truth", "predicted", "rows"].to_numpy().T
    np.add.at(confusion, tuple(cells), sizes)
    kept = kept.join(coded["label", "truth"].unique(), "label").sort("row")
    rows, truth = int(confusion.sum()), kept["truth"].to_numpy()
    if kept.height < rows:
        notice(f"AUC, and any report's charts, come from {kept.height:,} of the {rows:,} rows")
    names = kept["id" if id_column else "row"].to_numpy()
    result = assess(model, target, labels, names, truth, kept["probabilities"].to_numpy())
    aucs = [one.auc for one in result.scores.per_class]
    loss, interval = float(coded["loss"].sum()) / rows, wilson(confusion.trace() / rows, rows)
    importance = result.importance
    if studied and (chosen := kept.drop_nulls("features")).height:
        trial = model, chosen["features"].to_numpy(), chosen["truth"].to_numpy()
        importance = permutation_importance([trial])
    return replace(
        result,
        scores=scores_from(confusion, result.labels, loss, aucs, interval),
        importance=importance,
        seen=min(seen, rows) if is_table else None,
        id_column=id_column,
    )


@dataclass(frozen=True)
class _Marker:
    """Keeps a `share` of the rows, and the features of a `studied` share, by their numbers."""

    queries: Queries
    target: str
    id_column: str | None
    share: float
    studied: float

    def mark(self, files: list[File]) -> _Marks:
        return _pooled(map(self._mark_step, self.queries.steps(files)))

    def _mark_step(self, step: list[Batch]) -> _Marks:
        model, seen = self.queries.model, 0
        with self.queries.joined(step) as frame:
            labels = as_text(frame[self.target]).fill_null("")
            truth = Lookup([str(label) for label in model.classes_]).codes(labels)
            if isinstance(model, TableModel):
                features = model.fitted_.encoding.apply(typed := model.schema_.replay(frame))
                chances = model.fitted_.predictor.probabilities(features, model.n_jobs)
                predicted, seen = model.decide(chances), model.fitted_.count_seen(typed, truth)
            else:
                chances = model.predict_proba(plain_input(model, frame))
                predicted = chances.argmax(axis=1)
        losses = log_losses(np.where(truth == UNSEEN, len(model.classes_), truth), chances)
        counts = pl.DataFrame({"label": labels, "predicted": predicted, "loss": losses})
        rows = step[0].first + 1 + np.arange(frame.height)
        draws = _draws(rows)
        kept = pl.DataFrame({"row": rows, "label": labels, "probabilities": chances})
        if self.id_column:
            kept = kept.with_columns(id=as_text(frame[self.id_column]).fill_null(""))
        if self.studied:
            is_studied = draws < self.studied
            studied = pl.DataFrame({"row": rows[is_studied], "features": features[is_studied]})
            kept = kept.join(studied, "row", "left", maintain_order="left")
        counts = counts.with_columns(rows=pl.lit(1, pl.Int64))
        return _Marks(_summed([counts]), seen, kept.filter(draws < self.share))


def _draws(rows: Array) -> Array:
    """Give each row number its own chance figure, from 0 to just under 1."""
    return np.asarray((fingerprints(rows[:, np.newaxis]) >> 11) / 2**53)


def _summed(counts: list[pl.DataFrame]) -> pl.DataFrame:
    summed = pl.concat(counts).group_by("label", "predicted").sum().sort("label", "predicted")
    check_label_count(summed["label"].unique())
    return summed


def _pooled(all_marks: Iterable[_Marks]) -> _Marks:
    counts: list[pl.DataFrame] = []
    seen, kept = 0, []
    for marks in all_marks:
        counts = [_summed([*counts, marks.counts])]
        seen += marks.seen
        kept.append(marks.kept)
    return _Marks(counts[0], seen, pl.concat(kept))
