"""Noticing a forked child in which Polars would wait for ever for its parent's threads."""

import os
import re
import sys
from contextlib import suppress
from glob import glob
from pathlib import Path

from nearnet.base.errors import NearnetError

# The process in which the threads of Polars are known to have started.
_polars_process: int | None = None


def polars_is_usable() -> bool:
    """Tell whether Polars can compute here: not if its threads were left in a parent process."""
    return _polars_process in (None, os.getpid())


def require_polars(job: str) -> None:
    """Raise an error where `job`, such as "fit a table", would hang."""
    if not polars_is_usable():
        raise NearnetError(
            f"cannot {job} in a process that was forked after Polars had been used; start it with "
            'multiprocessing.get_context("spawn")'
        )


def _look_for_polars() -> None:
    global _polars_process
    if _polars_process is None and "polars" in sys.modules:
        for thread in glob("/proc/self/task/*"):  # noqa: PTH207 (`Path.glob` fails if one ends)
            with suppress(OSError):
                if re.match(rb"polars-\d|async-executor", Path(thread, "comm").read_bytes()):
                    _polars_process = os.getpid()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_look_for_polars)
