import shutil

import numpy as np
import pytest

from nearnet import load, save
from nearnet.base.errors import NearnetError
from tests.storage.fixtures import FILES, queries

SHARDED, PLAIN = (
    next(path for path in FILES if path.match(f"format-1/{kind}.nearnet"))
    for kind in ("table-sharded", "neighbours")
)


@pytest.fixture
def path(tmp_path):
    shutil.copytree(f"{SHARDED}.shards", tmp_path / f"{SHARDED.name}.shards")
    return shutil.copyfile(SHARDED, tmp_path / SHARDED.name)


def assert_whole(path):
    rows = queries("table")
    np.testing.assert_equal(load(path).predict_proba(rows), load(SHARDED).predict_proba(rows))


def test_a_model_without_shards_removes_those_of_the_model_that_it_replaces(path):
    save(load(PLAIN), path)
    assert [*path.parent.iterdir()] == [path]


def test_other_files_among_the_shards_are_left(path):
    (notes := path.with_name(f"{path.name}.shards") / "shard-notes.txt").touch()
    save(load(PLAIN), path)
    assert [*notes.parent.iterdir()] == [notes]


@pytest.mark.parametrize("can_link", [True, False])
def test_a_copy_outlives_the_model_that_it_was_saved_from(path, monkeypatch, can_link):
    def refuse(*arguments):
        raise OSError

    if not can_link:
        monkeypatch.setattr("pathlib.Path.hardlink_to", refuse)
    save(load(path), copy := path.with_name("copy"))
    save(load(PLAIN), path)
    assert_whole(copy)


def test_a_model_can_be_saved_onto_itself(path):
    save(load(path), path)
    assert_whole(path)


def test_a_failed_save_keeps_the_old_shards_and_adds_none(path):
    before = sorted(path.parent.rglob("*"))
    for target in (path, path.with_name("new")):
        with pytest.raises(NearnetError, match="cannot save"):
            save(load(path).set_params(k=-1), target)
    assert sorted(path.parent.rglob("*")) == before
    assert_whole(path)
