"""A digest of all the source that a module's kernels may call, so that no stale one is run."""

import hashlib
import re
import sys
from functools import cache
from pathlib import Path

# Parsing each file would add a twentieth of a second to every start.
_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def source_digest(module: str) -> str:
    """Digest a module with all that it imports from nearnet or its own package, however indirectly.

    The first call is made while the module is imported, so a later edit or upgrade cannot file
    this process's machine code under the new source.
    """
    packages = {"nearnet", module.partition(".")[0]}
    digests: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in digests and name in sys.modules and name.partition(".")[0] in packages:
            digests[name], imported = _read(name)
            waiting += imported
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()


@cache
def _read(module: str) -> tuple[bytes, list[str]]:
    """Return the digest of a module's own file, and every name in it that may be a module."""
    path = getattr(sys.modules[module], "__file__", None)
    source = Path(path).read_bytes() if path else b""
    imported = []
    for parent, names in _IMPORT.findall(source.decode(errors="replace")):
        imported.append(parent)
        imported += [f"{parent}.{name}".lstrip(".") for name in re.findall(r"[\w.]+", names)]
    return hashlib.sha256(source).digest(), imported
