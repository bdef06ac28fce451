"""Scoring a recipe: fit copies of a model to some rows, and score them on the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.base import clone

from nearnet.auto.adapter import TableAdapter
from nearnet.auto.assessment import Evaluation, assess
from nearnet.auto.holdout.suspects import Suspect
from nearnet.auto.importance import Trial, permutation_importance
from nearnet.base.errors import NearnetError
from nearnet.base.progress import track
from nearnet.base.types import Array
from nearnet.kernels.runtime.threads import parallel_map, thread_count
from nearnet.tabular.classifier import TableClassifier
from nearnet.tabular.dataset import Table
from nearnet.tabular.deadline import Deadline

# Up to this size, a fifth of the rows is too few to score on, and five fits are quick.
SMALL_TABLE = 2000


class Split(NamedTuple):
    """Rows to learn from and rows to score on, once or for each fold. `method` says which."""

    method: str
    folds: Sequence[tuple[Any, Any]]


class TrainingRows(Protocol):
    """The labelled rows of a table, in memory or on disk. Only splitting and fitting differ."""

    sample: Table  # all the rows, or as many as fit in memory
    duplicates: Array  # for each row of the sample, a number that equal rows share
    sizes: Array  # of the classes

    def __len__(self) -> int: ...

    def main_split(self) -> Split:
        """Return the split that gives the score, unless the order of the rows matters."""

    def last_rows(self) -> Split | None:
        """Return a split before the last rows, if the order of the rows matters."""

    def read(self, rows: Any) -> Table:
        """Return some rows, with `groups` that join those which are not independent."""

    def names(self, positions: Array) -> Array:
        """Return what the rows at these places of the input are called."""

    def fit(self, model: TableClassifier, rows: Any, deadline: Deadline) -> None:
        """Fit the model to some rows."""

    def fit_all(self, model: TableClassifier, deadline: Deadline) -> tuple[Suspect, ...]:
        """Fit the model to every row, and list the labels that look wrong."""


@dataclass
class Trials:
    """Fits copies of a model to parts of a table. The fits left share the time left."""

    model: TableClassifier
    deadline: Deadline
    fits_left: int

    def score(self, rows: TrainingRows, split: Split, study: bool = False) -> Evaluation:
        classes = rows.sample.task.classes
        positive = self.model.decision_rule(classes, rows.sizes).positive
        if min(len(known) for known, _ in split.folds) < 2:
            raise NearnetError(f"{len(rows):,} rows are too few both to learn and to score")

        def run(fold: tuple[Any, Any]) -> tuple[TableAdapter, Table]:
            model = clone(self.model)
            model.k = model.k and min(model.k, len(fold[0]))
            model.positive = None if positive is None else classes[positive]
            rows.fit(model, fold[0], self.deadline.part(min(1, threads / self.fits_left)))
            self.fits_left -= 1
            advance(1)
            return TableAdapter(model), rows.read(fold[1])

        # Small fits are mostly Python and tuning, so they gain more from running side by side.
        is_small = len(split.folds) > 1 and len(rows) <= SMALL_TABLE
        threads = thread_count(self.model.n_jobs) if is_small else 1
        with track("Scoring on unseen rows", len(split.folds)) as advance:
            fitted = parallel_map(run, split.folds, threads)
        trials = [Trial(model, unseen.typed, unseen.targets) for model, unseen in fitted]
        columns = [
            (unseen.positions, unseen.targets, model.answers(unseen.typed), unseen.groups)
            for model, unseen in fitted
        ]
        joined = [np.concatenate(column) for column in zip(*columns, strict=True)]
        positions, truth, answers, units = (one[np.argsort(joined[0])] for one in joined)
        groups = units if len(np.unique(units)) < len(units) else None
        about = trials[0].model, rows.sample.target, classes, rows.names(positions)
        result = assess(*about, truth, answers, groups=groups)
        return replace(result, importance=permutation_importance(trials) if study else ())
