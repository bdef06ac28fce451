"""A k-d tree over a few columns of the scaled rows, with a box around each node.

Where boxes rule little out, the tree still brings each query to near rows first, so that the filter
rejects more of the rest.
"""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, signed, unsigned
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.top_k import partition, select

LEAF_ROWS = 64
MOST_COLUMNS = 32

# Larger nodes are cut at their mean, which keeps equal values together. Smaller ones are cut at
# the nearest multiple of LEAF_ROWS, which fills the leaves.
_ALIGNED_BELOW = 2048
_SAMPLE = 32


class Tree(NamedTuple):
    """Node 0 is the root. The arrays from `children` to `leaves` have an entry for each node."""

    children: Array  # the lower child, which the upper one follows; 0 for a leaf
    cut_columns: Array
    cut_values: Array
    sizes: Array
    boxes: Array  # (nodes, 2, len(columns)): the least and greatest values
    leaves: Array  # the number of the node's first leaf
    columns: Array  # the columns that the boxes cover
    rows: Array  # (leaves, LEAF_ROWS); a leaf that is not full repeats its last row
    depth: int


def grow_tree(points: Array, numbers: Array, columns: Array, threads: int) -> Tree:
    """Build a tree, a level at a time, over `points`: the `columns` of the rows with `numbers`."""
    # The low half of an entry is a point's number, and the high half is its key in the last cut.
    entries = np.arange(len(points), dtype=np.int64)
    ranges = np.array([[0, len(points)]])
    levels = []
    while len(ranges):
        cuts = _cut_level(points, entries, ranges, threads)
        levels.append((ranges, *cuts))
        halves = np.column_stack([ranges[:, 0], cuts[0], cuts[0], ranges[:, 1]])
        ranges = halves[cuts[0] > 0].reshape(-1, 2)
    ranges, middles, cut_columns, cut_values = map(np.concatenate, zip(*levels, strict=True))
    is_cut = middles > 0
    leaf_starts = np.sort(ranges[~is_cut, 0])
    tree = Tree(
        children=np.where(is_cut, 2 * is_cut.cumsum() - 1, 0).astype(np.int32),
        cut_columns=columns[cut_columns],
        cut_values=cut_values,
        sizes=(ranges[:, 1] - ranges[:, 0]).astype(np.int32),
        boxes=np.empty((len(ranges), 2, len(columns)), np.float32),
        leaves=np.searchsorted(leaf_starts, ranges[:, 0]).astype(np.int32),
        columns=columns,
        rows=np.empty((len(leaf_starts), LEAF_ROWS), np.int32),
        depth=len(levels),
    )
    _fill(tree, points, numbers, entries, ranges)
    return tree


