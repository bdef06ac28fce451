"""Quantised rows, laid out for the processor's dot products of integers, and those products."""

import warnings
from functools import cache
from typing import NamedTuple

import numpy as np

from nearnet.base.errors import NearnetWarning
from nearnet.base.types import Array
from nearnet.kernels.runtime.cpu import REGISTER_BYTES
from nearnet.kernels.runtime.jit import inline, kernel, signed, subroutine, unsigned
from nearnet.kernels.runtime.memory import aligned_empty
from nearnet.kernels.simd import vectors as v
from nearnet.kernels.simd.amx import HAS_TILES, TILE, multiply_tiles
from nearnet.kernels.simd.dot_products import HAS_BYTE_PRODUCTS, add_products
from nearnet.neighbors.search.filter.float_leaves import fetch_start, transpose
from nearnet.neighbors.search.filter.quantization import (
    ERROR,
    LARGEST_BYTE,
    SEGMENT,
    Quantized,
    has_short_sums,
    holds_bytes,
    quantize,
)
from nearnet.neighbors.search.filter.tree import LEAF_ROWS

# The products of six queries with a strip of rows fill the registers.
_QUERIES_AT_ONCE = 6
_STRIP = 64 if REGISTER_BYTES == 64 else REGISTER_BYTES // 2
_STRIPS = LEAF_ROWS // _STRIP
# Shorter rows than this, in words, would not repay the setting up of AMX tiles.
_FEWEST_AMX_WORDS = 32
_SHORTS, _TWO_ONES = np.empty(0, np.int16), 0x10001


