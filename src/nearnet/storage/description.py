"""A model as plain data, and that data as named tensors: numeric arrays and one JSON text."""

import json
import os
import re
from collections.abc import Callable, KeysView, Mapping
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.state import snapshot
from nearnet.base.types import Array
from nearnet.storage.container import DTYPES
from nearnet.storage.schema import KINDS

DESCRIPTION = "description"

_COLLECTIONS = {"tuple": tuple, "set": set}


@dataclass
class Record:
    """An object as a file holds it. Its fields are plain data, arrays and other records."""

    kind: str
    fields: dict[str, Any]

    # A label may be a record, and a key of `class_weight`.
    __hash__ = object.__hash__

    def rename(self, **new_names: str) -> None:
        """Give fields new names, each passed as `old="new"`."""
        self.fields = {new_names.get(name, name): value for name, value in self.fields.items()}


MigrationStep = Callable[[Record], None]


def flatten(model: Any, folder: Path = Path()) -> dict[str, Array]:
    """Return the tensors that hold a model. Refuse by name what they cannot hold.

    Paths are kept relative to `folder`, so that it can be moved with all that is in it.
    """
    writer = _Writer(folder)
    description = json.dumps(writer.describe(model, "model"), separators=(",", ":"))
    return writer.tensors | {DESCRIPTION: np.frombuffer(description.encode(), np.uint8)}


def read_description(tensors: Mapping[str, Array], folder: Path = Path()) -> Any:
    """Undo `flatten`, but give a `Record` in place of each object."""

    def read(node: dict[str, Any]) -> Any:
        match kind := node["kind"]:
            case "float":
                return float(node["value"])
            case "path":
                return (folder / node["value"]).resolve()
            case "array":
                return tensors[node["name"]]
            case "cells":
                return np.array(value(node["items"]), node["dtype"]).reshape(node["shape"])
            case "tuple" | "set":
                return _COLLECTIONS[kind](value(node["items"]))
            case "range":
                return range(*node["items"])
            case "dict":
                return dict(value(node["items"]))
        return Record(kind, {name: value(part) for name, part in node["fields"].items()})

    def value(node: Any) -> Any:
        if isinstance(node, list):
            return [part if type(part) is str else value(part) for part in node]
        return read(node) if isinstance(node, dict) else node

    return value(json.loads(tensors[DESCRIPTION].tobytes()))


def map_records(function: Callable[[Record], Any], value: Any) -> Any:
    """Return a description with `function(record)` in place of each record, the innermost first."""
    if isinstance(value, Record):
        return function(Record(value.kind, map_records(function, value.fields)))
    if isinstance(value, dict):
        return dict(map_records(function, list(value.items())))
    if isinstance(value, np.ndarray) and value.dtype == object:
        cells = map_records(function, value.ravel().tolist())
        return np.fromiter(cells, object, value.size).reshape(value.shape)
    if isinstance(value, list | tuple) and set(map(type, value)) != {str}:
        return type(value)(map_records(function, part) for part in value)
    return value


def refusal(place: str, value: object) -> NearnetError:
    """Return the error for something that is not plain data."""
    name = getattr(value, "__name__", type(value).__name__)
    if name in KINDS:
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
        kind = next((kind for kind in KINDS.values() if kind.holds(type(value))), None)
        if kind is None:
            raise refusal(place, value)
        # Another thread may be fitting it again.
        value = snapshot(value) if hasattr(value, "get_params") else value
        record = kind.record_class().of(value) if kind.stands_for else value
        parts = {stored: getattr(record, name) for stored, name in kind.attributes.items()}
        return {"kind": kind.name, "fields": dict(zip(parts, each(parts.items()), strict=True))}

    def _array(self, array: Array, place: str) -> Any:
        if array.dtype.newbyteorder("<") in DTYPES.values():
            name = place if place not in self.tensors else f"{place}.{len(self.tensors)}"
            self.tensors[name] = array
            return {"kind": "array", "name": name}
        cells = array if array.dtype == object else array.astype(str)
        items = self.describe(cells.ravel().tolist(), place)
        return {"kind": "cells", "dtype": array.dtype.str, "shape": array.shape, "items": items}
