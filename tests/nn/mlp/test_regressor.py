"""MLPRegressor as a replacement for scikit-learn's."""

import inspect

import numpy as np
import pytest
from scipy import sparse
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mean_absolute_error
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearnet import MLPRegressor
from nearnet.base.errors import NearnetError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RANDOM = np.random.default_rng(0)
X, WEIGHTS = RANDOM.normal(size=(90, 7)), RANDOM.random(90)
Y = RANDOM.poisson(np.exp(X[:, :3] / 2))


@parametrize_with_checks([MLPRegressor(max_iter=100)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_parameters_are_scikit_learns_by_name_place_and_default():
    ours, theirs = (
        [(a.name, a.kind, a.default) for a in inspect.signature(kind).parameters.values()]
        for kind in (MLPRegressor, neural_network.MLPRegressor)
    )
    assert ours[: len(theirs)] == theirs


@pytest.mark.parametrize("y", [Y[:, 0], Y], ids=["one output", "three"])
@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
@pytest.mark.parametrize(
    ("solver", "form"), [("adam", np.asarray), ("sgd", sparse.csr_matrix), ("lbfgs", np.asarray)]
)
def test_training_agrees_with_scikit_learn(solver, form, loss, y):
    options = {"alpha": 0.3, "shuffle": False, "batch_size": 32, "max_iter": 6, "random_state": 0}
    ours, theirs = (
        kind(loss, (9, 5), solver=solver, **options).fit(form(X), y, WEIGHTS)
        for kind in (MLPRegressor, neural_network.MLPRegressor)
    )
    if solver != "lbfgs":
        for model in ours, theirs:
            model.partial_fit(form(X[:40]), y[:40])
        np.testing.assert_allclose(ours.loss_curve_, theirs.loss_curve_)
    assert ours.loss_ == pytest.approx(theirs.loss_)
    assert (ours.out_activation_, ours.n_outputs_) == (theirs.out_activation_, theirs.n_outputs_)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9, strict=True)


@pytest.mark.parametrize("y", [Y[:, 0], Y, np.c_[Y, np.ones(90)]])
@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_early_stopping_keeps_the_weights_with_the_best_r2(loss, y):
    model = MLPRegressor(loss, early_stopping=True, learning_rate_init=0.01, random_state=0)
    held = X[50:], y[50:], WEIGHTS[50:]
    model.fit(X[:50], y[:50], X_val=held[0], y_val=held[1], sample_weight_val=held[2])
    assert model.score(*held) == pytest.approx(max(model.validation_scores_))
    model.set_params(scoring="neg_mean_absolute_error", max_iter=9)
    model.fit(X[:50], y[:50], X_val=held[0], y_val=held[1])
    error = mean_absolute_error(held[1], model.predict(held[0]))
    assert error == pytest.approx(-model.best_validation_score_)


def test_the_loss_that_was_fitted_decides_the_answers():
    model = MLPRegressor("poisson", max_iter=2).fit(X, Y)
    before = model.predict(X)
    np.testing.assert_array_equal(model.set_params(loss="squared_error").predict(X), before)
    with pytest.raises(NearnetError, match="another loss"):
        model.partial_fit(X, Y)


def test_targets_that_do_not_suit_the_model_are_refused():
    with pytest.raises(NearnetError, match="not negative"):
        MLPRegressor("poisson").fit(X, Y - 1)
    with pytest.raises(NearnetError, match="3 outputs"):
        MLPRegressor().partial_fit(X, Y).partial_fit(X, Y[:, 0])


def test_early_stopping_goes_back_from_a_divergence():
    model = MLPRegressor(solver="sgd", learning_rate_init=1, early_stopping=True, random_state=0)
    with pytest.warns(ConvergenceWarning, match="diverged.*best weights"):
        model.fit(X[:50], Y[:50], X_val=X[50:], y_val=Y[50:])
    assert np.isnan(model.validation_scores_[-1])
    assert model.score(X[50:], Y[50:]) == pytest.approx(np.nanmax(model.validation_scores_))
    model.set_params(early_stopping=False, learning_rate_init=1e-6).partial_fit(X, Y)
    assert np.isfinite(model.loss_)
