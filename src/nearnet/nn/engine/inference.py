"""Rows through layers, a block at a time, so that memory does not grow with rows times width."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array, Data
from nearnet.kernels.graph.captured import Step, Tape
from nearnet.kernels.graph.operations import noting, with_contiguous_rows
from nearnet.kernels.ops.elementwise import as_floats
from nearnet.kernels.ops.rows import SparseRows, copy_rows_at, is_sparse
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.nn.layers import Linear
from nearnet.nn.parameters import parameters_of

Finish = Callable[[Array], Array]

_BLOCK_ROWS, _ROWS_WITHOUT_TAPE = 192, 1024
# The multiply-adds that repay waking a thread, that repay a tape, and that Ctrl-C can wait for.
_THREAD_WORK, _TAPE_WORK, _MOST_WORK = 3e6, 3e7, 2e9
_MOST_NUMBERS = 2**20


def infer(
    layers: Sequence[Any],
    X: Data,
    dtype: Any,
    threads: int = 1,
    finish: Finish | None = None,
) -> Array:
    """Return `finish(logits)`, where `finish` treats each row on its own."""
    X = X.tocsr() if is_sparse(X) else np.asarray(X)
    finish = finish or np.asarray
    for layer in layers:
        layer.training = False
    if X.ndim != 2 or X.shape[0] <= 2 * _BLOCK_ROWS:
        return finish(_forward(layers, as_rows(X, layers, dtype)))

    logits = _forward(layers, as_rows(X[:1], layers, dtype))
    first = finish(logits)
    out = np.empty((X.shape[0], *first.shape[1:]), first.dtype)
    work = 100 + sum(parameter.value.size for parameter in parameters_of(layers))
    width = X.nnz / X.shape[0] if is_sparse(X) else X.shape[1]
    if is_sparse(X) and isinstance(layers[0], Linear):
        work -= int(max(0, X.shape[1] - 4 * width)) * layers[0].n_out
    most = min(_MOST_WORK / work, _MOST_NUMBERS / (logits.shape[1] + width / 4))
    rows = min(most, max(_THREAD_WORK / work, X.shape[0] / threads))
    built_in = are_built_in(layers)

    def run(piece: slice) -> None:
        x = as_rows(X[piece], layers, dtype)
        if built_in and x.shape[0] > max(3 * _BLOCK_ROWS, _TAPE_WORK / work):
            out[piece] = finish(_replay(layers, x, logits))
        else:
            for part in blocks(x.shape[0], _ROWS_WITHOUT_TAPE):
                out[piece][part] = finish(_forward(layers, x[part]))

    parallel_map(run, blocks(X.shape[0], int(rows) + 1), threads if built_in else 1)
    if built_in:
        forget(layers)
    return out


def _replay(layers: Sequence[Any], X: Data, like: Array) -> Array:
    """Note the calls for the first block, and replay them on each of the others."""
    count, rest = divmod(X.shape[0], _BLOCK_ROWS)
    logits = np.empty((X.shape[0], like.shape[1]), like.dtype)
    source = np.arange(X.shape[0]) if is_sparse(X) else np.ascontiguousarray(X)
    feeds = [
        a[: count * _BLOCK_ROWS].reshape(count, _BLOCK_ROWS, *a.shape[1:]) for a in (source, logits)
    ]
    with noting() as calls:
        block = _forward(layers, SparseRows(X, feeds[0][0]) if is_sparse(X) else feeds[0][0])
        copy_rows_at(block, np.arange(_BLOCK_ROWS), feeds[1][0])
    Tape([Step(calls)], feeds).play(np.zeros(count, np.int64))
    if rest:
        logits[-rest:] = _forward(layers, X[-rest:])
    return logits


def _forward(layers: Sequence[Any], x: Data) -> Array:
    for layer in layers:
        x = layer.forward(x)
    return np.asarray(x)


def forget(parts: Iterable[Any]) -> None:
    """Drop what `forward` saved, which may keep all of the caller's rows in memory."""
    for part in parts:
        part.saved = None


def are_built_in(parts: Iterable[Any]) -> bool:
    """Tell whether these do all their work through operations, so that a tape can stand for them.

    A user's class may use NumPy, even if it inherits from one of ours.
    """
    return all(type(part).__module__.startswith("nearnet.") for part in parts)


def as_rows(X: Data, layers: Sequence[Any], dtype: Any) -> Data:
    """Return a matrix that the first layer can take, of `dtype` or else of its own float type."""
    if isinstance(X, SparseRows):
        return X
    if is_sparse(X):
        if not isinstance(layers[0], Linear) and are_built_in(layers[:1]):
            raise NearnetError("sparse rows need a Linear layer first")
        return _cast(X.tocsr(), dtype or as_floats(X.dtype.type(0)).dtype)
    X = np.asarray(X)
    if X.ndim != 2 or not X.size:
        raise NearnetError(f"X must have the shape (rows, columns), not {X.shape}")
    X = _cast(X, dtype or as_floats(X[0, :0]).dtype)
    return with_contiguous_rows(X, X.dtype)


def _cast(X: Data, dtype: Any) -> Data:
    if X.dtype == dtype:
        return X
    try:
        with np.errstate(over="raise"):
            return X.astype(dtype) if is_sparse(X) else X.astype(dtype, order="C")
    except FloatingPointError:
        raise NearnetError("X holds a value too large for float32, the model's type") from None


def check_finite(X: Data) -> Data:
    values = X.data if is_sparse(X) else X
    if values.size and not -np.inf < values.min() <= values.max() < np.inf:
        raise NearnetError("X holds NaN or infinity")
    return X
