import numpy as np
import pytest
from scipy.spatial.distance import cdist

from nearnet.neighbors.search.filter import all_pairs
from nearnet.neighbors.search.metrics import Metric
from tests.neighbors import oracle
from tests.neighbors.search.problems import SHAPES, make_rows, searcher_for


@pytest.fixture
def meetings(monkeypatch):
    """Make the blocks tiny, and list how many pairs each visit compares."""
    pairs, visit = [], all_pairs.visit_leaves

    def count_and_visit(leaves, first, position, sizes, queries, slots, *others):
        pairs.append(sizes.sum() * len(slots))
        visit(leaves, first, position, sizes, queries, slots, *others)

    monkeypatch.setattr(all_pairs, "_FEWEST_BLOCK_LEAVES", 1)
    monkeypatch.setattr(all_pairs, "visit_leaves", count_and_visit)
    return pairs


def graph_searcher(rows, name, way):
    searcher = searcher_for(rows, Metric(name), way)
    searcher._choose().visited_share = 1
    return searcher


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("name", "way"), [("euclidean", "projected"), ("cosine", "int16")])
def test_the_graph_matches_the_oracle(shape, name, way, meetings):
    rows = make_rows(np.random.default_rng(0), shape, 400, 20)
    rows[300:320] = rows[:20]
    searcher, matrix = graph_searcher(rows, name, way), oracle.distances(rows, rows, name)
    for k in (1, 20):
        expected = oracle.nearest(oracle.leave_out(matrix), k)
        np.testing.assert_array_equal(searcher.nearest(None, k), expected)
    np.testing.assert_array_equal(searcher.nearest(rows.copy(), 5), oracle.nearest(matrix, 5))


def test_pairs_are_compared_once_when_the_queries_equal_the_rows(meetings):
    rows = np.random.default_rng(0).normal(size=(2100, 20))
    _, found = graph_searcher(rows, "euclidean", "int16").nearest(rows.copy(), 4)
    np.testing.assert_array_equal(found, np.argsort(cdist(rows, rows))[:, :4])
    assert 0.5 < sum(meetings) / len(rows) ** 2 < 0.55
