import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearnet import KNeighborsClassifier
from nearnet.base.errors import NearnetError
from nearnet.base.workers import Workers, searching_on
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.shards import Shard, Shards, write_shard
from nearnet.neighbors.vote.targets import Targets, without_own
from nearnet.neighbors.vote.voting import vote

EUCLIDEAN = Metric("euclidean")


def tied_rows(random, count, width=3):
    """Whole numbers, and some within the tie window of them."""
    rows = random.integers(0, 3, (count, width)).astype(float)
    return rows * (1 + 4e-10 * random.integers(0, 4, (count, 1))), np.arange(count) % 3


def sharded(folder, rows, codes, owners):
    numbers = [np.flatnonzero(owners == owner)[::-1] for owner in np.unique(owners)]
    shards = [write_shard(folder, i, rows[own], codes[own], own) for i, own in enumerate(numbers)]
    return Shards(folder, tuple(shards), rows.shape[1], int(codes.max()) + 1)


@given(
    seed=st.integers(0, 10**6),
    shards=st.integers(1, 9),
    slots=st.integers(1, 4),
    k=st.integers(1, 25),
    metric=st.sampled_from(["euclidean", "manhattan", "cosine"]),
    weights=st.sampled_from(["uniform", "distance"]),
)
def test_any_split_votes_as_one_machine(tmp_path_factory, seed, shards, slots, k, metric, weights):
    random = np.random.default_rng(seed)
    (rows, codes), (queries, _) = tied_rows(random, 60), tied_rows(random, 600)
    owners = random.choice(shards, 60, p=random.dirichlet(np.ones(shards)))
    split = sharded(tmp_path_factory.mktemp("shards"), rows, codes, owners)
    whole = KNeighborsClassifier(k, metric=metric, weights=weights).fit(rows, codes)

    with searching_on(Workers(slots=slots)):
        counts = split.count(queries, k, Metric(metric))
        nearest = split.nearest(queries, k, Metric(metric))
        left_out = without_own(split.count(rows, k + 1, Metric(metric)), Targets(codes), k)
    assert np.array_equal(vote(counts, k, weights, np.ones(3)), whole.predict_proba(queries))
    assert np.array_equal(vote(left_out, k, weights, np.ones(3)), whole.predict_proba(None))
    assert np.array_equal(nearest[:2], whole.kneighbors(queries))
    assert np.array_equal(nearest.targets, codes[nearest.numbers])


@pytest.fixture
def shards(tmp_path):
    rows, codes = tied_rows(np.random.default_rng(0), 30)
    return sharded(tmp_path, rows, codes, np.arange(30) // 10)


@pytest.mark.parametrize("place", [0, 2])
@pytest.mark.parametrize("fault", ["missing", "changed", "cut short", "swapped"])
def test_a_faulty_shard_is_named_even_after_a_search(shards, place, fault):
    shards.count(np.zeros((1, 3)), 2, EUCLIDEAN)
    path, other = (shards.folder / shards.shards[i].name for i in (place, 1))
    content = path.read_bytes()
    path.unlink()
    if fault != "missing":
        faults = {"changed": content[:-1] + b"\x09", "cut short": content[:50]}
        path.write_bytes(faults.get(fault, other.read_bytes()))
    with pytest.raises(NearnetError, match=f"{path.name} (is missing|has changed)"):
        shards.count(np.zeros((1, 3)), 2, EUCLIDEAN)


def test_no_kernel_sees_a_shard_that_the_manifest_misdescribes(shards):
    for wrong in (replace(shards, classes=2), replace(shards, width=4)):
        with pytest.raises(NearnetError, match="does not fit the model"):
            wrong.count(np.zeros((1, wrong.width)), 2, EUCLIDEAN)
    with pytest.raises(ValueError, match="is not a shard"):
        Shard(f"../{shards.shards[0].name}", 10)


def test_too_large_a_k_names_the_row_count(shards):
    with pytest.raises(NearnetError, match="k is 31, but there are only 30 rows"):
        shards.count(np.zeros((1, 3)), 31, EUCLIDEAN)


def test_a_manifest_travels_without_the_rows_last_read(shards):
    before = pickle.dumps(shards)
    shards.count(np.zeros((1, 3)), 2, EUCLIDEAN)
    assert pickle.dumps(shards) == before
