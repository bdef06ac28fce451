"""A k-d tree over a few columns of the scaled rows, searched as a hierarchy of bounding boxes.

Binary cuts put the rows in leaves, and find a query's place among them. For the search, several
levels of cuts are merged into one node, whose boxes one vector can test at once. Where boxes rule
little out, the tree still brings each query to near rows first, which tightens its cutoff early.
"""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, signed, unsigned
from nearnet.kernels.runtime.memory import aligned_empty
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.top_k import partition, select

LEAF_ROWS = 64
FANOUT = 16
MOST_COLUMNS = 32

# Larger ranges are cut at their mean, which keeps equal values together. Smaller ones are cut at
# the nearest multiple of LEAF_ROWS, which fills the leaves.
_ALIGNED_BELOW = 2048
_SAMPLE = 32


class Cuts(NamedTuple):
    """The binary tree. Each array has an entry for each node, and node 0 is the root."""

    children: Array  # the lower child, which the upper one follows; 0 for a leaf
    columns: Array
    values: Array
    leaves: Array  # (nodes, 2): the range of the leaves under it


class Tree(NamedTuple):
    """The hierarchy of boxes. Its nodes are numbered from the leaves up, so the root is last."""

    rows: Array  # (leaves, LEAF_ROWS); a leaf that is not full repeats its last row
    sizes: Array  # of the leaves
    children: Array  # (inner nodes, 2): the range of each one's children
    boxes: Array  # (inner nodes, columns, 2, FANOUT): its children's least and greatest values
    top_node: int
    depth: int


def grow_tree(points: Array, numbers: Array, threads: int) -> tuple[Cuts, Tree]:
    """Cut the `points`, which stand for the rows with these `numbers`, a level at a time."""
    # The low half of an entry is a point's number, and the high half is its key in the last cut.
    entries = np.arange(len(points), dtype=np.int64)
    ranges = np.array([[0, len(points)]])
    levels = []
    while len(ranges):
        middles, columns, values = _cut_level(points, entries, ranges, threads)
        levels.append((ranges, middles, columns, values))
        halves = np.column_stack([ranges[:, 0], middles, middles, ranges[:, 1]])
        ranges = halves[middles > 0].reshape(-1, 2)
    ranges, middles, columns, values = map(np.concatenate, zip(*levels, strict=True))
    is_cut = middles > 0
    edges = np.append(np.sort(ranges[~is_cut, 0]), len(points))
    children = np.where(is_cut, 2 * is_cut.cumsum() - 1, 0).astype(np.int32)
    cuts = Cuts(children, columns, values, np.searchsorted(edges, ranges).astype(np.int32))
    rows = np.empty((len(edges) - 1, LEAF_ROWS), np.int32)
    boxes = np.empty((len(rows), 2, points.shape[1]), np.float32)
    parallel_map(
        lambda part: _fill(points, numbers, entries, edges[part.start :], rows[part], boxes[part]),
        blocks(len(rows), 1024),
        threads,
    )
    return cuts, Tree(rows, np.diff(edges), *_nest_boxes(cuts, boxes))


def _nest_boxes(cuts: Cuts, boxes: Array) -> tuple[Array, Array, int, int]:
    """From the leaves up, make a node of each largest subtree that holds at most FANOUT nodes."""
    parents = np.append(0, np.flatnonzero(cuts.children).repeat(2))
    first_leaves, first_node = np.arange(len(boxes)), 0
    children: list[Array] = []
    nested = []
    while len(boxes) > 1 or not children:
        ranges = np.searchsorted(first_leaves, cuts.leaves)
        fits = ranges[:, 1] - ranges[:, 0] <= FANOUT
        starts = np.sort(ranges[fits & ~fits[parents], 0]) if not fits[0] else np.zeros(1, int)
        ends = np.append(starts[1:], len(boxes))
        children.append(np.column_stack([starts, ends]) + first_node)
        # The last child fills the places that are spare.
        members = boxes[np.minimum(starts[:, None] + np.arange(FANOUT), ends[:, None] - 1)]
        nested.append(members.transpose(0, 3, 2, 1))
        first_leaves, first_node = first_leaves[starts], first_node + len(boxes)
        boxes = np.stack([members[:, :, 0].min(axis=1), members[:, :, 1].max(axis=1)], axis=1)
    joined = aligned_empty((sum(map(len, nested)), *nested[0].shape[1:]), np.float32)
    np.concatenate(nested, out=joined)
    return np.concatenate(children).astype(np.int32), joined, first_node, len(children)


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
def _fill(
    points: Array, numbers: Array, entries: Array, edges: Array, rows: Array, boxes: Array
) -> None:
    """Write the rows and the box of each leaf."""
    width = points.shape[1]
    for leaf in range(len(rows)):
        low = v.splat(np.float32(np.inf), MOST_COLUMNS)
        high = -low
        for place in range(LEAF_ROWS):
            point = np.uint32(entries[unsigned(min(edges[leaf] + place, edges[leaf + 1] - 1))])
            rows[leaf, place] = numbers[point]
            values = v.load_first(points, (point, 0), MOST_COLUMNS, width)
            low, high = v.minimum(low, values), v.maximum(high, values)
        v.store_first(boxes, (leaf, 0, 0), low, width)
        v.store_first(boxes, (leaf, 1, 0), high, width)


@kernel
def find_homes(cuts: Cuts, points: Array, k: int, homes: Array) -> None:
    """Find each query's *home*: the last node on its way down that holds well over k rows.

    A home is given as the range of its leaves.
    """
    fewest_leaves = (2 * k + LEAF_ROWS - 1) // LEAF_ROWS
    # Several queries go down together, so that each one's wait for memory hides the others'.
    for first in range(0, len(homes), 16):
        queries = range(unsigned(first), unsigned(min(first + 16, len(homes))))
        for query in queries:
            homes[query, 0] = 0
        moved = True
        while moved:
            moved = False
            for query in queries:
                node = np.uint32(homes[query, 0])
                is_upper = points[query, np.uint32(cuts.columns[node])] >= cuts.values[node]
                child = np.uint32(cuts.children[node] + (is_upper & (cuts.children[node] > 0)))
                moves = bool(child > 0)
                if fewest_leaves > 1:
                    moves &= cuts.leaves[child, 1] - cuts.leaves[child, 0] >= fewest_leaves
                homes[query, 0] = child if moves else node
                moved |= moves
        for query in queries:
            node = np.uint32(homes[query, 0])
            homes[query, 0], homes[query, 1] = cuts.leaves[node, 0], cuts.leaves[node, 1]
