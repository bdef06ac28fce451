"""The PCA projection: wide rows, seen along the few axes on which they differ most.

Projecting can only shorten a distance. So a tree over projected rows gives true bounds, and a query
whose projection is beyond the pruning radius of all those in a leaf can skip the leaf.
"""

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import kernel, subroutine, unsigned
from nearnet.kernels.simd import vectors as v

FEWEST_AXES = 16
_AXIS_COUNTS = (FEWEST_AXES, 32, 64, 96, 128)
_TRIAL_QUERIES = 32
# Testing a leaf's products costs as much as this many more columns would.
_TEST_COST = 32


@subroutine
def project(rows: Array, axes: Array, out: Array) -> None:
    """Write `rows @ axes`, four rows at a time."""
    lanes, last = v.lanes_in(axes, 2), len(rows) - 1
    for axis in range(0, axes.shape[1], lanes):
        left = axes.shape[1] - axis
        for top in range(0, len(rows), 4):
            a, b = unsigned(top), unsigned(min(top + 1, last))
            c, d = unsigned(min(top + 2, last)), unsigned(min(top + 3, last))
            sums_a = sums_b = sums_c = sums_d = v.splat(np.float32(0), lanes)
            for column in range(unsigned(len(axes))):
                part = v.load_first(axes, (column, axis), lanes, left)
                sums_a = v.fma(part, rows[a, column], sums_a)
                sums_b = v.fma(part, rows[b, column], sums_b)
                sums_c = v.fma(part, rows[c, column], sums_c)
                sums_d = v.fma(part, rows[d, column], sums_d)
            v.store_first(out, (a, axis), sums_a, left)
            v.store_first(out, (b, axis), sums_b, left)
            v.store_first(out, (c, axis), sums_c, left)
            v.store_first(out, (d, axis), sums_d, left)


@kernel
def _project(rows: Array, axes: Array, out: Array) -> None:
    project(rows, axes, out)


def _product(left: Array, right: Array) -> Array:
    """Multiply matrices without BLAS, whose spinning threads would get in the way of ours."""
    out = np.empty((len(left), right.shape[1]), np.float32)
    _project(np.ascontiguousarray(left), np.ascontiguousarray(right), out)
    return out


def projection_error(axes: Array) -> float:
    """The most that float32 arithmetic moves a projection, as a share of its row's length."""
    columns, count = axes.shape
    return float((columns + 2) * 2.0**-24 * count**0.5)


def choose_axes(sample: Array) -> Array | None:
    """Find axes in half of these scaled rows, if they would save much work on the other half."""
    columns = sample.shape[1]
    counts = [count for count in _AXIS_COUNTS if 3 * count <= min(columns, len(sample) // 2)]
    if not counts or columns > 2**15:
        return None
    axes = leading_axes(sample[::2], counts[-1])
    queries, rows = np.split(np.ascontiguousarray(sample[1::2]), [_TRIAL_QUERIES])
    # The nearest of so few rows is farther than the k-th of all, which errs on the safe side.
    nearest = _squared_distances(rows, queries).min(axis=0)
    errors = projection_error(axes) ** 2 * np.square(queries).sum(axis=1)
    if np.mean(nearest > 2**13 * errors) < 0.75:
        return None
    queries, rows = _product(queries, axes), _product(rows, axes)
    costs = {}
    for count in counts:
        # A leaf passes if any of its rows does, and so about as often as one row comes close.
        passed = np.mean(_squared_distances(rows[:, :count], queries[:, :count]) <= 1.3 * nearest)
        costs[count] = relative_cost(columns, count, 1.2 * passed)
    best = min(costs, key=costs.__getitem__)
    return np.ascontiguousarray(axes[:, :best]) if costs[best] < 1 else None


def relative_cost(columns: int, axes: int, passed: float) -> float:
    """The work with the projection over that without, if this share of visits gets past it."""
    return (axes + _TEST_COST) / (columns + _TEST_COST) + passed


def _squared_distances(rows: Array, queries: Array) -> Array:
    squares = np.square(rows).sum(axis=1)[:, None] + np.square(queries).sum(axis=1)
    return np.asarray(squares - 2 * _product(rows, queries.T))


def leading_axes(sample: Array, count: int) -> Array:
    """Approach the principal axes by orthogonal iteration, and shrink them to stretch nothing."""
    # At unit length, outliers count for no more than other rows.
    sample = sample / (np.linalg.norm(sample, axis=1, keepdims=True) + np.float32(2.0**-60))
    axes = sample[:count]
    for _ in range(2):
        axes = _product(_product(sample, axes.T).T, sample)
        _orthonormalise(axes)
    # By Gershgorin's theorem no eigenvalue is over the largest sum of a row's magnitudes.
    error = projection_error(axes.T)
    largest = np.abs(_product(axes, axes.T)).sum(axis=1, dtype=np.float64).max()
    stretch = (max(largest, 1) / (1 - error * count**0.5)) ** 0.5
    return np.ascontiguousarray(axes.T / stretch * (1 - 4 * error), np.float32)


@kernel
def _orthonormalise(axes: Array) -> None:
    """Gram-Schmidt, twice over."""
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
