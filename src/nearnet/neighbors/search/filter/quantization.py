"""Rounding sketches to short integers, and keeping account of what that loses.

A row becomes whole multiples of a step of its own. The step is large enough that no sum of the
products of two such rows overflows, however the processor adds them.
"""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.cpu import REGISTER_BYTES
from nearnet.kernels.runtime.jit import inline, kernel, signed, subroutine
from nearnet.kernels.simd import vectors as v
from nearnet.kernels.simd.dot_products import BYTE_SUMS_ARE_SHORT

# The instructions for bytes take one side unsigned, so the leaves add this to theirs.
LARGEST_BYTE = 90 if BYTE_SUMS_ARE_SHORT else 127
# Short sums are emptied into long ones after each stretch of this many columns.
STRETCH = 64
# By Cauchy-Schwarz, rows up to these lengths in steps have products that fit 32 and 16 bits.
_LONGEST_ROW, _LONGEST_HALF_STRETCH = 32000, 178
# Float32 rounding of the squared distance moves its root by less than this share of the lengths.
_ROOT_ROUNDING = 2.0**-10
_HALF_OF_WORD = np.arange(16, dtype=np.int32) // 2 % 2

STEP, SQUARE, ERROR = range(3)


class Rounded(NamedTuple):
    integers: Array  # (rows, columns up to whole vectors)
    words: Array  # the same memory, as int32
    facts: Array  # (rows, 3): step, squared length and error
    starts: Array  # (rows, stretches): what sums start from, to take back what the leaves added

    @classmethod
    def allocate(cls, count: int, words: int, like: Array) -> "Rounded":
        """Make room for rows of so many words, of the integer type of the array `like`."""
        columns = 4 * words // like.itemsize
        integers = np.zeros((count, columns + -columns % 16), like.dtype)
        stretches = -(-columns // STRETCH) if BYTE_SUMS_ARE_SHORT and like.itemsize == 1 else 1
        facts, starts = np.empty((count, 3), np.float32), np.empty((count, stretches), np.int32)
        return cls(integers, integers.view(np.int32), facts, starts)


@inline
def holds_bytes(array: Array) -> bool:
    return bool(v.lanes_in(array, 1) == REGISTER_BYTES)


@inline
def has_short_sums(array: Array) -> bool:
    return BYTE_SUMS_ARE_SHORT and holds_bytes(array)


@kernel
def round_queries(sketches: Array, out: Rounded) -> None:
    round_rows(sketches, out, signed(0))


@subroutine
def round_rows(sketches: Array, out: Rounded, offset: int) -> None:
    columns = sketches.shape[1]
    stretch = STRETCH if has_short_sums(out.integers) else columns
    for row in range(len(sketches)):
        step = _choose_step(sketches, row, out.integers)
        errors, squares = v.splat(np.float32(0), 16), v.splat(np.int32(0), 16)
        for part in range(out.starts.shape[1]):
            sums = v.splat(np.int32(0), 16)
            for start in range(part * stretch, min((part + 1) * stretch, columns), 16):
                values = _load(sketches, row, start)
                steps = v.rint(values * (1 / step))
                lost = v.fma(steps, -step, values)
                whole = v.convert(steps, np.int32)
                errors, squares = v.fma(lost, lost, errors), squares + whole * whole
                v.store(out.integers, (row, start), v.convert(whole + offset, out.integers.dtype))
                sums += whole
            first, last = _sum_halves(sums * -LARGEST_BYTE)
            if has_short_sums(out.integers):
                out.starts[row, part] = first & 0xFFFF | last << 16
            else:
                out.starts[row, part] = first + last if holds_bytes(out.integers) else 0
        square = np.float64(step) ** 2 * v.total(squares)
        out.facts[row, STEP], out.facts[row, SQUARE] = step, square
        out.facts[row, ERROR] = np.sqrt(v.total(errors)) + _ROOT_ROUNDING * np.sqrt(square)


@inline
def _choose_step(sketches: Array, row: int, like: Array) -> np.float32:
    peaks = v.splat(np.float32(0), 16)
    square = half_square = 0.0
    for part in range(0, sketches.shape[1], STRETCH):
        squares = v.splat(np.float32(0), 16)
        for start in range(part, min(part + STRETCH, sketches.shape[1]), 16):
            values = _load(sketches, row, start)
            peaks, squares = v.maximum(peaks, v.absolute(values)), v.fma(values, values, squares)
        first, last = _sum_halves(squares)
        square, half_square = square + first + last, max(half_square, first, last)
    largest = LARGEST_BYTE if holds_bytes(like) else 32767
    step = max(v.largest(peaks) / largest, np.sqrt(square) / _LONGEST_ROW, 2.0**-60)
    if has_short_sums(like):
        step = max(step, np.sqrt(half_square) / _LONGEST_HALF_STRETCH)
    return np.float32(step)


@inline
def _load(sketches: Array, row: int, start: int) -> v.Vector:
    if start + 16 <= sketches.shape[1]:
        return v.load(sketches, (row, start), 16)
    return v.load_first(sketches, (row, start), 16, sketches.shape[1] - start)


@inline
def _sum_halves(values: v.Vector) -> tuple[int, int]:
    """Sum apart the columns that fall in the first and in the last two bytes of a word."""
    is_first = v.load(_HALF_OF_WORD, 0, 16) == 0
    return v.total(v.where(is_first, values, 0)), v.total(v.where(is_first, 0, values))
