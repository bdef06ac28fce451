import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from nearnet.neighbors.search.brute.bits import Bits, BitScan
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.search.searcher import Searcher
from tests.neighbors import oracle
from tests.neighbors.search.problems import assert_matches


@pytest.mark.parametrize("name", ["hamming", "jaccard"])
@pytest.mark.parametrize(("count", "columns"), [(5, 24), (64, 33), (700, 64), (4200, 131)])
def test_packed_rows_match_scipy(name, count, columns):
    random = np.random.default_rng(count)
    data = random.random((count + 9, columns)) < random.random((count + 9, 1))
    data[[0, 1, -1]] = False
    rows, queries = data[:count], data[count:]
    searcher = Searcher(Bits.pack(rows), Metric(name))
    assert isinstance(searcher._method, BitScan)
    assert_matches(searcher, queries, cdist(queries, rows, name), np.arange(count) % 3, 4)
    if count < 100:
        expected = oracle.nearest(oracle.leave_out(cdist(rows, rows, name)), 3)
        np.testing.assert_array_equal(searcher.nearest(None, 3), expected)


def test_sparse_sets_are_not_packed_and_match_scipy():
    data = np.random.default_rng(0).choice([0, 0, 0, 1, -2.5], size=(60, 12))
    data[[0, -1]] = 0
    rows = sparse.csr_array(data[:50])
    searcher, matrix = (
        Searcher(rows, Metric("jaccard")),
        cdist(data[50:] != 0, data[:50] != 0, "jaccard"),
    )
    assert not isinstance(searcher._method, BitScan)
    for queries in (data[50:], sparse.csr_array(data[50:]), Bits.pack(data[50:])):
        assert_matches(searcher, queries, matrix, np.arange(50) % 3, 4)


def test_under_hamming_a_value_that_is_no_bit_differs_from_both():
    random = np.random.default_rng(0)
    rows, queries = random.random((50, 30)) < 0.5, random.integers(3, size=(4, 30))
    expected = oracle.nearest(oracle.distances(queries, rows, "hamming"), 5)
    np.testing.assert_array_equal(Searcher(rows, Metric("hamming")).nearest(queries, 5), expected)
