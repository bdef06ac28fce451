"""The matrix product, on one thread.

A narrow panel of `b` is copied to the stack, where it is aligned, padded and close to the core.
Then a few rows of `a` at a time pass over it, with their sums held in registers. Every sum adds its
terms in order, so a row's result does not depend on the rows around it.
"""

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.cpu import REGISTER_BYTES
from nearnet.kernels.operations import new_array, operation, with_contiguous_rows
from nearnet.kernels.tiles import (
    TILE_REGISTERS,
    TILE_ROWS,
    address,
    copy_rows,
    multiply_tile,
    stack_space,
    transpose_square,
)

_PANEL_ROW_BYTES = TILE_REGISTERS * REGISTER_BYTES
_PANEL_DEPTH = 256
_PANEL_BYTES = _PANEL_DEPTH * _PANEL_ROW_BYTES
_ROWS_PER_PASS = 384

# With a stride of 0, every panel's bias is read from the same run of zeros.
_NO_BIAS = {
    np.dtype(kind): np.ndarray(1, kind, bytes(_PANEL_ROW_BYTES), strides=0)
    for kind in (np.float32, np.float64)
}


def matmul(
    a: Array,
    b: Array,
    out: Array | None = None,
    *,
    bias: Array | None = None,
    gradient: Array | None = None,
) -> Array:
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
    _multiply(
        a if a.dtype == dtype else a.astype(dtype),
        b if b.itemsize in b.strides else np.ascontiguousarray(b),
        _NO_BIAS[dtype] if bias is None else with_contiguous_rows(bias, dtype),
        out,
        gradient=gradient,
    )
    return out


@operation(whole=["b", "bias"])
def _multiply(a: Array, b: Array, bias: Array, out: Array) -> None:
    size = out.itemsize
    lanes, width = REGISTER_BYTES // size, _PANEL_ROW_BYTES // size
    space = stack_space(_PANEL_BYTES)
    for top in range(0, len(a), _ROWS_PER_PASS):
        bottom = min(top + _ROWS_PER_PASS, len(a))
        for front in range(0, len(b), _PANEL_DEPTH):
            depth = min(_PANEL_DEPTH, len(b) - front)
            for left in range(0, b.shape[1], width):
                columns = min(width, b.shape[1] - left)
                corner = address(b) + front * b.strides[0] + left * b.strides[1]
                panel = space, _PANEL_ROW_BYTES
                if b.strides[1] != size:
                    for j in range(0, columns, lanes):
                        for k in range(0, depth, lanes):
                            source = corner + j * b.strides[1] + k * size, b.strides[1]
                            target = space + k * _PANEL_ROW_BYTES + j * size, _PANEL_ROW_BYTES
                            transpose_square(out, source, target, (columns - j, depth - k))
                elif bottom - top > TILE_ROWS or columns % lanes:
                    copy_rows(out, (corner, b.strides[0]), panel, (depth, columns))
                else:
                    panel = corner, b.strides[0]
                row = top
                while row < bottom:
                    place = address(a) + row * a.strides[0] + front * a.strides[1]
                    factors = place, a.strides[0], a.strides[1]
                    sums = address(out) + row * out.strides[0] + left * size, out.strides[0]
                    start = sums
                    if front == 0:
                        start = address(bias) + left * bias.strides[0], 0
                    shape = bottom - row, depth, columns
                    if bottom - row >= TILE_ROWS - 1:
                        multiply_tile(out, TILE_ROWS, factors, panel, start, sums, shape)
                        row += TILE_ROWS
                    else:
                        multiply_tile(out, 2, factors, panel, start, sums, shape)
                        row += 2
