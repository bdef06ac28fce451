"""The parameters and fitted attributes that both perceptrons have, as scikit-learn names them."""

from numbers import Integral, Real
from typing import Any, ClassVar, TypedDict

import numpy as np
from sklearn.base import BaseEstimator

from nearnet.base.sklearn_private import Interval, Options, StrOptions
from nearnet.base.types import Array
from nearnet.kernels.ops.matmul import PRECISIONS
from nearnet.nn.mlp.weights import ACTIVATIONS

_COUNT = Interval(Integral, 1, None, closed="left")
_POSITIVE = Interval(Real, 0, None, closed="neither")
_NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
_FRACTION = Interval(Real, 0, 1, closed="left")


class SolverState(TypedDict, total=False):
    """What a solver carries from one call of `fit` or `partial_fit` to the next."""

    seed: int
    solver: str
    steps: int
    memory: Array
    stale_epochs: int
    rate_factor: float


class PerceptronFields(BaseEstimator):
    hidden_layer_sizes: Any
    activation: str
    solver: str
    alpha: float
    batch_size: int | str
    learning_rate: str
    learning_rate_init: float
    power_t: float
    max_iter: int
    shuffle: bool
    random_state: Any
    tol: float
    verbose: bool | int
    warm_start: bool
    momentum: float
    nesterovs_momentum: bool
    early_stopping: bool
    validation_fraction: float
    beta_1: float
    beta_2: float
    epsilon: float
    n_iter_no_change: float
    max_fun: int
    dropout: float
    precision: str
    scoring: Any
    n_jobs: int | None

    coefs_: list[Array]
    intercepts_: list[Array]
    n_features_in_: int
    n_layers_: int
    n_outputs_: int
    out_activation_: str
    n_iter_: int
    t_: int
    loss_: float
    best_loss_: float | None
    best_validation_score_: float | None
    loss_curve_: list[float]
    validation_scores_: list[float] | None
    validation_loss_curve_: list[float] | None
    _solver_state: SolverState

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "hidden_layer_sizes": ["array-like", _COUNT],
        "activation": [StrOptions(set(ACTIVATIONS))],
        "solver": [StrOptions({"lbfgs", "sgd", "adam"})],
        "alpha": [_NOT_NEGATIVE],
        "batch_size": [StrOptions({"auto"}), _COUNT],
        "learning_rate": [StrOptions({"constant", "invscaling", "adaptive"})],
        "learning_rate_init": [_POSITIVE],
        "power_t": [_NOT_NEGATIVE],
        "max_iter": [_COUNT],
        "shuffle": ["boolean"],
        "random_state": ["random_state"],
        "tol": [_NOT_NEGATIVE],
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
        "momentum": [Interval(Real, 0, 1, closed="both")],
        "nesterovs_momentum": ["boolean"],
        "early_stopping": ["boolean"],
        "validation_fraction": [_FRACTION],
        "beta_1": [_FRACTION],
        "beta_2": [_FRACTION],
        "epsilon": [_POSITIVE],
        "n_iter_no_change": [_COUNT, Options(Real, {np.inf})],
        "max_fun": [_COUNT],
        "dropout": [_FRACTION],
        "precision": [StrOptions(set(PRECISIONS))],
        "scoring": [str, callable, None],
        "n_jobs": [Integral, None],
    }

    def _set_arguments(self, arguments: dict[str, Any]) -> None:
        """Keep the `locals()` of an `__init__`. scikit-learn needs each class to have its own."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)
