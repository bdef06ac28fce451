"""Saving and loading models, with no pickle. docs/model-file.md gives the format."""

import sys
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.storage import format_1
from nearnet.storage.building import UnknownKindError, build, is_model
from nearnet.storage.container import damaged, read_tensors, write_tensors
from nearnet.storage.description import flatten, read_description, refusal
from nearnet.storage.shards import replacing_shards, shard_folder, shards_of, with_shards

# What a constructor or a check raises when it is handed values that no release wrote.
_FAULTS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted nearnet model, alone or after scalers in a `Pipeline`.

    A failure leaves any old file whole. A model of neighbours holds its training rows. What is not
    data, such as a callable metric or a layer of your own, is refused by name.
    """
    if not is_model(model):
        raise refusal("this model", model.steps[-1][1] if getattr(model, "steps", 0) else model)
    try:
        with replacing_shards(model, path) as model:
            tensors = flatten(model, folder := Path(path).resolve().parent)
            _check_loadable(tensors, folder, type(model).__name__)
            write_tensors(path, tensors)
    except OSError as error:
        raise NearnetError(f"cannot write {path}: {error.strerror}") from error


def save_with_shards(model: Any, path: str | PathLike[str]) -> None:
    """Save a model, and point it to the saved shards, since its own lie in a scratch folder."""
    save(model, path)
    if shards := shards_of(model):
        with_shards(model, replace(shards, folder=shard_folder(path)))


def load(path: str | PathLike[str], mmap: bool = False) -> Any:
    """Return the model in a file, after checking its checksum, shapes and indices.

    With `mmap`, the large arrays stay in the file, so that processes share one copy of them.
    """
    return _load(path, mmap, to_predict=False)


def load_to_predict(path: str | PathLike[str]) -> Any:
    """Like `load` with `mmap`, but give only the predicting half of a table model, and sooner."""
    # On Windows a mapped file could not be replaced by a newer model.
    return _load(path, mmap=sys.platform != "win32", to_predict=True)


def _check_loadable(tensors: dict[str, Array], folder: Path, name: str) -> None:
    """Better to hear of a fault now, while the model is at hand, than on loading it."""
    try:
        build(read_description(tensors, folder))
    except _FAULTS as error:
        raise NearnetError(f"cannot save this {name}: {error}") from error


def _load(path: str | PathLike[str], mmap: bool, to_predict: bool) -> Any:
    version, tensors = read_tensors(path, mmap)
    try:
        description = read_description(tensors, Path(path).resolve().parent)
        model = build(format_1.migrate(description) if version == 1 else description, to_predict)
    except UnknownKindError as error:
        raise NearnetError(
            f"{path} holds a {error} that this nearnet cannot read: upgrade nearnet to open it"
        ) from error
    except _FAULTS as error:
        reason = error if isinstance(error, ValueError) else repr(error)
        raise damaged(path, reason) from error
    if not is_model(model):
        raise damaged(path, "it holds no model")
    return model
