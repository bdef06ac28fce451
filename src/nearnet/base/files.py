"""Writing files so that a failure loses nothing."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from nearnet.base.errors import NearnetError


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """Give a scratch path to write, which takes the place of `path` only if the block succeeds."""
    if Path(path).is_char_device() or Path(path).is_fifo():
        yield Path(path)
        return
    target = Path(path).resolve()
    if target.is_dir():
        raise NearnetError(f"cannot write {path}: it is a folder")
    if not target.parent.is_dir():
        raise NearnetError(f"cannot write {path}: its folder does not exist")
    scratch = target.with_name(f".{secrets.token_hex(6)}.partial{target.suffix}")
    try:
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
