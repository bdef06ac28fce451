"""Outlines: wide rows, seen along the few axes on which they differ most.

Projecting can only shorten a distance. So a tree over outlines gives true bounds, and a query whose
outline is out of reach of all those in a leaf skips the leaf, for a fraction of the work.
"""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.ops.matmul import matmul
from nearnet.kernels.runtime.jit import kernel, unsigned
from nearnet.kernels.runtime.steps import Run, at_once
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.filter.candidates import Candidates
from nearnet.neighbors.search.filter.float_leaves import Visit
from nearnet.neighbors.search.filter.integer_leaves import (
    IntegerLeaves,
    IntegerQueries,
    any_within,
    multiply,
)

FEWEST_AXES = 16
_AXIS_COUNTS = (FEWEST_AXES, 32, 64, 96, 128)
_TRIAL_QUERIES = 32
# Testing a leaf's products costs as much as this many more columns would.
_TEST_COST = 32


class OutlinedQueries(NamedTuple):
    outlines: IntegerQueries
    details: IntegerQueries


class OutlinedLeaves(NamedTuple):
    axes: Array  # (columns, axes)
    outlines: IntegerLeaves
    details: IntegerLeaves

    @classmethod
    def allocate(cls, leaves: int, columns: int, dtype: type, axes: Array) -> "OutlinedLeaves":
        return cls(
            axes, *(IntegerLeaves.allocate(leaves, size, dtype) for size in axes.shape[::-1])
        )

    def fill(self, first: int, sketches: Array) -> None:
        self.outlines.fill(first, project(sketches, self.axes))
        self.details.fill(first, sketches)

    def prepare(self, sketches: Array, run: Run) -> OutlinedQueries:
        outlines = self.outlines.prepare(project(sketches, self.axes, run), run)
        return OutlinedQueries(outlines, self.details.prepare(sketches, run))

    def screen(self, visit: Visit, queries: OutlinedQueries, candidates: Candidates) -> int:
        start, kept = 0, unsigned(0)
        while start < len(visit.slots):
            count = multiply(self.outlines, visit, queries.outlines, start)
            for i in range(count):
                slot = visit.slots[kept] = visit.slots[start + i]
                reach = candidates.reaches[slot]
                kept += unsigned(any_within(self.outlines, visit, queries.outlines, i, slot, reach))
            start += count
        nearer = Visit(visit.leaf, visit.rows, visit.filled, visit.first, visit.slots[:kept])
        return self.details.screen(nearer, queries.details, candidates)


def project(sketches: Array, axes: Array, run: Run = at_once) -> Array:
    outlines = np.empty((len(sketches), axes.shape[1]), np.float32)
    run(matmul, sketches, axes, outlines)
    return outlines


def projection_error(axes: Array) -> float:
    """The most that float32 arithmetic moves an outline, as a share of its sketch's length."""
    columns, count = axes.shape
    return float((columns + 2) * 2.0**-24 * count**0.5)


def choose_axes(sample: Array) -> Array | None:
    """Find axes in half of these sketches, if they would save much work on the other half."""
    columns = sample.shape[1]
    counts = [count for count in _AXIS_COUNTS if 3 * count <= min(columns, len(sample) // 2)]
    if not counts or columns > 2**15:
        return None
    axes = _leading_axes(sample[::2], counts[-1])
    queries, rows = np.split(np.ascontiguousarray(sample[1::2]), [_TRIAL_QUERIES])
    # The nearest of so few rows is farther than the k-th of all, which errs on the safe side.
    nearest = _squared_distances(queries, rows).min(axis=1, keepdims=True)
    blur = projection_error(axes) ** 2 * np.square(queries).sum(axis=1, keepdims=True)
    if np.mean(nearest > 2**13 * blur) < 0.75:
        return None
    queries, rows = project(queries, axes), project(rows, axes)
    costs = {}
    for count in counts:
        passed = np.mean(_squared_distances(queries[:, :count], rows[:, :count]) <= nearest)
        # One row that passes brings its whole leaf with it.
        costs[count] = relative_cost(columns, count, 3 * passed)
    best = min(costs, key=costs.__getitem__)
    return np.ascontiguousarray(axes[:, :best]) if costs[best] < 1 else None


def relative_cost(columns: int, axes: int, passed: float) -> float:
    """The work with outlines over that without, if this share of visits gets past them."""
    return (axes + _TEST_COST) / (columns + _TEST_COST) + passed


def _squared_distances(queries: Array, rows: Array) -> Array:
    squares = np.square(rows).sum(axis=1) + np.square(queries).sum(axis=1)[:, None]
    return np.asarray(squares - 2 * matmul(queries, rows.T))


def _leading_axes(sample: Array, count: int) -> Array:
    """Approach the principal axes by orthogonal iteration, and shrink them to stretch nothing."""
    # At unit length, outliers count for no more than other rows.
    sample = sample / (np.linalg.norm(sample, axis=1, keepdims=True) + np.float32(2.0**-60))
    axes = sample[:count]
    for _ in range(2):
        axes = matmul(matmul(axes, sample.T), sample)
        _orthonormalise(axes)
    exact = axes.astype(np.float64)
    # By Gershgorin's theorem no eigenvalue is over the largest sum of a row's magnitudes.
    stretch = np.abs(matmul(exact, exact.T)).sum(axis=1).max() ** 0.5
    shrunk = exact.T / max(stretch, 1) * (1 - 4 * projection_error(axes.T))
    return np.ascontiguousarray(shrunk, np.float32)


@kernel
def _orthonormalise(axes: Array) -> None:
    """Gram-Schmidt, twice over, in place of LAPACK, whose threads would get in the way of ours."""
    columns = axes.shape[1]
    for axis in range(len(axes)):
        for turn in range(2 * axis + 2):
            other = turn % (axis + 1)
            sums = v.splat(np.float32(0), 32)
            for start in range(0, columns, 32):
                mine = v.load_first(axes, (axis, start), 32, columns - start)
                sums = v.fma(mine, v.load_first(axes, (other, start), 32, columns - start), sums)
            overlap = v.total(sums)
            if other == axis:
                scale = np.float32(1 / np.sqrt(overlap) if overlap > 2.0**-60 else 0)
                for column in range(columns):
                    axes[axis, column] *= scale
            else:
                mine, theirs = axes[axis], axes[other]
                for column in range(columns):
                    mine[column] -= overlap * theirs[column]
