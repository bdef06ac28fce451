"""The products of a layer whose input is a sparse matrix."""

from typing import Any

import numpy as np

from nearnet.base.types import Array, Data
from nearnet.kernels.graph.operations import new_array, operation, with_contiguous_rows
from nearnet.kernels.ops.rows import SparseRows, element, lane_numbers, load_part, store_part
from nearnet.kernels.runtime.jit import inline
from nearnet.kernels.runtime.memory import CACHE_LINE
from nearnet.kernels.simd.vectors import (
    bits,
    fma,
    lanes_in,
    load,
    load_first,
    lowest_bit,
    prefetch,
    splat,
    store,
    store_first,
)

# Where the weights outgrow this, all the rows that an input needs are prefetched first.
_CACHED_BYTES = 2**20


def sparse_product(x: SparseRows, weight: Array, bias: Array | None) -> Array:
    """Return `x @ weight + bias`."""
    if x.matrix.shape[1] != len(weight):
        raise ValueError(f"cannot multiply matrices of shapes {x.matrix.shape} and {weight.shape}")
    out = new_array((len(x.rows), weight.shape[1]), weight.dtype)
    bias = np.zeros(weight.shape[1], weight.dtype) if bias is None else bias
    weight, bias = (with_contiguous_rows(array, out.dtype) for array in (weight, bias))
    _sparse_product(*_parts(x.matrix, out.dtype), x.rows, weight, bias, out)
    return out


def sparse_gradient(x: SparseRows, grad: Array, out: Array) -> None:
    """Set a parameter's gradient `out` to `x.T @ grad`."""
    if grad.shape != (len(x.rows), out.shape[1]):
        raise ValueError(f"a gradient of shape {grad.shape} does not fit this layer's output")
    grad, features = with_contiguous_rows(grad, out.dtype), np.arange(len(out))
    _sparse_gradient(*_parts(x.matrix, out.dtype), x.rows, grad, features, out)


def _parts(matrix: Data, dtype: Any) -> tuple[Array, Array, Array]:
    return (
        matrix.indptr,
        np.ascontiguousarray(matrix.indices),
        matrix.data.astype(dtype, copy=False),
    )


@operation(whole=["starts", "columns", "values", "weight", "bias"])
def _sparse_product(
    starts: Array,
    columns: Array,
    values: Array,
    rows: Array,
    weight: Array,
    bias: Array,
    out: Array,
) -> None:
    wide, narrow = lanes_in(out, 8), lanes_in(out, 4)
    bulk, line = out.shape[1] - out.shape[1] % wide, CACHE_LINE // out.itemsize
    for position in range(len(rows)):
        entries = range(starts[rows[position]], starts[rows[position] + 1])
        if weight.size * weight.itemsize > _CACHED_BYTES:
            for entry in entries:
                for left in range(0, out.shape[1] + line - 1, line):
                    prefetch(weight, (element(columns, entry), left))
        for left in range(0, bulk, wide):
            sums = load(bias, left, wide)
            for entry in entries:
                part = load(weight, (element(columns, entry), left), wide)
                sums = fma(element(values, entry), part, sums)
            store(out, (position, left), sums)
        for left in range(bulk, out.shape[1], narrow):
            count = out.shape[1] - left
            last_sums = load_first(bias, left, narrow, count)
            for entry in entries:
                last_part = load_first(weight, (element(columns, entry), left), narrow, count)
                last_sums = fma(element(values, entry), last_part, last_sums)
            store_first(out, (position, left), last_sums, count)


@operation(whole=["starts", "columns", "values", "rows", "grad"])
def _sparse_gradient(
    starts: Array,
    columns: Array,
    values: Array,
    rows: Array,
    grad: Array,
    features: Array,
    out: Array,
) -> None:
    """`out` holds the rows for `features`, a run of the matrix's columns."""
    lanes = lanes_in(out, 1)
    for feature in range(len(out)):
        for left in range(0, out.shape[1], lanes):
            store_part(out, feature, left, splat(out.dtype.type(0), lanes))
    for position in range(len(rows)):
        end = starts[rows[position] + 1]
        for first in range(starts[rows[position]], end, 16):
            offsets = load_first(columns, first, 16, end - first) - features[0]
            found = bits(
                (offsets >= 0) & (offsets < len(out)) & (lane_numbers(offsets) < end - first)
            )
            while found:
                entry = first + lowest_bit(found)
                found &= found - 1
                _add_row(values[entry], grad, position, out, columns[entry] - features[0])


@inline
def _add_row(factor: float, source: Array, row: int, target: Array, target_row: int) -> None:
    wide = lanes_in(target, 4)
    bulk = target.shape[1] - target.shape[1] % wide
    for left in range(0, bulk, wide):
        sums = fma(factor, load(source, (row, left), wide), load(target, (target_row, left), wide))
        store(target, (target_row, left), sums)
    for left in range(bulk, target.shape[1], lanes_in(target, 1)):
        old, change = load_part(target, target_row, left, 0.0), load_part(source, row, left, 0.0)
        store_part(target, target_row, left, fma(factor, change, old))
