"""The bfloat16 product, skipping the zeros of `a`.

Each row of `a` keeps only its non-zero entries, and takes them two at a time. The two rows of `b`
that they meet are interleaved on the spot. The processor adds a pair's products one after the
other, so the terms keep the dense product's order, and the result is the same.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from nearnet.base.types import Array
from nearnet.kernels.graph.operations import operation
from nearnet.kernels.ops.bfloat16 import LANES, add_pairs, multiply_pairs, pack, rounding
from nearnet.kernels.ops.panels import copy_into, stack_matrix, window
from nearnet.kernels.ops.rows import element, load_part
from nearnet.kernels.ops.skipping import density
from nearnet.kernels.runtime.jit import inline, signed, subroutine
from nearnet.kernels.simd.vector_type import call_llvm, concatenate, pick_lanes, primitive
from nearnet.kernels.simd.vectors import (
    Vector,
    bits,
    count_true,
    load,
    load_first,
    lowest_bit,
    prefetch_to_l2,
    splat,
    store,
)

_WIDTH = 16 * LANES
_MOST_DENSITY = 0.66
# A panel is 64 deep, the bits in one mask. `a` is compacted for `_PANELS` panels at a time.
_ROWS, _DEPTH, _PANELS = 256, 64, 8
_WIDTH_WORDS, _DEPTH_WORDS = _WIDTH // 2, _DEPTH // 2
_KEPT_ROWS, _PADDED_DEPTH = _PANELS * _ROWS, _DEPTH + LANES

# The interleaving instructions take the first four or the last four numbers of each 16 bytes.
_FIRST_FOURS = [half for half in range(2 * LANES) if half % 8 < 4]
_LAST_FOURS = [half + 4 for half in _FIRST_FOURS]
_round_for_interleaving = rounding(np.argsort(_FIRST_FOURS + _LAST_FOURS).tolist())
_multiply_rest = subroutine(multiply_pairs)


@operation(whole=["b", "bias"])
def multiply_bfloat16_adaptively(a: Array, b: Array, bias: Array, out: Array) -> None:
    """Set `out = a @ b + bias`, skipping zeros in whole panels if there are enough of them."""
    depth, columns = b.shape
    for top in range(0, len(a), _ROWS):
        factors, part = window(a, top, 0, _ROWS, depth), window(out, top, 0, _ROWS, columns)
        done = columns - columns % _WIDTH if density(factors) < _MOST_DENSITY else 0
        if done:
            _multiply_skipping(factors, b, bias, window(part, 0, 0, _ROWS, done))
        if done < columns:
            rest = window(bias, 0, min(done, bias.shape[1]), 1, columns)
            _multiply_rest(
                factors,
                window(b, 0, done, depth, columns),
                rest,
                window(part, 0, done, _ROWS, columns),
            )


@subroutine
def _multiply_skipping(a: Array, b: Array, bias: Array, out: Array) -> None:
    pairs = window(
        stack_matrix(np.float32, _KEPT_ROWS, _DEPTH_WORDS), 0, 0, _KEPT_ROWS, _DEPTH_WORDS
    )
    masks = stack_matrix(np.int64, _KEPT_ROWS, 1)
    panel = stack_matrix(np.float32, _DEPTH, _WIDTH_WORDS)
    sums = window(stack_matrix(np.float32, _ROWS, _WIDTH), 0, 0, _ROWS, _WIDTH)
    for front in range(0, len(b), _PANELS * _DEPTH):
        count = min(_PANELS, (len(b) - front + _DEPTH - 1) // _DEPTH)
        for number in range(count):
            _compact(
                window(a, 0, front + number * _DEPTH, _ROWS, _DEPTH), pairs, masks, number * _ROWS
            )
        for left in range(0, out.shape[1], _WIDTH):
            part = window(out, 0, left, _ROWS, _WIDTH)
            for number in range(count):
                top, is_last = front + number * _DEPTH, number == count - 1
                _round_into(panel, window(b, top, left, _DEPTH, _WIDTH))
                upcoming = window(
                    b, front if is_last else top + _DEPTH, left + _WIDTH * is_last, 1, 1
                )
                # Between panels the sums wait on the stack, where their rows share no cache sets.
                source, target = sums if number else part, part if is_last else sums
                for row in range(len(part)):
                    _prefetch_lines(upcoming, row)
                    if top:
                        total = load(source, (row, 0), _WIDTH)
                    else:
                        total = load_first(bias, (0, left), _WIDTH, bias.shape[1] - left)
                    store(
                        target,
                        (row, 0),
                        _add_entries(total, pairs, masks, number * _ROWS + row, panel),
                    )


@inline
def _add_entries(total: Vector, pairs: Array, masks: Array, row: int, panel: Array) -> Vector:
    entries, word = element(masks, (row, 0)), signed(0)
    while entries:
        first = lowest_bit(entries)
        entries &= entries - 1
        # An odd entry is paired with 0.
        second = lowest_bit(entries) if entries else first
        entries &= entries - 1
        rows = load(panel, (first, 0), _WIDTH_WORDS), load(panel, (second, 0), _WIDTH_WORDS)
        total = _add_two_rows(total, splat(element(pairs, (row, word)), LANES), rows[0], rows[1])
        word += 1
    return total


@inline
def _prefetch_lines(panel: Array, turn: int) -> None:
    """Prefetch four cache lines of the panel that starts here. `_ROWS` turns cover all of it."""
    if panel.strides[1] == panel.itemsize:
        row, left = turn >> 2, (turn & 3) * 4 * LANES
    else:
        panel, row, left = panel.T, turn, 0
    for line in range(4):
        prefetch_to_l2(panel, (row, left + line * LANES))


@inline
def _compact(a: Array, pairs: Array, masks: Array, first: int) -> None:
    """Pack each row's entries that are not 0 into `pairs`, and their places into `masks`."""
    kept = window(stack_matrix(np.float32, _ROWS, _PADDED_DEPTH), 0, 0, len(a), _DEPTH)
    if a.strides[1] != a.itemsize:
        copy_into(kept, a)
        a = window(kept, 0, 0, len(a), a.shape[1])
    for row in range(len(a)):
        count = mask = signed(0)
        for left in range(0, _DEPTH, LANES):
            numbers = load_part(a, row, left, 0)
            mask |= (bits(numbers == 0) ^ 0xFFFF) << left
            store(kept, (row, count), _without_zeros(numbers))
            count += LANES - count_true(numbers == 0)
        store(kept, (row, count), splat(np.float32(0), 1))
        masks[first + row, 0] = mask
    pack(window(pairs, first, 0, _ROWS, _DEPTH_WORDS).T, kept.T)


