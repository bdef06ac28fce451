import numpy as np
import pytest
from scipy import sparse
from sklearn import neighbors
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearnet import KNeighborsRegressor
from nearnet.base.errors import NearnetWarning


@parametrize_with_checks([KNeighborsRegressor()])
def test_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: np.exp(-distances)])
@pytest.mark.parametrize("shape", [(), (1,), (3,)])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_agrees_with_scikit_learn_where_nothing_ties(weights, shape, container):
    random = np.random.default_rng(0)
    X, y = container(random.normal(size=(70, 4))), random.normal(size=(60, *shape))
    ours = KNeighborsRegressor(weights=weights).fit(X[:60], y)
    theirs = neighbors.KNeighborsRegressor(weights=weights).fit(X[:60], y)
    for queries in (X[60:], None):
        np.testing.assert_allclose(ours.predict(queries), theirs.predict(queries), strict=True)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_no_bit_depends_on_the_order_of_rows_or_the_batch(weights):
    random = np.random.default_rng(0)
    X, queries = random.integers(4, size=(5000, 3)), random.integers(8, size=(3000, 3)) / 2
    y, order = random.standard_cauchy(5000), random.permutation(5000)
    model = KNeighborsRegressor(weights=weights).fit(X, y)
    expected = model.predict(queries)
    shuffled = KNeighborsRegressor(weights=weights).fit(X[order], y[order])
    np.testing.assert_array_equal(shuffled.predict(queries[:2]), expected[:2])
    np.testing.assert_array_equal(shuffled.predict(queries), expected)
    assert [model.predict(query[None])[0] for query in queries[:9]] == expected[:9].tolist()


def test_whole_weights_are_repeated_rows_and_light_ones_only_multiply():
    X, y = np.array([[0.0], [1], [2], [3]]), np.array([1.0, 2, 4, 8])
    repeated = KNeighborsRegressor(5).fit(X.repeat([3, 0, 1, 9], 0), y.repeat([3, 0, 1, 9]))
    assert KNeighborsRegressor(5).fit(X, y, [3, 0, 1, 9]).predict([[0]]) == repeated.predict([[0]])
    assert KNeighborsRegressor(2).fit(X, y, [0.75, 0.25, 1, 1]).predict([[0]]) == 1.25


@pytest.mark.parametrize("y", [[1, np.nan], [1, np.inf], ["a", "b"], [1], None])
def test_bad_targets_are_refused(y):
    with pytest.raises(ValueError, match=r"NaN|infinity|convert|inconsistent|requires y"):
        KNeighborsRegressor().fit([[0], [1]], y)


def test_weights_that_leave_one_neighbour_are_warned_of():
    with pytest.warns(NearnetWarning, match="divide them by the largest"):
        KNeighborsRegressor(2).fit([[0], [1], [2]], [1, 2, 3], [1200, 900, 4000])
