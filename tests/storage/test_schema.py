from dataclasses import dataclass, fields, is_dataclass
from pkgutil import resolve_name
from typing import get_args, get_type_hints

import numpy as np
import pytest

from nearnet import load
from nearnet.storage import schema
from nearnet.storage.building import build
from nearnet.storage.description import Record, flatten, map_records, read_description
from nearnet.storage.format_1 import neighbors
from nearnet.storage.schema import KINDS
from nearnet.storage.schema.kind import Kind
from tests.storage.fixtures import FILES


def mentioned(annotation):
    yield annotation
    for argument in get_args(annotation):
        yield from mentioned(argument)


@pytest.mark.parametrize("name", KINDS)
def test_a_class_has_just_the_fields_that_its_kind_declares(name):
    """After a rename, keep the file as it is by declaring the field as `stored=attribute`."""
    kind = KINDS[name]
    cls = kind.record_class()
    assert sorted(kind.attributes.values()) == sorted(one.name for one in fields(cls) if one.init)
    assert kind.holds(resolve_name(kind.stands_for) if kind.stands_for else cls)
    hints = get_type_hints(cls)
    for part in (part for name in kind.attributes.values() for part in mentioned(hints[name])):
        assert not is_dataclass(part) or any(one.holds(part) for one in KINDS.values()), part


def test_no_two_kinds_have_one_name():
    assert len(KINDS) == sum(len(family.KINDS) for family in schema._FAMILIES)


@dataclass
class Renamed:
    new_name: np.ndarray


def test_renaming_a_class_or_a_field_leaves_the_file_as_it_was(monkeypatch):
    kind = Kind("Old", "", "old_name=new_name")
    kind.record = f"{__name__}.Renamed"
    monkeypatch.setitem(KINDS, "Old", kind)
    description = read_description(tensors := flatten(Renamed(np.array([7]))))
    assert description == Record("Old", {"old_name": tensors["model.old_name"]})
    assert build(description) == Renamed(np.array([7]))


def test_a_field_that_is_missing_never_takes_a_default():
    with pytest.raises(ValueError, match="Metric has no parameters"):
        build(Record("Metric", {"name": "euclidean"}))


def test_records_are_visited_from_the_inside_out():
    seen = []
    nested = Record("outer", {"a": [(Record("inner", {}),)], "b": {"c": Record("other", {})}})
    map_records(lambda record: seen.append(record.kind), nested)
    assert seen == ["inner", "other", "outer"]


def test_only_a_file_of_format_1_takes_its_steps(monkeypatch, reopened):
    seen = []
    step = neighbors.STEPS.get("Metric", id)
    monkeypatch.setitem(neighbors.STEPS, "Metric", lambda record: seen.append(step(record)))
    reopened(load(next(path for path in FILES if path.match("format-1/neighbours.nearnet"))))
    assert len(seen) == 1