@inline
def _round_into(panel: Array, b: Array) -> None:
    rows = window(stack_matrix(np.float32, _DEPTH, _WIDTH), 0, 0, len(b), b.shape[1])
    if b.strides[1] != b.itemsize:
        copy_into(rows, b)
        b = rows
    for row in range(len(b)):
        for left in range(0, _WIDTH, 2 * LANES):
            halves = load_part(b, row, left, 0), load_part(b, row, left + LANES, 0)
            store(panel, (row, left // 2), _round_for_interleaving(*halves))


@primitive
def _without_zeros(typer: Any, numbers: Any) -> Any:
    """Move the lanes that are not 0 to the front, and fill the rest with 0."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zeros = values[0].type(None)
        is_kept = builder.fcmp_unordered("!=", values[0], zeros)
        name = "llvm.x86.avx512.mask.compress.v16f32"
        return call_llvm(builder, name, zeros.type, values[0], zeros, is_kept)

    return numbers(numbers), emit


@primitive
def _add_two_rows(typer: Any, total: Any, pair: Any, first: Any, second: Any) -> Any:
    """Add to `total` the two rounded rows, each times its number of the pair."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        halves = ir.VectorType(ir.IntType(16), _WIDTH)
        rows, parts = [builder.bitcast(row, halves) for row in values[2:]], []
        for register in range(_WIDTH // LANES):
            fours = _LAST_FOURS if register % 2 else _FIRST_FOURS
            order = [
                register // 2 * 2 * LANES + half + row for half in fours for row in (_WIDTH, 0)
            ]
            terms = pick_lanes(builder, rows[0], order, rows[1])
            sums = pick_lanes(builder, values[0], range(register * LANES, (register + 1) * LANES))
            parts.append(add_pairs(builder, values[1], terms, sums))
        return concatenate(builder, parts)

    return total(total, pair, first, second), emit
