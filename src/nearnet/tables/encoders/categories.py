"""Categories: one-hot encoding for the common levels, and target encoding where there are many."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from nearnet.base.state import cached
from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import kernel, unsigned
from nearnet.tables.encoders.encoder import Encoder, GraphInputs, Tensor
from nearnet.tables.schema.schema import UNSEEN, Column, Typed

_MOST_INDICATORS = 100  # for one column
_MOST_FEATURES = 2048  # of each of the two encodings, over all columns
_MOST_CELLS, _INDICATORS_DESPITE_CELLS = 2**27, 16
_LEVELS_ALWAYS_ONE_HOT = 4
_MOST_TARGETS = 16
# A level's mean target starts from this many rows' worth of the whole table's.
_PRIOR_ROWS = 5


class Supervision(NamedTuple):
    """What target encoding learns from: a row of `targets`, a fold and a weight for each row."""

    targets: Array
    folds: Array
    weights: Array


@dataclass(frozen=True)
class CategoryEncoder(Encoder):
    """Gives row `code + 2` of each column's table. Rows 0 and 1 are for unseen and missing."""

    tables: tuple[Array, ...]

    def __post_init__(self) -> None:
        if any(table.ndim != 2 or len(table) < -UNSEEN for table in self.tables):
            raise ValueError("a categorical column has no table of features")

    @classmethod
    def fit(
        cls, codes: Array, columns: Sequence[Column], supervision: Supervision | None
    ) -> tuple[Self, dict[int, Array]]:
        """Also return each target-encoded column's last features for these rows, out of fold."""
        slots = codes.T - UNSEEN
        sizes = [len(column.levels) - UNSEEN for column in columns]
        counts = [np.bincount(own, minlength=size) for own, size in zip(slots, sizes, strict=True)]
        levels = np.array([np.count_nonzero(count) for count in counts], int)
        most = _indicator_limit(levels, len(codes))
        has_many_levels = levels > max(most, _LEVELS_ALWAYS_ONE_HOT)
        kept = np.where(has_many_levels, most, levels)
        tables = [_one_hot(count, own) for count, own in zip(counts, kept, strict=True)]
        out_of_fold = {}
        if supervision is not None and has_many_levels.any():
            width = max(1, _MOST_FEATURES // has_many_levels.sum())
            targets = _standardised(supervision.targets[:, :width], supervision.weights)
            supervision = supervision._replace(targets=targets)
            for place in np.flatnonzero(has_many_levels).tolist():
                means, out_of_fold[place] = _mean_targets(slots[place], sizes[place], supervision)
                tables[place] = np.hstack([tables[place], means])
        return cls(tuple(tables)), out_of_fold

    @property
    def sources(self) -> Array:
        return np.repeat(np.arange(len(self.tables)), [table.shape[1] for table in self.tables])

    def write(self, typed: Typed, features: Array, start: int) -> None:
        _write_rows(typed.codes, *self._packed, features, start)

    def to_onnx(self, inputs: GraphInputs) -> list[Tensor]:
        pairs = zip(self.tables, inputs.slots, strict=True)
        return [slots.graph.constant(table).take(slots) for table, slots in pairs]

    @cached
    def _packed(self) -> tuple[Array, Array]:
        """All the tables end to end, and each one's shape."""
        cells = np.concatenate([table.ravel() for table in self.tables], dtype=np.float32)
        return cells, np.array([table.shape for table in self.tables], np.int64)


def class_targets(codes: Array) -> Array:
    """Return a row of targets for each class code: one-hot, or a random projection of that.

    >>> class_targets(np.array([0, 1, 0])).tolist()
    [[1.0], [0.0], [1.0]]
    """
    classes = int(codes.max()) + 1
    if classes > _MOST_TARGETS:
        vectors = np.random.default_rng(0).standard_normal((classes, _MOST_TARGETS))
    else:
        vectors = np.eye(classes, 1 if classes == 2 else classes)
    return np.asarray(vectors.astype(np.float32)[codes])


def _indicator_limit(levels: Array, rows: int) -> int:
    """Return how many indicators a column may have, so that neither width nor memory runs away."""
    by_memory = max(_MOST_CELLS // (rows * max(1, len(levels))), _INDICATORS_DESPITE_CELLS)
    limits = np.arange(1, min(by_memory, _MOST_INDICATORS) + 1)
    widths = np.minimum(levels, limits[:, np.newaxis]).sum(axis=1)
    return int(limits[widths <= _MOST_FEATURES].max(initial=0))


def _one_hot(counts: Array, most: int) -> Array:
    """Give each of the `most` commonest levels an indicator. Two levels share one, as 1 and -1."""
    common = np.argsort(-counts, kind="stable")[:most]
    if len(common) == 2:
        table = np.zeros((len(counts), 1), np.float32)
        table[common, 0] = -(0.5**0.5), 0.5**0.5
        return table
    return np.asarray(np.arange(len(counts))[:, np.newaxis] == common, np.float32)


def _standardised(targets: Array, weights: Array) -> Array:
    """Give the rows of targets a mean of 0 and a mean square length of 1."""
    centred = targets - np.average(targets, axis=0, weights=weights)
    return np.asarray(centred / (np.average((centred**2).sum(axis=1), weights=weights) ** 0.5 or 1))


def _mean_targets(slots: Array, size: int, supervision: Supervision) -> tuple[Array, Array]:
    """Return each level's shrunken mean target, and the same for each row without its own fold.

    A mean that included a row's own target would give that target away.
    """
    targets, folds, weights = supervision
    count = int(folds.max()) + 1
    cells = folds.astype(np.intp) * size + slots
    totals = [np.bincount(cells, weights * one, count * size) for one in (1, *targets.T)]
    by_fold = np.stack(totals, axis=1).reshape(count, size, -1)
    whole = by_fold.sum(axis=0)

    def means(sums: Array) -> Array:
        return np.asarray(2 * sums[..., 1:] / (sums[..., :1] + _PRIOR_ROWS), np.float32)

    return means(whole), means(whole - by_fold)[folds, slots]


@kernel
def _write_rows(codes: Array, cells: Array, shapes: Array, out: Array, start: int) -> None:
    for row in range(len(codes)):
        table, left = 0, start
        for place in range(len(shapes)):
            slot, width = codes[row, place] - UNSEEN, shapes[place, 1]
            first = table + slot * width if 0 <= slot < shapes[place, 0] else table
            for offset in range(width):
                out[row, unsigned(left + offset)] = cells[unsigned(first + offset)]
            table += shapes[place, 0] * width
            left += width
