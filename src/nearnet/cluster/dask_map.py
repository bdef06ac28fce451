"""Dask's `map`. Placing tasks, moving their results and running them again are all Dask's work."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np

from nearnet import __version__
from nearnet.base.errors import NearnetError, notice
from nearnet.base.workers import Workers

try:
    import dask
    from distributed import Client, Future, KilledWorker
    from distributed.client import ClosedClientError
    from distributed.comm.core import CommClosedError
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("a cluster needs Dask: pip install 'dask[distributed]'") from error

from nearnet.cluster.tasks import pack, run_task, unpack

CONNECT_SECONDS, WORKER_SECONDS = 5, 60

# A job up to this size travels with each task, which leaves Dask free to place it anywhere.
_SMALL_JOB = 2**22
# A task holds its rows several times over: as read, converted, sorted and indexed.
_SHARDS_IN_MEMORY = 20
_SHARD_BYTES = 2**22, 2**28


@contextmanager
def connect(address: str) -> Iterator[Client]:
    """Give a client of the scheduler at `address`, or say within seconds why there is none."""
    # Dask would log, with tracebacks, what also reaches the caller as an error.
    logger = logging.getLogger("distributed.client")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            reason = f"no answer in {CONNECT_SECONDS} s" if isinstance(error, OSError) else error
            raise NearnetError(
                f"cannot reach a Dask scheduler at {address} ({reason}); give the address that "
                "`dask scheduler` prints, such as tcp://HOST:8786"
            ) from error
        with client:
            yield client
    finally:
        logger.setLevel(level)


def workers_of(client: Client) -> Workers:
    """Describe the client's cluster, from its workers' own `--nthreads` and `--memory-limit`."""
    if not client.nthreads():
        notice("the scheduler has no workers yet; waiting for one")
        try:
            client.wait_for_workers(1, WORKER_SECONDS)
        except TimeoutError:
            raise NearnetError(
                f"no worker joined the scheduler in {WORKER_SECONDS} s; start one with "
                f"`dask worker {client.scheduler_info()['address']}`"
            ) from None
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    slots = sum(worker["nthreads"] for worker in workers)
    memory = min((worker["memory_limit"] or 2**62) // worker["nthreads"] for worker in workers)
    least, most = _SHARD_BYTES
    shard_bytes = min(max(memory // _SHARDS_IN_MEMORY, least), most)
    return Workers(partial(_map, client, slots), slots, shard_bytes)


def _map(
    client: Client, slots: int, function: Callable[[Any], Any], items: Sequence[Any]
) -> Iterator[Any]:
    """Keep only a few tasks for each slot under way, so that results do not pile up."""
    job: Any = pack(function)
    if len(job) > _SMALL_JOB:
        # Unlike scattered data, the result of a task is made again when its worker is lost.
        job = _submit(client, np.asarray, job)
    shared = __version__, max(1, slots // max(1, len(items))), uuid4().hex, job
    waiting: deque[Future[Any]] = deque()
    try:
        for item in items:
            waiting.append(_submit(client, run_task, *shared, pack(item)))
            if len(waiting) >= 4 * slots:
                yield _result(waiting.popleft())
        while waiting:
            yield _result(waiting.popleft())
    except (CancelledError, ClosedClientError, CommClosedError) as error:
        raise NearnetError("the scheduler went away, or cancelled the work") from error
    finally:
        for future in waiting:
            future.release()


def _submit(client: Client, function: Callable[..., Any], *arguments: Any) -> "Future[Any]":
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        return client.submit(function, *arguments, pure=False)


def _result(future: "Future[Any]") -> Any:
    try:
        result, notices = future.result()
    except KilledWorker as error:
        raise NearnetError(
            f"a task lost its worker {error.allowed_failures + 1} times; if the workers ran out "
            "of memory, raise their --memory-limit or lower their --nthreads"
        ) from error
    for message in notices:
        notice(message)
    return unpack(result)
