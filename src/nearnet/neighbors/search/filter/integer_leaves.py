"""Leaves that hold the scaled rows as short integers, for Euclidean distance over many columns.

Squared distances then come from dot products of integers, which are exact and very quick. By the
triangle inequality, the true distance is within the two rows' quantisation errors of that.
"""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, signed, subroutine, unsigned
from nearnet.kernels.runtime.memory import aligned_empty
from nearnet.kernels.simd import vectors as v
from nearnet.kernels.simd.lanes import deinterleave
from nearnet.kernels.simd.vectors import Vector
from nearnet.neighbors.search.filter.candidates import (
    CUTOFF,
    GROUP,
    RADIUS,
    Candidates,
    Visit,
    offer_leaf,
    offer_row,
)
from nearnet.neighbors.search.filter.panels import (
    Panels,
    fetch_panel,
    fill_panel,
    is_trusted,
    multiply,
)
from nearnet.neighbors.search.filter.quantization import ERROR, SQUARE, STEP, Quantized, quantize
from nearnet.neighbors.search.filter.scaling import FAR_SQUARE, Scaled
from nearnet.neighbors.search.filter.tree import LEAF_ROWS

# A query that has got past the projection so many times running tries it at only some leaves.
_STREAK, _LEAVES_PER_TRY = 3, 8


class Scratch(NamedTuple):
    """What one thread needs during a visit."""

    products: Array
    is_near: Array  # for each slot tested
    slots: Array  # two lists
    scores: Array  # of the slots that are near


class Encoded(NamedTuple):
    projected: Quantized
    whole: Quantized
    streaks: Array  # how many leaves running each query has been near in the projection
    scratch: Scratch


class IntegerLeaves(NamedTuple):
    projected: Panels  # of no leaves, if the rows are not first compared by their PCA projection
    whole: Panels

    @classmethod
    def allocate(cls, leaves: int, columns: int, dtype: type, axes: int = 0) -> "IntegerLeaves":
        amx = dtype is np.int8 and is_trusted(dtype, amx=True)
        projected = Panels.allocate(leaves if axes else 0, axes, dtype, amx)
        return cls(projected, Panels.allocate(leaves, columns, dtype, amx))

    def without_projection(self) -> "IntegerLeaves":
        return self._replace(projected=Panels.allocate(0, 0, self.whole.like.dtype.type, False))

    def new_encoded(self, scaled: Scaled) -> Encoded:
        count = len(scaled.values)
        return Encoded(
            self.projected.new_quantized(count if len(self.projected.words) else 0),
            self.whole.new_quantized(count),
            np.zeros(count, np.int32),
            self.new_scratch(min(count, GROUP)),
        )

    def new_scratch(self, group: int) -> Scratch:
        slots, scores = (
            np.empty((2, group + 1), np.uint32),
            aligned_empty((group, LEAF_ROWS), np.float32),
        )
        return Scratch(self.whole.new_products(), np.empty(group, bool), slots, scores)

    def encode_queries(self, scaled: Scaled, encoded: Encoded) -> None:
        if len(self.projected.words):
            quantize(scaled.projected, encoded.projected, signed(0))
        quantize(scaled.values, encoded.whole, signed(0))

    def fill_leaf(self, leaf: int, scaled: Scaled, encoded: Encoded) -> None:
        if len(self.projected.words):
            fill_panel(self.projected, leaf, scaled.projected, encoded.projected)
        fill_panel(self.whole, leaf, scaled.values, encoded.whole)

    def fetch_leaf(self, leaf: int) -> None:
        fetch_panel(self.projected if len(self.projected.words) else self.whole, leaf)

    def filter_leaf(self, visit: Visit, queries: Encoded, candidates: Candidates) -> int:
        slots, radii, scratch = visit.slots, candidates.cutoffs[RADIUS], queries.scratch
        if len(self.projected.words):
            slots = scratch.slots[1][: _list_past_projection(self.projected, visit, queries, radii)]
        _mark_near(self.whole, queries.whole, visit, slots, radii, scratch, np.True_)
        count = signed(0)
        for i in range(len(slots)):
            scratch.slots[0, unsigned(count)] = slots[i]
            count += scratch.is_near[i]
        for i in range(count):
            slot, scores = scratch.slots[0, i], v.load(scratch.scores, (i, 0), LEAF_ROWS)
            facts = queries.whole.facts[unsigned(visit.first + slot)]
            _offer(self.whole, visit, scores, facts, candidates, slot)
        return len(slots)


