import numpy as np
import pytest
from scipy import sparse
from sklearn import neighbors
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearnet import KNeighborsTransformer, NearestNeighbors

ROWS = np.random.default_rng(0).normal(size=(60, 3))


@parametrize_with_checks([NearestNeighbors(), KNeighborsTransformer()])
def test_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


def assert_same_graph(ours, theirs):
    assert (type(ours), ours.shape) == (type(theirs), theirs.shape)
    np.testing.assert_array_equal(ours.indptr, theirs.indptr)
    np.testing.assert_allclose(ours.toarray(), theirs.toarray(), atol=1e-7)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize(
    ("metric", "container"),
    [("euclidean", np.array), ("cosine", sparse.csr_array), ("canberra", np.array)],
)
def test_graphs_are_those_of_scikit_learn(metric, container, mode):
    X, queries = container(ROWS[:50]), container(ROWS[50:])
    ours, theirs = (
        kind(metric=metric, radius=0.9).fit(X)
        for kind in (NearestNeighbors, neighbors.NearestNeighbors)
    )
    for asked in (queries, None):
        for method in ("kneighbors_graph", "radius_neighbors_graph"):
            assert_same_graph(*(getattr(one, method)(asked, mode=mode) for one in (ours, theirs)))
    kinds = KNeighborsTransformer, neighbors.KNeighborsTransformer
    assert_same_graph(*(kind(metric=metric, mode=mode).fit_transform(X) for kind in kinds))


def test_a_radius_includes_its_edge_and_may_differ_by_query():
    index = NearestNeighbors().fit([[3], [0], [1], [-1]])
    distances, numbers = index.radius_neighbors([[0], [9], [9]], [1, 1, 6])
    assert [one.tolist() for one in numbers] == [[1, 2, 3], [], [0]]
    assert [one.tolist() for one in distances] == [[0, 1, 1], [], [6]]
    assert index.radius_neighbors([[0], [0]], return_distance=False).shape == (2,)


@pytest.mark.parametrize("radius", [-1, np.nan, [1, 2, 3]])
def test_a_bad_radius_is_refused(radius):
    with pytest.raises(ValueError, match="radius"):
        NearestNeighbors().fit(ROWS).radius_neighbors(ROWS[:2], radius)


def test_the_largest_inner_products_come_first():
    index = NearestNeighbors(metric="inner_product").fit([[1, 0], [0, 1], [-2, 0]])
    index.add([[3, 3]])
    assert np.array_equal(index.kneighbors([[2, 1]], 4), [[[9, 2, 1, -4]], [[3, 0, 1, 2]]])
    (products,), (numbers,) = index.radius_neighbors([[2, 1]], 2)
    assert (products.tolist(), numbers.tolist()) == ([2, 9], [0, 3])