class Panels(NamedTuple):
    words: Array  # (strips, words, _STRIP), so that a vector holds one 32-bit word of many rows
    facts: Array  # (leaves, 3, LEAF_ROWS), as in `Quantized`
    errors: Array  # the largest in each leaf
    like: Array  # an empty array of the integer type
    uses_amx: bool

    @classmethod
    def allocate(cls, leaves: int, columns: int, dtype: type, amx: bool) -> "Panels":
        like: Array = np.empty(0, dtype)
        width = -(-columns * like.itemsize // 4)
        if amx := amx and like.itemsize == 1 and width >= _FEWEST_AMX_WORDS:
            width += -width % TILE
        words = aligned_empty((leaves * _STRIPS, width, _STRIP), np.int32)
        facts = aligned_empty((leaves, 3, LEAF_ROWS), np.float32)
        return cls(words, facts, np.empty(leaves, np.float32), like, amx)

    def new_quantized(self, count: int) -> Quantized:
        return Quantized.allocate(count, self.words.shape[1], self.like)

    def new_products(self) -> Array:
        """Room for some queries' products with a leaf and, after those, for their words."""
        return aligned_empty((TILE, LEAF_ROWS + self.words.shape[1] * HAS_TILES), np.int32)


@subroutine
def fill_panel(panels: Panels, leaf: int, rows: Array, scratch: Quantized) -> None:
    quantize(rows, scratch, signed(LARGEST_BYTE * holds_bytes(panels.like)))
    for strip in range(_STRIPS):
        transpose(scratch.words[strip * _STRIP :], panels.words[leaf * _STRIPS + strip])
    transpose(scratch.facts, panels.facts[leaf])
    panels.errors[leaf] = v.largest(v.load(panels.facts, (leaf, ERROR, 0), LEAF_ROWS))


@inline
def fetch_panel(panels: Panels, leaf: int) -> None:
    fetch_start(panels.words, leaf * _STRIPS)
    fetch_start(panels.facts, leaf)


@inline
def multiply(
    panels: Panels, leaf: int, queries: Quantized, first: int, slots: Array, products: Array
) -> int:
    """Write a leaf's dot products with the queries of the first few `slots`; return how many."""
    if HAS_TILES:  # noqa: SIM102 - alone, this constant keeps the branch from being compiled
        if panels.uses_amx and len(slots) > _QUERIES_AT_ONCE:
            for i, slot in enumerate(slots[:TILE]):
                for word in range(0, panels.words.shape[1], TILE):
                    words = v.load(queries.words, (first + slot, word), TILE)
                    v.store(products, (i, LEAF_ROWS + word), words)
            multiply_tiles(products[:, LEAF_ROWS:], panels.words[leaf], products)
            for i, slot in enumerate(slots[:TILE]):
                sums = v.load(products, (i, 0), LEAF_ROWS) + queries.starts[first + slot, 0]
                v.store(products, (i, 0), sums)
            return min(TILE, len(slots))
    _multiply(panels, leaf, queries.words, queries.starts, first, slots, products)
    return min(_QUERIES_AT_ONCE, len(slots))


@inline
def _multiply(
    panels: Panels,
    leaf: int,
    words: Array,
    starts: Array,
    first: int,
    slots: Array,
    products: Array,
) -> None:
    # The last query stands in for any of the six that are lacking.
    last, like = len(slots) - 1, panels.like
    a, b, c = first + slots[0], first + slots[min(1, last)], first + slots[min(2, last)]
    d, e = first + slots[min(3, last)], first + slots[min(4, last)]
    f = first + slots[min(5, last)]
    a, b, c = unsigned(a), unsigned(b), unsigned(c)
    d, e, f = unsigned(d), unsigned(e), unsigned(f)
    width = panels.words.shape[1]
    segment = SEGMENT // 4 if has_short_sums(like) else width
    for strip in range(_STRIPS):
        for part in range(starts.shape[1]):
            sums_a, sums_b = v.splat(starts[a, part], _STRIP), v.splat(starts[b, part], _STRIP)
            sums_c, sums_d = v.splat(starts[c, part], _STRIP), v.splat(starts[d, part], _STRIP)
            sums_e, sums_f = v.splat(starts[e, part], _STRIP), v.splat(starts[f, part], _STRIP)
            for word in range(unsigned(part * segment), unsigned(min((part + 1) * segment, width))):
                rows = v.load(panels.words, (leaf * _STRIPS + strip, word, 0), _STRIP)
                sums_a = add_products(sums_a, rows, words[a, word], like)
                sums_b = add_products(sums_b, rows, words[b, word], like)
                sums_c = add_products(sums_c, rows, words[c, word], like)
                sums_d = add_products(sums_d, rows, words[d, word], like)
                sums_e = add_products(sums_e, rows, words[e, word], like)
                sums_f = add_products(sums_f, rows, words[f, word], like)
            _save(sums_a, products, 0, strip, part, like)
            _save(sums_b, products, 1, strip, part, like)
            _save(sums_c, products, 2, strip, part, like)
            _save(sums_d, products, 3, strip, part, like)
            _save(sums_e, products, 4, strip, part, like)
            _save(sums_f, products, 5, strip, part, like)


@inline
def _save(sums: v.Vector, products: Array, i: int, strip: int, part: int, like: Array) -> None:
    """Add a segment's sums to those of the segments before it."""
    if has_short_sums(like):
        sums = add_products(v.splat(np.int32(0), _STRIP), sums, _TWO_ONES, _SHORTS)
        if part:
            sums += v.load(products, (i, strip * _STRIP), _STRIP)
    v.store(products, (i, strip * _STRIP), sums)


@cache
def is_trusted(dtype: type, amx: bool) -> bool:
    """Whether this processor has these products and, the first time, gets known ones right.

    A fault in the processor, a hypervisor or the compiler would lose neighbours in silence.
    """
    if (amx and not HAS_TILES) or (dtype is np.int8 and not HAS_BYTE_PRODUCTS):
        return False
    rows = np.random.default_rng(0).standard_normal((LEAF_ROWS, 150), np.float32)
    # These rows bring the sums nearest to overflowing.
    rows[:2], rows[2:4] = [[1], [-1]], np.sign(rows[2:4])
    panels = Panels.allocate(1, rows.shape[1], dtype, amx)
    queries, products = panels.new_quantized(LEAF_ROWS), panels.new_products()
    count = multiply_rows(panels, rows, queries, np.arange(TILE, dtype=np.uint32), products)
    integers = queries.integers.astype(np.int64)
    if (products[:count, :LEAF_ROWS] == integers[:count] @ integers.T).all():
        return True
    warnings.warn(
        f"This processor got a known product wrong with its {'AMX' if amx else dtype.__name__} "
        "instructions. Searches do without them, so they are slower but still exact.",
        NearnetWarning,
        stacklevel=2,
    )
    return False


@kernel
def multiply_rows(
    panels: Panels, rows: Array, queries: Quantized, slots: Array, products: Array
) -> int:
    """Make a leaf of these rows, and multiply it by the first few of those in `slots`."""
    fill_panel(panels, signed(0), rows, queries)
    quantize(rows, queries, signed(0))
    return multiply(panels, signed(0), queries, signed(0), slots, products)
