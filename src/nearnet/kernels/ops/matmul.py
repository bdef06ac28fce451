"""The matrix product, on one thread.

A narrow panel of `b` is copied to the stack. Then a few rows of `a` at a time pass over it, with
their sums held in registers. Where either matrix is half zeros, `skipping.py` takes over. Every sum
adds its terms in order, so a row's result does not depend on the rows around it.
"""

from typing import Any

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.graph.operations import new_array, operation, with_contiguous_rows
from nearnet.kernels.ops.panels import copy_into, stack_matrix, window
from nearnet.kernels.ops.skipping import columns_worth_skipping, multiply_skipping
from nearnet.kernels.ops.tiles import TILE_REGISTERS, TILE_ROWS, multiply_panel
from nearnet.kernels.runtime.jit import inline
from nearnet.kernels.simd.vectors import lanes_in, load_first, store

_PANEL_DEPTH = 256
_ROWS_PER_PASS = 384


def matmul(a: Array, b: Array, out: Array | None = None, *, bias: Array | None = None) -> Array:
    """Return `a @ b + bias`, in the float type of `b`, without holding the GIL.

    Either matrix may be a transposed view. `out` must have contiguous rows.
    """
    dtype, shape = b.dtype, (len(a), b.shape[-1])
    if a.ndim != 2 or b.shape != (a.shape[1], shape[1]) or not len(b):
        raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    if out is None:
        out = new_array(shape, dtype)
    elif out.shape != shape or with_contiguous_rows(out, dtype) is not out:
        raise ValueError(f"the product needs contiguous rows of {dtype}, in the shape {shape}")
    if bias is not None and bias.shape != shape[1:]:
        raise ValueError(f"a bias of shape {bias.shape} does not fit {shape[1]} columns")
    bias = out[:1, :0] if bias is None else with_contiguous_rows(bias, dtype)[np.newaxis]
    _multiply(_rows_or_columns(a, dtype), _rows_or_columns(b, dtype), bias, out)
    return out


def _rows_or_columns(matrix: Array, dtype: Any) -> Array:
    is_usable = matrix.dtype == dtype and matrix.itemsize in matrix.strides
    return matrix if is_usable else np.array(matrix, dtype, order="C")


@operation(whole=["b", "bias"])
def _multiply(a: Array, b: Array, bias: Array, out: Array) -> None:
    """`bias` is one row, of no columns if there is none."""
    depth, columns = b.shape
    for top in range(0, len(a), _ROWS_PER_PASS):
        factors = window(a, top, 0, _ROWS_PER_PASS, depth)
        part = window(out, top, 0, _ROWS_PER_PASS, columns)
        rows_done, columns_done = 0, columns_worth_skipping(factors, columns)
        if columns_done:
            multiply_skipping(factors, b, bias, window(part, 0, 0, len(part), columns_done))
        elif not bias.size:
            rows_done = columns_worth_skipping(b.T, len(part))
        if rows_done:
            multiply_skipping(b.T, factors.T, bias, window(part, 0, 0, rows_done, columns).T)
        if rows_done < len(part):
            factors = window(factors, rows_done, 0, len(part), depth)
            part = window(part, rows_done, 0, len(part), columns)
            _multiply_dense(factors, b, bias, part, columns_done)


@inline
def _multiply_dense(a: Array, b: Array, bias: Array, out: Array, first_column: int) -> None:
    width = lanes_in(out, TILE_REGISTERS)
    space = window(stack_matrix(out.dtype, _PANEL_DEPTH, width), 0, 0, _PANEL_DEPTH, width)
    start = window(stack_matrix(out.dtype, 1, width), 0, 0, 1, width)
    for front in range(0, len(b), _PANEL_DEPTH):
        factors = window(a, 0, front, len(a), _PANEL_DEPTH)
        for left in range(first_column, b.shape[1], width):
            panel = window(b, front, left, _PANEL_DEPTH, width)
            is_readable = b.strides[1] == b.itemsize and panel.shape[1] % lanes_in(b, 1) == 0
            if len(a) > TILE_ROWS or not is_readable:
                copy_into(space, panel)
                panel = space
            store(start, (0, 0), load_first(bias, (0, left), width, bias.shape[1] - left))
            sums = window(out, 0, left, len(out), width)
            multiply_panel(factors, panel, sums if front else start, sums)
