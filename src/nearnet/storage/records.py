"""Records to named arrays, and back.

A record is a dataclass. Its numeric arrays keep their own names, and the rest of it becomes one
JSON description. Reading builds only the classes that the annotations lead to, so that a file
cannot choose what code runs.
"""

import json
import os
import re
from collections.abc import Iterator, KeysView, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from importlib import import_module
from math import isfinite
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.storage.container import DTYPES

DESCRIPTION = "description"

# Each of these is saved as a record that stands in for it, which has `of(original)` and
# `restore()`. They are named by text so that a file imports only the models that it holds.
_STAND_INS = {
    "KNeighborsClassifier": "saved_neighbors.SavedNeighbors",
    "KNeighborsClassifierCV": "saved_neighbors.SavedTunedNeighbors",
    "MLPClassifier": "saved_networks.SavedPerceptron",
    "Model": "saved_networks.SavedModel",
    "TableClassifier": "saved_table.SavedTable",
    "Generator": "saved_values.SavedGenerator",
    "RandomState": "saved_values.SavedRandomState",
    "csr_array": "saved_values.SavedSparse",
}
_COLLECTIONS = {"tuple": tuple, "set": set}


class UnknownKindError(ValueError):
    """The file holds something that this release has never heard of."""


def flatten(record: Any, folder: Path = Path()) -> dict[str, Array]:
    """Return the arrays that hold a record or a model. Refuse by name what they cannot hold.

    Paths are kept relative to `folder`, so that it can be moved with all that is in it.
    """
    writer = _Writer(folder)
    description = json.dumps(writer.describe(record, "model"), separators=(",", ":"))
    return writer.tensors | {DESCRIPTION: np.frombuffer(description.encode(), np.uint8)}


def rebuild(
    tensors: Mapping[str, Array],
    expected: Any = Any,
    folder: Path = Path(),
    to_predict: bool = False,
) -> Any:
    """Undo `flatten`, checking each value against its annotation, from `expected` down."""
    description = json.loads(tensors[DESCRIPTION].tobytes())
    return _Builder(tensors, folder, to_predict).build(description, expected, "model")


def construct(estimator: Any, parameters: dict[str, Any]) -> Any:
    """Return an unfitted estimator whose parameters are valid."""
    try:
        model = estimator(**parameters)
    except TypeError:
        raise UnknownKindError(estimator.__name__) from None
    model._validate_params()
    return model


def refusal(place: str, value: object) -> NearnetError:
    """Return the error for something that is not plain data."""
    name = getattr(value, "__name__", type(value).__name__)
    if name in _STAND_INS:
        name = f"{type(value).__module__}.{name}"
    place = re.sub(r"^model\.(parameters\.)?", "", place)
    return NearnetError(
        f"cannot save {place} ({name}): a model file holds nearnet's own models and plain data, "
        "never code"
    )


