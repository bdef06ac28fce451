import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

from nearnet import KNeighborsClassifier, sweep_k


@pytest.mark.parametrize("weights", ["uniform", "distance", 2, lambda d: 1 / (1 + d - d[:, :1])])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "hamming", "canberra"])
def test_equals_refitting_at_each_k_among_ties(metric, weights):
    random = np.random.default_rng(0)
    X, y = random.integers(3, size=(90, 3)), random.choice(list("abc"), 90)
    parameters = {"metric": metric, "weights": weights, "class_weight": {"b": 1.5}}
    curve = sweep_k(X[:60], y[:60], X[60:], y[60:], k=[9, 1, 2, 30, 59], **parameters)
    for i, k in enumerate(curve.k):
        model = KNeighborsClassifier(k, **parameters).fit(X[:60], y[:60])
        assert curve.train[i] == model.score(X[:60], y[:60])
        assert curve.leave_one_out[i] == model.score(None, y[:60])
        assert curve.test[i] == model.score(X[60:], y[60:])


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
        ({"X_test": [[0]], "y_test": ["0"]}, "no label of y_test"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        sweep_k([[0], [1], [2]], [0, 1, 1], **arguments)
