"""The rows that a fit learns from: as they were read, and then encoded and put in folds."""

from typing import Literal, NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.tables.schema.schema import Schema, Typed
from nearnet.tabular.tasks.task import Task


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

    def error(self, answers: Array) -> float:
        """Return the mean squared error of answers for these rows: for classes, the Brier score."""
        return self.mean(self.task.squared_errors(self.targets, answers))

    def mean(self, values: Array) -> float:
        """Return the weighted mean of a value for each row."""
        return float(np.average(values, weights=self.weights))


def _take(values: Array | None, rows: Array) -> Array | None:
    return None if values is None else values[rows]
