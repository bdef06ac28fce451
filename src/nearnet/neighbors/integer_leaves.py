"""Leaves that hold the sketch as short integers, for Euclidean distance over many columns.

A row becomes whole multiples of a step of its own, and keeps the length of what that rounded off.
Squared distances then come from dot products of integers, which are exact and very quick, and by
the triangle inequality the true distance is within the two rows' errors of that.
"""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels import vectors as v
from nearnet.kernels.cpu import REGISTER_BYTES
from nearnet.kernels.jit import inline, kernel
from nearnet.kernels.memory import aligned_empty
from nearnet.kernels.products import add_products
from nearnet.neighbors.candidates import Candidates, offer, tighten
from nearnet.neighbors.float_leaves import Visit
from nearnet.neighbors.tree import LEAF_ROWS

# The products of six queries with a strip of rows fill the registers.
_BATCH = 6
_STRIP = 64 if REGISTER_BYTES == 64 else REGISTER_BYTES // 2
_STRIPS = LEAF_ROWS // _STRIP
# No row is more steps long than this, so that no dot product overflows 32 bits.
_LONGEST = 32000
# Float32 rounding of the squared distance moves its root by less than this share of the lengths.
_ROOT_ROUNDING = 2.0**-10

_STEP, _SQUARE, _ERROR = range(3)


class Rounded(NamedTuple):
    words: Array  # (rows, words): the integers, packed
    facts: Array  # (rows, 3): step, squared length and error
    sums: Array  # the sum of each row's integers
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
        words, facts, *_ = self.prepare(sketches)
        if self.like.itemsize == 1:
            # The instruction for bytes takes one side unsigned, so add 128 to each.
            words ^= np.int32(-0x7F7F7F80)
        strips = slice(leaves.start * _STRIPS, leaves.stop * _STRIPS)
        self.panels[strips] = words.reshape(-1, _STRIP, words.shape[1]).swapaxes(1, 2)
        self.facts[leaves] = facts.reshape(-1, LEAF_ROWS, 3).swapaxes(1, 2)

    def prepare(self, sketches: Array) -> Rounded:
        count = len(sketches)
        rounded = Rounded(
            np.zeros((count, self.panels.shape[1]), np.int32),
            np.empty((count, 3), np.float32),
            np.empty(count, np.int32),
            aligned_empty((_BATCH, LEAF_ROWS), np.int32),
        )
        _round(sketches, rounded.words.view(self.like.dtype), rounded.facts, rounded.sums)
        return rounded

    def screen(self, visit: Visit, queries: Rounded, candidates: Candidates) -> None:
        for start in range(0, len(visit.slots), _BATCH):
            for strip in range(_STRIPS):
                _multiply(self, visit, queries, start, strip)
            for i in range(min(_BATCH, len(visit.slots) - start)):
                _sift(self, visit, queries, i, visit.slots[start + i], candidates)


@inline
def _multiply(
    leaves: IntegerLeaves, visit: Visit, queries: Rounded, start: int, strip: int
) -> None:
    """Write the dot products of a batch of queries with one strip of the leaf."""
    a, sums_a = _begin(leaves, visit, queries, start)
    b, sums_b = _begin(leaves, visit, queries, start + 1)
    c, sums_c = _begin(leaves, visit, queries, start + 2)
    d, sums_d = _begin(leaves, visit, queries, start + 3)
    e, sums_e = _begin(leaves, visit, queries, start + 4)
    f, sums_f = _begin(leaves, visit, queries, start + 5)
    words = queries.words
    for word in range(words.shape[1]):
        rows = v.load(leaves.panels, (visit.leaf * _STRIPS + strip, word, 0), _STRIP)
        sums_a = add_products(sums_a, rows, words[a, word], leaves.like)
        sums_b = add_products(sums_b, rows, words[b, word], leaves.like)
        sums_c = add_products(sums_c, rows, words[c, word], leaves.like)
        sums_d = add_products(sums_d, rows, words[d, word], leaves.like)
        sums_e = add_products(sums_e, rows, words[e, word], leaves.like)
        sums_f = add_products(sums_f, rows, words[f, word], leaves.like)
    v.store(queries.products, (0, strip * _STRIP), sums_a)
    v.store(queries.products, (1, strip * _STRIP), sums_b)
    v.store(queries.products, (2, strip * _STRIP), sums_c)
    v.store(queries.products, (3, strip * _STRIP), sums_d)
    v.store(queries.products, (4, strip * _STRIP), sums_e)
    v.store(queries.products, (5, strip * _STRIP), sums_f)


