"""Taking a group of near queries through the tree together.

A vector tests one box against sixteen queries, and a leaf is read once for all that reach it. So
the same walk is a k-d tree search where boxes rule out most leaves, and a blocked matrix product
where they rule out none.
"""

from typing import Any, NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, signed, unsigned
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.filter.candidates import (
    BOX_CUTOFF,
    Candidates,
    Filtered,
    Visit,
    close_slots,
    open_slots,
)
from nearnet.neighbors.search.filter.tree import LEAF_ROWS, Tree
from nearnet.neighbors.search.top_k import first_bits

BLOCK = 16


class Walk(NamedTuple):
    """The queries, in order of their homes, and scratch space for one group of them."""

    points: Array  # the queries as the tree sees them
    homes: Array
    facts: Array
    is_tight: bool  # see `close_slots`
    most_pairs: int  # to filter in one call
    transposed: Array  # (blocks, box columns, BLOCK): the group's points
    stack: Array  # for each node to visit: its number, then for each block a bit for each query
    slots: Array

    @staticmethod
    def new_scratch(tree: Tree, group: int) -> tuple[Array, Array, Array]:
        blocks = -(-group // BLOCK)
        transposed = np.zeros((blocks, len(tree.columns), BLOCK), np.float32)
        stack = np.empty((group + tree.depth + 2, 1 + blocks), np.int32)
        return transposed, stack, np.empty(group, np.uint32)


@kernel
def traverse(
    tree: Tree,
    leaves: Any,
    queries: Any,
    walk: Walk,
    candidates: Candidates,
    start: int,
    out: Filtered,
) -> tuple[int, int, int]:
    """Filter for one group after another from query `start`, until `out` is full or time is up.

    Returns how many queries are done, their visits to leaves, and those made in all columns.
    """
    first, visits, whole_visits = start, 0, 0
    while first < len(walk.homes) and whole_visits * LEAF_ROWS < walk.most_pairs:
        if out.found.starts[first - start] + candidates.rows.size > len(out.found.rows):
            break
        size = min(len(walk.slots), len(walk.homes) - first)
        open_slots(candidates, walk.facts[first : first + size])
        top = _start(tree, walk, first, size)
        while top >= 0:
            node = _narrow(tree, walk, candidates, first, top)
            if node >= 0 and tree.children[node]:
                _push_children(tree, walk, node, first + size // 2, top)
                top += 1
                continue
            if node >= 0:
                slots, leaf = walk.slots[: _list_slots(walk, top)], signed(tree.leaves[node])
                filled = first_bits(signed(tree.sizes[node]))
                visit = Visit(leaf, tree.rows[leaf], filled, first, slots, signed(-1))
                visits += len(slots)
                whole_visits += leaves.filter_leaf(visit, queries, candidates)
            top -= 1
        close_slots(candidates, signed(0), size, out, first - start, walk.is_tight)
        first += size
    return first - start, visits, whole_visits


@inline
def _start(tree: Tree, walk: Walk, first: int, size: int) -> int:
    """Stack the root for everyone, and above it each query's home, marked by a flipped number."""
    top = 0
    for column in range(walk.stack.shape[1]):
        walk.stack[0, column] = 0
    for slot in range(size):
        query, block, lane = first + slot, slot // BLOCK, slot % BLOCK
        for i, column in enumerate(tree.columns):
            walk.transposed[block, i, lane] = walk.points[query, column]
        if walk.stack[top, 0] != ~walk.homes[query]:
            top += 1
            for column in range(walk.stack.shape[1]):
                walk.stack[top, column] = 0 if column else ~walk.homes[query]
        walk.stack[0, 1 + block] |= 1 << lane
        walk.stack[top, 1 + block] |= 1 << lane
    return top


@inline
def _narrow(tree: Tree, walk: Walk, candidates: Candidates, first: int, top: int) -> int:
    """Drop from the top of the stack the queries that need not go there.

    Returns the node, or -1 if none is left.
    """
    entry = walk.stack[unsigned(top)]
    node = unsigned(max(entry[0], ~entry[0]))
    anyone = 0
    for block in range(len(walk.transposed)):
        active = signed(entry[1 + block])
        if not active:
            continue
        totals = v.splat(np.float32(0), BLOCK)
        for column in range(len(tree.columns)):
            values = v.load(walk.transposed, (block, column, 0), BLOCK)
            inside = v.maximum(values, tree.boxes[node, 0, column])
            inside = v.minimum(inside, tree.boxes[node, 1, column])
            totals = candidates.tolerance.norm.estimate(totals, values - inside)
        active &= v.bits(totals <= v.load(candidates.cutoffs, (BOX_CUTOFF, block * BLOCK), BLOCK))
        start = first + block * BLOCK
        # A query has been to its home already, unless this is that first visit.
        active &= ~v.bits(
            v.load_first(walk.homes, start, BLOCK, len(walk.homes) - start) == entry[0]
        )
        entry[1 + block] = active
        anyone |= active
    return signed(node) if anyone else -1


@inline
def _push_children(tree: Tree, walk: Walk, node: int, leader: int, top: int) -> None:
    """Put a node's children in its place, with the one on the leading query's side on top."""
    is_upper = walk.points[leader, tree.cut_columns[node]] >= tree.cut_values[node]
    below, above = walk.stack[unsigned(top)], walk.stack[unsigned(top + 1)]
    for column in range(len(below)):
        above[column] = below[column]
    below[0], above[0] = tree.children[node] + (not is_upper), tree.children[node] + is_upper


@inline
def _list_slots(walk: Walk, top: int) -> int:
    count = unsigned(0)
    for block in range(len(walk.transposed)):
        active = signed(walk.stack[unsigned(top), 1 + block])
        while active:
            walk.slots[count] = block * BLOCK + v.lowest_bit(active)
            count += unsigned(1)
            active &= active - 1
    return signed(count)
