"""What runs on a worker around each task. The scheduler imports it too, so it stays light."""

import ctypes
import logging
import os
import pickle
import platform
import threading
from contextvars import ContextVar
from functools import cache
from typing import Any

import cloudpickle
import numpy as np
from distributed import get_worker

from nearnet import __version__
from nearnet.base.errors import NearnetError
from nearnet.base.types import Array

_notices: ContextVar[list[str]] = ContextVar("notices")
_last = threading.local()

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class _NoticeCollector(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _notices.get([]).append(record.getMessage())


def pack(value: Any) -> Array:
    """Pickle a value as an array of bytes, which Dask passes on without copying or opening it.

    To open a task, the scheduler would have to import every library.
    """
    return np.frombuffer(cloudpickle.dumps(value), np.uint8)


def unpack(packed: Array) -> Any:
    return pickle.loads(packed.data)


def run_task(
    version: str, threads: int, name: str, job: Array, item: Array
) -> tuple[Array, list[str]]:
    """Run a packed function on a packed item. Return its result, and its notices for the user.

    A worker runs a task on each of its threads, so `threads` is 1 unless tasks are too few.
    """
    worker = get_worker()
    if version != __version__:
        raise NearnetError(f"the worker {worker.address} has nearnet {__version__}, not {version}")
    _prepare(worker.state.nthreads)
    from nearnet.kernels.runtime.threads import thread_limit

    notices: list[str] = []
    token = _notices.set(notices)
    try:
        with thread_limit(min(threads, worker.state.nthreads)):
            return pack(_function(name, job)(unpack(item))), notices
    except (FileNotFoundError, NearnetError) as error:
        absent = error.__cause__ if isinstance(error, NearnetError) else error
        if not isinstance(absent, FileNotFoundError):
            raise
        raise NearnetError(
            f"the worker {worker.address} cannot find {absent.filename}; every worker needs the "
            "same storage at the same path"
        ) from error
    finally:
        _notices.reset(token)
        _release_memory()


def _release_memory() -> None:
    """Dask counts what the allocators have cached as in use, and would pause the worker."""
    import pyarrow

    pyarrow.default_memory_pool().release_unused()
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def _function(name: str, job: Array) -> Any:
    """Keep a job between this thread's tasks, and with it any index that its model has built."""
    if getattr(_last, "name", None) != name:
        _last.name = _last.function = None
        _last.function, _last.name = unpack(job), name
    return _last.function


@cache
def _prepare(threads: int) -> None:
    # Polars and Arrow size their pools when first used, and would take every core of the machine.
    for name in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(name, str(threads))
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if _GLIBC:
        # Under Dask, freed memory goes back to the system at once, so a search spends a fifth of
        # its time faulting the same pages in again. Here it goes back at the end of each task.
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 2**23)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2**25)
    logger = logging.getLogger("nearnet")
    logger.setLevel(logging.INFO)
    logger.addHandler(_NoticeCollector())
