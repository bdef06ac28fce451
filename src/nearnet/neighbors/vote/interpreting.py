"""Running the vote's kernels as plain Python, for a first job too small to repay compiling them."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np

from nearnet.kernels.runtime.steps import Run, at_once
from nearnet.neighbors.search.brute.uncompiled import is_compiled
from nearnet.neighbors.search.planner import Planner

# A neighbour takes Python as long as comparing so many values takes the uncompiled search.
_STEP_SIZE = 4000


def run_kernel(run: Run, steps: int, kernel: Any, *arguments: Any) -> None:
    """Give `run` a call that goes through `steps` neighbours, unless Python would end it sooner."""
    if run is at_once and not is_compiled(kernel):
        # Every call counts for something, so that a server soon gets its kernels.
        cost = (steps + 100) * _STEP_SIZE
        if cost <= Planner.uncompiled_allowance:
            Planner.uncompiled_allowance -= cost
            with np.errstate(all="ignore"):
                _as_python(kernel)(*arguments)
            return
    run(kernel, *arguments)


@cache
def _as_python(compiled: Any) -> Callable[..., Any]:
    """Return a kernel's own function, calling the Python functions of its helpers too."""
    function = compiled.py_func
    names = dict(function.__globals__)
    for name in function.__code__.co_names:
        if hasattr(names.get(name), "py_func"):
            names[name] = _as_python(names[name])
    return FunctionType(function.__code__, names)
