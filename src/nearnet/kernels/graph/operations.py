"""Kernels that run at once, or are traced so that they can be replayed without Python.

An operation takes only arrays, and treats each of their rows on its own. So a captured graph may
cut a traced call into blocks of rows, for any number of threads, and the result stays the same.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, types

from nearnet.base.types import Array
from nearnet.kernels.runtime.cpu import REGISTER_BYTES
from nearnet.kernels.runtime.jit import kernel
from nearnet.kernels.runtime.memory import CACHE_LINE, aligned_empty
from nearnet.kernels.runtime.numba_private import MachineCode, machine_code

_dtype_of = attrgetter("dtype")


class Call(NamedTuple):
    operation: "Operation"
    arrays: tuple[Array, ...]


_traced: ContextVar[list[Call] | None] = ContextVar("traced", default=None)


class Operation:
    """A kernel over rows. It is compiled once for each float type, whatever the arrays' strides.

    A captured graph may cut the arguments into blocks of rows, except those named in `whole`, which
    every row needs. Shapes are not checked.
    """

    def __init__(self, function: Callable[..., None], whole: Sequence[str] = ()) -> None:
        arguments = inspect.getfullargspec(function)
        self.whole = {arguments.args.index(name) for name in whole}
        self._starred = len(arguments.args) if arguments.varargs else None
        self._dispatcher: Any = kernel(function)
        self._versions: dict[tuple[Any, ...], MachineCode] = {}

    def __call__(self, *arrays: Array) -> None:
        """Run the kernel or, while tracing, record the call."""
        calls = _traced.get()
        if calls is not None:
            calls.append(Call(self, arrays))
        elif self._starred is None:
            self.compiled(arrays).entry_point(*arrays)
        else:
            self.compiled(arrays).entry_point(*arrays[: self._starred], arrays[self._starred :])

    def compiled(self, arrays: tuple[Array, ...]) -> MachineCode:
        key = tuple(map(_dtype_of, arrays))
        if (version := self._versions.get(key)) is None:
            kinds = tuple(types.Array(from_dtype(a.dtype), a.ndim, "A") for a in arrays)
            if self._starred is not None:  # Numba takes `*arrays` as one tuple.
                kinds = *kinds[: self._starred], types.Tuple(kinds[self._starred :])
            version = self._versions[key] = machine_code(self._dispatcher, kinds)
        return version


def operation(*, whole: Sequence[str] = ()) -> Callable[[Callable[..., None]], Operation]:
    return lambda function: Operation(function, whole)


@contextmanager
def tracing() -> Iterator[list[Call]]:
    """Collect this thread's calls of operations, in place of running them."""
    calls: list[Call] = []
    token = _traced.set(calls)
    try:
        yield calls
    finally:
        _traced.reset(token)


def new_array(shape: tuple[int, ...], dtype: Any) -> Array:
    """Allocate an operation's result. Aligning and padding it pays only if it is replayed."""
    if _traced.get() is None:
        return np.empty(shape, dtype)
    (rows, columns), line = shape, CACHE_LINE // dtype.itemsize
    # Rows a power of two apart would compete for a few of the cache's sets.
    gap = line if columns % (4 * line) == 0 else 0
    return aligned_empty((rows, columns + gap), dtype)[:, :columns]


def new_padded_array(shape: tuple[int, ...], dtype: Any) -> Array:
    """Like `new_array`, but widened to whole registers, so that no store need be masked."""
    lanes = REGISTER_BYTES // dtype.itemsize
    return new_array((shape[0], -(-shape[1] // lanes) * lanes), dtype)


def address_of(array: Array) -> int:
    return array.ctypes.data


def with_contiguous_rows(array: Array, dtype: Any) -> Array:
    """Return the array, or a copy if vectors of `dtype` cannot be loaded from its rows."""
    if array.dtype == dtype and (array.strides[-1] == array.itemsize or array.shape[-1] == 1):
        return array
    return np.ascontiguousarray(array, dtype)
