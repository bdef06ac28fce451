"""The decorators that compile kernels. Nothing compiles until its first call.

A kernel cannot allocate: Python hands it every array that it writes. In return, passing or slicing
an array costs no reference counting. Floating-point operations keep the order in which they are
written, and fuse only where the code says `fma`.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload_method

from nearnet.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, **OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a function that only kernels call, into the body of each caller."""
    compile_inline = numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)
    return cast(Function, compile_inline(function))


def method(function: Function) -> Function:
    """Let kernels call this method of a named tuple, inline. Subclasses may override it."""
    _register_method(function.__name__)
    return function


@cache
def _register_method(name: str) -> None:
    options = {**OPTIONS, "forceinline": True, "no_cpython_wrapper": True}
    overload_method(numba.types.BaseNamedTuple, name, jit_options=options, strict=False)(
        lambda self, *arguments: getattr(self.instance_class, name, None)
    )
