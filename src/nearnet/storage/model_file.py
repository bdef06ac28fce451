"""Saving and loading models, with no pickle. docs/model-file.md gives the format."""

from os import PathLike
from pathlib import Path
from typing import Any

from nearnet.base.errors import NearnetError
from nearnet.storage.container import damaged, read_tensors, write_tensors
from nearnet.storage.records import UnknownKindError, flatten, rebuild, refusal

# What a constructor or a check raises when it is handed values that no release wrote.
_FAULTS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted nearnet classifier or an `nn.Model`. A failure leaves any old file whole.

    A model of neighbours holds its training rows. What is not data, such as a callable metric or
    a layer of your own, is refused by name.
    """
    if not _is_model(model):
        raise refusal("this model", model)
    tensors = flatten(model, folder := Path(path).resolve().parent)
    # Better to hear of a fault now, while the model is at hand, than on loading it.
    try:
        rebuild(tensors, folder=folder)
    except _FAULTS as error:
        raise NearnetError(f"cannot save this {type(model).__name__}: {error}") from error
    write_tensors(path, tensors)


def load(path: str | PathLike[str], mmap: bool = False) -> Any:
    """Return the model in a file, after checking its checksum, shapes and indices.

    With `mmap`, the large arrays stay in the file, so that processes share one copy of them.
    """
    return _load(path, mmap, to_predict=False)


def load_to_predict(path: str | PathLike[str]) -> Any:
    """Like `load` with `mmap`, but give a `TableModel` for a `TableClassifier`, and so sooner."""
    return _load(path, mmap=True, to_predict=True)


def _load(path: str | PathLike[str], mmap: bool, to_predict: bool) -> Any:
    tensors = read_tensors(path, mmap)
    try:
        model = rebuild(tensors, folder=Path(path).resolve().parent, to_predict=to_predict)
    except UnknownKindError as error:
        raise NearnetError(
            f"{path} holds a {error} that this nearnet cannot read: upgrade nearnet to open it"
        ) from error
    except _FAULTS as error:
        reason = error if isinstance(error, ValueError) else repr(error)
        raise damaged(path, reason) from error
    if not _is_model(model):
        raise damaged(path, "it holds no model")
    return model


def _is_model(model: Any) -> bool:
    return type(model).__module__.startswith("nearnet.") and hasattr(model, "predict_proba")
