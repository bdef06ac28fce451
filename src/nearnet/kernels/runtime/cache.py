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
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from nearnet.kernels.runtime.cpu import ISA
from nearnet.kernels.runtime.sources import source_digest

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(NullCache):
    """The compiled versions of one function, behind the interface that Numba's dispatcher calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._source = source_digest(function.__module__)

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
        sources = self._source, [source_digest(module) for module in _tuple_modules(signature)]
        versions = sys.version, numba.__version__, llvmlite.__version__
        target = codegen.magic_tuple(), numba.config.BOUNDSCHECK, ISA
        key = hashlib.sha256(repr((str(signature), sources, versions, target)).encode())
        return cache_folder() / f"{self._name}-{key.hexdigest()[:32]}"


def cache_folder() -> Path:
    return Path(os.environ.get("NEARNET_CACHE_DIR") or platformdirs.user_cache_dir("nearnet"))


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
