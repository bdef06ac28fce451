"""Writing files so that a failure loses nothing and leaves nothing behind."""

import errno
import os
import re
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import IO

from nearnet.base.errors import NearnetError

_LOCK_FILE = ".in-use"


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """Give a scratch path to write, which takes the place of `path` only if the block succeeds."""
    if Path(path).is_char_device() or Path(path).is_fifo():
        yield Path(path)
        return
    target = Path(path).resolve()
    if target.is_dir():
        raise NearnetError(f"cannot write {path}: it is a folder")
    if target.exists() and not target.stat().st_mode & 0o222:
        raise NearnetError(f"cannot write {path}: it is read-only")
    with scratch_beside(path, private=True) as folder:
        try:
            yield (scratch := folder / target.name)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise NearnetError(f"cannot write {path}: the disk is full; free some space") from error
        if target.exists():
            shutil.copymode(target, scratch)
        _move(scratch, target, path)


@contextmanager
def scratch_beside(path: str | PathLike[str], private: bool = False) -> Iterator[Path]:
    """Give a hidden folder, `.NAME.*.partial`, in which to prepare `path`.

    It is deleted after the block, as is any that a killed process left for the same path. Unless it
    is `private`, it has the usual permissions, for workers that run as other users.
    """
    target = Path(path).resolve()
    prefix = f".{target.name[:50]}."
    scratch = target.with_name(f"{prefix}{secrets.token_hex(4)}.partial")
    try:
        # On Windows, a file would keep the private folder's permissions after it is moved out.
        scratch.mkdir(0o700 if private and os.name == "posix" else 0o777)
    except OSError as error:
        reason = error.strerror if target.parent.is_dir() else "its folder does not exist"
        raise NearnetError(f"cannot write {path}: {reason}") from error
    try:
        # An enclosing scratch folder is deleted whole, and may hold thousands of files to list.
        if not any(folder.suffix == ".partial" for folder in target.parents):
            _remove_abandoned(target.parent, prefix)
        with (scratch / _LOCK_FILE).open("wb", buffering=0) as lock:
            # Some file systems have no locks. The file then stays empty, and never looks abandoned.
            with suppress(OSError):
                _lock(lock)
                lock.write(b"locked")
            yield scratch
    finally:
        _remove(scratch)


def _lock(file: IO[bytes]) -> None:
    """Lock a file until it is closed or the process dies. On Windows, opening it has done that."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_abandoned(folder: Path, prefix: str) -> None:
    pattern = re.compile(rf"{re.escape(prefix)}[0-9a-f]{{8}}\.partial")
    for scratch in folder.glob(".*.partial"):
        with suppress(OSError):
            if pattern.fullmatch(scratch.name) and (scratch / _LOCK_FILE).stat().st_size:
                with (scratch / _LOCK_FILE).open("ab") as lock:
                    _lock(lock)
                (scratch / _LOCK_FILE).unlink()
                _remove(scratch)


def _remove(scratch: Path) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    # A task that is still running may add files, until its folder has another name.
    with suppress(OSError):
        shutil.rmtree(scratch.rename(scratch.with_suffix(".old")), ignore_errors=True)


def _move(scratch: Path, target: Path, path: str | PathLike[str]) -> None:
    """Windows cannot replace a file that is open, even for a moment by a virus scanner."""
    for attempts_left in reversed(range(20 if sys.platform == "win32" else 1)):
        try:
            scratch.replace(target)
            return
        except OSError as error:
            reason = error.strerror
            if sys.platform == "win32" and isinstance(error, PermissionError):
                reason = "a program has it open; close it there, or write to another name"
            if not attempts_left:
                raise NearnetError(f"cannot write {path}: {reason}") from error
        time.sleep(0.05)
