"""What runs on a worker around each task. The scheduler imports it too, so it stays light."""

import logging
import os
import pickle
from contextvars import ContextVar
from functools import cache

from distributed import get_worker

from nearnet import __version__
from nearnet.base.errors import NearnetError

_notices: ContextVar[list[str]] = ContextVar("notices")


class _Keeper(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _notices.get([]).append(record.getMessage())


def run_task(version: str, threads: int, job: bytes, item: bytes) -> tuple[bytes, list[str]]:
    """Run a pickled function on a pickled item. Return its result, and its notices for the user.

    A worker runs a task on each of its threads, so `threads` is 1 unless tasks are too few.
    """
    worker = get_worker()
    if version != __version__:
        raise NearnetError(f"the worker {worker.address} has nearnet {__version__}, not {version}")
    _prepare(worker.state.nthreads)
    from nearnet.kernels.threads import thread_limit

    notices: list[str] = []
    token = _notices.set(notices)
    try:
        with thread_limit(min(threads, worker.state.nthreads)):
            return pickle.dumps(pickle.loads(job)(pickle.loads(item)), protocol=5), notices
    except FileNotFoundError as error:
        raise NearnetError(
            f"the worker {worker.address} cannot find {error.filename}; every worker needs the "
            "same storage at the same path"
        ) from error
    finally:
        _notices.reset(token)


@cache
def _prepare(threads: int) -> None:
    # Polars and Arrow size their pools when first used, and would take every core of the machine.
    for name in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(name, str(threads))
    logger = logging.getLogger("nearnet")
    logger.setLevel(logging.INFO)
    logger.addHandler(_Keeper())
