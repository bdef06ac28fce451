"""Kernel calls that are made at once, or kept to be made again on the same arrays.

A function that takes `run` allocates its results and fills them only through `run(kernel, ...)`,
reading none of them in Python. Given `Steps`, it then makes a plan that costs a fraction of a
microsecond for each call, where Numba alone takes several to work out the arguments' types.
"""

from collections.abc import Callable
from functools import partial
from operator import call
from typing import Any, TypeAlias

from numba.extending import is_jitted

from nearnet.kernels.runtime.numba_private import entry_point

Run: TypeAlias = Callable[..., object]

at_once: Run = call


class Steps:
    """A `Run` that only keeps the calls, until `take` makes them."""

    def __init__(self) -> None:
        self._calls: list[Callable[[], object]] = []

    def __call__(self, function: Any, *arguments: Any) -> None:
        if is_jitted(function):
            function = entry_point(function, arguments)
        self._calls.append(partial(function, *arguments))

    def take(self) -> None:
        for step in self._calls:
            step()
