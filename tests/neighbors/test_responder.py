"""One row at a time gives the very bits that a batch does."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nearnet import KNeighborsClassifier


def one_by_one(method, queries):
    with ThreadPoolExecutor(3) as pool:
        return np.concatenate(list(pool.map(method, queries[:, None])))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("count", "columns"), [(30, 3), (4000, 3), (4000, 40)])
def test_rows_alone_get_the_answers_of_a_batch(count, columns, metric):
    random = np.random.default_rng(0)
    data = random.integers(-3, 4, size=(count + 60, columns)) * 1.0
    # Every row ties for the last two queries, which is more than a plan has room for.
    data[-2:] = [[0], [1e200]]
    X, queries = data[:count], data[count:]
    model = KNeighborsClassifier(metric=metric, class_weight="balanced")
    model.fit(X, random.integers(5, size=count)).predict(None)
    for k, weights in ((5, "uniform"), (12, "distance"), (5, np.ones_like)):
        model.set_params(n_neighbors=k, weights=weights)
        for method in (model.predict, model.predict_proba):
            np.testing.assert_array_equal(one_by_one(method, queries), method(queries))
    assert any(model._responders._idle.values())


def test_a_refit_forgets_the_plans():
    model = KNeighborsClassifier(1)
    for label in "ab":
        model.fit([[0.0]], [label])
        assert one_by_one(model.predict, np.zeros((6, 1))).tolist() == [label] * 6
