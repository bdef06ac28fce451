"""What the built-in layers are written with. Each function acts like its NumPy namesake.

A rule under `@elementwise` is written for one number, and compiled for whole arrays. It is really
given SIMD vectors, so it chooses with `where` and not with `if`.
"""

from typing import TypeVar

import numpy as np

from nearnet.base.inputs import check_sparse
from nearnet.base.types import Array, Data
from nearnet.kernels.ops import matmul as dense
from nearnet.kernels.ops.elementwise import as_floats, elementwise
from nearnet.kernels.ops.rows import SparseRows, is_sparse, sum_rows
from nearnet.kernels.ops.sparse import sparse_gradient, sparse_product
from nearnet.kernels.simd.vectors import Vector

__all__ = ["REPLAYABLE", "as_batch", "elementwise", "matmul", "multiply", "replayable", "sum_rows"]

Kind = TypeVar("Kind", bound=type)

REPLAYABLE: set[type] = set()


def replayable(kind: Kind) -> Kind:
    """Declare that a layer, loss or optimizer computes with compiled operations alone.

    Training may then trace its calls once and replay them, which would skip any work in NumPy.
    It may not hold other layers, and a subclass must declare it again.
    """
    REPLAYABLE.add(kind)
    return kind


def as_batch(x: Data) -> Data:
    """Return an array, or the rows of a sparse matrix in the form that `matmul` takes."""
    if type(x) is np.ndarray or isinstance(x, SparseRows):
        return x
    if is_sparse(x):
        check_sparse(x)
        return SparseRows(x.tocsr(), np.arange(x.shape[0]))
    return np.asarray(x)


def matmul(a: Data, b: Array, out: Array | None = None, *, bias: Array | None = None) -> Array:
    """Return `a @ b + bias`, in the float type of `out` or else of `b`."""
    b = b if out is None else np.asarray(b, out.dtype)
    if not isinstance(a, SparseRows):
        return dense.matmul(np.asarray(a), b, out, bias=bias)
    if not a.is_transposed and out is None:
        return sparse_product(a, b, bias)
    if not a.is_transposed or out is None or bias is not None:
        raise NotImplementedError("sparse rows give only `x @ w + bias`, and `x.T @ g` into `out`")
    sparse_gradient(a, b, out)
    return out


def multiply(a: Array, b: Array) -> Array:
    """Return `a * b`, where `b` may be one row that serves them all."""
    a = as_floats(a)
    if b.shape == a.shape[1:]:
        b = np.broadcast_to(b, a.shape)
    return _multiply(a, b)


@elementwise
def _multiply(a: Vector, b: Vector) -> Vector:
    return a * b
