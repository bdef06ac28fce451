"""The matrix product with its factors rounded to bfloat16, and its sums in float32.

AVX512-BF16 multiplies two pairs of such numbers in the time of one float32. So both matrices are
packed along their shared axis, a pair to each 32-bit word, and the dense product's tiles run on
those words. The words are typed as float32, so that the same routines can copy and transpose them.
"""

import warnings
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir

from nearnet.base.errors import NearnetWarning
from nearnet.base.types import Array
from nearnet.kernels.graph.operations import Operation
from nearnet.kernels.ops.panels import copy_into, stack_matrix, window
from nearnet.kernels.ops.rows import load_part
from nearnet.kernels.ops.tiles import TILE_ROWS, panel_product
from nearnet.kernels.runtime.cpu import FEATURES
from nearnet.kernels.runtime.jit import inline, subroutine
from nearnet.kernels.simd.vector_type import (
    call_llvm,
    pick_lanes,
    primitive,
)
from nearnet.kernels.simd.vectors import load_first, prefetch_to_l2, store

LANES, _WIDTH, _WORDS = 16, 64, 128
_ROWS, _DEPTH = 264, 2 * _WORDS
# The gap keeps the rows of a tile out of one another's cache sets.
_ROW_WORDS = _WORDS + LANES


class _BFloat(ir.Type):
    """llvmlite lacks this type."""

    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloat)

    def __hash__(self) -> int:
        return hash(_BFloat)


_HALVES = ir.VectorType(_BFloat(), 2 * LANES)


def add_pairs(builder: Any, a: Any, b: Any, sums: Any) -> Any:
    pairs = (builder.bitcast(words, _HALVES) for words in (a, b))
    return call_llvm(builder, "llvm.x86.avx512bf16.dpbf16ps.512", sums.type, sums, *pairs)


def rounding(order: list[int]) -> Any:
    """Make a primitive that rounds two registers into one, with their 32 numbers in this order."""

    def define(typer: Any, first: Any, second: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            name = "llvm.x86.avx512bf16.cvtne2ps2bf16.512"
            halves = call_llvm(builder, name, _HALVES, values[1], values[0])
            halves = builder.bitcast(halves, ir.VectorType(ir.IntType(16), 2 * LANES))
            return builder.bitcast(pick_lanes(builder, halves, order), values[0].type)

        return first(first, second), emit

    return primitive(define)


_multiply_panel = panel_product(add_pairs)
# The processor adds the product of the words' upper halves first, so the earlier number goes there.
_join = rounding([half ^ 1 for half in range(2 * LANES)])
_interleave = rounding([half // 2 + (1 - half % 2) * LANES for half in range(2 * LANES)])


def multiply_pairs(a: Array, b: Array, bias: Array, out: Array) -> None:
    """Set `out = a @ b + bias`. `bias` is one row, of no columns if there is none."""
    a_words = window(stack_matrix(np.float32, _ROWS, _ROW_WORDS), 0, 0, _ROWS, _WORDS)
    panel = window(stack_matrix(np.float32, _WORDS, _WIDTH), 0, 0, _WORDS, _WIDTH)
    start = window(stack_matrix(np.float32, 1, _WIDTH), 0, 0, 1, _WIDTH)
    for top in range(0, len(a), _ROWS):
        for front in range(0, len(b), _DEPTH):
            factors = window(a, top, front, _ROWS, _DEPTH)
            rows, words = len(factors), (factors.shape[1] + 1) // 2
            pack(a_words.T, factors.T)
            for left in range(0, b.shape[1], _WIDTH):
                pack(panel, window(b, front, left, _DEPTH, _WIDTH))
                store(start, (0, 0), load_first(bias, (0, left), _WIDTH, bias.shape[1] - left))
                is_last = left + _WIDTH >= b.shape[1]
                upcoming = window(
                    b, front + _DEPTH * is_last, 0 if is_last else left + _WIDTH, _DEPTH, _WIDTH
                )
                for row in range(0, rows, TILE_ROWS):
                    _prefetch_part(upcoming, row, row + TILE_ROWS, rows)
                    sums = window(out, top + row, left, TILE_ROWS, _WIDTH)
                    tile = window(a_words, row, 0, len(sums), words)
                    _multiply_panel(tile, panel, sums if front else start, sums)


multiply_bfloat16 = Operation(multiply_pairs, whole=["b", "bias"])


@subroutine
def pack(target: Array, source: Array) -> None:
    """Round each two rows of `source` into one of `target`. Either may be transposed."""
    space = window(stack_matrix(np.float32, _WORDS, _WORDS), 0, 0, _WORDS, _WORDS)
    by_rows = source.strides[1] == source.itemsize
    is_direct = by_rows == (target.strides[1] == target.itemsize)
    for first in range(0, source.shape[1], _WORDS):
        old = window(source, 0, first, _DEPTH, _WORDS)
        part = window(target, 0, first, (len(old) + 1) // 2, old.shape[1])
        new = part if is_direct else space if by_rows else space.T
        if by_rows:
            for row in range(0, len(old), 2):
                # After an odd number of rows, a load of no lanes gives zeros.
                count = old.shape[1] if row + 1 < len(old) else 0
                for left in range(0, old.shape[1], LANES):
                    below = load_first(old, (row + 1, left), LANES, count - left)
                    store(new, (row // 2, left), _interleave(load_part(old, row, left, 0), below))
        else:
            old, words = old.T, new.T
            for row in range(len(old)):
                for left in range(0, old.shape[1], 2 * LANES):
                    halves = load_part(old, row, left, 0), load_part(old, row, left + LANES, 0)
                    store(words, (row, left // 2), _join(*halves))
        if not is_direct:
            copy_into(part, new)


@inline
def _prefetch_part(block: Array, start: int, stop: int, count: int) -> None:
    """Cut a block into `count` equal parts, and prefetch those from `start` to `stop`."""
    if block.strides[1] != block.itemsize:
        block = block.T
    for row in range(len(block) * start // count, min(len(block), len(block) * stop // count)):
        for left in range(0, block.shape[1], LANES):
            prefetch_to_l2(block, (row, left))


@cache
def is_usable(multiply: Operation) -> bool:
    """Tell whether the processor has bfloat16, and gets a known product right with this kernel."""
    if "+avx512bf16" not in FEATURES:
        return False
    random = np.random.default_rng(0)
    # These whole numbers, and their sums, are exact in either precision. Half of `a` is 0.
    a, b, bias = (random.integers(-99, 99, shape) for shape in [(21, 275), (275, 339), (1, 339)])
    a = np.maximum(a, 0.0)
    expected, out = a @ b + bias, np.empty((21, 339), np.float32)
    for layout in np.ascontiguousarray, np.asfortranarray:
        arrays = *(layout(matrix, np.float32) for matrix in (a, b, bias)), out
        multiply.compiled(arrays).entry_point(*arrays)
        if not np.array_equal(out, expected):
            message = "This processor got a known bfloat16 product wrong, so float32 is used."
            warnings.warn(message, NearnetWarning, stacklevel=2)
            return False
    return True