@inline
def _list_past_projection(panels: Panels, visit: Visit, queries: Encoded, radii: Array) -> int:
    """List the slots that must meet the leaf in all columns, and return how many."""
    scratch, streaks = queries.scratch, queries.streaks[visit.first :]
    tested, passed = scratch.slots[0], scratch.slots[1]
    longest = _STREAK if visit.leaf % _LEAVES_PER_TRY else 2**31
    tests = count = unsigned(0)
    for slot in visit.slots:
        tested[tests] = passed[count] = slot
        tests += unsigned(streaks[slot] < longest)
        count += unsigned(streaks[slot] >= longest)
    _mark_near(panels, queries.projected, visit, tested[:tests], radii, scratch, np.False_)
    for i in range(tests):
        slot = passed[count] = tested[i]
        streaks[slot] = (streaks[slot] + 1) * scratch.is_near[i]
        count += unsigned(scratch.is_near[i])
    return signed(count)


@subroutine
def _mark_near(
    panels: Panels,
    queries: Quantized,
    visit: Visit,
    slots: Array,
    radii: Array,
    scratch: Scratch,
    keeps_scores: np.bool_,
) -> None:
    """Test each slot's pruning radius on a leaf, as if each row had the leaf's largest error."""
    leaf, first, products = visit.leaf, visit.first, scratch.products
    start, count, leaf_error = signed(0), unsigned(0), panels.errors[leaf]
    while start < len(slots):
        some = slots[unsigned(start) :]
        done = multiply(panels, leaf, queries, first, some, products)
        for i in range(done):
            query, radius = unsigned(first + some[i]), radii[some[i]]
            scores = _scores(panels, leaf, products[i], queries.facts[query, STEP])
            square, errors = queries.facts[query, SQUARE], queries.facts[query, ERROR] + leaf_error
            if visit.is_mutual:
                own = np.float32(0) if np.isnan(radius) else radius
                larger = v.maximum(v.load(radii, visit.position, LEAF_ROWS), own) + errors
                excess, limit = v.fma(-larger, larger, scores), -square
            else:
                excess, limit = scores, (radius + errors) * (radius + errors) - square
            least = v.minimum(*deinterleave(v.minimum(*deinterleave(excess, 32)), 16))
            near = scratch.is_near[unsigned(start + i)] = v.bits(least <= limit) != 0
            if keeps_scores and near:
                v.store(scratch.scores, (count, 0), scores)
                count += unsigned(1)
        start += done


@inline
def _scores(panels: Panels, leaf: int, products: Array, query_step: float) -> Vector:
    """The squared distances between quantised rows and a query, less its own squared length."""
    scaled = v.convert(v.load(products, 0, LEAF_ROWS), np.float32)
    scaled *= v.load(panels.facts, (leaf, STEP, 0), LEAF_ROWS)
    squares = v.load(panels.facts, (leaf, SQUARE, 0), LEAF_ROWS)
    return v.fma(scaled, np.float32(-2) * query_step, squares)


@inline
def _offer(
    panels: Panels,
    visit: Visit,
    scores: Vector,
    facts: Array,
    candidates: Candidates,
    slot: int,
) -> None:
    row_errors = v.load(panels.facts, (visit.leaf, ERROR, 0), LEAF_ROWS)
    errors = row_errors + facts[ERROR]
    if candidates.facts[slot, FAR_SQUARE]:
        # A far query's own error is large, but moves all its distances by nearly the same amount.
        lengths = v.sqrt(v.load(panels.facts, (visit.leaf, SQUARE, 0), LEAF_ROWS)) + row_errors
        errors = 2 * v.fma(errors, lengths, row_errors * np.sqrt(facts[SQUARE]))
        lowers, uppers = scores - errors, scores + errors
    else:
        distances = v.sqrt(v.maximum(scores + facts[SQUARE], 0))
        lowers, uppers = v.maximum(distances - errors, 0), distances + errors
        lowers, uppers = lowers * lowers, uppers * uppers
    if visit.is_mutual:
        cutoffs = v.load(candidates.cutoffs, (CUTOFF, visit.position), LEAF_ROWS)
        hits, scratch = v.bits(lowers <= cutoffs), candidates.scratch
        v.store(scratch, (0, 0), lowers)
        v.store(scratch, (1, 0), uppers)
        while hits:
            place = v.lowest_bit(hits)
            hits &= hits - 1
            other = np.uint32(visit.position + place)
            offer_row(candidates, other, signed(slot), scratch[0, place], scratch[1, place])
    offer_leaf(candidates, slot, visit, lowers, uppers)
