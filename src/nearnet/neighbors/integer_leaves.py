"""Leaves that hold the sketch as short integers, for Euclidean distance over many columns.

Squared distances then come from dot products of integers, which are exact and very quick. By the
triangle inequality, the true distance is within the two rows' rounding errors of that.
"""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels import vectors as v
from nearnet.kernels.cpu import REGISTER_BYTES
from nearnet.kernels.jit import inline, subroutine
from nearnet.kernels.memory import aligned_empty
from nearnet.kernels.products import add_products
from nearnet.kernels.steps import Run, at_once
from nearnet.neighbors.candidates import Candidates, likeliest, offer, tighten
from nearnet.neighbors.float_leaves import Visit
from nearnet.neighbors.rounding import (
    ERROR,
    LARGEST_BYTE,
    SQUARE,
    STEP,
    STRETCH,
    Rounded,
    has_short_sums,
    round_rows,
)
from nearnet.neighbors.tree import LEAF_ROWS

# The products of six queries with a strip of rows fill the registers.
BATCH = 6
_STRIP = 64 if REGISTER_BYTES == 64 else REGISTER_BYTES // 2
_STRIPS = LEAF_ROWS // _STRIP
_SHORTS, _TWO_ONES = np.empty(0, np.int16), 0x10001


class IntegerQueries(NamedTuple):
    rounded: Rounded
    products: Array  # scratch space for a batch


class IntegerLeaves(NamedTuple):
    panels: Array  # (strips, words, _STRIP), so that a vector holds one word of many rows
    facts: Array  # (leaves, 3, LEAF_ROWS)
    like: Array  # an empty array of the integer type

    @classmethod
    def allocate(cls, leaves: int, columns: int, dtype: type) -> "IntegerLeaves":
        like: Array = np.empty(0, dtype)
        words = -(-columns * like.itemsize // 4)
        panels = aligned_empty((leaves * _STRIPS, words, _STRIP), np.int32)
        return cls(panels, aligned_empty((leaves, 3, LEAF_ROWS), np.float32), like)

    def fill(self, leaves: slice, sketches: Array) -> None:
        integers, words, facts, _ = round_rows(sketches, self.like)
        if self.like.itemsize == 1:
            integers += LARGEST_BYTE
        words = words.reshape(-1, _STRIP, words.shape[1])[:, :, : self.panels.shape[1]]
        self.panels[leaves.start * _STRIPS : leaves.stop * _STRIPS] = words.swapaxes(1, 2)
        self.facts[leaves] = facts.reshape(-1, LEAF_ROWS, 3).swapaxes(1, 2)

    def prepare(self, sketches: Array, run: Run = at_once) -> IntegerQueries:
        products = aligned_empty((BATCH, LEAF_ROWS), np.int32)
        return IntegerQueries(round_rows(sketches, self.like, run), products)

    def screen(self, visit: Visit, queries: IntegerQueries, candidates: Candidates) -> None:
        for start in range(0, len(visit.slots), BATCH):
            multiply(self, visit, queries, start)
            for i in range(min(BATCH, len(visit.slots) - start)):
                _sift(self, visit, queries, i, visit.slots[start + i], candidates)


@inline
def multiply(leaves: IntegerLeaves, visit: Visit, queries: IntegerQueries, start: int) -> None:
    """Write the dot products of the leaf with the batch of queries from `start` on."""
    slots, rounded = visit.slots[start:], queries.rounded
    _multiply(
        leaves, visit.leaf, rounded.words, rounded.starts, visit.first, slots, queries.products
    )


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
    a, b, c = np.uint64(a), np.uint64(b), np.uint64(c)
    d, e, f = np.uint64(d), np.uint64(e), np.uint64(f)
    width = leaves.panels.shape[1]
    stretch = STRETCH // 4 if has_short_sums(like) else width
    for strip in range(_STRIPS):
        for part in range(starts.shape[1]):
            sums_a, sums_b = v.splat(starts[a, part], _STRIP), v.splat(starts[b, part], _STRIP)
            sums_c, sums_d = v.splat(starts[c, part], _STRIP), v.splat(starts[d, part], _STRIP)
            sums_e, sums_f = v.splat(starts[e, part], _STRIP), v.splat(starts[f, part], _STRIP)
            for word in range(
                np.uint64(part * stretch), np.uint64(min((part + 1) * stretch, width))
            ):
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
def within_reach(
    leaves: IntegerLeaves, visit: Visit, queries: IntegerQueries, i: int, slot: int, reach: float
) -> tuple[int, v.Vector]:
    """Mark the rows whose rounded distance is within `reach` plus both errors.

    Returns a bit for each row, and the rounded distances, squared.
    """
    facts, leaf = queries.rounded.facts[np.uint64(visit.first + slot)], visit.leaf
    products = v.convert(v.load(queries.products, (i, 0), LEAF_ROWS), np.float32)
    products *= v.load(leaves.facts, (leaf, STEP, 0), LEAF_ROWS)
    squares = v.load(leaves.facts, (leaf, SQUARE, 0), LEAF_ROWS)
    rests = v.fma(products, np.float32(-2) * facts[STEP], squares)
    reaches = v.load(leaves.facts, (leaf, ERROR, 0), LEAF_ROWS) + (reach + facts[ERROR])
    return v.bits(rests <= v.fma(reaches, reaches, -facts[SQUARE])), rests + facts[SQUARE]


@inline
def _sift(
    leaves: IntegerLeaves,
    visit: Visit,
    queries: IntegerQueries,
    i: int,
    slot: int,
    candidates: Candidates,
) -> None:
    waiting = visit.filled
    while waiting:
        hits, totals = within_reach(leaves, visit, queries, i, slot, candidates.reaches[slot])
        waiting &= hits
        if not waiting:
            return
        hits = likeliest(candidates, slot, totals, waiting)
        waiting ^= hits
        error = queries.rounded.facts[np.uint64(visit.first + slot), ERROR]
        while hits:
            place = v.lowest_bit(hits)
            distance = np.sqrt(max(candidates.totals[place], np.float32(0)))
            errors = error + leaves.facts[visit.leaf, ERROR, place]
            lower, upper = max(distance - errors, np.float32(0)), distance + errors
            offer(candidates, slot, visit.rows[place], lower * lower, upper * upper)
            hits &= hits - 1
        tighten(candidates, slot)
