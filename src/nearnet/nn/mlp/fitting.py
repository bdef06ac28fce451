"""From the arguments of `fit` or `partial_fit` to a trained estimator."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing, check_random_state

from nearnet.base.errors import NearnetError
from nearnet.base.inputs import check_rows
from nearnet.base.labels import check_labels
from nearnet.base.progress import show_progress
from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.threads import thread_count
from nearnet.nn.engine.trainer import DivergenceError, Trainer
from nearnet.nn.history import accuracy
from nearnet.nn.losses import BinaryCrossEntropy, CrossEntropy
from nearnet.nn.mlp.examples import (
    Examples,
    class_weights,
    find_classes,
    hold_out,
    match_classes,
    weigh_rows,
)
from nearnet.nn.mlp.perceptron import draw_weights
from nearnet.nn.mlp.stochastic import Descent, Validate, make_optimizer, optimizer_settings
from nearnet.nn.model import Model

# Under this many multiply-adds and steps, a call of `partial_fit` would not repay a tape.
_TAPE_WORK, _TAPE_STEPS = 2e7, 8
_CURVES = "loss_curve_", "validation_scores_", "validation_loss_curve_"


def fit(
    mlp: Any,
    X: Data,
    y: Data,
    sample_weight: Data,
    *,
    validation: tuple[Data, Data, Data] | None = None,
    classes: Array | None = None,
    incremental: bool = False,
) -> None:
    """Train the estimator. If that fails, it is left with the weights that it had."""
    if mlp.solver == "lbfgs" and (mlp.dropout or validation):
        raise NearnetError("dropout and X_val need solver='adam' or 'sgd', not 'lbfgs'")
    fresh = not (hasattr(mlp, "coefs_") and (mlp.warm_start or incremental))
    with _undone_on_error(mlp, fresh), show_progress(bool(mlp.verbose) and not incremental):
        given, X = X, check_rows(mlp, X, reset=fresh)
        targets = _learn_classes(mlp, check_labels(y, X.shape[0]), classes, fresh, incremental)
        by_class = class_weights(mlp.class_weight, mlp.classes_, targets)
        examples = Examples(X, targets, weigh_rows(sample_weight, by_class, targets))
        if fresh:
            _initialize(mlp, examples)
        model, threads = _model(mlp, incremental), thread_count(mlp.n_jobs)
        if mlp.solver == "lbfgs":
            from nearnet.nn.mlp.lbfgs import fit_lbfgs

            fit_lbfgs(mlp, model, examples, threads)
            return
        rows = validate = None
        if validation:
            given, y_val, weights = validation
            X_val = check_rows(mlp, given, reset=False)
            targets = match_classes(
                check_labels(y_val, X_val.shape[0]), mlp.classes_, targets.ndim == 2, "y_val"
            )
            held = Examples(X_val, targets, weigh_rows(weights, by_class, targets))
            validate = _validator(mlp, model, held, given, threads)
        elif mlp.early_stopping:
            seed = mlp._solver_state["seed"]
            rows, out = hold_out(targets, mlp.classes_, mlp.validation_fraction, seed)
            # A scorer calls `predict`, which must see the column names again.
            named = _safe_indexing(given, out) if hasattr(mlp, "feature_names_in_") else X[out]
            validate = _validator(mlp, model, examples.take(out), named, threads)
        trainer = _trainer(mlp, model, examples, rows, threads, incremental)
        Descent(mlp, trainer, validate).run(1 if incremental else mlp.max_iter, not incremental)


@contextmanager
def _undone_on_error(mlp: Any, fresh: bool) -> Iterator[None]:
    before = dict(vars(mlp))
    for name in () if fresh else ("coefs_", "intercepts_"):
        before[name] = [np.array(array) for array in before[name]]
    curves = [(curve, len(curve)) for name, curve in before.items() if name in _CURVES and curve]
    try:
        yield
    except Exception as error:
        vars(mlp).clear()
        vars(mlp).update(before, _cache=None)
        for curve, length in curves:
            del curve[length:]
        if isinstance(error, DivergenceError) and not fresh:
            mlp._solver_state = {"seed": before.get("_solver_state", {}).get("seed", 0)}
        raise


def _learn_classes(
    mlp: Any, y: Array, classes: Array | None, fresh: bool, incremental: bool
) -> Array:
    """Set `classes_`, or check the labels against it, and return their targets."""
    multilabel = y.ndim == 2 if fresh else mlp._is_multilabel()
    if classes is not None:
        if not fresh and hasattr(mlp, "classes_") and not np.array_equal(mlp.classes_, classes):
            raise NearnetError(
                f"`classes={classes!r}` is not the same as on last call to partial_fit, "
                f"was: {mlp.classes_!r}"
            )
        mlp.classes_ = classes
    elif fresh and incremental:
        raise NearnetError("classes must be passed on the first call to partial_fit.")
    elif fresh:
        mlp.classes_, targets = find_classes(y)
        return targets
    elif not incremental and set(found := find_classes(y)[0]) != set(mlp.classes_):
        raise NearnetError(
            "warm_start can only be used where `y` has the same classes as in the previous call "
            f"to fit. Previously got {mlp.classes_}, `y` has {found}"
        )
    return match_classes(y, mlp.classes_, multilabel)


def _initialize(mlp: Any, examples: Examples) -> None:
    hidden = np.ravel(
        list(sizes) if np.iterable(sizes := mlp.hidden_layer_sizes) else sizes
    ).tolist()
    if not all(isinstance(size, int) and size > 0 for size in hidden):
        raise NearnetError(f"hidden_layer_sizes must be > 0, and whole numbers; got {hidden}.")
    multilabel, count = examples.targets.ndim == 2, len(mlp.classes_)
    mlp.n_outputs_ = count if multilabel or count > 2 else 1
    mlp.out_activation_ = "logistic" if multilabel or count <= 2 else "softmax"
    mlp.n_layers_ = len(hidden) + 2
    widths, random = (
        [mlp.n_features_in_, *hidden, mlp.n_outputs_],
        check_random_state(mlp.random_state),
    )
    mlp.coefs_, mlp.intercepts_ = draw_weights(widths, mlp.activation, random, examples.X.dtype)
    mlp.n_iter_, mlp.t_, mlp.loss_, mlp.loss_curve_ = 0, 0, np.nan, []
    mlp.best_loss_ = mlp.best_validation_score_ = None
    mlp.validation_scores_ = mlp.validation_loss_curve_ = None
    mlp._solver_state = {"seed": int(random.randint(2**31 - 1))}


def _model(mlp: Any, incremental: bool) -> Model:
    """Put the weights in a model, whose optimizer carries on from where the last one stopped."""
    perceptron = mlp._perceptron()
    loss = CrossEntropy() if mlp.out_activation_ == "softmax" else BinaryCrossEntropy()
    state = {"seed": 0, "solver": "", **getattr(mlp, "_solver_state", {})}
    if state["solver"] != mlp.solver:
        state = {"seed": state["seed"], "solver": mlp.solver, "steps": 0}
    if not incremental or "stale_epochs" not in state:
        state |= {"stale_epochs": 0, "rate_factor": 1.0}
    model: Model = perceptron.model
    if mlp.solver == "lbfgs":
        from nearnet.nn.mlp.lbfgs import GradientSum

        model = perceptron.new_model(loss, GradientSum(0, l2=mlp.alpha))
    else:
        if perceptron.model_settings != (settings := optimizer_settings(mlp)):
            model = perceptron.new_model(loss, make_optimizer(mlp), settings)
        if (memory := state.get("memory", ())) is not model.optimizer.state:
            # Someone may have put in weights of another shape.
            usable = np.shape(memory) == model.optimizer.state.shape
            model.optimizer.state[:] = memory if usable else 0
            state |= {"memory": model.optimizer.state, "steps": state["steps"] if usable else 0}
        model.optimizer.steps = state["steps"]
        model.reseed([state["seed"], mlp.t_])
    mlp._solver_state, mlp.coefs_, mlp.intercepts_ = state, perceptron.coefs, perceptron.intercepts
    return model


def _trainer(
    mlp: Any, model: Model, examples: Examples, rows: Array | None, threads: int, incremental: bool
) -> Trainer:
    count = len(examples.targets if rows is None else rows)
    size = min(200, count) if mlp.batch_size == "auto" else mlp.batch_size
    if size > count:
        warnings.warn(
            "Got `batch_size` less than 1 or larger than sample size. It is going to be clipped",
            stacklevel=2,
        )
    is_short = count < _TAPE_STEPS * size and (count + 10) * model.weights.size < _TAPE_WORK
    return Trainer(
        model,
        examples.X,
        examples.targets,
        examples.weights,
        batch_size=size,
        rows=rows,
        shuffle=mlp.shuffle,
        threads=threads,
        replay=not (incremental and is_short),
        is_finite=True,
    )


def _validator(mlp: Any, model: Model, held: Examples, X_given: Data, threads: int) -> Validate:
    if mlp.validation_scores_ is None:
        mlp.validation_scores_, mlp.validation_loss_curve_ = [], []
        mlp.best_validation_score_ = -np.inf
    X, scorer = model.prepare(held.X), None
    if mlp.scoring not in (None, "accuracy", "loss"):
        from sklearn.metrics import get_scorer

        y = held.targets.astype(int) if held.targets.ndim == 2 else mlp.classes_[held.targets]
        weights = {} if held.weights is None else {"sample_weight": held.weights}
        scorer = partial(get_scorer(mlp.scoring), mlp, X_given, y, **weights)

    def validate() -> tuple[float, float]:
        logits = model.logits(X, threads)
        loss = model.loss.forward(logits, held.targets, held.weights)
        if scorer:
            return loss, float(scorer())
        return loss, -loss if mlp.scoring == "loss" else accuracy(
            logits, held.targets, held.weights
        )

    return validate
