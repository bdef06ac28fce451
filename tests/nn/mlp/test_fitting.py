"""What MLPClassifier adds, and how it fails."""

import gc
import itertools
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.metrics import f1_score, log_loss, recall_score

from nearnet import MLPClassifier
from nearnet.base.errors import NearnetError
from nearnet.nn import Model, Trainer

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = make_classification(300, 7, n_informative=5, n_classes=3, flip_y=0.2, random_state=0)


@pytest.mark.parametrize("scoring", [None, "loss", "f1_macro", "neg_log_loss"])
def test_early_stopping_on_a_frame_with_text_labels_gives_no_warning(scoring):
    frame, labels = pd.DataFrame(X, columns=list("abcdefg")), pd.Series(y).map("xyz".__getitem__)
    model = MLPClassifier(early_stopping=True, scoring=scoring, random_state=0).fit(frame, labels)
    assert len(model.validation_scores_) == len(model.validation_loss_curve_) == model.n_iter_
    assert set(model.predict(frame)) == set("xyz")


@pytest.mark.parametrize(
    ("scoring", "measure"),
    [
        (None, lambda model, X, y: model.score(X, y)),
        ("loss", lambda model, X, y: -log_loss(y, model.predict_proba(X))),
        ("f1_macro", lambda model, X, y: f1_score(y, model.predict(X), average="macro")),
    ],
)
def test_the_best_weights_on_ones_own_validation_rows_are_restored(scoring, measure):
    model = MLPClassifier(
        early_stopping=True, scoring=scoring, learning_rate_init=0.03, random_state=0
    )
    model.fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:])
    assert model.t_ == 150 * model.n_iter_
    assert model.best_validation_score_ == max(model.validation_scores_)
    assert model.validation_scores_[-1] < model.best_validation_score_
    assert measure(model, X[150:], y[150:]) == pytest.approx(model.best_validation_score_)


def test_validation_rows_alone_change_no_weight():
    model = MLPClassifier(max_iter=9, dropout=0.2, random_state=0)
    plain = model.fit(X, y).coefs_
    np.testing.assert_equal(model.fit(X, y, X_val=X[:9], y_val=y[:9]).coefs_, plain)
    assert model.validation_loss_curve_[-1] == pytest.approx(
        log_loss(y[:9], model.predict_proba(X[:9]), labels=[0, 1, 2])
    )


def test_early_stopping_on_too_few_rows_says_why():
    model = MLPClassifier(early_stopping=True, random_state=0)
    with pytest.raises(NearnetError, match="validation set is too small"):
        model.fit(X[:3], [0, 1, 2])
    with pytest.raises(NearnetError, match=r"cannot hold rows out.*only 1 member"):
        model.fit(X, np.arange(300) == 7)
    assert len(model.fit(X, np.r_[3, y[1:]]).classes_) == 4


def test_balanced_class_weights_find_the_rare_class():
    random = np.random.default_rng(0)
    rare = np.arange(2000) < 40
    rows = random.normal(size=(2000, 2)) + rare[:, np.newaxis]
    plain, balanced = (
        MLPClassifier(8, class_weight=weight, random_state=0).fit(rows, rare).predict(rows)
        for weight in (None, "balanced")
    )
    assert recall_score(rare, plain) < 0.1 < 0.6 < recall_score(rare, balanced)


def test_class_weights_multiply_sample_weights():
    model, weights = MLPClassifier(max_iter=3, random_state=0), np.linspace(0, 1, 300)
    by_row = model.fit(X, y, weights * np.where(y == 1, 4, 1)).coefs_
    np.testing.assert_equal(model.set_params(class_weight={1: 4}).fit(X, y, weights).coefs_, by_row)


def test_partial_fit_weighs_a_class_that_a_batch_lacks():
    model = MLPClassifier(class_weight={0: 1, 1: 2, 2: 3}, random_state=0)
    assert model.partial_fit(X[:1], y[:1], classes=[0, 1, 2]).t_ == 1


def test_dropout_acts_in_training_only():
    plain, dropped = (
        MLPClassifier(dropout=p, max_iter=30, random_state=0).fit(X, y) for p in (0, 0.5)
    )
    assert dropped.loss_ > plain.loss_
    np.testing.assert_array_equal(dropped.predict_proba(X), dropped.predict_proba(X))


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_n_jobs_changes_no_weight(solver):
    model = MLPClassifier((128, 70), solver=solver, max_iter=3, random_state=0)
    np.testing.assert_equal(*(model.set_params(n_jobs=n).fit(X, y).coefs_ for n in (1, 5)))


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_divergence_is_an_error_that_keeps_the_earlier_weights(solver):
    model = MLPClassifier(solver=solver, max_iter=3, warm_start=True, random_state=0).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(NearnetError, match=r"diverged.*learning_rate_init"):
        model.set_params(learning_rate_init=1e12).fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X), before)
    assert len(model.set_params(learning_rate_init=1e-3).fit(X, y).loss_curve_) == 6


