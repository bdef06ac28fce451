"""Taking a group of near queries through the tree together.

A vector tests one query against all the boxes in a node, and a leaf is read once for all the
queries that reach it. So the same walk is a tree search where boxes rule out most leaves, and a
blocked matrix product where they rule out none.
"""

from typing import Any, NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, signed, unsigned
from nearnet.kernels.simd import vectors as v
from nearnet.kernels.simd.lanes import as_mask
from nearnet.neighbors.search.filter.candidates import (
    BOX_CUTOFF,
    Candidates,
    Filtered,
    Visit,
    close_slots,
    open_slots,
)
from nearnet.neighbors.search.filter.tree import FANOUT, LEAF_ROWS, Tree
from nearnet.neighbors.search.top_k import first_bits

# What is kept for each node on the way down: its first child, a bit for each child that is still to
# be visited, and how many queries came to it.
_FIRST_CHILD, _WAITING, _COUNT = range(3)
_PLACES = np.arange(FANOUT, dtype=np.int32)


class Walk(NamedTuple):
    """The queries, in order of their homes, and scratch space for each depth of the tree."""

    points: Array  # (queries, box columns)
    homes: Array  # (queries, 2): the range of leaves to visit first
    facts: Array
    is_tight: bool  # see `close_slots`
    most_pairs: int  # to filter in one call
    path: Array  # (depth, 3)
    slots: Array  # (depth, group): the queries that came to the node
    totals: Array  # (depth, group + 1, FANOUT): from each of those to each box, and last their sum

    @staticmethod
    def new_scratch(tree: Tree, group: int) -> tuple[Array, Array, Array]:
        return (
            np.empty((tree.depth, 3), np.int64),
            np.empty((tree.depth + 1, group + 1), np.uint32),
            np.empty((tree.depth, group + 1, FANOUT), np.float32),
        )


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
        if out.found.starts[first - start] + candidates.positions.size > len(out.found.rows):
            break
        size = min(len(candidates.positions), len(walk.homes) - first)
        open_slots(candidates, walk.facts[first : first + size])
        homes = walk.homes[first : first + size]
        # Each query goes to its home first. `housed` counts those that have, and the root as one.
        housed = node = home_end = count = signed(0)
        depth = signed(-1)
        while housed <= size or depth >= 0:
            if node + 1 < home_end:
                node += 1
            elif housed < size:
                node, home_end = signed(homes[housed, 0]), signed(homes[housed, 1])
                count = _list_housemates(homes, housed, walk.slots[0])
                housed += count
            elif housed == size:
                node, count, housed, home_end = tree.top_node, size, size + 1, signed(0)
                for slot in range(size):
                    walk.slots[0, slot] = slot
            elif walk.path[depth, _WAITING]:
                node, count = _next_child(walk, candidates.cutoffs[BOX_CUTOFF], depth)
            else:
                depth -= 1
                continue
            slots = walk.slots[unsigned(depth + 1)][:count]
            if count and node >= len(tree.rows):
                depth += 1
                _enter(tree, walk, candidates, node - len(tree.rows), first, slots, depth)
            elif count:
                if depth >= 0 and walk.path[depth, _WAITING]:
                    leaves.fetch_leaf(walk.path[depth, _FIRST_CHILD] + _nearest_child(walk, depth))
                filled = first_bits(tree.sizes[unsigned(node)])
                visit = Visit(node, node * LEAF_ROWS, filled, first, slots, np.False_)
                visits += count
                whole_visits += leaves.filter_leaf(visit, queries, candidates)
        close_slots(candidates, signed(0), size, out, first - start, walk.is_tight)
        first += size
    return first - start, visits, whole_visits


@inline
def _list_housemates(homes: Array, first: int, slots: Array) -> int:
    """List the slots from `first` on that have its home, and return how many there are."""
    count = signed(0)
    for slot in range(unsigned(first), unsigned(len(homes))):
        if homes[slot, 0] != homes[first, 0] or homes[slot, 1] != homes[first, 1]:
            break
        slots[unsigned(count)] = slot
        count += 1
    return count


@inline
def _enter(
    tree: Tree, walk: Walk, candidates: Candidates, node: int, first: int, slots: Array, depth: int
) -> None:
    """Measure from each query to the box of each child of an inner node."""
    boxes, out = tree.boxes[unsigned(node)], walk.totals[unsigned(depth)]
    first_child, end = tree.children[unsigned(node), 0], tree.children[unsigned(node), 1]
    children = v.load(_PLACES, 0, FANOUT) + first_child
    sums, waiting = v.splat(np.float32(0), FANOUT), 0
    for i in range(len(slots)):
        query, totals = unsigned(first + slots[i]), v.splat(np.float32(0), FANOUT)
        for column in range(unsigned(len(boxes))):
            value = walk.points[query, column]
            inside = v.maximum(v.load(boxes, (column, 0, 0), FANOUT), value)
            inside = v.minimum(inside, v.load(boxes, (column, 1, 0), FANOUT))
            totals = candidates.tolerance.norm.estimate(totals, value - inside)
        sums += totals
        is_home = (children >= walk.homes[query, 0]) & (children < walk.homes[query, 1])
        totals = v.where(is_home, np.nan, totals)
        v.store(out, (i, 0), totals)
        waiting |= v.bits(totals <= candidates.cutoffs[BOX_CUTOFF, slots[i]])
    v.store(out, (len(out) - 1, 0), v.minimum(sums, np.inf))
    path = walk.path[unsigned(depth)]
    path[_FIRST_CHILD], path[_COUNT] = first_child, len(slots)
    path[_WAITING] = waiting & first_bits(signed(end - first_child))


@inline
def _nearest_child(walk: Walk, depth: int) -> int:
    """Which of the waiting children is nearest to the group."""
    waiting = walk.path[unsigned(depth), _WAITING]
    sums = v.load(walk.totals, (depth, walk.totals.shape[1] - 1, 0), FANOUT)
    sums = v.where(as_mask(waiting, FANOUT), sums, np.inf)
    return signed(v.lowest_bit(v.bits(sums == v.smallest(sums)) & waiting))


@inline
def _next_child(walk: Walk, cutoffs: Array, depth: int) -> tuple[int, int]:
    """Take the nearest waiting child, and list the queries that still need it."""
    path, totals = walk.path[unsigned(depth)], walk.totals[unsigned(depth)]
    child = _nearest_child(walk, depth)
    path[_WAITING] ^= 1 << child
    above, below, count = walk.slots[unsigned(depth)], walk.slots[unsigned(depth + 1)], unsigned(0)
    for i in range(unsigned(path[_COUNT])):
        slot = below[count] = above[i]
        count += unsigned(totals[i, unsigned(child)] <= cutoffs[slot])
    return path[_FIRST_CHILD] + child, signed(count)