def _cut_level(
    points: Array, entries: Array, ranges: Array, threads: int
) -> tuple[Array, Array, Array]:
    """Cut each range that is too large for a leaf, and return where, on what column and value."""
    count = len(ranges)
    cuts = np.zeros(count, np.int64), np.zeros(count, np.int32), np.zeros(count, np.float32)
    parts = blocks(count, -(-count // (1 + len(points) // 2**15)))
    parallel_map(
        lambda part: _cut(points, entries, ranges[part], *(array[part] for array in cuts)),
        parts,
        threads,
    )
    return cuts


@kernel
def _cut(
    points: Array, entries: Array, ranges: Array, middles: Array, columns: Array, values: Array
) -> None:
    for node in range(len(ranges)):
        start, end = ranges[node, 0], ranges[node, 1]
        size = end - start
        if size <= LEAF_ROWS:
            continue
        column, mean = _widest_column(points, entries, start, end)
        for i in range(unsigned(start), unsigned(end)):
            point = np.uint32(entries[i])
            entries[i] = _key(points[point, unsigned(column)]) | point
        below = partition(entries, start, end, _key(mean), np.False_)
        # However skewed the values are, the tree stays shallow.
        lower = min(max(below - start, size // 16), size - size // 16)
        if size < _ALIGNED_BELOW:
            whole_leaves = min(max(round(lower / LEAF_ROWS), 1), (size - 1) // LEAF_ROWS)
            lower = whole_leaves * LEAF_ROWS
        middle = start + lower
        if middle != below:
            select(
                entries,
                start if middle < below else below,
                below if middle < below else end,
                middle,
            )
            mean = points[np.uint32(entries[middle]), column]
        middles[node], columns[node], values[node] = middle, column, mean


@inline
def _widest_column(points: Array, entries: Array, start: int, end: int) -> tuple[int, float]:
    """Find the column that varies most in a sample of the range, and its mean there."""
    origin = v.load_first(points, (np.uint32(entries[start]), 0), MOST_COLUMNS, points.shape[1])
    sums = squares = v.splat(np.float32(0), MOST_COLUMNS)
    count = _SAMPLE if end - start < _ALIGNED_BELOW else 8 * _SAMPLE
    step = (end - start) // count
    for i in range(count):
        point = np.uint32(entries[start + i * step])
        gaps = v.load_first(points, (point, 0), MOST_COLUMNS, points.shape[1]) - origin
        sums, squares = sums + gaps, v.fma(gaps, gaps, squares)
    spreads = v.maximum(squares - sums * sums / count, 0)
    is_widest = spreads == v.largest(spreads)
    column = v.lowest_bit(v.bits(is_widest))
    means = v.where(v.load(_PLACES, 0, MOST_COLUMNS) == column, origin + sums / count, 0)
    return column, v.total(means)


_PLACES = np.arange(MOST_COLUMNS, dtype=np.int32)


@inline
def _key(value: float) -> int:
    """Turn a float32 into the high half of an integer that sorts as it does."""
    pattern = signed(np.float32(value).view(np.int32))
    return (pattern ^ (pattern >> 31 & 0x7FFFFFFF)) << 32


@kernel
def _fill(tree: Tree, points: Array, numbers: Array, entries: Array, ranges: Array) -> None:
    """Write the rows of each leaf, and the boxes from the leaves up."""
    width = points.shape[1]
    for node in range(len(ranges) - 1, -1, -1):
        low = v.splat(np.float32(np.inf), MOST_COLUMNS)
        high = -low
        if tree.children[node]:
            for child in range(tree.children[node], tree.children[node] + 2):
                low = v.minimum(low, v.load_first(tree.boxes, (child, 0, 0), MOST_COLUMNS, width))
                high = v.maximum(high, v.load_first(tree.boxes, (child, 1, 0), MOST_COLUMNS, width))
        else:
            for place in range(LEAF_ROWS):
                point = np.uint32(entries[min(ranges[node, 0] + place, ranges[node, 1] - 1)])
                tree.rows[tree.leaves[node], place] = numbers[point]
                values = v.load_first(points, (point, 0), MOST_COLUMNS, width)
                low, high = v.minimum(low, values), v.maximum(high, values)
        v.store_first(tree.boxes, (node, 0, 0), low, width)
        v.store_first(tree.boxes, (node, 1, 0), high, width)


@kernel
def find_homes(tree: Tree, points: Array, k: int, homes: Array) -> None:
    """Find each query's *home*: the smallest node on its way down that holds well over k rows."""
    # Several queries go down together, so that each one's wait for memory hides the others'.
    for first in range(0, len(homes), 16):
        last = min(first + 16, len(homes))
        for query in range(first, last):
            homes[query] = 0
        moved = True
        while moved:
            moved = False
            for query in range(unsigned(first), unsigned(last)):
                node = np.uint32(homes[query])
                is_upper = points[query, np.uint32(tree.cut_columns[node])] >= tree.cut_values[node]
                child = np.uint32(tree.children[node] + (is_upper & (tree.children[node] > 0)))
                moves = (child > 0) & (tree.sizes[child] >= 2 * k)
                homes[query] = child if moves else node
                moved |= moves
