"""Leaves that hold the scaled rows as short integers, for Euclidean distance over many columns.

Squared distances then come from dot products of integers, which are exact and very quick. By the
triangle inequality, the true distance is within the two rows' quantisation errors of that.
"""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, signed, unsigned
from nearnet.kernels.simd import vectors as v
from nearnet.kernels.simd.lanes import deinterleave
from nearnet.kernels.simd.vectors import Vector
from nearnet.neighbors.search.filter.candidates import (
    CUTOFF,
    RADIUS,
    Candidates,
    Visit,
    offer_leaf,
    offer_row,
)
from nearnet.neighbors.search.filter.panels import Panels, fill_panel, is_trusted, multiply
from nearnet.neighbors.search.filter.quantization import ERROR, SQUARE, STEP, Quantized, quantize
from nearnet.neighbors.search.filter.scaling import FAR_SQUARE, Scaled
from nearnet.neighbors.search.filter.tree import LEAF_ROWS


class Encoded(NamedTuple):
    projected: Quantized
    whole: Quantized
    numbers: Array  # where the queries are rows too, the row number of each
    products: Array  # scratch space
    passed: Array  # scratch space for the slots that get past the projection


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
            np.empty(0, np.int32),
            self.whole.new_products(),
            np.empty(count, np.uint32),
        )

    def encode_queries(self, scaled: Scaled, encoded: Encoded) -> None:
        if len(self.projected.words):
            quantize(scaled.projected, encoded.projected, signed(0))
        quantize(scaled.values, encoded.whole, signed(0))

    def fill_leaf(self, leaf: int, scaled: Scaled, encoded: Encoded) -> None:
        if len(self.projected.words):
            fill_panel(self.projected, leaf, scaled.projected, encoded.projected)
        fill_panel(self.whole, leaf, scaled.values, encoded.whole)

    def filter_leaf(self, visit: Visit, queries: Encoded, candidates: Candidates) -> int:
        slots, products = visit.slots, queries.products
        for is_whole in range(len(self.projected.words) == 0, 2):
            panels = self.whole if is_whole else self.projected
            quantized = queries.whole if is_whole else queries.projected
            start, passed = signed(0), unsigned(0)
            while start < len(slots):
                some = slots[start:]
                count = multiply(panels, visit.leaf, quantized, visit.first, some, products)
                for i in range(count):
                    slot = some[i]
                    facts = quantized.facts[visit.first + slot]
                    scores = _scores(panels, visit.leaf, products[i], facts[STEP])
                    is_near = _any_near(panels, visit, scores, facts, candidates.cutoffs, slot)
                    if not is_whole:
                        queries.passed[passed] = slot
                        passed += unsigned(is_near)
                    elif is_near:
                        _offer(panels, visit, scores, facts, queries.numbers, candidates, slot)
                start += count
            if not is_whole:
                slots = queries.passed[:passed]
        return len(slots)


@inline
def _scores(panels: Panels, leaf: int, products: Array, query_step: float) -> Vector:
    """The squared distances between quantised rows and a query, less its own squared length."""
    scaled = v.convert(v.load(products, 0, LEAF_ROWS), np.float32)
    scaled *= v.load(panels.facts, (leaf, STEP, 0), LEAF_ROWS)
    squares = v.load(panels.facts, (leaf, SQUARE, 0), LEAF_ROWS)
    return v.fma(scaled, np.float32(-2) * query_step, squares)


@inline
def _any_near(
    panels: Panels, visit: Visit, scores: Vector, facts: Array, cutoffs: Array, slot: int
) -> bool:
    """A quick test against the pruning radius, as if each row had the leaf's largest error."""
    radius, errors = cutoffs[RADIUS, slot], facts[ERROR] + panels.errors[unsigned(visit.leaf)]
    if visit.mutual_slot >= 0:
        own = np.float32(0) if np.isnan(radius) else radius
        radii = v.maximum(v.load(cutoffs, (RADIUS, visit.mutual_slot), LEAF_ROWS), own) + errors
        return bool(v.bits(scores <= v.fma(radii, radii, -facts[SQUARE])))
    least = v.minimum(*deinterleave(v.minimum(*deinterleave(scores, 32)), 16))
    return bool(v.bits(least <= (radius + errors) * (radius + errors) - facts[SQUARE]))


@inline
def _offer(
    panels: Panels,
    visit: Visit,
    scores: Vector,
    facts: Array,
    numbers: Array,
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
    if visit.mutual_slot >= 0:
        cutoffs = v.load(candidates.cutoffs, (CUTOFF, visit.mutual_slot), LEAF_ROWS)
        hits, scratch = v.bits(lowers <= cutoffs), candidates.scratch
        v.store(scratch, (0, 0), lowers)
        v.store(scratch, (1, 0), uppers)
        while hits:
            place = v.lowest_bit(hits)
            hits &= hits - 1
            other = np.uint32(visit.mutual_slot + place)
            offer_row(candidates, other, numbers[slot], scratch[0, place], scratch[1, place])
    offer_leaf(candidates, slot, visit, lowers, uppers)
