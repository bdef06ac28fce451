"""The matrix product that multiplies every entry.

A narrow panel of `b` is copied to the stack. Then a few rows of `a` at a time pass over it, with
their sums held in registers (`tiles.py`).
"""

from nearnet.base.types import Array
from nearnet.kernels.ops.panels import copy_into, stack_matrix, window
from nearnet.kernels.ops.tiles import (
    READS_PART_REGISTERS,
    TILE_REGISTERS,
    TILE_ROWS,
    multiply_panel,
)
from nearnet.kernels.simd.vectors import lanes_in, load_first, splat, store

ROWS_PER_PASS = 384

_PANEL_DEPTH = 256
# A part of `b` that spans no more than this stays in the first-level cache, and need not be copied.
_CACHED_BYTES = 40_000


def multiply_dense(a: Array, b: Array, bias: Array, out: Array) -> None:
    """Set `out = a @ b + bias`. `bias` is one row, of no columns if there is none."""
    lanes, width, whole = lanes_in(out, 1), lanes_in(out, TILE_REGISTERS), 1 << 62
    space = window(stack_matrix(out.dtype, _PANEL_DEPTH, width), 0, 0, whole, whole)
    scratch = window(stack_matrix(out.dtype, lanes, width), 0, 0, whole, whole)
    # A few columns would leave most lanes idle, so the product is then worked out transposed.
    most = lanes * 3 // 4 if a.strides[0] == a.itemsize else lanes // 2
    is_swapped = out.shape[1] <= most and min(len(a), len(b)) >= 2 * lanes
    if is_swapped:
        a, b, out = b.T, a.T, out.T
    is_readable = b.strides[1] == b.itemsize and (READS_PART_REGISTERS or b.shape[1] % lanes == 0)
    is_cached = len(a) <= 2 * TILE_ROWS or len(b) * b.strides[0] <= _CACHED_BYTES
    for top in range(0, len(a), ROWS_PER_PASS):
        for front in range(0, len(b), _PANEL_DEPTH):
            factors = window(a, top, front, ROWS_PER_PASS, _PANEL_DEPTH)
            for left in range(0, b.shape[1], width):
                panel = window(b, front, left, _PANEL_DEPTH, width)
                if not (is_readable and is_cached):
                    copy_into(space, panel)
                    panel = space
                part = start = sums = window(out, top, left, ROWS_PER_PASS, width)
                if is_swapped:
                    start = sums = window(scratch, 0, 0, len(part), part.shape[1])
                    for row in range(len(part)):
                        first = bias[0, row] if bias.size else out.dtype.type(0)
                        store(scratch, (row, 0), splat(first, width))
                    if front:
                        copy_into(sums, part)
                elif not front:
                    start = window(scratch, 0, 0, 1, width)
                    store(start, (0, 0), load_first(bias, (0, left), width, bias.shape[1] - left))
                multiply_panel(factors, panel, start, sums)
                if is_swapped:
                    copy_into(part, sums)
