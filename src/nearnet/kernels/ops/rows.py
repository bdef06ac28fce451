"""Walking along a row a vector at a time, picking rows out, and summing them."""

from typing import Any, NamedTuple

import numpy as np

from nearnet.base.types import Array, Data
from nearnet.kernels.graph.operations import (
    new_padded_array,
    operation,
    with_contiguous_rows,
)
from nearnet.kernels.runtime.jit import inline
from nearnet.kernels.simd.vector_type import element_pointer, primitive
from nearnet.kernels.simd.vectors import (
    Vector,
    lanes_in,
    load,
    load_first,
    prefetch,
    splat,
    store,
    store_first,
    where,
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


@inline
def load_part(matrix: Array, row: int, start: int, padding: float) -> Vector:
    """One register of a row, with `padding` in any lanes past its end."""
    lanes, rest = lanes_in(matrix, 1), matrix.shape[1] - start
    if rest >= lanes:
        return load(matrix, (row, start), lanes)
    part = load_first(matrix, (row, start), lanes, rest)
    return where(lane_numbers(part) < rest, part, padding)


@inline
def store_part(matrix: Array, row: int, start: int, part: Vector) -> None:
    """Write one register of a row, but for any lanes past its end."""
    store_some(matrix, (row, start), part, matrix.shape[1] - start)


@inline
def store_some(array: Array, index: Any, part: Vector, count: int) -> None:
    """Like `store_first`, but a full register avoids the masked store, which is slow on AMD."""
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
        row, coming = rows[position], rows[min(position + _ROWS_AHEAD, len(rows) - 1)]
        prefetch(X, (coming, X.shape[1] - 1))
        for start in range(0, X.shape[1], lanes_in(X, 1)):
            prefetch(X, (coming, start))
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
