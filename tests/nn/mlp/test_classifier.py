"""MLPClassifier as a replacement for scikit-learn's."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import neural_network
from sklearn.datasets import make_classification
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearnet import MLPClassifier

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = make_classification(90, 7, n_informative=5, n_classes=3, random_state=0)
TARGETS = {"classes": y, "binary": np.where(y, "yes", "no"), "multilabel": (X[:, :4] > 0) * 1}
SOLVERS = {
    "adam": {"beta_1": 0.8, "beta_2": 0.99, "epsilon": 1e-6},
    "nesterov": {"solver": "sgd"},
    "momentum": {"solver": "sgd", "nesterovs_momentum": False},
    "plain": {"solver": "sgd", "momentum": 0},
    "invscaling": {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.3},
    "adaptive": {"solver": "sgd", "learning_rate": "adaptive", "tol": 1, "n_iter_no_change": 2},
    "lbfgs": {"solver": "lbfgs"},
}


@parametrize_with_checks([MLPClassifier(max_iter=100), MLPClassifier(8, solver="lbfgs")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def fit_both(X, y, sample_weight=None, **options):
    options = {"alpha": 0.3, "learning_rate_init": 0.02, "shuffle": False, **options}
    return [
        kind((9, 5), random_state=0, **options).fit(X, y, sample_weight)
        for kind in (MLPClassifier, neural_network.MLPClassifier)
    ]


def assert_alike(ours, theirs, X, tolerance=1e-9):
    names = [name for name in vars(theirs) if name[0] != "_" and name[-1] == "_"]
    for name in names:
        found, expected = getattr(ours, name), getattr(theirs, name)
        if name in ("coefs_", "intercepts_"):
            for pair in zip(found, expected, strict=True):
                np.testing.assert_allclose(*pair, atol=tolerance, strict=True)
        elif "loss" in name:
            assert found == pytest.approx(expected, abs=tolerance), name
        else:
            np.testing.assert_equal(found, expected, name)
    for probabilities in ours.predict_proba(X), np.exp(ours.predict_log_proba(X)):
        np.testing.assert_allclose(
            probabilities, theirs.predict_proba(X), atol=tolerance, strict=True
        )
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)


def test_defaults_are_scikit_learns():
    assert (
        neural_network.MLPClassifier().get_params().items() <= MLPClassifier().get_params().items()
    )


@pytest.mark.parametrize("steps", [1, 10])
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("target", TARGETS)
def test_steps_agree_with_scikit_learn(target, solver, steps):
    assert_alike(*fit_both(X, TARGETS[target], max_iter=steps, **SOLVERS[solver]), X)


@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_matrix])
def test_weighted_uneven_batches_agree_with_scikit_learn(activation, form):
    weights = np.random.default_rng(0).random(90)
    models = fit_both(form(X), y, weights, activation=activation, batch_size=32, max_iter=4)
    assert_alike(*models, form(X), 1e-5 if form is np.float32 else 1e-9)


def test_lbfgs_sums_its_batches_to_scikit_learns_gradient():
    rows, weights = np.tile(X, (10, 1)), np.random.default_rng(0).integers(3, size=900)
    # With ReLU, a line search here overshoots to where scikit-learn clips its loss.
    options = {"solver": "lbfgs", "activation": "tanh", "max_iter": 10}
    assert_alike(*fit_both(rows, np.tile(y, 10), weights, **options), X)


@pytest.mark.parametrize("solver", ["adam", "nesterov", "adaptive"])
def test_training_stops_at_scikit_learns_epoch(solver):
    ours, theirs = fit_both(X, y, **{**SOLVERS[solver], "tol": 0.01})
    assert ours.n_iter_ < 200
    assert_alike(ours, theirs, X, 1e-7)


@pytest.mark.parametrize("solver", ["adam", "nesterov", "invscaling"])
def test_partial_fit_after_fit_agrees_with_scikit_learn(solver):
    models = fit_both(X, y, max_iter=3, **SOLVERS[solver])
    for rows in slice(1), slice(40), slice(40, 90):
        models = [model.partial_fit(X[rows], y[rows]) for model in models]
    assert_alike(*models, X)


@pytest.mark.parametrize(
    "copy", [lambda model: model, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_warm_start_carries_on_with_the_optimizers_state(copy):
    model = MLPClassifier(max_iter=4, warm_start=True, random_state=0)
    for _ in range(3):
        model = copy(model.fit(X, y))
    at_once = MLPClassifier(max_iter=12, random_state=0).fit(X, y)
    np.testing.assert_equal(
        [model.coefs_, model.loss_curve_], [at_once.coefs_, at_once.loss_curve_]
    )


def test_a_refit_starts_afresh():
    model = MLPClassifier(max_iter=4, batch_size=20, dropout=0.1, random_state=0)
    first = pickle.dumps(model.fit(X, y))
    model.fit(X[:, :3], y > 0).fit(X, y)
    np.testing.assert_equal(model.__getstate__(), pickle.loads(first).__getstate__())


def test_edited_and_replaced_weights_count():
    ours, theirs = fit_both(X, y, max_iter=1)
    ours.predict(X)
    for model in ours, theirs:
        model.coefs_[0][2] = 0
        model.intercepts_[1] = np.ones(5)
    assert_alike(ours, theirs, X)
