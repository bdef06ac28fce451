"""The rows that a fit learns from: as they were read, and then encoded and put in folds."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from nearnet.base.errors import notice
from nearnet.base.types import Array
from nearnet.tables.phrases import listed
from nearnet.tables.schema.kinds import FEW_LEVELS
from nearnet.tables.schema.schema import UNSEEN, LeftOut, Schema, Typed
from nearnet.tabular.tasks.task import Task
from nearnet.tabular.text.embedding import Vectors

# A model that holds no rows keeps nothing of a category or an n-gram that fewer rows share.
MIN_SHARED_ROWS = 5

_ROWS_COMPARED, _CELLS_COMPARED = 5000, 2**20


class Table(NamedTuple):
    """Rows that have a target, read and ready to be split. `target` is that column's name.

    `positions` are the rows' places in the input. Any `weights` are positive. `groups` come from
    the columns `grouped_by`, if any. Rows have `times` only where their order matters.
    """

    schema: Schema
    target: str
    task: Task
    typed: Typed
    targets: Array
    positions: Array
    groups: Array | None = None
    weights: Array | None = None
    array_dtype: Literal["float32", "float64"] | None = None  # if read from an array of numbers
    grouped_by: tuple[str, ...] = ()
    times: Array | None = None
    vectors: Vectors | None = None  # of the texts, if there is a text model

    def without_unshared_columns(self) -> "Table":
        """Leave out the columns of many values, of which a model without rows could keep none.

        A column of few values stays, so that a small sample gives the inputs of the whole table.
        """
        schema, codes = self.schema, self.typed.codes
        counts = (np.bincount(own[own >= 0]) for own in codes.T)
        is_kept = [len(own) <= FEW_LEVELS or own.max() >= MIN_SHARED_ROWS for own in counts]
        lost = [one for one, kept in zip(schema.categorical, is_kept, strict=True) if not kept]
        if not 0 < len(lost) < len(schema.columns):
            return self
        names = dict.fromkeys(one.name for one in lost)
        reason = f"no {MIN_SHARED_ROWS} rows share a value"
        notice(f'left out {listed(names)} ({reason}), since an "mlp" model names nobody')
        left_out = (LeftOut(one.name, reason, identifier=True) for one in lost)
        columns = tuple(one for one in schema.columns if one.name not in names)
        schema = replace(schema, columns=columns, left_out=(*schema.left_out, *left_out))
        return self._replace(schema=schema, typed=self.typed._replace(codes=codes[:, is_kept]))

    def without_rare_levels(self, min_rows: int) -> "Table":
        """Take each category that fewer rows share out of the schema, so that it is unseen."""
        if min_rows == 1 or not self.schema.categorical:
            return self
        codes, trimmed = self.typed.codes.copy(), {}
        for column, own in zip(self.schema.categorical, codes.T, strict=True):
            # Levels come commonest first. Those that stay keep their codes, and the encoders take
            # any higher code for unseen, so rows that were typed before this remain valid.
            kept = np.flatnonzero(np.bincount(own[own >= 0]) >= min_rows).max(initial=-1) + 1
            own[own >= kept] = UNSEEN
            trimmed[column.name] = replace(column, levels=column.levels[:kept])
        columns = tuple(trimmed.get(column.name, column) for column in self.schema.columns)
        schema = replace(self.schema, columns=columns)
        return self._replace(schema=schema, typed=self.typed._replace(codes=codes))

    def take(self, rows: Array) -> "Table":
        return self._replace(
            typed=self.typed.take(rows),
            targets=self.targets[rows],
            positions=self.positions[rows],
            groups=_take(self.groups, rows),
            weights=_take(self.weights, rows),
            times=_take(self.times, rows),
        )


class Dataset(NamedTuple):
    """Encoded rows with their targets. The last `ranked` features are ranks.

    Equal rows have the same number in `duplicates`. No one of the `groups` is in two `folds`.
    Any `weights` have a mean of 1.
    """

    task: Task
    ranked: int
    features: Array
    targets: Array
    folds: Array
    duplicates: Array
    groups: Array | None = None
    weights: Array | None = None

    def take(self, rows: Array) -> "Dataset":
        by_row = (_take(values, rows) for values in self[2:])
        return Dataset(self.task, self.ranked, *by_row)  # type: ignore[arg-type]

    def few(self, rows: Array) -> "Dataset":
        """Take the first `rows`: enough to compare networks by, and few enough to be quick."""
        return self.take(rows[: np.clip(_CELLS_COMPARED // self.task.outputs, 100, _ROWS_COMPARED)])

    def error(self, answers: Array) -> float:
        """Return the mean squared error of answers for these rows: for classes, the Brier score."""
        return self.mean(self.task.squared_errors(self.targets, answers))

    def mean(self, values: Array) -> float:
        """Return the weighted mean of a value for each row."""
        return float(np.average(values, weights=self.weights))


def _take(values: Array | None, rows: Array) -> Array | None:
    return None if values is None else values[rows]
