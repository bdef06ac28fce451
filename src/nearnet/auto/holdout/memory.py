"""Splitting and fitting a table that is held in memory."""

from copy import copy
from dataclasses import replace

import numpy as np
import polars as pl

from nearnet.auto.holdout.roles import Roles
from nearnet.auto.holdout.suspects import Suspect, find_suspects
from nearnet.auto.holdout.trials import SMALL_TABLE, Split
from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.evaluation import splits
from nearnet.tables.frames import as_text
from nearnet.tables.phrases import listed
from nearnet.tabular.dataset import Table
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.estimator import TableEstimator
from nearnet.tabular.tasks.classification import Classification
from nearnet.tabular.text.repeats import by_text

_ENOUGH_TO_SCORE = 50_000


class RowsInMemory:
    """See `SplittableRows`. Rows are given by their places in `sample`, which holds them all.

    With `every_row`, a random split is always a cross-validation.
    """

    def __init__(
        self,
        frame: pl.DataFrame,
        target: str,
        model: TableEstimator,
        roles: Roles,
        every_row: bool = False,
    ) -> None:
        self._frame, self._model, self._roles, self._every_row = frame, model, roles, every_row
        self.sample = table = model.with_vectors(roles.read(frame, target, model))
        prints = splits.fingerprints(*table.typed)
        self.duplicates = splits.numbered(prints)
        self._alike = splits.numbered(by_text(table.schema, table.typed, prints))
        self._units = splits.units_of(self._alike, table.groups)
        self._task = model.task_for(table)

    def __len__(self) -> int:
        return len(self._units)

    def at_random(self) -> Split:
        rows, sizes, table = len(self), np.bincount(self._units), self.sample
        if len(sizes) < 2:
            raise NearnetError(
                f"{listed(table.grouped_by)} has only one group, so none can be held out"
            )
        # One fifth would be a poor sample if a large unit or a rare class could fall either side.
        is_lumpy = sizes.max() > rows / 50
        is_rare = table.task.outputs == 2 and np.bincount(table.targets).min() < 100
        if self._every_row or rows <= SMALL_TABLE or is_lumpy or is_rare:
            folds = self._folds(self._units, splits.FOLDS)
            method = f"{len(folds)}-fold cross-validation"
        else:
            count = max(splits.FOLDS, rows // _ENOUGH_TO_SCORE)
            folds, method = self._folds(self._units, count, 1), f"a random {1 / count:.0%}"
        if table.grouped_by:
            method += f", with each {listed(table.grouped_by)} kept whole"
        elif len(sizes) < rows:
            kept = "equal texts" if table.schema.textual else "duplicate rows"
            method += f", with {kept} kept together"
        return Split(method, folds)

    def in_runs(self) -> Split:
        """Hold out every row in turn, with the rows that are near it in time."""
        assert self.sample.times is not None
        return Split("", self._folds(splits.runs_of(self.sample.times, self._units), splits.FOLDS))

    def latest(self, method: str) -> Split | None:
        if (times := self.sample.times) is None:
            return None
        earlier, later = splits.latest(times, self._units)
        if self._roles.group is None and len(earlier) < len(self) / 10:
            # Nearly all the identifiers come again in the latest rows, so they will in new ones.
            earlier, later = splits.latest(times, splits.units_of(self._alike))
        is_enough = len(earlier) >= max(
            2, (len(self) - len(later)) / (20 if self._roles.time else 2)
        )
        return Split(method, [(earlier, later)]) if is_enough else None

    def unordered(self) -> "RowsInMemory":
        other = copy(self)
        other.sample = self.sample._replace(times=None)
        return other

    def read(self, rows: Array) -> Table:
        return self.sample.take(rows)._replace(groups=self._units[rows])

    def names(self, positions: Array) -> Array:
        if self._roles.id is None:
            return positions + 1
        return as_text(self._frame[self._roles.id]).fill_null("").to_numpy()[positions]

    def cells(self, positions: Array) -> pl.DataFrame:
        return self._frame[positions]

    def fit(self, model: TableEstimator, rows: Array, deadline: Deadline) -> None:
        model.fit_table(self.sample.take(rows), deadline)
        if isinstance(self._task, Classification):
            model.fitted_ = model.fitted_.with_task(self._task)

    def fit_all(self, model: TableEstimator, deadline: Deadline) -> tuple[Suspect, ...]:
        held_out = model.fit_table(self.sample, deadline)
        if self._roles.id is not None:
            named = self._frame.height if model.fitted_.holds_rows else 0
            ids = tuple(self.names(np.arange(named)).tolist())
            model.fitted_ = replace(model.fitted_, id_column=self._roles.id, ids=ids)
        return find_suspects(held_out, self.sample, self.names(self.sample.positions))

    def _folds(
        self, units: Array, count: int, most: int = splits.FOLDS
    ) -> list[tuple[Array, Array]]:
        strata = self.sample.task.strata(self.sample.targets)
        folds = splits.assign_folds(strata, units, self._model.generator(), count)
        chosen = range(min(most, folds.max() + 1))
        return [(np.flatnonzero(folds != one), np.flatnonzero(folds == one)) for one in chosen]
