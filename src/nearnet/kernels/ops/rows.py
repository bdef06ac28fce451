"""Walking along a row a vector at a time, picking rows out, and summing them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearnet.base.types import Array, Data
from nearnet.kernels.graph.operations import new_padded_array, operation, with_contiguous_rows
from nearnet.kernels.runtime.jit import inline
from nearnet.kernels.runtime.numba_private import cgutils
from nearnet.kernels.simd.registers import WORD, Matrix, Registers
from nearnet.kernels.simd.vector_type import as_vector, element_pointer, primitive
from nearnet.kernels.simd.vectors import (
    Vector,
    lanes_in,
    load_first,
    prefetch,
    splat,
    store,
    store_first,
)

_ROWS_AHEAD = 8


@primitive
def lane_numbers(typer: Any, like: Any) -> Any:
    """0, 1, 2 and so on, in a vector of the same type."""
    return like(like), lambda context, *_: context.get_value_type(like)(list(range(like.lanes)))


@primitive
def element(typer: Any, array: Any, index: Any) -> Any:
    """`array[index]`, without the test for a negative index."""
    return array.dtype(array, index), (
        lambda context, builder, *call: builder.load(element_pointer(context, builder, *call))
    )


def whole_or_part(registers: Registers, lanes: Any) -> Iterator[Any]:
    """Emit the caller's code twice: with no mask for a whole register, and with one for less.

    A masked store is slow on AMD's processors, and masks are slow in general without AVX-512.
    """
    is_whole = registers.builder.icmp_signed(">=", lanes, WORD(registers.lanes))
    with registers.builder.if_else(is_whole, likely=True) as (whole, part):
        with whole:
            yield None
        with part:
            yield registers.first_lanes(lanes)


def _rest_of_row(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """From the arguments (matrix, row, start), find that element and how many follow from it."""
    kind = signature.args[0]
    matrix = Matrix(context, builder, kind, values[0])
    offset = builder.mul(values[2], WORD(kind.dtype.bitwidth // 8))
    return builder.gep(matrix.row(values[1]), [offset]), builder.sub(matrix.columns, values[2])


@primitive
def load_part(typer: Any, matrix: Any, row: Any, start: Any, padding: Any) -> Any:
    """One register of a row, with `padding` in any lanes past its end."""
    vector = Registers.vector_of(matrix.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        registers = Registers(context, builder, matrix.dtype)
        pointer, rest = _rest_of_row(context, builder, signature, values)
        cell = cgutils.alloca_once(builder, registers.kind)
        for mask in whole_or_part(registers, rest):
            part = registers.load(pointer, 0, mask)
            if mask is not None:
                part = builder.select(
                    mask, part, as_vector(context, builder, values[3], padding, vector)
                )
            builder.store(part, cell)
        return builder.load(cell)

    return vector(matrix, types.intp, types.intp, padding), emit


@primitive
def store_part(typer: Any, matrix: Any, row: Any, start: Any, part: Any) -> Any:
    """Write one register of a row, but for any lanes past its end."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        registers = Registers(context, builder, matrix.dtype)
        pointer, rest = _rest_of_row(context, builder, signature, values)
        for mask in whole_or_part(registers, rest):
            registers.store(pointer, 0, values[3], mask)

    signature = types.void(matrix, types.intp, types.intp, part)
    return (signature, emit) if part == Registers.vector_of(matrix.dtype) else None


@inline
def store_some(array: Array, index: Any, part: Vector, count: int) -> None:
    """Like `store_first`, but a whole register avoids the masked store."""
    if count >= lanes_in(array, 1):
        store(array, index, part)
    else:
        store_first(array, index, part, count)


class SparseRows(NamedTuple):
    """Some rows of a checked CSR matrix, which are read where they lie."""

    matrix: Data
    rows: Array
    is_transposed: bool = False

    @property
    def T(self) -> "SparseRows":
        return SparseRows(self.matrix, self.rows, not self.is_transposed)


def is_sparse(X: Data) -> bool:
    """Recognise SciPy's sparse types without importing them."""
    return hasattr(X, "tocsr")


def gather_rows(X: Data, rows: Array) -> Data:
    """`X[rows]`, for a float matrix with contiguous rows or a CSR matrix. Rows are not checked."""
    if is_sparse(X):
        return SparseRows(X, rows)
    out = new_padded_array((len(rows), X.shape[1]), X.dtype)
    copy_rows_at(X, rows, out)
    return out[:, : X.shape[1]]


@operation(whole=["X"])
def copy_rows_at(X: Array, rows: Array, out: Array) -> None:
    for position in range(len(rows)):
        row, upcoming = rows[position], rows[min(position + _ROWS_AHEAD, len(rows) - 1)]
        prefetch(X, (upcoming, X.shape[1] - 1))
        for start in range(0, X.shape[1], lanes_in(X, 1)):
            prefetch(X, (upcoming, start))
            store_part(out, position, start, load_part(X, row, start, 0.0))


def sum_rows(terms: Array, out: Array) -> None:
    """Set `out`, the gradient of a parameter that every row shares, to `terms.sum(axis=0)`."""
    if terms.shape[1:] != out.shape:
        raise ValueError(f"a gradient of shape {terms.shape} does not fit this layer's output")
    _sum_rows(with_contiguous_rows(terms, out.dtype), out[np.newaxis])


@operation(whole=["terms"])
def _sum_rows(terms: Array, out: Array) -> None:
    lanes = lanes_in(out, 4)
    for left in range(0, out.shape[1], lanes):
        sums, count = splat(out.dtype.type(0), lanes), out.shape[1] - left
        for row in range(len(terms)):
            sums += load_first(terms, (row, left), lanes, count)
        store_first(out, (0, left), sums, count)