class _Writer:
    def __init__(self, folder: Path) -> None:
        self.tensors: dict[str, Array] = {}
        self.folder = folder

    def describe(self, value: Any, place: str) -> Any:
        def each(named: Any) -> list[Any]:
            return [self.describe(part, f"{place}.{name}") for name, part in named]

        if isinstance(value, np.number | np.bool_):
            value = value.item()
        if isinstance(value, float) and not isfinite(value):
            return {"kind": "float", "value": str(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, np.ndarray):
            return self._array(value, place)
        # Names of columns often come as an index, a series or a dictionary's keys.
        if hasattr(value, "to_list") or isinstance(value, KeysView | frozenset):
            value = set(value) if isinstance(value, frozenset) else list(value)
        if type(value) in (list, tuple, set):
            items = sorted(value, key=repr) if type(value) is set else list(value)
            items = items if set(map(type, items)) == {str} else each(enumerate(items))
            return items if type(value) is list else {"kind": type(value).__name__, "items": items}
        if isinstance(value, range):
            return {"kind": "range", "items": [value.start, value.stop, value.step]}
        if isinstance(value, Mapping):
            pairs = zip(each(enumerate(value)), each(value.items()), strict=True)
            return {"kind": "dict", "items": list(pairs)}
        if isinstance(value, Path):
            relative = os.path.relpath(value.resolve(), self.folder)
            return {"kind": "path", "value": Path(relative).as_posix()}
        kind, package = type(value).__name__, type(value).__module__.partition(".")[0]
        if kind in _STAND_INS and package in ("nearnet", "numpy", "scipy"):
            value = _stand_in(kind).of(value)
        elif not (is_dataclass(value) and package == "nearnet"):
            raise refusal(place, value)
        parts = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
        return {"kind": kind, "fields": dict(zip(parts, each(parts.items()), strict=True))}

    def _array(self, array: Array, place: str) -> Any:
        if array.dtype.newbyteorder("<") in DTYPES.values():
            name = place if place not in self.tensors else f"{place}.{len(self.tensors)}"
            self.tensors[name] = array
            return {"kind": "array", "name": name}
        cells = array if array.dtype == object else array.astype(str)
        items = self.describe(cells.ravel().tolist(), place)
        return {"kind": "cells", "dtype": array.dtype.str, "shape": array.shape, "items": items}


class _Builder:
    def __init__(self, tensors: Mapping[str, Array], folder: Path, to_predict: bool) -> None:
        self.tensors, self.folder, self.to_predict = tensors, folder, to_predict

    def build(self, node: Any, expected: Any, place: str) -> Any:
        value = self._value(node, expected, place) if isinstance(node, list | dict) else node
        if not _conforms(value, expected):
            raise ValueError(f"{place} cannot be {type(value).__name__}")
        return value

    def _value(self, node: Any, expected: Any, place: str) -> Any:
        def each(nodes: list[Any]) -> list[Any]:
            return [
                self._value(part, expected, place) if isinstance(part, list | dict) else part
                for part in nodes
            ]

        if isinstance(node, list):
            return each(node)
        match kind := node["kind"]:
            case "float":
                return float(node["value"])
            case "path":
                return (self.folder / node["value"]).resolve()
            case "array":
                return self.tensors[node["name"]]
            case "cells":
                return np.array(each(node["items"]), node["dtype"]).reshape(node["shape"])
            case "tuple" | "set":
                return _COLLECTIONS[kind](each(node["items"]))
            case "range":
                return range(*node["items"])
            case "dict":
                return dict(each(node["items"]))
        known = _stand_in(kind) if kind in _STAND_INS else _records_in(expected).get(kind)
        if known is None or not node["fields"].keys() <= _annotations(known).keys():
            raise UnknownKindError(kind)
        record = known(
            **{
                name: self.build(part, _annotations(known)[name], f"{place}.{name}")
                for name, part in node["fields"].items()
            }
        )
        if self.to_predict and kind == "TableClassifier":
            return record.restore_to_predict()
        return record.restore() if kind in _STAND_INS else record


def _stand_in(kind: str) -> Any:
    module, name = _STAND_INS[kind].split(".")
    return getattr(import_module(f"nearnet.storage.{module}"), name)


@cache
def _annotations(record: Any) -> dict[str, Any]:
    hints = get_type_hints(record)
    return {field.name: hints[field.name] for field in fields(record) if field.init}


@cache
def _records_in(annotation: Any) -> dict[str, Any]:
    def mentioned(hint: Any) -> Iterator[Any]:
        yield hint
        for argument in get_args(hint):
            yield from mentioned(argument)

    return {hint.__name__: hint for hint in mentioned(annotation) if is_dataclass(hint)}  # type: ignore[union-attr]


def _conforms(value: Any, annotation: Any) -> bool:
    """Tell whether a value is what an annotation such as `tuple[Array, ...] | None` says."""
    if annotation is Any or type(value) is annotation:
        return True
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, UnionType):
        return any(_conforms(value, choice) for choice in arguments)
    if origin is Literal:
        return isinstance(value, str | int) and value in arguments
    if hasattr(origin, "__value__"):
        return _conforms(value, origin.__value__)
    if not isinstance(value, int | float if origin is float else origin):
        return False
    if isinstance(value, dict) and arguments:
        return all(_conforms(pair, tuple[*arguments]) for pair in value.items())  # type: ignore[valid-type]
    if isinstance(value, tuple) and arguments and arguments[-1] is not ...:
        return len(value) == len(arguments) and all(map(_conforms, value, arguments))
    if isinstance(value, list | tuple | set) and arguments:
        return all(_conforms(item, arguments[0]) for item in value)
    return True
