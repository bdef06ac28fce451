"""Every way of searching, held to the oracle on data made to trip a filter."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from nearnet.kernels.runtime.cpu import ISA, available_instruction_sets
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.search.searcher import Searcher
from nearnet.neighbors.vote.counts import merge_counts
from nearnet.neighbors.vote.targets import Targets
from nearnet.neighbors.vote.voting import vote
from tests.neighbors import oracle
from tests.neighbors.search.problems import (
    LEAVES,
    SHAPES,
    assert_matches,
    make_rows,
    problems,
    searcher_for,
)


@pytest.mark.parametrize("leaves", ["scan", "uncompiled", *LEAVES])
@pytest.mark.parametrize("name", ["euclidean", "cosine"])
@given(problems(dtypes=(np.float32, np.float64)))
def test_euclidean_filters_match_the_oracle(name, leaves, problem):
    rows, codes, queries, k = problem
    searcher = searcher_for(rows, Metric(name), leaves)
    assert_matches(searcher, queries, oracle.distances(queries, rows, name), codes, k)
    if len(rows) < 200:
        matrix = oracle.leave_out(oracle.distances(rows, rows, name))
        assert_matches(searcher, None, matrix, codes, k)


@pytest.mark.parametrize("way", ["float", "flat", "projected"])
@given(problems())
def test_inner_products_match_the_oracle(way, problem):
    rows, codes, queries, k = problem
    searcher = searcher_for(rows, Metric("inner_product"), way)
    assert_matches(searcher, queries, oracle.distances(queries, rows, "inner_product"), codes, k)


@pytest.mark.parametrize("name", ["manhattan", "chebyshev", "hamming"])
@given(problems())
def test_other_norms_match_the_oracle(name, problem):
    rows, codes, queries, k = problem
    searcher = searcher_for(rows, Metric(name), "float")
    assert_matches(searcher, queries, oracle.distances(queries, rows, name), codes, k)


@given(problems(), st.sampled_from([0.5, 1, 1.5, 2, 3, 7.5]), st.booleans())
def test_minkowski_matches_the_oracle(problem, p, weighted):
    rows, codes, queries, k = problem
    w = np.arange(1, rows.shape[1] + 1) % 4 * 2.5 if weighted else None
    metric = Metric.resolve("minkowski", p, {"w": w})
    # Powers differ in the last bit between libraries, so ties are judged on our own distances.
    scanned, order = searcher_for(rows, metric).nearest(queries, len(rows))
    matrix = np.take_along_axis(scanned, np.argsort(order), axis=1)
    np.testing.assert_allclose(matrix, oracle.distances(queries, rows, "minkowski", p, w), 1e-13)
    assert_matches(searcher_for(rows, metric, "float"), queries, matrix, codes, k)


@pytest.mark.parametrize(
    "name", ["euclidean", "cosine", "manhattan", "chebyshev", "hamming", "inner_product"]
)
@given(problems())
def test_sparse_rows_give_the_same_bits(name, problem):
    rows, codes, queries, k = problem
    searcher = Searcher(sparse.csr_array(rows), Metric(name))
    matrix = oracle.distances(queries, rows, name)
    assert_matches(searcher, sparse.csr_array(queries), matrix, codes, k)


@given(problems(), st.integers(1, 5))
def test_any_order_and_sharding_gives_the_same_bits(problem, shard_count):
    rows, codes, queries, k = problem
    whole = Targets(codes).count(searcher_for(rows, Metric("euclidean"), "float"), queries, k)
    order = np.random.default_rng(k).permutation(len(rows))
    shards = [
        Targets(codes[part]).count(
            Searcher(rows[part], Metric("euclidean"), 1), queries, min(k, len(part))
        )
        for part in np.array_split(order, min(shard_count, len(rows)))
    ]
    for weights in ("uniform", "distance", lambda distances: np.arange(k, 0, -1)):
        merged = vote(merge_counts(shards, k), k, weights, np.ones(4))
        np.testing.assert_array_equal(merged, vote(whole, k, weights, np.ones(4)))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("columns", [3, 20])
def test_many_rows_under_the_automatic_choice(shape, columns):
    random = np.random.default_rng(0)
    data = make_rows(random, shape, 9300, columns)
    rows, queries, codes = data[:9000], data[9000:], random.integers(3, size=9000)
    searcher = Searcher(rows, Metric("euclidean"), n_jobs=3)
    together = searcher.nearest(queries, 7)[1]
    matrix = oracle.distances(queries[-20:], rows)
    np.testing.assert_array_equal(together[-20:], oracle.nearest(matrix, 7)[1])
    assert_matches(searcher, queries[-20:], matrix, codes, 7)


@pytest.mark.parametrize("way", LEAVES)
def test_a_query_with_too_many_candidates_is_searched_again(way):
    random = np.random.default_rng(0)
    rows = random.choice([-1.0, 1.0], size=(5000, 24))
    queries = np.vstack([np.zeros((2, 24)), rows[:20]])[random.permutation(22)]
    searcher = searcher_for(rows, Metric("euclidean"), way)
    assert_matches(searcher, queries, oracle.distances(queries, rows), np.arange(5000) % 3, 3)


@pytest.mark.parametrize("magnitude", [1e-320, 1e-170, 1e-100, 1e100, 1e170, 1e307])
def test_beyond_the_range_of_squares_the_index_agrees_with_the_scan(magnitude):
    data = np.random.default_rng(0).normal(size=(300, 3))
    for count in (5, 300):
        rows = np.vstack([data[:count] * magnitude, data[count:]])
        found = searcher_for(rows, Metric("euclidean"), "float").nearest(None, 4)
        np.testing.assert_array_equal(
            found, searcher_for(rows, Metric("euclidean")).nearest(None, 4)
        )


@pytest.mark.parametrize("isa", [isa for isa in available_instruction_sets() if isa != ISA])
def test_other_instruction_sets_match_the_oracle(isa):
    # Between them, these test every routine whose code depends on the instruction set.
    folder = Path(__file__).parent
    tests = [
        f"{folder}/filter/test_panels.py::test_products_are_exact_and_errors_are_bounds",
        f"{folder}/filter/test_pca.py::test_projections_are_products",
        f"{folder}/test_top_k.py",
        f"{folder.parents[1]}/kernels/simd/test_lanes.py",
    ]
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", *tests]
    result = subprocess.run(command, env=os.environ | {"NEARNET_ISA": isa}, capture_output=True)
    assert result.returncode == 0, result.stdout.decode()


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.uint8])
def test_compact_rows_are_searched_as_they_are(dtype):
    # Random bits reach every exponent and sign.
    data = np.random.default_rng(0).integers(256, size=(320, 70), dtype=np.uint8).view(dtype)
    data[~np.isfinite(data)] = 0
    rows, queries = data[:300], data[300:]
    searcher = searcher_for(rows, Metric("cosine"), "flat")
    assert np.shares_memory(searcher._choose().scan.rows.values, rows)
    assert_matches(searcher, queries, oracle.distances(queries, rows, "cosine"), np.arange(300), 4)


@pytest.mark.parametrize("way", ["scan", "uncompiled", "float", "sparse"])
def test_cosine_ignores_the_most_extreme_lengths(way):
    directions = np.random.default_rng(0).integers(-9, 10, size=(100, 3)) * 1.0
    rows = np.ldexp(directions, np.resize([-1074, -1030, -600, 0, 600, 1019], (100, 1)))
    if way == "sparse":
        searcher = Searcher(sparse.csr_array(rows), Metric("cosine"))
    else:
        searcher = searcher_for(rows, Metric("cosine"), way)
    expected = oracle.nearest(oracle.distances(directions, directions, "cosine"), 5)
    for some in (slice(None), *[slice(1)] * 3):
        np.testing.assert_array_equal(searcher.nearest(rows[some], 5)[0], expected[0][some])
