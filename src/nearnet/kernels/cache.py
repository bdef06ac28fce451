"""Compiled kernels on disk.

Numba's own cache misses a change to a callee in another file, raises when its folder is read-only
or a file is truncated, and lets two processes corrupt its index. Here each compiled kernel is one
checksummed file, named by everything it depends on, and any failure only means compiling again.
"""

import hashlib
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from nearnet.kernels.cpu import ISA

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(NullCache):
    """The compiled versions of one function, behind the interface that Numba's dispatcher calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            content = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            content = b""
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            _announce_compiling()
            return None
        # Numba would also load its whole compiler here, which takes longer than a small job.
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        payload = dumps(compiled._reduce())
        path = self._path(signature, compiled.codegen)
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as scratch:
                scratch.write(hashlib.sha256(payload).digest() + payload)
            Path(scratch.name).replace(path)

    def _path(self, signature: Any, codegen: Any) -> Path:
        name = f"{self._function.__module__}.{self._function.__qualname__}"
        sources = _source_digest(Path(self._function.__code__.co_filename).parent)
        toolchain = sys.version, numba.__version__, numba.config.BOUNDSCHECK, codegen.magic_tuple()
        key = hashlib.sha256(repr((str(signature), sources, toolchain, ISA)).encode())
        return cache_folder() / f"{name}-{key.hexdigest()[:32]}"


def cache_folder() -> Path:
    return Path(os.environ.get("NEARNET_CACHE_DIR") or platformdirs.user_cache_dir("nearnet"))


@cache
def _source_digest(package: Path) -> str:
    """Digest the code that a kernel may call: that of its own package and of this one."""
    digest = hashlib.sha256()
    for folder in (package, Path(__file__).parent):
        for path in sorted(folder.glob("*.py")):
            source = path.read_bytes()
            if b"nearnet.kernels" in source:
                digest.update(source)
    return digest.hexdigest()


@cache
def _announce_compiling() -> None:
    logging.getLogger("nearnet").info("Compiling kernels for this machine; later runs reuse them.")
