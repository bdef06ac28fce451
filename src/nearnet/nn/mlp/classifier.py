"""scikit-learn's `MLPClassifier`, trained through `nn`."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils._param_validation import Interval, Options, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from nearnet.base.errors import NearnetError
from nearnet.base.inputs import check_rows
from nearnet.base.labels import ClassWeight
from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.threads import thread_count
from nearnet.nn.activations import Sigmoid
from nearnet.nn.engine.inference import Finish, infer
from nearnet.nn.losses import softmax
from nearnet.nn.mlp.fitting import fit
from nearnet.nn.mlp.perceptron import ACTIVATIONS, Perceptron

_COUNT = Interval(Integral, 1, None, closed="left")
_POSITIVE = Interval(Real, 0, None, closed="neither")
_NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
_FRACTION = Interval(Real, 0, 1, closed="left")


def _is_stochastic(mlp: "MLPClassifier") -> bool:
    if mlp.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='adam' or 'sgd', not 'lbfgs'")
    return True


class MLPClassifier(ClassifierMixin, BaseEstimator):
    """A multilayer perceptron with scikit-learn's parameters, defaults and fitted attributes.

    It adds these parameters:

    class_weight : "balanced", a dict from class to weight, or None.
    dropout : the chance that training zeroes a hidden unit.
    scoring : what early stopping watches: None (accuracy), "loss", or any scikit-learn scorer.
    n_jobs : threads; None is every core that may be used. It never changes the weights.

    `fit` also takes validation rows of one's own, and sets `validation_loss_curve_`.
    """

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
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "dropout": [_FRACTION],
        "scoring": [str, callable, None],
        "n_jobs": [Integral, None],
    }

    loss = "log_loss"

    coefs_: list[Array]
    intercepts_: list[Array]
    classes_: Array
    n_outputs_: int
    out_activation_: str
    _cache: Perceptron | None = None

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        class_weight: ClassWeight = None,
        dropout: float = 0.0,
        scoring: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.power_t = power_t
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.max_fun = max_fun
        self.class_weight = class_weight
        self.dropout = dropout
        self.scoring = scoring
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        X_val: Data = None,
        y_val: Data = None,
        sample_weight_val: Data = None,
    ) -> Self:
        """Train. `X_val` is scored after each epoch; early stopping then holds no rows out."""
        self._validate_params()
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise NearnetError("a validation set needs both X_val and y_val")
        validation = None if X_val is None else (X_val, y_val, sample_weight_val)
        fit(self, X, y, sample_weight, validation=validation)
        return self

    @available_if(_is_stochastic)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Data, y: Data, sample_weight: Data = None, classes: Data = None
    ) -> Self:
        """Train for one epoch on these rows. The first call must list all the classes."""
        if not self.__sklearn_is_fitted__():
            self._validate_params()
        if self.early_stopping:
            raise NearnetError("partial_fit does not support early_stopping=True")
        if self.class_weight == "balanced":
            raise NearnetError("partial_fit cannot count the classes: give class_weight as a dict")
        classes = None if classes is None else np.unique(list(classes))
        fit(self, X, y, sample_weight, classes=classes, incremental=True)
        return self

    def predict(self, X: Data) -> Array:
        return self._infer(X, self._decide)

    def predict_proba(self, X: Data) -> Array:
        """One column for each class or, with several labels a row, for each label."""
        return self._infer(X, self._probabilities)

    def predict_log_proba(self, X: Data) -> Array:
        probabilities = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            np.log(probabilities, out=probabilities)
        return probabilities

    def _infer(self, X: Data, finish: Finish) -> Array:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        X, perceptron = check_rows(self, X, reset=False), self._perceptron()
        threads = thread_count(self.n_jobs) if X.shape[0] > 1 else 1
        return infer(perceptron.layers, X, perceptron.dtype, threads, finish)

    def _decide(self, logits: Array) -> Array:
        if self._is_multilabel():
            return (logits > 0).astype(int)
        if self.n_outputs_ == 1:
            return self.classes_.take(logits[:, 0] > 0, mode="clip")
        labels: Array = self.classes_[logits.argmax(axis=1)]
        return labels

    def _probabilities(self, logits: Array) -> Array:
        if self.out_activation_ == "softmax":
            return softmax(logits)
        if len(self.classes_) == 1:
            return np.ones_like(logits)
        if self.n_outputs_ == 1:
            logits = np.concatenate([-logits, logits], axis=1)
        return Sigmoid.function(logits)

    def _is_multilabel(self) -> bool:
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1

    def _perceptron(self) -> Perceptron:
        parts = self.coefs_, self.intercepts_, self.activation, self.dropout
        if self._cache is None or not self._cache.stands_for(*parts):
            self._cache = Perceptron(*parts)
        return self._cache

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_cache"}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_label = True
        return tags
