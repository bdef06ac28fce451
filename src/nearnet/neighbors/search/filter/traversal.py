"""Taking a group of near queries through the tree together.

A vector tests one box against sixteen queries, and a leaf is read once for all that reach it. So
the same walk is a k-d tree search where boxes rule out most leaves, and a blocked matrix product
where they rule out none.
"""

from typing import Any, NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, signed, unsigned
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.filter.candidates import Candidates
from nearnet.neighbors.search.filter.float_leaves import Visit, first_places
from nearnet.neighbors.search.filter.tree import Tree

BLOCK = 16


class Walk(NamedTuple):
    """The queries, in order of their homes, and scratch space for one group of them."""

    tree: Tree
    leaves: Any
    queries: Any  # as the leaves have prepared them
    places: Array  # as the tree sees them
    homes: Array
    across: Array  # (blocks, box columns, BLOCK): the group's places, turned sideways
    stack: Array  # for each node to visit: its number, then for each block a bit for each query
    slots: Array

    @classmethod
    def allocate(
        cls, tree: Tree, leaves: Any, queries: Any, places: Array, homes: Array, group: int
    ) -> "Walk":
        blocks = -(-group // BLOCK)
        across = np.zeros((blocks, len(tree.columns), BLOCK), np.float32)
        stack = np.empty((group + tree.depth + 2, 1 + blocks), np.int32)
        return cls(tree, leaves, queries, places, homes, across, stack, np.empty(group, np.uint32))

    def travel(self, candidates: Candidates, first: int, size: int) -> tuple[int, int]:
        tree, visits, full_visits = self.tree, 0, 0
        top = _start(tree, self, first, size)
        while top >= 0:
            node = _narrow(tree, self, candidates, first, top)
            if node >= 0 and tree.children[node]:
                _push_children(tree, self, node, first + size // 2, top)
                top += 1
                continue
            if node >= 0:
                count, leaf = _list_slots(self, top), unsigned(tree.leaves[node])
                filled = first_places(tree.sizes[node])
                visit = Visit(signed(leaf), tree.rows[leaf], filled, first, self.slots[:count])
                visits += count
                full_visits += self.leaves.screen(visit, self.queries, candidates)
            top -= 1
        return visits, full_visits


@inline
def _start(tree: Tree, walk: Walk, first: int, size: int) -> int:
    """Stack the root for everyone, and above it each query's home, marked by a flipped number."""
    top = 0
    for column in range(walk.stack.shape[1]):
        walk.stack[0, column] = 0
    for slot in range(size):
        query, block, lane = first + slot, slot // BLOCK, slot % BLOCK
        for i, column in enumerate(tree.columns):
            walk.across[block, i, lane] = walk.places[query, column]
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
    for block in range(len(walk.across)):
        active = signed(entry[1 + block])
        if not active:
            continue
        totals = v.splat(np.float32(0), BLOCK)
        for column in range(len(tree.columns)):
            values = v.load(walk.across, (block, column, 0), BLOCK)
            inside = v.maximum(values, tree.boxes[node, 0, column])
            inside = v.minimum(inside, tree.boxes[node, 1, column])
            totals = candidates.tolerance.norm.estimate(totals, values - inside)
        active &= v.bits(totals <= v.load(candidates.limits, block * BLOCK, BLOCK))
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
    is_upper = walk.places[leader, tree.cut_columns[node]] >= tree.cut_values[node]
    below, above = walk.stack[unsigned(top)], walk.stack[unsigned(top + 1)]
    for column in range(len(below)):
        above[column] = below[column]
    below[0], above[0] = tree.children[node] + (not is_upper), tree.children[node] + is_upper


@inline
def _list_slots(walk: Walk, top: int) -> int:
    count = unsigned(0)
    for block in range(len(walk.across)):
        active = signed(walk.stack[unsigned(top), 1 + block])
        while active:
            walk.slots[count] = block * BLOCK + v.lowest_bit(active)
            count += unsigned(1)
            active &= active - 1
    return signed(count)
