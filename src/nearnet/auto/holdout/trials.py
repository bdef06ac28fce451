"""Scoring a recipe: fit copies of a model to some rows, and score them on the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl
from sklearn.base import clone

from nearnet.auto.adapter import Answered, TableAdapter
from nearnet.auto.assessment import Evaluation, assess
from nearnet.auto.holdout.suspects import Suspect
from nearnet.auto.importance import FittedFold, permutation_importance
from nearnet.auto.scoring import scorer_for
from nearnet.base.errors import NearnetError
from nearnet.base.progress import track
from nearnet.base.types import Array
from nearnet.evaluation.splits import runs_of
from nearnet.kernels.runtime.threads import parallel_map, thread_count
from nearnet.tabular.dataset import Table
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.estimator import TableEstimator

LAST_ROWS, SHUFFLED_ROWS = "the file's last rows", "shuffled rows"
# Up to this size, a fifth of the rows is too few to score on, and five fits are quick.
SMALL_TABLE = 2000


class Split(NamedTuple):
    """Rows to learn from and rows to score on, once or for each fold. `method` says which."""

    method: str
    folds: Sequence[tuple[Any, Any]]


class SplittableRows(Protocol):
    """The labelled rows of a table, in memory or on disk. Only splitting and fitting differ."""

    sample: Table  # all the rows, or as many as fit in memory
    duplicates: Array  # for each row of the sample, a number that equal rows share

    def __len__(self) -> int: ...

    def at_random(self) -> Split:
        """Hold out random rows, but never part of a group or of a set of duplicates."""

    def latest(self, method: str) -> Split | None:
        """Hold out the last fifth of the rows, if their order matters and enough rows are left."""

    def unordered(self) -> "SplittableRows":
        """Return the same rows, to be learned from as if their order meant nothing."""

    def read(self, rows: Any) -> Table:
        """Return some rows, with `groups` that join those which are not independent."""

    def names(self, positions: Array) -> Array:
        """Return what the rows at these places of the input are called."""

    def cells(self, positions: Array) -> pl.DataFrame | None:
        """Return these rows of the input, if it is at hand."""

    def fit(self, model: TableEstimator, rows: Any, deadline: Deadline) -> None:
        """Fit the model to some rows, with the class weights and threshold of the whole table."""

    def fit_all(self, model: TableEstimator, deadline: Deadline) -> tuple[Suspect, ...]:
        """Fit the model to every row, and list the labels that look wrong."""


class Scored(NamedTuple):
    """A split's outcome: the answers for the rows at `positions`, in order, and their score."""

    method: str
    evaluation: Evaluation
    positions: Array
    times: Array | None
    answered: Answered
    folds: list[FittedFold]

    def studied(self, rows: SplittableRows) -> Evaluation:
        importance = permutation_importance(self.folds)
        return replace(self.evaluation, importance=importance, cells=rows.cells(self.positions))

    def in_runs(self) -> "Scored":
        """Widen the intervals, since rows that are near in time are not independent."""
        assert self.times is not None
        old, runs = self.evaluation, runs_of(self.times, np.arange(len(self.times)))
        scorer, more = scorer_for(self.folds[0].model), {"groups": runs, "weights": old.weights}
        scores = scorer.score(old.labels, old.truth, self.answered, **more)
        return self._replace(evaluation=replace(old, scores=scores))


@dataclass
class Trials:
    """Fits copies of a model to parts of a table. The fits left share the time left."""

    deadline: Deadline
    fits_left: int

    def score(self, model: TableEstimator, rows: SplittableRows, split: Split) -> Scored:
        if min(len(known) for known, _ in split.folds) < 2:
            raise NearnetError(f"{len(rows):,} rows are too few both to learn and to score")

        def run(fold: tuple[Any, Any]) -> tuple[TableAdapter, Table]:
            copy = clone(model)
            copy.k = copy.k and min(copy.k, len(fold[0]))
            rows.fit(copy, fold[0], self.deadline.part(threads / max(threads + 1, self.fits_left)))
            self.fits_left -= 1
            advance(1)
            return TableAdapter(copy), rows.read(fold[1])

        # Small fits are mostly Python and tuning, so they gain more from running side by side.
        is_small = len(split.folds) > 1 and len(rows) <= SMALL_TABLE
        threads = thread_count(model.n_jobs) if is_small else 1
        with track("Scoring on unseen rows", len(split.folds)) as advance:
            fitted = parallel_map(run, split.folds, threads)
        order = np.argsort(np.concatenate([unseen.positions for _, unseen in fitted]))

        def joined(field: str) -> Any:
            parts = [getattr(unseen, field) for _, unseen in fitted]
            return None if parts[0] is None else np.concatenate(parts)[order]

        answered = Answered.joined([one.answer(unseen.typed) for one, unseen in fitted]).take(order)
        first, positions, units = fitted[0][0], joined("positions"), joined("groups")
        labels = [] if first.classes is None else [str(label) for label in first.classes]
        evaluation = assess(
            first,
            rows.sample.target,
            labels,
            rows.names(positions),
            joined("targets"),
            answered.answers,
            answered.bounds,
            joined("weights"),
            groups=units if len(np.unique(units)) < len(units) else None,
        )
        folds = [FittedFold(one, rest.typed, rest.targets) for one, rest in fitted]
        return Scored(split.method, evaluation, positions, joined("times"), answered, folds)
