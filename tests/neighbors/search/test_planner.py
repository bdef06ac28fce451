"""The choice of method: with masks, hard queries, many threads and forks."""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse

from nearnet.neighbors.search import planner
from nearnet.neighbors.search.brute.dense import DenseScan
from nearnet.neighbors.search.brute.uncompiled import UncompiledScan
from nearnet.neighbors.search.filter.flat import FlatFilter
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.search.searcher import Searcher
from tests.neighbors import oracle
from tests.neighbors.search.problems import assert_matches, make_rows, searcher_for

EUCLIDEAN = Metric("euclidean")


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    monkeypatch.setattr(planner.Planner, "uncompiled_allowance", 0)


def test_only_the_first_small_jobs_go_without_kernels(monkeypatch):
    monkeypatch.setattr(planner, "is_compiled", lambda kernel: False)
    monkeypatch.setattr(planner.Planner, "uncompiled_allowance", 2**29)
    method = Searcher(np.eye(100), EUCLIDEAN)._method
    kinds = [type(method.choose(5, 1)) for _ in range(65)]
    assert kinds == [UncompiledScan] * 64 + [DenseScan]


def test_large_rows_of_bytes_get_no_index(monkeypatch):
    monkeypatch.setattr(planner, "_LARGEST_INDEXED_BYTES", 1000)
    rows = np.random.default_rng(0).integers(-128, 128, (200, 70), np.int8)
    assert isinstance(Searcher(rows, EUCLIDEAN)._method.choose(10**6, 1), FlatFilter)


@pytest.mark.parametrize("shape", ["normal", "duplicates"])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_a_few_allowed_rows_are_set_apart_and_keep_their_numbers(shape, convert):
    random = np.random.default_rng(0)
    rows, allowed = make_rows(random, shape, 3000, 3), random.random(3000) < 0.3
    searcher = Searcher(convert(rows), EUCLIDEAN).among(allowed)
    matrix = np.where(allowed, oracle.distances(rows[:200], rows), np.nan)
    assert_matches(searcher, convert(rows[:200]), matrix, np.arange(3000) % 3, 6)
    assert searcher._subset is not None


def test_a_radius_among_no_rows_finds_none():
    found = Searcher(np.eye(3), EUCLIDEAN).among(np.zeros(3, bool)).within(np.eye(3), 5.0)
    assert found.starts.tolist() == [0, 0, 0, 0]


def test_equal_queries_share_one_search():
    rows = make_rows(np.random.default_rng(0), "duplicates", 1500, 3)
    searcher, queries = searcher_for(rows[:1000], EUCLIDEAN, "float"), rows[1000:]
    matrix = oracle.distances(queries, rows[:1000])
    assert_matches(searcher, queries, matrix, np.arange(1000) % 3, 30)


@pytest.mark.parametrize("hard", ["far", "tight clusters"])
def test_hard_queries_are_filtered_and_not_scanned(hard, monkeypatch):
    random = np.random.default_rng(0)
    data = random.normal(size=(3070, 64))
    if hard == "far":
        data[3000:] += 1e4
    else:
        data += 30 * random.normal(size=(2, 64))[np.arange(3070) % 2]
    rows, queries = data[:3000], data[3000:]
    monkeypatch.setattr(DenseScan, "tasks", None)
    found = searcher_for(rows, EUCLIDEAN, "flat").nearest(queries, 5)
    expected = oracle.nearest(oracle.distances(queries[:9], rows), 5)
    np.testing.assert_array_equal([part[:9] for part in found], expected)


def test_threads_that_share_out_the_rows_agree_with_one():
    rows = np.random.default_rng(0).standard_normal((33_000, 64), np.float32)
    for count in (1, 9):
        one, three = (Searcher(rows, EUCLIDEAN, n).nearest(rows[:count] + 1, 5) for n in (1, 3))
        np.testing.assert_array_equal(one, three)


def test_many_threads_may_search_while_the_method_changes():
    rows = np.random.default_rng(0).normal(size=(5000, 3))
    expected = oracle.nearest(oracle.distances(rows[:200], rows), 4)[1]
    searcher, sizes = Searcher(rows, EUCLIDEAN, 2), [1, 3, 1, 40, 200, 1] * 6
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda size: searcher.nearest(rows[:size], 4)[1], sizes):
            np.testing.assert_array_equal(found, expected[: len(found)])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_can_build_the_index_that_its_parent_was_building():
    rows = np.random.default_rng(0).normal(size=(5000, 3))
    expected = Searcher(rows, EUCLIDEAN, 2).nearest(None, 2)
    searcher = Searcher(rows, EUCLIDEAN, 2)
    searcher.nearest(rows[:1], 2)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(searcher.nearest(None, 2), expected)
    )
    with searcher._method._locks[os.getpid()]:
        child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0
