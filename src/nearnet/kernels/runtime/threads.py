"""One pool of threads for kernels that release the GIL.

Numba's own `parallel=True` aborts under concurrent callers or kills forked children, depending on
its back end. Here the caller always works too, and never waits for a helper that has not started,
so nested and concurrent calls cannot deadlock.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import joblib

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 256
_state = threading.local()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="nearnet")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


@cache
def _usable_cores() -> int:
    """Count cores within the affinity mask and any container quota."""
    return int(joblib.cpu_count())


def thread_count(n_jobs: int | None) -> int:
    """Turn `n_jobs` into a number of threads: None is all that may be used, -2 all but one.

    Inside a `parallel_map` that already runs on several threads, it is 1.
    """
    if n_jobs == 0:
        raise ValueError("n_jobs cannot be 0; use a positive number, -1 or None")
    if getattr(_state, "in_parallel_map", False):
        return 1
    if granted := getattr(_state, "granted", 0):
        return min(granted, n_jobs) if n_jobs is not None and n_jobs > 0 else granted
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, _MAX_THREADS)
    cores = _usable_cores()
    # joblib and Dask set this in their workers, to share the machine out.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit():
        cores = min(cores, int(limit))
    return max(1, cores + 1 + (n_jobs or -1))


@contextmanager
def thread_limit(threads: int) -> Iterator[None]:
    """Let the calling thread use this many, however many cores there are: a Dask task's share."""
    before, _state.granted = getattr(_state, "granted", 0), threads
    try:
        yield
    finally:
        _state.granted = before


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """Apply `function` to each item on up to `threads` threads, and return results in order.

    After an error or Ctrl-C no further item starts.
    """
    if threads == 1 or len(items) <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = list(reversed(range(len(items))))

    def work() -> None:
        was_inside = getattr(_state, "in_parallel_map", False)
        _state.in_parallel_map = True
        try:
            while True:
                try:
                    position = waiting.pop()
                except IndexError:
                    return
                results[position] = function(items[position])
        finally:
            waiting.clear()
            _state.in_parallel_map = was_inside

    helpers = [_pool().submit(work) for _ in range(min(threads, len(items)) - 1)]
    try:
        work()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return results


def blocks(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into slices of `size`; the last may be shorter.

    >>> blocks(5, 3)
    [slice(0, 3, None), slice(3, 5, None)]
    """
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
