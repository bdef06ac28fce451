"""Leaves that hold the sketch as short integers, for Euclidean distance over many columns.

Squared distances then come from dot products of integers, which are exact and very quick. By the
triangle inequality, the true distance is within the two rows' rounding errors of that.
"""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.cpu import REGISTER_BYTES
from nearnet.kernels.runtime.jit import inline, subroutine, unsigned
from nearnet.kernels.runtime.memory import aligned_empty
from nearnet.kernels.runtime.steps import Run
from nearnet.kernels.simd import vectors as v
from nearnet.kernels.simd.amx import HAS_TILES, TILE, multiply_tiles
from nearnet.kernels.simd.dot_products import add_products
from nearnet.neighbors.search.filter.candidates import Candidates, likeliest, offer, tighten
from nearnet.neighbors.search.filter.float_leaves import Visit, put_all
from nearnet.neighbors.search.filter.quantization import (
    ERROR,
    LARGEST_BYTE,
    SQUARE,
    STEP,
    STRETCH,
    Rounded,
    has_short_sums,
    holds_bytes,
    round_queries,
    round_rows,
)
from nearnet.neighbors.search.filter.tree import LEAF_ROWS

# The products of six queries with a strip of rows fill the registers.
_BATCH = 6
# Shorter rows than this, in words, would not repay the setting up of tiles.
_TILED_WORDS = 32
_STRIP = 64 if REGISTER_BYTES == 64 else REGISTER_BYTES // 2
_STRIPS = LEAF_ROWS // _STRIP
_SHORTS, _TWO_ONES = np.empty(0, np.int16), 0x10001


class IntegerQueries(NamedTuple):
    rounded: Rounded
    products: Array  # scratch space for a batch
    gathered: Array  # and for its words, side by side


