"""Compiled kernels on disk.

Numba's own cache misses a change to a callee in another file, raises when its folder is read-only
or a file is truncated, and lets two processes corrupt its index. Here each compiled kernel is one
checksummed file, named by everything it depends on, and any failure only means compiling again.
"""

import hashlib
import logging
import os
import platform
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs

from nearnet.kernels.runtime.cpu import ISA, LLVM_FEATURES
from nearnet.kernels.runtime.numba_private import Cache
from nearnet.kernels.runtime.sources import source_digest

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_DAY = 24 * 3600
# Another version of nearnet may share the folder, so only disuse shows that an entry is stale.
_UNUSED_DAYS = 30
_MAX_ENTRIES = 5000
# The folder is the user's choice, and may hold other things.
_ENTRY_NAME = re.compile(r"nearnet\..+-[0-9a-f]{32}(\.\w+\.partial)?")


class KernelCache(Cache):
    """The compiled versions of one function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        name = f"{function.__module__}.{function.__qualname__}"
        self._name = re.sub(r"[<>]", "", name)  # Windows forbids these, as in `f.<locals>.g`.
        self._function = function
        self._source = source_digest(function.__module__)

    def read(self, signature: Any) -> bytes | None:
        path, content = self._path(signature), b""
        with suppress(OSError):
            content = path.read_bytes()
            if time.time() - path.stat().st_mtime > _DAY:
                os.utime(path)
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() == checksum:
            return payload
        _announce_compiling()
        return None

    def write(self, signature: Any, content: bytes) -> None:
        path = self._path(signature)
        with suppress(OSError):
            path.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
            handle, scratch = tempfile.mkstemp(".partial", f"{path.name}.", path.parent)
            with os.fdopen(handle, "wb") as file:
                file.write(hashlib.sha256(content).digest() + content)
            # A container often runs as another user than the one who built it.
            Path(scratch).chmod(0o644)
            Path(scratch).replace(path)
            _prune(path.parent)

    def _path(self, signature: Any) -> Path:
        sources = self._source, [source_digest(module) for module in _tuple_modules(signature)]
        # An extension module's suffix names Python's binary interface, and the system.
        versions = EXTENSION_SUFFIXES[0], numba.__version__, llvmlite.__version__
        target = platform.machine(), ISA, LLVM_FEATURES
        options = numba.config.BOUNDSCHECK, int(numba.config.OPT)
        key = repr((str(signature), _captured(self._function), sources, versions, target, options))
        return cache_folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"


def cache_folder() -> Path:
    return Path(os.environ.get("NEARNET_CACHE_DIR") or platformdirs.user_cache_dir("nearnet"))


@cache
def _prune(folder: Path) -> None:
    """Once in a process that compiles, delete the entries that were used longest ago."""
    entries = [one for one in os.scandir(folder) if _ENTRY_NAME.fullmatch(one.name)]
    entries.sort(key=lambda entry: -entry.stat().st_mtime)
    for place, entry in enumerate(entries):
        if place >= _MAX_ENTRIES or time.time() - entry.stat().st_mtime > _UNUSED_DAYS * _DAY:
            Path(entry).unlink(missing_ok=True)


def _captured(value: Any) -> Any:
    """Describe a function's closure, which tells apart the kernels that one factory makes."""
    function = getattr(value, "py_func", value)
    if not hasattr(function, "__closure__"):
        return repr(value)
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return function.__qualname__, [_captured(one) for one in cells if one is not value]


def _tuple_modules(types: Any) -> Iterator[str]:
    """Find where the named tuples among `types` are defined: a kernel may call their methods."""
    for kind in types:
        if isinstance(kind, numba.types.BaseNamedTuple):
            yield kind.instance_class.__module__
        if isinstance(kind, numba.types.BaseTuple):
            yield from _tuple_modules(kind)


@cache
def _announce_compiling() -> None:
    logging.getLogger("nearnet").info("Compiling kernels for this machine; later runs reuse them.")
