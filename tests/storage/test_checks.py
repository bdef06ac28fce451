"""Files whose checksum is right but whose content is wrong, as a faulty writer would leave them."""

import json
import re
from contextlib import suppress
from functools import cache

import numpy as np
import pytest

from nearnet import KNeighborsClassifier, load
from nearnet.base.errors import NearnetError
from nearnet.storage.container import write_tensors
from nearnet.storage.description import DESCRIPTION, flatten
from tests.storage.fixtures import FILES, answers, queries

pytestmark = pytest.mark.filterwarnings("ignore")

# The oldest file of each kind. Those that came after format 1 share most records with the others.
PATHS = {path.stem: path for path in reversed(FILES)}
KINDS = sorted(PATHS.keys() - {"table-network", "table-sharded"})
FIRST_KINDS = [kind for kind in KINDS if PATHS[kind].parent.name == "format-1"]
ARRAY_HARMS = {
    "shorter": lambda array: array[:-1],
    "narrower": lambda array: array[..., :-1],
    "empty": lambda array: array[:0],
    "another rank": lambda array: array[..., np.newaxis],
    "another type": lambda array: array.astype(np.int8 if array.dtype.kind == "f" else float),
    "too high": lambda array: array + np.array(10**6),
    "too low": lambda array: array - np.array(10**6),
    "not a number": lambda array: array * (np.nan if array.dtype.kind == "f" else 1),
}
TRIALS = 100
VALUE_HARMS = [None, -1, 0, 99, "text", [], {"kind": "float", "value": "nan"}]


@cache
def sound(kind):
    return flatten(load(PATHS[kind]))


def with_description(tensors, description):
    return tensors | {DESCRIPTION: np.frombuffer(json.dumps(description).encode(), np.uint8)}


def places(node):
    """Yield each container in a description with each key of it, but of long lists only one."""
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in list(keys)[: 1 if isinstance(node, list) and len(node) > 30 else None]:
        yield node, key
        yield from places(node[key])


def assert_refused_or_sound(path, tensors, kind):
    write_tensors(path, tensors)
    with suppress(NearnetError):
        model = load(path)
        # Some changes give another model that a user could have saved, and that refuses these rows.
        if getattr(model, "n_neighbors", 1) is None or (
            not kind.startswith("table") and getattr(model, "n_features_in_", 3) != 3
        ):
            return
        model.n_jobs = None
        try:
            found = answers(model, kind)
        except ValueError as error:
            # A scaler may rightly hold NaN, for an empty column. The model then refuses its rows.
            if kind == "pipeline" and "Input X contains" in str(error):
                return
            raise
        assert all(len(one) == len(queries(kind)) for one in found.values())
        assert all(np.isfinite(one).all() for one in found.values() if one.dtype.kind == "f")
        assert np.all(abs(found.get("probabilities", 0.5) - 0.5) <= 0.5)


@pytest.mark.parametrize("harm", ARRAY_HARMS)
@pytest.mark.parametrize("kind", FIRST_KINDS)
def test_no_array_leads_to_a_crash_or_to_nonsense(tmp_path, kind, harm, subtests):
    tensors = sound(kind)
    # Of many like arrays, such as each network's weights, the first two stand for all.
    for name in sorted(name for name in tensors if not re.search(r"description|\.[2-9]", name)):
        with subtests.test(name):
            changed = tensors | {name: ARRAY_HARMS[harm](tensors[name])}
            assert_refused_or_sound(tmp_path / "file", changed, kind)


@pytest.mark.parametrize("kind", sorted({*KINDS} - {*FIRST_KINDS}))
def test_nor_does_an_array_of_a_later_kind(tmp_path, kind, subtests):
    tensors, random = sound(kind), np.random.default_rng(0)
    for name in sorted(name for name in tensors if not re.search(r"description|\.[1-9]", name)):
        with subtests.test(f"{name}: {(harm := random.choice([*ARRAY_HARMS]))}"):
            changed = tensors | {name: ARRAY_HARMS[harm](tensors[name])}
            assert_refused_or_sound(tmp_path / "file", changed, kind)


@pytest.mark.parametrize("kind", KINDS)
def test_no_value_leads_to_a_crash_or_to_nonsense(tmp_path, kind, subtests):
    tensors = sound(kind)
    description = json.loads(tensors[DESCRIPTION].tobytes())
    choices = [(*place, harm) for place in places(description) for harm in VALUE_HARMS]
    for choice in np.random.default_rng(0).permutation(len(choices))[
        : TRIALS if kind in FIRST_KINDS else 20
    ]:
        node, key, harm = choices[choice]
        node[key], was = harm, node[key]
        with subtests.test(f"{key} {str(was)[:50]} -> {harm}"):
            assert_refused_or_sound(tmp_path / "file", with_description(tensors, description), kind)
        node[key] = was


@pytest.fixture
def tensors():
    return flatten(KNeighborsClassifier(1).fit([[0], [1]], ["a", "b"]))


@pytest.mark.parametrize("codes", [[0, 2], [-1, 0], [0]])
def test_a_code_without_a_class_is_named(tmp_path, tensors, codes):
    write_tensors(tmp_path / "file", tensors | {"model.codes": np.int32(codes)})
    with pytest.raises(NearnetError, match="is damaged: codes"):
        load(tmp_path / "file")


def test_a_kind_or_field_from_a_later_release_asks_for_an_upgrade(tmp_path, tensors):
    known = json.loads(tensors[DESCRIPTION].tobytes())
    changes = {"more": 1}, {"parameters": {"kind": "dict", "items": [["more", 1]]}}
    with_more = [known | {"fields": known["fields"] | change} for change in changes]
    for later in (known | {"kind": "Forest"}, *with_more):
        write_tensors(tmp_path / "file", with_description(tensors, later))
        with pytest.raises(NearnetError, match="upgrade nearnet"):
            load(tmp_path / "file")


def test_data_that_is_no_model(tmp_path):
    write_tensors(tmp_path / "file", flatten([1, 2]))
    with pytest.raises(NearnetError, match="holds no model"):
        load(tmp_path / "file")
