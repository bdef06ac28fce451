"""The decorators that compile kernels. Nothing compiles until its first call.

A kernel cannot allocate: Python hands it every array that it writes. In return, passing or slicing
an array costs no reference counting. Floating-point operations keep the order in which they are
written, and fuse only where the code says `fma`.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload_method

from nearnet.kernels.runtime.cache import KernelCache
from nearnet.kernels.runtime.numba_private import Compiler
from nearnet.kernels.runtime.sources import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "pipeline_class": Compiler,
}

# Every kernel defined so far, by which to check that `nearnet compile` misses none.
KERNELS: list[Any] = []

# Casts to 64 bits. An unsigned index is quicker, since it cannot count from the end.
signed = cast(Callable[[Any], int], np.int64)
unsigned = cast(Callable[[Any], int], np.uint64)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, **OPTIONS)(function)
    KernelCache(function).attach_to(dispatcher)
    KERNELS.append(dispatcher)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a function into the body of each kernel that calls it. Python must never call it."""
    compile_inline = numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)
    return cast(Function, compile_inline(function))


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call, and that is too long to copy into each caller."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **OPTIONS)(function))


def method(function: Function) -> Function:
    """Let kernels call this method of a named tuple, inline.

    Mark it once: any named tuple's method of the same name and parameters can then be called.
    """

    def choose(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, function.__name__, None)

    source_digest(function.__module__)  # Read now, while the file is what was imported.
    choose.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    options = {**OPTIONS, "forceinline": True, "no_cpython_wrapper": True}
    owner, name = numba.types.BaseNamedTuple, function.__name__
    overload_method(owner, name, jit_options=options, strict=False)(choose)
    return function
