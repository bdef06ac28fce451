"""Scalar quantisation: rounding scaled rows to short integers, and measuring what that loses.

A row becomes whole multiples of a step of its own. The step is large enough that no sum of the
products of two such rows overflows, however the processor adds them.
"""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.cpu import REGISTER_BYTES
from nearnet.kernels.runtime.jit import inline, subroutine
from nearnet.kernels.simd import vectors as v
from nearnet.kernels.simd.dot_products import BYTE_SUMS_ARE_SHORT

# The instructions for bytes take one side unsigned, so the leaves add this to theirs.
LARGEST_BYTE = 90 if BYTE_SUMS_ARE_SHORT else 127
# Sums of 16 bits are added to sums of 32 after each segment of this many columns.
SEGMENT = 64
# By Cauchy-Schwarz, rows up to these lengths in steps have products that fit 32 and 16 bits.
_LONGEST_ROW, _LONGEST_HALF_SEGMENT = 32000, 178
# Float32 rounding of the squared distance moves its root by less than this share of the lengths.
_ROOT_ROUNDING = 2.0**-10
_HALF_OF_WORD = np.arange(16, dtype=np.int32) // 2 % 2

STEP, SQUARE, ERROR = range(3)


class Quantized(NamedTuple):
    integers: Array  # (rows, columns up to whole vectors)
    words: Array  # the same memory, as int32
    facts: Array  # (rows, 3): step, squared length and error
    starts: Array  # (rows, segments): what sums start from, to take back what the leaves added

    @classmethod
    def allocate(cls, count: int, words: int, like: Array) -> "Quantized":
        """Make room for rows of so many words, of the integer type of the array `like`."""
        columns = 4 * words // like.itemsize
        integers = np.zeros((count, columns + -columns % 16), like.dtype)
        segments = -(-columns // SEGMENT) if BYTE_SUMS_ARE_SHORT and like.itemsize == 1 else 1
        facts, starts = np.empty((count, 3), np.float32), np.empty((count, segments), np.int32)
        return cls(integers, integers.view(np.int32), facts, starts)

    @classmethod
    def join(cls, parts: list["Quantized"]) -> "Quantized":
        integers, facts, starts = (np.concatenate([one[i] for one in parts]) for i in (0, 2, 3))
        return cls(integers, integers.view(np.int32), facts, starts)


@inline
def holds_bytes(array: Array) -> bool:
    return bool(v.lanes_in(array, 1) == REGISTER_BYTES)


@inline
def has_short_sums(array: Array) -> bool:
    return BYTE_SUMS_ARE_SHORT and holds_bytes(array)


@subroutine
def quantize(rows: Array, out: Quantized, offset: int) -> None:
    """Quantise the rows, and add `offset` to each integer."""
    columns = rows.shape[1]
    segment = SEGMENT if has_short_sums(out.integers) else columns
    # In a loop of its own, one row's step is worked out while the next row is read.
    for row in range(len(rows)):
        out.facts[row, STEP] = _choose_step(rows, row, out.integers)
    for row in range(len(rows)):
        step = out.facts[row, STEP]
        errors, squares = v.splat(np.float32(0), 16), v.splat(np.int32(0), 16)
        for part in range(out.starts.shape[1]):
            sums = v.splat(np.int32(0), 16)
            for start in range(part * segment, min((part + 1) * segment, columns), 16):
                values = _load(rows, row, start)
                steps = v.rint(values * (1 / step))
                lost = v.fma(steps, -step, values)
                whole = v.convert(steps, np.int32)
                errors, squares = v.fma(lost, lost, errors), squares + whole * whole
                v.store(out.integers, (row, start), v.convert(whole + offset, out.integers.dtype))
                sums += whole
            if has_short_sums(out.integers):
                first, last = _sum_halves(sums * -LARGEST_BYTE)
                out.starts[row, part] = first & 0xFFFF | last << 16
            else:
                out.starts[row, part] = v.total(sums) * -LARGEST_BYTE * holds_bytes(out.integers)
        square = np.float64(step) ** 2 * v.total(squares)
        out.facts[row, SQUARE] = square
        out.facts[row, ERROR] = np.sqrt(v.total(errors)) + _ROOT_ROUNDING * np.sqrt(square)


@inline
def _choose_step(rows: Array, row: int, like: Array) -> np.float32:
    peaks = v.splat(np.float32(0), 16)
    all_squares, half_square = peaks, 0.0
    for part in range(0, rows.shape[1], SEGMENT):
        squares = v.splat(np.float32(0), 16)
        for start in range(part, min(part + SEGMENT, rows.shape[1]), 16):
            values = _load(rows, row, start)
            peaks, squares = v.maximum(peaks, v.absolute(values)), v.fma(values, values, squares)
        all_squares += squares
        if has_short_sums(like):
            first, last = _sum_halves(squares)
            half_square = max(half_square, first, last)
    largest = LARGEST_BYTE if holds_bytes(like) else 32767
    step = max(v.largest(peaks) * (1 / largest), 2.0**-60)
    if largest * largest * rows.shape[1] > _LONGEST_ROW**2:
        step = max(step, np.sqrt(v.total(all_squares)) * (1 / _LONGEST_ROW))
    if has_short_sums(like):
        step = max(step, np.sqrt(half_square) / _LONGEST_HALF_SEGMENT)
    return np.float32(step)


@inline
def _load(rows: Array, row: int, start: int) -> v.Vector:
    if start + 16 <= rows.shape[1]:
        return v.load(rows, (row, start), 16)
    return v.load_first(rows, (row, start), 16, rows.shape[1] - start)


@inline
def _sum_halves(values: v.Vector) -> tuple[int, int]:
    """Sum apart the columns that fall in the first and in the last two bytes of a word."""
    is_first = v.load(_HALF_OF_WORD, 0, 16) == 0
    return v.total(v.where(is_first, values, 0)), v.total(v.where(is_first, 0, values))
