"""Running the workloads in several processes, since Numba compiles on one thread."""

import gc
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from signal import SIG_DFL, SIGINT, signal
from typing import Any

from nearnet.base.errors import NearnetError
from nearnet.base.progress import track
from nearnet.kernels.runtime.cache import cache_folder
from nearnet.kernels.runtime.jit import KERNELS
from nearnet.kernels.runtime.threads import thread_count, thread_limit
from nearnet.neighbors.search.planner import Planner
from nearnet.precompile.workloads import Workload, workloads

# Each takes half a gigabyte, and more would mostly compile the same kernels at the same time.
_MOST_PROCESSES = 8


def compile_kernels(n_jobs: int | None = None, jobs: list[Workload] | None = None) -> set[str]:
    """Fill the cache with the kernels that the `jobs` call, by default all, and name them."""
    _check_writable()
    jobs, called = jobs or workloads(), set()
    processes = min(thread_count(n_jobs), _MOST_PROCESSES)
    # At Ctrl-C they are to end at once, with no traceback.
    pool = ProcessPoolExecutor(processes, get_context("spawn"), signal, (SIGINT, SIG_DFL))
    try:
        with track("Compiling", len(jobs)) as advance:
            for job in as_completed([pool.submit(_run, job) for job in jobs]):
                called |= job.result()
                advance(1)
    finally:
        pool.shutdown(cancel_futures=True)
    return called


def _run(job: Workload) -> set[str]:
    gc.freeze()  # What earlier jobs compiled is kept anyway, and is slow to search for cycles.
    Planner.uncompiled_allowance = 0
    # Threads change which kernels train a network, whatever this machine has.
    with warnings.catch_warnings(action="ignore"), thread_limit(2):
        job()
    return {kernel_name(kernel) for kernel in KERNELS if kernel.signatures}


def kernel_name(kernel: Any) -> str:
    return f"{kernel.__module__}.{kernel.__qualname__}"


def _check_writable() -> None:
    folder = cache_folder()
    try:
        folder.mkdir(mode=0o755, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise NearnetError(
            f"cannot write the kernels in {folder}: {error.strerror}; set NEARNET_CACHE_DIR"
        ) from error
