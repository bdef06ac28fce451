"""The rows that the filter cannot rule out, for each query of a group.

A row comes with a lower and an upper bound on its total. The k-th smallest upper bound, or else the
radius, sets the query's *cutoff*, and a row whose lower bound is over the cutoff cannot matter.
"""

from typing import Any, NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, signed, subroutine, unsigned
from nearnet.kernels.runtime.memory import aligned_empty
from nearnet.kernels.simd import vectors as v
from nearnet.kernels.simd.lanes import as_mask, deinterleave
from nearnet.kernels.simd.vectors import Vector
from nearnet.neighbors.search.filter.scaling import FAR_SQUARE, GAIN, MARGIN, Tolerance
from nearnet.neighbors.search.filter.tree import LEAF_ROWS
from nearnet.neighbors.search.ranking import TIE, Found
from nearnet.neighbors.search.top_k import TopK, finish, push, push_marked, reset

# Queries travel in groups of up to this many, which share the cost of bringing a leaf to the cache.
GROUP = 256

# A query's cutoff for rows; the same for the tree's boxes; and the latter as a distance. All are
# NaN, which nothing is within, once the filter has given the query up.
CUTOFF, BOX_CUTOFF, RADIUS = range(3)


class Candidates(NamedTuple):
    """The arrays from `facts` to `bounds` have an entry for each query's *slot* in the group."""

    tolerance: Tolerance
    largest_total: float  # of a radius search, before scaling; otherwise infinity
    numbers: Array  # of the row at each position
    allowed: Array  # for each row; empty if all are
    serves_far: bool  # whether far queries get bounds of their own kind
    facts: Array
    uppers: TopK
    cutoffs: Array  # (3, slots)
    counts: Array
    positions: Array  # (slots, capacity)
    bounds: Array  # (slots, capacity, 2)
    scratch: Array  # the lower and the upper bounds of one leaf, and a line to spare

    @classmethod
    def allocate(
        cls,
        settings: tuple[Tolerance, float, Array, Array, bool],
        slots: int,
        capacity: int,
        k: int,
    ) -> "Candidates":
        return cls(
            *settings,
            np.empty((slots, 2)),
            TopK.allocate(slots, k, np.float32),
            np.empty((3, slots), np.float32),
            np.empty(slots, np.int64),
            np.empty((slots, capacity), np.uint32),
            np.empty((slots, capacity, 2), np.float32),
            aligned_empty((3, LEAF_ROWS), np.float32),
        )


class Filtered(NamedTuple):
    """Each query's candidates, with their lower bounds in place of distances."""

    found: Found
    # How many of them, at the front, must be measured before any others can be ruled out; or -1 if
    # the filter gave the query up.
    likeliest: Array

    @classmethod
    def allocate(cls, queries: int, size: int) -> "Filtered":
        return cls(Found.allocate(queries, size), np.empty(queries, np.int64))


class Visit(NamedTuple):
    """Some queries of a group, come to one leaf."""

    leaf: int
    position: int  # of its first row, in `Candidates.numbers`
    filled: int  # a bit for each of the leaf's places that holds a row
    first: int  # the number of the query in slot 0
    slots: Array
    is_mutual: bool | np.bool_  # whether the rows are queries too, each in the slot of its position


@subroutine
def open_slots(candidates: Candidates, facts: Array) -> None:
    """Start the search of the queries with these `facts`, in the first slots."""
    for slot in range(len(facts)):
        reset(candidates.uppers, slot)
        candidates.counts[slot] = 0
        candidates.facts[slot, MARGIN] = facts[slot, MARGIN]
        candidates.facts[slot, FAR_SQUARE] = facts[slot, FAR_SQUARE] * candidates.serves_far
        total = candidates.largest_total * facts[slot, GAIN] + candidates.tolerance.offset
        _set_cutoffs(candidates, slot, total)
        if facts[slot, MARGIN] == np.inf:
            _give_up(candidates, slot)


@inline
def _set_cutoffs(candidates: Candidates, slot: int, kth_total: float) -> None:
    tolerance, far_square = candidates.tolerance, candidates.facts[slot, FAR_SQUARE]
    radius = tolerance.pruning_radius(kth_total, candidates.facts[slot, MARGIN])
    cutoff = box_cutoff = tolerance.norm.unroot(radius)
    if far_square and radius < np.inf:
        # A far query's bounds leave out its own squared length, which would swamp them.
        cutoff = kth_total + 8 * TIE * (far_square + abs(kth_total)) + tolerance.slack
        radius = box_cutoff = np.inf
    cutoffs = candidates.cutoffs
    cutoffs[CUTOFF, slot], cutoffs[BOX_CUTOFF, slot] = cutoff, box_cutoff
    cutoffs[RADIUS, slot] = radius


@inline
def _give_up(candidates: Candidates, slot: int) -> None:
    for kind in range(3):
        candidates.cutoffs[kind, slot] = np.nan


