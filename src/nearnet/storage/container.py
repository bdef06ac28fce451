"""Named arrays in a safetensors file, with a format version and a checksum."""

import json
import os
import re
import time
from collections.abc import Mapping
from math import prod
from os import PathLike
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open
from xxhash import xxh3_64

from nearnet.base.errors import NearnetError
from nearnet.base.files import replacing
from nearnet.base.types import Array

FORMAT_VERSION = 2

DTYPES = {
    f"{kind.upper()}{bits}": np.dtype(f"<{kind}{bits // 8}")
    for kind, widths in {"f": (16, 32, 64), "i": (8, 16, 32, 64), "u": (8, 16, 32, 64)}.items()
    for bits in widths
} | {"BOOL": np.dtype(bool)}

_HEADER_START = re.compile(rb'.{8}\{"__metadata__":\{"nearnet":', re.DOTALL)


def write_tensors(path: str | PathLike[str], tensors: Mapping[str, Array]) -> None:
    """Write the arrays, leaving any existing file whole unless the new one is complete."""
    # safetensors writes an array's memory as it lies, whatever its strides.
    packed = {
        name: np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        for name, array in tensors.items()
    }
    # One key, because several are written in a random order and equal models should be equal files.
    metadata = {"nearnet": json.dumps({"format": FORMAT_VERSION, "checksum": _checksum(packed)})}
    try:
        with replacing(path) as scratch:
            # `save_file` renames a private file into place: wrong for a pipe, and for permissions.
            if scratch.exists():
                scratch.write_bytes(safetensors.numpy.save(packed, metadata))
                return
            scratch.touch()
            usual_mode = scratch.stat().st_mode
            safetensors.numpy.save_file(packed, scratch, metadata)
            scratch.chmod(usual_mode)
    except (OSError, SafetensorError) as error:
        raise NearnetError(f"cannot write {path}: {getattr(error, 'strerror', error)}") from error


def read_tensors(
    path: str | PathLike[str], mmap: bool = False, retries: int = 20
) -> tuple[int, dict[str, Array]]:
    """Return the format and the arrays of an undamaged file, as views of one buffer."""
    try:
        with Path(path).open("rb") as file:
            version, checksum, layout = _read_header(path, start=file.read(64))
            # safetensors opened the path anew, and a save may have replaced the file meanwhile.
            if not os.path.samestat(os.fstat(file.fileno()), Path(path).stat()):
                return read_tensors(path, mmap)
            file.seek(0)
            # Mapped copy-on-write, pages are shared and yet the arrays behave like any others.
            content = np.memmap(file, mode="c") if mmap else np.fromfile(file, np.uint8)
    except OSError as error:
        # Windows refuses a file for the moment in which a save replaces it.
        if os.name == "nt" and isinstance(error, PermissionError) and retries:
            time.sleep(0.05)
            return read_tensors(path, mmap, retries - 1)
        raise NearnetError(f"cannot read {path}: {error.strerror or error}") from error
    tensors = {}
    end = len(content)
    for name, (dtype, shape) in reversed(layout.items()):
        end -= dtype.itemsize * prod(shape)
        tensors[name] = np.ndarray(shape, dtype, content, max(end, 0))
    if _checksum(tensors) != checksum:
        raise damaged(path, "its checksum does not match")
    return version, {name: np.require(array, requirements="A") for name, array in tensors.items()}


def damaged(path: str | PathLike[str], reason: object) -> NearnetError:
    """Return the error for a model file that cannot be trusted."""
    return NearnetError(f"{path} is damaged: {' '.join(str(reason).split())[:300]}")


def _read_header(
    path: str | PathLike[str], start: bytes
) -> tuple[int, str, dict[str, tuple[np.dtype, list[int]]]]:
    """Return the format, the checksum, and each array's type and shape in the order of the file."""
    stamp = {}
    try:
        with safe_open(path, "numpy") as file:
            stamp = json.loads(file.metadata()["nearnet"])
            if stamp["format"] in range(1, FORMAT_VERSION + 1):
                slices = {name: file.get_slice(name) for name in file.offset_keys()}
                layout = {
                    name: (DTYPES[part.get_dtype()], part.get_shape())
                    for name, part in slices.items()
                }
                return stamp["format"], stamp["checksum"], layout
            newer = stamp["format"] > FORMAT_VERSION
    except (SafetensorError, KeyError, TypeError, ValueError):
        newer = False
    if newer:
        raise NearnetError(
            f"{path} has format {stamp['format']}, and this nearnet reads up to format "
            f"{FORMAT_VERSION}: upgrade nearnet to open it"
        )
    if _HEADER_START.match(start):
        raise damaged(path, "it is cut short, or its header is corrupt")
    raise NearnetError(f"{path} is not a nearnet model file")


def _checksum(tensors: Mapping[str, Array]) -> str:
    digest = xxh3_64()
    for name, array in sorted(tensors.items()):
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