@pytest.mark.parametrize("options", [{}, {"early_stopping": True}, {"solver": "lbfgs"}])
def test_ctrl_c_leaves_a_usable_model(options, monkeypatch):
    model = MLPClassifier((64, 64), tol=0, n_iter_no_change=np.inf, random_state=0, **options)
    run_steps, calls = Trainer.run_steps, itertools.count()

    # A real signal would be ignored in a shell's background job.
    def interrupted(*arguments):
        result = run_steps(*arguments)
        if next(calls) == 12:
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr(Trainer, "run_steps", interrupted)
    with pytest.warns(UserWarning, match="interrupted"):
        model.set_params(max_iter=10**6).fit(np.tile(X, (10, 1)), np.tile(y, 10))
    assert model.score(X, y) > 0.5
    assert np.isfinite(model.set_params(warm_start=True, max_iter=1).fit(X, y).loss_)


def test_verbose_prints_each_epoch(capsys):
    MLPClassifier(max_iter=3, verbose=True).fit(X, y)
    assert capsys.readouterr().out.count("Iteration") == 3


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_the_model_does_not_keep_the_callers_rows_alive(form):
    rows = form(np.tile(X, (3, 1)))
    watched = weakref.ref(rows)
    model = MLPClassifier(max_iter=1).fit(rows, np.tile(y, 3))
    model.predict(rows)
    del rows
    gc.collect()
    assert watched() is None


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"X_val": X}, "both X_val and y_val"),
        ({}, {"X_val": X, "y_val": y + 1}, "y_val"),
        ({}, {"X_val": X[:, :3], "y_val": y}, "3 features"),
        ({}, {"sample_weight": -np.ones(300)}, "not negative"),
        ({"solver": "lbfgs", "dropout": 0.1}, {}, "dropout"),
        ({"hidden_layer_sizes": (3, 0)}, {}, "hidden_layer_sizes"),
        ({"early_stopping": True, "scoring": "luck"}, {}, "luck"),
    ],
)
def test_bad_arguments_are_refused_and_leave_no_model(options, arguments, message):
    model = MLPClassifier(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, **arguments)
    assert not hasattr(model, "coefs_")


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_values_beyond_a_float32_model_are_refused(form):
    model = MLPClassifier(max_iter=1).fit(np.float32(X), y)
    assert model.predict_proba(form(X)).dtype == np.float32
    with pytest.raises(NearnetError, match="too large for float32"):
        model.predict(form(X * 1e60))


def test_other_threads_see_a_whole_model_and_disturb_no_training(monkeypatch):
    def train(model, look):
        model.partial_fit(X, y, classes=[0, 1, 2])
        before, backward = model.predict_proba(X), Model.backward

        def looking(self, grad):
            with ThreadPoolExecutor(1) as other:
                np.testing.assert_array_equal(other.submit(model.predict_proba, X).result(), before)
            backward(self, grad)

        with monkeypatch.context() as patch:
            if look:
                patch.setattr(Model, "backward", looking)
            weights = model.partial_fit(X, y).coefs_
            before = model.predict_proba(X)
            model.fit(X[:, :3], y > 0)
        return weights

    model = MLPClassifier(max_iter=2, dropout=0.1, random_state=0)
    np.testing.assert_equal(train(clone(model), look=True), train(model, look=False))


def test_a_partial_fit_that_fails_changes_nothing():
    models = [MLPClassifier(random_state=0).partial_fit(X, y, classes=[0, 1, 2]) for _ in range(2)]
    with pytest.raises(NearnetError, match="diverged"):
        models[0].set_params(learning_rate_init=1e12).partial_fit(X, y)
    models[0].set_params(learning_rate_init=0.001)
    np.testing.assert_equal(*(model.partial_fit(X, y).__getstate__() for model in models))


@pytest.mark.parametrize(
    "edit",
    [
        lambda model: model.coefs_.pop(),
        lambda model: model.coefs_.__setitem__(0, np.ones((3, 100))),
        lambda model: model.coefs_.__setitem__(1, np.ones(100)),
        lambda model: model.intercepts_.__setitem__(0, np.ones(1)),
        lambda model: (model.coefs_.pop(), model.intercepts_.pop()),
    ],
)
def test_weights_edited_out_of_shape_are_an_error(edit):
    model = MLPClassifier().partial_fit(X, y, classes=[0, 1, 2])
    model.predict(X)
    edit(model)
    for call in lambda: model.predict(X), lambda: model.partial_fit(X, y):
        with pytest.raises(NearnetError):
            call()
