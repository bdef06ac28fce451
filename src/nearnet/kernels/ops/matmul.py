"""The matrix product, on one thread.

`dense.py` multiplies every entry, and `skipping.py` takes over where either matrix is half zeros.
Both add a sum's terms in order, so a row's result does not depend on the rows around it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.graph.operations import Operation, new_array, operation, with_contiguous_rows
from nearnet.kernels.ops.bfloat16 import is_usable, multiply_bfloat16
from nearnet.kernels.ops.bfloat16_skipping import multiply_bfloat16_adaptively
from nearnet.kernels.ops.dense import ROWS_PER_PASS, multiply_dense
from nearnet.kernels.ops.panels import window
from nearnet.kernels.ops.skipping import multiply_skipping, plan_skipping
from nearnet.kernels.runtime.jit import subroutine

# On smaller products, skipping and packing would cost more than they save.
_LEAST_SKIPPED_DEPTH, _LEAST_BFLOAT16_SIDE = 32, 48

PRECISIONS = ("float32", "bfloat16")

_options: ContextVar[tuple[str, bool] | None] = ContextVar("options", default=None)


@contextmanager
def matmul_options(precision: str = "float32", skip_zeros: bool = False) -> Iterator[None]:
    """Let this thread's products round float32 factors to "bfloat16", or look for zeros to skip.

    Skipping changes no result. It is a choice because it takes a second to compile.
    """
    token = _options.set((precision, skip_zeros))
    try:
        yield
    finally:
        _options.reset(token)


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
    multiply = _choose(b, len(a), *options) if (options := _options.get()) else _multiply_all
    multiply(_rows_or_columns(a, dtype), _rows_or_columns(b, dtype), bias, out)
    return out


def _choose(b: Array, rows: int, precision: str, skip_zeros: bool) -> Operation:
    is_large = min(rows, *b.shape) >= _LEAST_BFLOAT16_SIDE
    if precision == "bfloat16" and b.dtype == np.float32 and is_large:
        rounding = multiply_bfloat16_adaptively if skip_zeros else multiply_bfloat16
        if is_usable(rounding):
            return rounding
    return _multiply_adaptively if skip_zeros and len(b) >= _LEAST_SKIPPED_DEPTH else _multiply_all


def _rows_or_columns(matrix: Array, dtype: Any) -> Array:
    is_usable = matrix.dtype == dtype and matrix.itemsize in matrix.strides
    return matrix if is_usable else np.array(matrix, dtype, order="C")


_multiply_all = Operation(multiply_dense, whole=["b", "bias"])
_multiply_rest = subroutine(multiply_dense)


@operation(whole=["b", "bias"])
def _multiply_adaptively(a: Array, b: Array, bias: Array, out: Array) -> None:
    """Skip the zeros of `a` or, by transposing, of `b`: whichever saves more time, if any."""
    depth, columns = b.shape
    for top in range(0, len(a), ROWS_PER_PASS):
        factors = window(a, top, 0, ROWS_PER_PASS, depth)
        part = window(out, top, 0, ROWS_PER_PASS, columns)
        columns_done, saved = plan_skipping(factors, columns)
        rows_done, saved_transposed = plan_skipping(b.T, 0 if bias.size else len(part))
        if saved_transposed > saved:
            columns_done = 0
            multiply_skipping(b.T, factors.T, bias, window(part, 0, 0, rows_done, columns).T)
        else:
            rows_done = 0
            multiply_skipping(factors, b, bias, window(part, 0, 0, len(part), columns_done))
        _multiply_rest(
            window(factors, rows_done, 0, len(part), depth),
            window(b, 0, columns_done, depth, columns),
            window(bias, 0, min(columns_done, bias.shape[1]), 1, columns),
            window(part, rows_done, columns_done, len(part), columns),
        )