@inline
def offer_leaf(
    candidates: Candidates, slot: int, visit: Visit, lowers: Vector, uppers: Vector
) -> None:
    """Take in the bounds between one query and a leaf's rows."""
    hits = v.bits(lowers <= candidates.cutoffs[CUTOFF, slot]) & visit.filled
    if hits and len(candidates.allowed):
        hits = _allowed_among(candidates.allowed, candidates.numbers[visit.position :], hits)
    if not hits:
        return
    top, scratch = candidates.uppers, candidates.scratch
    v.store(scratch, (0, 0), lowers)
    v.store(scratch, (1, 0), uppers)
    kth = top.values[slot, 0]
    better = hits & v.bits(uppers < kth)
    if better:
        if kth == np.inf and top.k <= 16:
            better &= _few_smallest(
                v.where(as_mask(hits, LEAF_ROWS), uppers, np.inf), top.k, scratch[2]
            )
        push_marked(top, slot, scratch[1], better)
        _set_cutoffs(candidates, slot, np.float64(top.values[slot, 0]))
        hits &= v.bits(v.load(scratch, (0, 0), LEAF_ROWS) <= candidates.cutoffs[CUTOFF, slot])
    count = candidates.counts[slot]
    while hits:
        place = v.lowest_bit(hits)
        hits &= hits - 1
        lower, upper = scratch[0, unsigned(place)], scratch[1, unsigned(place)]
        count = _append(candidates, slot, count, visit.position + place, lower, upper)
    candidates.counts[slot] = count


@subroutine
def offer_row(candidates: Candidates, slot: Any, position: int, lower: float, upper: float) -> None:
    if upper < candidates.uppers.values[slot, 0]:
        push(candidates.uppers, slot, upper)
        _set_cutoffs(candidates, slot, np.float64(candidates.uppers.values[slot, 0]))
    count = candidates.counts[slot]
    candidates.counts[slot] = _append(candidates, slot, count, position, lower, upper)


@inline
def _allowed_among(allowed: Array, rows: Array, hits: int) -> int:
    kept = 0
    while hits:
        place = v.lowest_bit(hits)
        kept |= signed(allowed[np.uint32(rows[unsigned(place)])]) << place
        hits &= hits - 1
    return kept


@inline
def _few_smallest(values: Vector, k: int, scratch: Array) -> int:
    """Mark the k smallest of 64 values and a few more, by ranking the least of every four."""
    least = v.minimum(*deinterleave(v.minimum(*deinterleave(values, 32)), 16))
    v.store(scratch, 0, least)
    ranks = v.splat(np.int32(0), 16)
    # A length that is not constant makes LLVM read these from memory, which is quicker.
    for lane in range(len(scratch) // 4):
        ranks = v.where(least >= scratch[lane], ranks + 1, ranks)
    return signed(v.bits(values <= v.smallest(v.where(ranks >= k, least, np.inf))))


@inline
def _append(
    candidates: Candidates, slot: int, count: int, position: int, lower: float, upper: float
) -> int:
    """Add a candidate to the `count` that a slot has, and return how many it then has."""
    place, capacity = unsigned(count), candidates.positions.shape[1]
    candidates.positions[slot, place] = position
    candidates.bounds[slot, place, 0], candidates.bounds[slot, place, 1] = lower, upper
    if count + 1 < capacity:
        return count + 1
    cutoff = candidates.cutoffs[CUTOFF, slot]
    count = _drop_beyond(candidates.positions[slot], candidates.bounds[slot], cutoff)
    if count > capacity * 3 // 4:
        _give_up(candidates, slot)
        return 0
    return count


@subroutine
def _drop_beyond(positions: Array, bounds: Array, cutoff: float) -> int:
    count = unsigned(0)
    for i in range(len(positions)):
        lower = bounds[i, 0]
        positions[count], bounds[count, 0], bounds[count, 1] = positions[i], lower, bounds[i, 1]
        count += unsigned(lower <= cutoff)
    return signed(count)


@subroutine
def close_slots(
    candidates: Candidates, first: int, end: int, out: Filtered, query: int, is_tight: bool
) -> None:
    """Append the candidates of some slots to `out`, from its `query` on.

    If the bounds are tight, measuring some candidates would rule no others out.
    """
    found, top = out.found, candidates.uppers
    for slot in range(first, end):
        is_given_up = np.isnan(candidates.cutoffs[CUTOFF, slot])
        if top.ends[slot] > 1 and not is_given_up:
            finish(top, slot)
            _set_cutoffs(candidates, slot, np.float64(top.values[slot, 0]))
        positions, bounds = candidates.positions[slot], candidates.bounds[slot]
        cutoff, likely_bound = candidates.cutoffs[CUTOFF, slot], top.values[slot, 0]
        if is_tight or not top.k or candidates.facts[slot, FAR_SQUARE]:
            likely_bound = np.float32(np.inf)
        size = unsigned(found.starts[query])
        for turn in range(1 + (likely_bound < np.inf)):
            for i in range(candidates.counts[slot]):
                found.rows[size], found.distances[size] = positions[i], bounds[i, 0]
                size += unsigned((bounds[i, 0] <= cutoff) & ((bounds[i, 1] > likely_bound) == turn))
            if not turn:
                out.likeliest[query] = -1 if is_given_up else signed(size) - found.starts[query]
        query += 1
        found.starts[query] = size
    for entry in range(
        unsigned(found.starts[query - (end - first)]), unsigned(found.starts[query])
    ):
        found.rows[entry] = candidates.numbers[np.uint32(found.rows[entry])]


@kernel
def open_all(candidates: Candidates, facts: Array) -> None:
    open_slots(candidates, facts)


def close_some(candidates: Candidates, slots: slice, is_tight: bool) -> Filtered:
    out = Filtered.allocate(slots.stop - slots.start, candidates.counts[slots].sum() + 1)
    _close_some(candidates, slots.start, slots.stop, out, is_tight)
    return out


@kernel
def _close_some(candidates: Candidates, first: int, end: int, out: Filtered, tight: bool) -> None:
    close_slots(candidates, first, end, out, signed(0), tight)