@inline
def _begin(leaves: IntegerLeaves, visit: Visit, queries: Rounded, i: int) -> tuple[int, v.Vector]:
    """Pick a query, the last again if they have run out, and take back the 128 added to bytes."""
    query = np.uint64(visit.first + visit.slots[np.uint64(min(i, len(visit.slots) - 1))])
    excess = 128 * queries.sums[query] if leaves.like.itemsize == 1 else 0
    return query, v.splat(np.int32(-excess), _STRIP)


@inline
def _sift(
    leaves: IntegerLeaves, visit: Visit, queries: Rounded, i: int, slot: int, candidates: Candidates
) -> None:
    """Offer the rows whose rounded distance is within the query's reach plus both errors."""
    query, leaf = np.uint64(visit.first + slot), visit.leaf
    twice_step = np.float32(2) * queries.facts[query, _STEP]
    square, error = queries.facts[query, _SQUARE], queries.facts[query, _ERROR]
    products = v.convert(v.load(queries.products, (i, 0), LEAF_ROWS), np.float32)
    products *= v.load(leaves.facts, (leaf, _STEP, 0), LEAF_ROWS)
    rests = v.fma(products, -twice_step, v.load(leaves.facts, (leaf, _SQUARE, 0), LEAF_ROWS))
    reaches = v.load(leaves.facts, (leaf, _ERROR, 0), LEAF_ROWS) + (
        candidates.reaches[slot] + error
    )
    hits = v.bits(rests <= v.fma(reaches, reaches, -square)) & visit.filled
    if not hits:
        return
    v.store(queries.products, (i, 0), v.reinterpret(rests + square, np.int32))
    while hits:
        place = v.lowest_bit(hits)
        distance = np.sqrt(
            max(np.int32(queries.products[i, place]).view(np.float32), np.float32(0))
        )
        errors = error + leaves.facts[leaf, _ERROR, place]
        lower, upper = max(distance - errors, np.float32(0)), distance + errors
        offer(candidates, slot, visit.rows[place], lower * lower, upper * upper)
        hits &= hits - 1
    tighten(candidates, slot)


@kernel
def _round(sketches: Array, integers: Array, facts: Array, sums: Array) -> None:
    columns = sketches.shape[1]
    for row in range(len(sketches)):
        peaks = squares = errors = v.splat(np.float32(0), 16)
        for start in range(0, columns, 16):
            values = v.load_first(sketches, (row, start), 16, columns - start)
            peaks, squares = v.maximum(peaks, v.absolute(values)), v.fma(values, values, squares)
        length = np.sqrt(v.total(squares))
        step = max(v.largest(peaks) / np.iinfo(integers.dtype).max, length / _LONGEST, 2.0**-60)
        step = np.float32(step)
        counts = count_squares = v.splat(np.int32(0), 16)
        for start in range(0, columns, 16):
            values = v.load_first(sketches, (row, start), 16, columns - start)
            steps = v.rint(values * (1 / step))
            lost = v.fma(steps, -step, values)
            errors = v.fma(lost, lost, errors)
            whole = v.convert(steps, np.int32)
            counts, count_squares = counts + whole, count_squares + whole * whole
            v.store_first(integers, (row, start), v.convert(whole, integers.dtype), columns - start)
        square = np.float64(step) ** 2 * v.total(count_squares)
        facts[row, _STEP], facts[row, _SQUARE] = step, square
        facts[row, _ERROR] = np.sqrt(v.total(errors)) + _ROOT_ROUNDING * np.sqrt(square)
        sums[row] = v.total(counts)
