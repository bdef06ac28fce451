"""scikit-learn's `MLPRegressor`, trained through `nn`."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import column_or_1d

from nearnet.base.errors import NearnetError
from nearnet.base.labels import check_values
from nearnet.base.sklearn_private import StrOptions
from nearnet.base.state import replacing_state
from nearnet.base.types import Array, Data
from nearnet.kernels.simd.vectors import Vector
from nearnet.nn.engine.loss_kernels import elementwise_loss
from nearnet.nn.losses import Loss, Poisson, SquaredError
from nearnet.nn.mlp.base import BasePerceptron, is_stochastic
from nearnet.nn.mlp.dataset import Dataset
from nearnet.nn.ops import replayable

_LINKS = {"squared_error": "identity", "poisson": "exp"}


class MLPRegressor(RegressorMixin, BasePerceptron):
    """A multilayer perceptron with scikit-learn's parameters, defaults and fitted attributes.

    It adds these parameters:

    dropout : the probability that training zeroes a hidden unit.
    precision : "bfloat16" trains wide networks quicker, on processors that multiply in it.
    scoring : what early stopping watches: None (R²), "loss", or any scikit-learn scorer.
    n_jobs : threads; None is every core that may be used. It never changes the weights.

    `fit` also takes validation rows of one's own, and sets `validation_loss_curve_`.
    """

    loss: str

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BasePerceptron._parameter_constraints,
        "loss": [StrOptions(set(_LINKS))],
    }

    def __init__(
        self,
        loss: str = "squared_error",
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
        dropout: float = 0.0,
        precision: str = "float32",
        scoring: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._set_arguments(locals())

    @available_if(is_stochastic)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train for one epoch on these rows."""
        with replacing_state(self) as draft:
            draft._partial_fit(X, y, sample_weight)
        return self

    def predict(self, X: Data) -> Array:
        """One number for each row or, with several outputs, a row of them."""
        return self._infer(X, MLPRegressor._estimate)

    def _estimate(self, outputs: Array) -> Array:
        return self._loss().predict(outputs)

    def _learn_targets(self, y: Data, rows: int, fresh: bool, incremental: bool) -> Array:
        y = check_values(y, rows)
        if fresh:
            self.n_outputs_, self.out_activation_ = y[0].size, _LINKS[self.loss]
        elif _LINKS.get(self.loss) != self.out_activation_:
            raise NearnetError(f"training cannot carry on under another loss, {self.loss!r}")
        return self._encode(y, rows, "y")

    def _encode(self, y: Data, rows: int, name: str) -> Array:
        targets = check_values(y, rows)
        if targets[0].size != self.n_outputs_:
            raise NearnetError(
                f"`{name}` has the shape {targets.shape}, but the model has {self.n_outputs_} "
                f"output{'s' * (self.n_outputs_ > 1)}"
            )
        return column_or_1d(targets, warn=True) if targets.shape[1:] == (1,) else targets

    def _loss(self) -> Loss:
        if self.out_activation_ == "exp":
            return Poisson()
        return SquaredError() if self.n_outputs_ == 1 else _AveragedSquaredError()

    def _default_score(self, outputs: Array, held: Dataset) -> float:
        """R², averaged over the outputs. A constant target scores 1 if it is met, and else 0."""
        truth, weights = held.targets.reshape(outputs.shape), held.weights
        errors = truth - self._estimate(outputs).reshape(outputs.shape)
        missed = np.average(errors**2, 0, weights)
        spread = np.average((truth - np.average(truth, 0, weights)) ** 2, 0, weights)
        return float(1 - np.divide(missed, spread, out=np.sign(missed), where=spread > 0).mean())


@replayable
class _AveragedSquaredError(Loss):
    """scikit-learn reports the mean over several outputs, but follows the gradient of their sum."""

    @staticmethod
    @elementwise_loss
    def rule(output: Vector, target: Vector, count: Vector) -> Vector:
        error = output - target
        return error * error / 2 / count, error

    def arguments(self, targets: Array) -> Sequence[Any]:
        return targets, targets.shape[1]
