import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import train_test_split

from nearnet import KNeighborsClassifier, KNeighborsClassifierCV, KNeighborsRegressor, sweep_k
from nearnet.base.errors import NearnetWarning


def left_out(model, X, y, units, weights=None):
    """Predict each unit's rows by a model that is fitted without them."""
    answers = np.empty_like(y)
    for unit in np.unique(units):
        own = units == unit
        fitted = clone(model).fit(X[~own], y[~own], None if weights is None else weights[~own])
        answers[own] = fitted.predict(X[own])
    return answers


@pytest.mark.parametrize(
    ("metric", "weights"),
    [
        ("euclidean", "uniform"),
        ("cosine", "distance"),
        ("hamming", 2),
        ("canberra", lambda d: 1 / (1 + d - d[:, :1])),
    ],
)
@pytest.mark.parametrize("columns", [1, 3, 30], ids=["few patterns", "duplicates", "distinct"])
def test_equals_refitting_at_each_k_among_ties(metric, weights, columns):
    random = np.random.default_rng(0)
    X, y = random.integers(3, size=(70, columns)), random.choice(list("abc"), 70)
    parameters = {"metric": metric, "weights": weights, "class_weight": {"b": 1.5}}
    curve = sweep_k(X[:40], y[:40], X[40:], y[40:], k=[9, 1, 30], **parameters)
    units = np.unique(X[:40], axis=0, return_inverse=True)[1]
    for i, k in enumerate(curve.k):
        model = KNeighborsClassifier(k, **parameters).fit(X[:40], y[:40])
        answers = left_out(model, X[:40], y[:40], units) if columns == 3 else model.predict(None)
        assert curve.train[i] == model.score(X[:40], y[:40])
        assert curve.leave_one_out[i] == np.mean(answers == y[:40])
        assert curve.test[i] == model.score(X[40:], y[40:])


@pytest.mark.parametrize("weighted", [False, True])
def test_numbers_get_the_error_at_each_k(weighted, tmp_path):
    random = np.random.default_rng(0)
    X, y = random.integers(3, size=(70, 3)), random.normal(size=(70, 2))
    weights = random.choice([0, 0.5, 1, 3.5], 40) if weighted else None
    curve = sweep_k(X[:40], y[:40], X[40:], y[40:], [1, 4], weights=1, sample_weight=weights)
    units = np.unique(X[:40], axis=0, return_inverse=True)[1]
    for i, k in enumerate(curve.k):
        model = KNeighborsRegressor(k, weights=1).fit(X[:40], y[:40], weights)
        expected = [
            mean_squared_error(y[:40], model.predict(X[:40]), sample_weight=weights),
            mean_squared_error(
                y[:40], left_out(model, X[:40], y[:40], units, weights), sample_weight=weights
            ),
            mean_squared_error(y[40:], model.predict(X[40:])),
        ]
        found = curve.train[i], curve.leave_one_out[i], curve.test[i]
        np.testing.assert_allclose(np.square(found), expected)
    assert (curve.measure, curve.best_k) == ("rmse", curve.k[curve.leave_one_out.argmin()])
    assert curve.plot().axes[0].get_ylabel() == "root mean squared error"


def test_the_task_is_told_from_the_targets():
    X, amounts = np.arange(60.0)[:, None], np.arange(60) * 1000
    assert sweep_k(X, amounts * 1.0).measure == "rmse"
    assert sweep_k(X, amounts, task="regression").measure == "rmse"
    assert sweep_k(X, amounts % 7 * 1.0).measure == "accuracy"
    assert sweep_k(X, np.arange(60.0) // 2).measure == "accuracy"
    with pytest.warns(NearnetWarning, match='task="regression"'):
        assert sweep_k(X, amounts).measure == "accuracy"


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_duplicates_do_not_give_random_labels_away(container):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(200, 4)).repeat(2, 0), random.integers(2, size=200).repeat(2)
    assert sweep_k(container(X), y).leave_one_out.max() < 0.62
    assert KNeighborsClassifierCV().fit(container(X), y).best_score_ < 0.62


def test_groups_do_not_give_random_labels_away():
    random = np.random.default_rng(0)
    people = np.arange(200).repeat(3)
    X = random.normal(size=(200, 4))[people] + random.normal(size=(600, 4)) / 100
    y = random.integers(2, size=200)[people]
    assert sweep_k(X, y).leave_one_out.max() == 1
    curve = sweep_k(X, y, groups=people.astype(str))
    assert curve.train[0] == 1
    assert curve.leave_one_out.max() < 0.62
    assert KNeighborsClassifierCV().fit(X, y, groups=people).best_score_ < 0.62


def test_iris_with_two_features(tmp_path):
    X, y = load_iris(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X[:, :2], y, test_size=0.2, random_state=42)
    curve = sweep_k(X_train, y_train, X_test, y_test, k=range(1, 121))
    assert (curve.train[9], curve.test[9]) == (97 / 120, 0.8)
    assert np.isnan(curve.leave_one_out).tolist() == [False] * 119 + [True]
    assert curve.best_k == np.nanargmax(curve.leave_one_out) + 1
    curve.plot(tmp_path / "curve.png")
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_a_test_class_that_training_never_saw_counts_as_wrong():
    assert sweep_k([[0], [1]], ["a", "b"], [[0], [1]], ["a", "z"]).test.tolist() == [0.5]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": [0]}, "at least 1"),
        ({"k": [1.5]}, "whole numbers"),
        ({"k": range(1, 5)}, "n_neighbors = 4, n_samples_fit = 3"),
        ({"X_test": [[0]]}, "both"),
        ({"task": "ranking"}, "task must be"),
        ({"groups": [1, 1, 1]}, "one group"),
        ({"groups": [1, 2]}, "3 rows"),
        ({"X_test": [[0]], "y_test": ["0"]}, "no label of y_test"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        sweep_k([[0], [1], [2]], [0, 1, 1], **arguments)
