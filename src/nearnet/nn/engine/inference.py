"""Rows through layers, a block at a time, so that memory does not grow with rows times width."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.inputs import check_sparse
from nearnet.base.types import Array, Data
from nearnet.kernels.graph.captured import CapturedGraph, Step
from nearnet.kernels.graph.operations import tracing, with_contiguous_rows
from nearnet.kernels.ops.elementwise import as_floats
from nearnet.kernels.ops.matmul import matmul_options
from nearnet.kernels.ops.rows import SparseRows, copy_rows_at, is_sparse
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.nn.activations import ReLU
from nearnet.nn.layers import Dropout, Layer, Linear
from nearnet.nn.ops import REPLAYABLE
from nearnet.nn.parameters import is_layer, parameters_of

Finish = Callable[[Array], Array]

_BLOCK_ROWS, _ROWS_WITHOUT_GRAPH = 192, 1024
# The multiply-adds that repay waking a thread, that repay tracing, and that Ctrl-C can wait for.
_THREAD_WORK, _GRAPH_WORK, _MOST_WORK = 3e6, 3e7, 2e9
# The multiply-adds that repay compiling the product that skips zeros.
_SKIPPING_WORK = 3e7
# The inputs and outputs that one task may hold.
_MOST_NUMBERS = 2**20


def infer(
    layers: Sequence[Any],
    X: Data,
    dtype: Any,
    threads: int = 1,
    finish: Finish | None = None,
    is_checked: bool = False,
) -> Array:
    """Return `finish(outputs)`, where `finish` treats each row on its own.

    The layers are left as they are, so other threads may be predicting or training with them.
    `is_checked=True` saves checking a sparse matrix again.
    """
    X = _as_csr(X, is_checked) if is_sparse(X) else np.asarray(X)
    finish = finish or np.asarray
    if X.ndim != 2 or X.shape[0] <= 2 * _BLOCK_ROWS:
        return finish(_forward(layers, as_rows(X, layers, dtype, True)))

    outputs = _forward(layers, as_rows(X[:1], layers, dtype, True))
    first = finish(outputs)
    out = np.empty((X.shape[0], *first.shape[1:]), first.dtype)
    work = 100 + sum(parameter.value.size for parameter in parameters_of(layers))
    width = X.nnz / X.shape[0] if is_sparse(X) else X.shape[1]
    if is_sparse(X) and isinstance(layers[0], Linear):
        work -= int(max(0, X.shape[1] - 4 * width)) * layers[0].n_out
    most = min(_MOST_WORK / work, _MOST_NUMBERS / (outputs.shape[1] + width / 4))
    rows = min(most, max(_THREAD_WORK / work, X.shape[0] / threads))
    is_compiled = are_replayable(layers)

    @matmul_options(skip_zeros=repays_skipping(layers, work * X.shape[0]))
    def run(piece: slice) -> None:
        x = as_rows(X[piece], layers, dtype, True)
        if is_compiled and x.shape[0] > max(3 * _BLOCK_ROWS, _GRAPH_WORK / work):
            out[piece] = finish(_replay(layers, x, outputs))
        else:
            for part in blocks(x.shape[0], _ROWS_WITHOUT_GRAPH):
                out[piece][part] = finish(_forward(layers, x[part]))

    parallel_map(run, blocks(X.shape[0], int(rows) + 1), threads if is_compiled else 1)
    return out


def _replay(layers: Sequence[Any], X: Data, like: Array) -> Array:
    """Trace the calls for the first block, and replay them on each of the others."""
    count, rest = divmod(X.shape[0], _BLOCK_ROWS)
    outputs = np.empty((X.shape[0], like.shape[1]), like.dtype)
    source = np.arange(X.shape[0]) if is_sparse(X) else np.ascontiguousarray(X)
    feeds = [
        a[: count * _BLOCK_ROWS].reshape(count, _BLOCK_ROWS, *a.shape[1:])
        for a in (source, outputs)
    ]
    with tracing() as calls:
        block = _forward(layers, SparseRows(X, feeds[0][0]) if is_sparse(X) else feeds[0][0])
        copy_rows_at(block, np.arange(_BLOCK_ROWS), feeds[1][0])
    CapturedGraph([Step(calls)], feeds).replay(np.zeros(count, np.int64))
    if rest:
        outputs[-rest:] = _forward(layers, X[-rest:])
    return outputs


def _forward(layers: Sequence[Any], x: Data) -> Array:
    if is_sparse(x) and type(layers[0]) is Linear:
        x = SparseRows(x, np.arange(x.shape[0]))  # The layer would check the matrix again.
    try:
        for layer in layers:
            x = _inference_copy(layer).forward(x)
    except ValueError as error:
        raise with_layer_name(layer, layers, error) from error.__cause__
    return np.asarray(x)


def _inference_copy(layer: Any) -> Any:
    """Copy a layer, and those inside it, out of training mode. The parameters are shared."""
    if type(layer) not in REPLAYABLE:
        return _copy_nested(layer, {})
    copy = object.__new__(type(layer))
    copy.__dict__ = layer.__dict__.copy()
    copy.training = False
    return copy


def _copy_nested(part: Any, copies: dict[int, Any]) -> Any:
    if type(part) in (list, tuple) and any(map(is_layer, part)):
        return type(part)(_copy_nested(one, copies) for one in part)
    if type(part) is dict and any(map(is_layer, part.values())):
        return {name: _copy_nested(one, copies) for name, one in part.items()}
    if not is_layer(part):
        return part
    if id(part) not in copies:
        copies[id(part)] = copy = object.__new__(type(part))
        values = vars(part).copy()
        copy.__dict__ = {name: _copy_nested(one, copies) for name, one in values.items()}
        copy.training = False
    return copies[id(part)]


def with_layer_name(layer: Any, layers: Sequence[Any], error: ValueError) -> ValueError:
    """Name the layer in a plain ValueError, such as one about shapes."""
    if type(error) is not ValueError:
        return error
    place = [one is layer for one in layers].index(True)
    name = repr(layer) if isinstance(layer, Layer) else type(layer).__name__
    return NearnetError(f"layer {place}, {name}: {error}").with_traceback(error.__traceback__)


def repays_skipping(layers: Sequence[Any], work: float) -> bool:
    """Tell whether these layers make many zeros, in enough multiply-adds to compile for them."""
    return work >= _SKIPPING_WORK and any(
        isinstance(layer, ReLU) or (isinstance(layer, Dropout) and layer.p >= 0.4)
        for layer in layers
    )


def are_replayable(parts: Iterable[Any]) -> bool:
    return all(type(part) in REPLAYABLE for part in parts)


def _as_csr(X: Data, is_checked: bool) -> Data:
    if not is_checked:
        check_sparse(X)
    return X.tocsr()


def as_rows(X: Data, layers: Sequence[Any], dtype: Any, is_checked: bool = False) -> Data:
    """Return a matrix that the first layer can take, of `dtype` or else of its own float type."""
    if isinstance(X, SparseRows):
        return X
    if is_sparse(X):
        if not isinstance(layers[0], Linear) and are_replayable(layers[:1]):
            raise NearnetError("sparse rows need a Linear layer first")
        return _cast(_as_csr(X, is_checked), dtype or as_floats(X.dtype.type(0)).dtype)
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