class IntegerLeaves(NamedTuple):
    panels: Array  # (strips, words, _STRIP), so that a vector holds one word of many rows
    facts: Array  # (leaves, 3, LEAF_ROWS)
    errors: Array  # the largest in each leaf
    like: Array  # an empty array of the integer type

    @classmethod
    def allocate(cls, leaves: int, columns: int, dtype: type) -> "IntegerLeaves":
        like: Array = np.empty(0, dtype)
        words = -(-columns * like.itemsize // 4)
        if HAS_TILES and like.itemsize == 1 and words >= _TILED_WORDS:
            words += -words % TILE
        panels = aligned_empty((leaves * _STRIPS, words, _STRIP), np.int32)
        facts = aligned_empty((leaves, 3, LEAF_ROWS), np.float32)
        return cls(panels, facts, np.empty(leaves, np.float32), like)

    def fill(self, first: int, sketches: Array) -> None:
        put_all(self, first, sketches, self.scratch())

    def scratch(self) -> Rounded:
        return Rounded.allocate(LEAF_ROWS, self.panels.shape[1], self.like)

    def prepare(self, sketches: Array, run: Run) -> IntegerQueries:
        words = self.panels.shape[1]
        rounded = Rounded.allocate(len(sketches), words, self.like)
        run(round_queries, sketches, rounded)
        products = aligned_empty((TILE, LEAF_ROWS), np.int32)
        return IntegerQueries(rounded, products, aligned_empty((TILE, words * HAS_TILES), np.int32))

    def put(self, leaf: int, sketches: Array, scratch: Rounded) -> None:
        round_rows(sketches, scratch, LARGEST_BYTE if holds_bytes(self.like) else 0)
        for strip in range(_STRIPS):
            words = scratch.words[strip * _STRIP :]
            for word in range(self.panels.shape[1]):
                values = self.panels[leaf * _STRIPS + strip, word]
                for place in range(_STRIP):
                    values[place] = words[place, word]
        for fact in range(3):
            for place in range(LEAF_ROWS):
                self.facts[leaf, fact, place] = scratch.facts[place, fact]
        self.errors[leaf] = v.largest(v.load(self.facts, (leaf, ERROR, 0), LEAF_ROWS))

    def screen(self, visit: Visit, queries: IntegerQueries, candidates: Candidates) -> int:
        start = 0
        while start < len(visit.slots):
            count = multiply(self, visit, queries, start)
            for i in range(count):
                slot = visit.slots[start + i]
                if any_within(self, visit, queries, i, slot, candidates.reaches[slot]):
                    _sift(self, visit, queries, i, slot, candidates)
            start += count
        return len(visit.slots)


@inline
def multiply(leaves: IntegerLeaves, visit: Visit, queries: IntegerQueries, start: int) -> int:
    """Write the leaf's dot products with some queries from `start` on, and return how many."""
    slots, products, leaf = visit.slots[start:], queries.products, visit.leaf
    words, starts = queries.rounded.words, queries.rounded.starts
    if HAS_TILES:
        width = leaves.panels.shape[1]
        if holds_bytes(leaves.like) and width >= _TILED_WORDS and len(slots) > _BATCH:
            for i, slot in enumerate(slots[:TILE]):
                for word in range(0, width, TILE):
                    v.store(
                        queries.gathered, (i, word), v.load(words, (visit.first + slot, word), TILE)
                    )
            multiply_tiles(queries.gathered, leaves.panels[leaf], products)
            for i, slot in enumerate(slots[:TILE]):
                sums = v.load(products, (i, 0), LEAF_ROWS) + starts[visit.first + slot, 0]
                v.store(products, (i, 0), sums)
            return min(TILE, len(slots))
    _multiply(leaves, leaf, words, starts, visit.first, slots, products)
    return min(_BATCH, len(slots))


@subroutine
def _multiply(
    leaves: IntegerLeaves,
    leaf: int,
    words: Array,
    starts: Array,
    first: int,
    slots: Array,
    products: Array,
) -> None:
    # The last query stands in for any that the batch lacks.
    last, like = len(slots) - 1, leaves.like
    a, b, c = first + slots[0], first + slots[min(1, last)], first + slots[min(2, last)]
    d, e = first + slots[min(3, last)], first + slots[min(4, last)]
    f = first + slots[min(5, last)]
    a, b, c = unsigned(a), unsigned(b), unsigned(c)
    d, e, f = unsigned(d), unsigned(e), unsigned(f)
    width = leaves.panels.shape[1]
    stretch = STRETCH // 4 if has_short_sums(like) else width
    for strip in range(_STRIPS):
        for part in range(starts.shape[1]):
            sums_a, sums_b = v.splat(starts[a, part], _STRIP), v.splat(starts[b, part], _STRIP)
            sums_c, sums_d = v.splat(starts[c, part], _STRIP), v.splat(starts[d, part], _STRIP)
            sums_e, sums_f = v.splat(starts[e, part], _STRIP), v.splat(starts[f, part], _STRIP)
            for word in range(unsigned(part * stretch), unsigned(min((part + 1) * stretch, width))):
                rows = v.load(leaves.panels, (leaf * _STRIPS + strip, word, 0), _STRIP)
                sums_a = add_products(sums_a, rows, words[a, word], like)
                sums_b = add_products(sums_b, rows, words[b, word], like)
                sums_c = add_products(sums_c, rows, words[c, word], like)
                sums_d = add_products(sums_d, rows, words[d, word], like)
                sums_e = add_products(sums_e, rows, words[e, word], like)
                sums_f = add_products(sums_f, rows, words[f, word], like)
            _empty(sums_a, products, 0, strip, part, like)
            _empty(sums_b, products, 1, strip, part, like)
            _empty(sums_c, products, 2, strip, part, like)
            _empty(sums_d, products, 3, strip, part, like)
            _empty(sums_e, products, 4, strip, part, like)
            _empty(sums_f, products, 5, strip, part, like)


@inline
def _empty(sums: v.Vector, products: Array, i: int, strip: int, part: int, like: Array) -> None:
    """Put a stretch's sums with those of the stretches before it."""
    if has_short_sums(like):
        sums = add_products(v.splat(np.int32(0), _STRIP), sums, _TWO_ONES, _SHORTS)
        if part:
            sums += v.load(products, (i, strip * _STRIP), _STRIP)
    v.store(products, (i, strip * _STRIP), sums)


@inline
def _rests(
    leaves: IntegerLeaves, leaf: int, queries: IntegerQueries, i: int, query: int
) -> v.Vector:
    """The squared distances between rounded rows, less the query's own squared length."""
    products = v.convert(v.load(queries.products, (i, 0), LEAF_ROWS), np.float32)
    products *= v.load(leaves.facts, (leaf, STEP, 0), LEAF_ROWS)
    squares = v.load(leaves.facts, (leaf, SQUARE, 0), LEAF_ROWS)
    return v.fma(products, np.float32(-2) * queries.rounded.facts[query, STEP], squares)


@inline
def any_within(
    leaves: IntegerLeaves, visit: Visit, queries: IntegerQueries, i: int, slot: int, reach: float
) -> bool:
    """A quick test of the batch's i-th query, as if each row had the leaf's largest error."""
    query, facts = unsigned(visit.first + slot), queries.rounded.facts
    reach += facts[query, ERROR] + leaves.errors[unsigned(visit.leaf)]
    rests = _rests(leaves, visit.leaf, queries, i, query)
    return bool(v.smallest(rests) <= reach * reach - facts[query, SQUARE])


@inline
def _sift(
    leaves: IntegerLeaves,
    visit: Visit,
    queries: IntegerQueries,
    i: int,
    slot: int,
    candidates: Candidates,
) -> None:
    """Offer the rows whose rounded distance is within the query's reach plus both errors."""
    query, waiting = unsigned(visit.first + slot), visit.filled
    square, error = queries.rounded.facts[query, SQUARE], queries.rounded.facts[query, ERROR]
    while waiting:
        totals = _rests(leaves, visit.leaf, queries, i, query) + square
        reaches = v.load(leaves.facts, (visit.leaf, ERROR, 0), LEAF_ROWS)
        reaches += candidates.reaches[slot] + error
        waiting &= v.bits(totals <= reaches * reaches)
        if not waiting:
            return
        hits = likeliest(candidates, slot, totals, waiting)
        waiting ^= hits
        while hits:
            place = v.lowest_bit(hits)
            distance = np.sqrt(max(candidates.totals[place], np.float32(0)))
            errors = error + leaves.facts[visit.leaf, ERROR, place]
            lower: float = max(distance - errors, np.float32(0))  # type: ignore[assignment]
            upper = distance + errors
            offer(candidates, slot, visit.rows[place], lower * lower, upper * upper)
            hits &= hits - 1
        tighten(candidates, slot)
