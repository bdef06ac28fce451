import numpy as np
import pytest

from nearnet.neighbors.search.filter.pca import _product, choose_axes, leading_axes
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.search.searcher import Searcher
from tests.neighbors import oracle
from tests.neighbors.search.problems import SHAPES, make_rows


@pytest.mark.parametrize("shape", SHAPES)
def test_axes_stretch_no_distance(shape):
    sample = make_rows(np.random.default_rng(0), shape, 100, 50).astype(np.float32)
    assert np.linalg.norm(leading_axes(sample, 32).astype(np.float64), 2) < 1


@pytest.mark.parametrize(("rows", "axes"), [(1, 16), (7, 37), (64, 128)])
def test_projections_are_products(rows, axes):
    left, right = (
        np.random.default_rng(0).random(shape, np.float32) for shape in ((rows, 50), (50, axes))
    )
    np.testing.assert_allclose(_product(left, right), left @ right, rtol=1e-5)


def test_noise_has_no_axes_worth_using():
    assert choose_axes(np.random.default_rng(0).standard_normal((800, 100), np.float32)) is None


def test_rows_near_a_plane_are_projected_and_found_exactly():
    random = np.random.default_rng(0)
    data = random.normal(size=(6050, 6)) @ random.normal(size=(6, 200))
    data += 0.1 * random.normal(size=data.shape)
    rows, queries = data[:6000], data[6000:]
    searcher = Searcher(rows, Metric("euclidean"))
    assert searcher._method.choose(10_000, 2).leaves.projected.words.size
    expected = oracle.nearest(oracle.distances(queries, rows), 7)
    np.testing.assert_array_equal(searcher.nearest(queries, 7), expected)
