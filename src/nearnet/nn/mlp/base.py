"""Fitting and applying a perceptron, whatever its task."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from nearnet.base.errors import NearnetError
from nearnet.base.inputs import check_rows
from nearnet.base.progress import show_progress
from nearnet.base.sklearn_private import check_parameters, safe_indexing
from nearnet.base.state import replacing_state, snapshot
from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.threads import thread_count
from nearnet.nn.engine.inference import infer
from nearnet.nn.losses import Loss
from nearnet.nn.mlp.dataset import Dataset, hold_out
from nearnet.nn.mlp.fields import PerceptronFields
from nearnet.nn.mlp.stochastic import StochasticSolver, Validate
from nearnet.nn.mlp.weights import Stack, draw_weights
from nearnet.nn.mlp.working_copy import WorkingCopy
from nearnet.nn.model import Model

_CURVES = "loss_curve_", "validation_scores_", "validation_loss_curve_"


def is_stochastic(mlp: PerceptronFields) -> bool:
    if mlp.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='adam' or 'sgd', not 'lbfgs'")
    return True


@dataclass
class _Cache:
    """What saves time between calls. It is not pickled."""

    stack: Stack | None = None
    working_copy: WorkingCopy | None = None


class BasePerceptron(PerceptronFields, ABC):
    """Training changes a draft, a shallow copy whose attributes then replace the estimator's."""

    _cache: _Cache | None = None

    @abstractmethod
    def _learn_targets(self, y: Data, rows: int, fresh: bool, incremental: bool) -> Array:
        """Return the targets. If `fresh`, set `n_outputs_` and `out_activation_` from them."""

    @abstractmethod
    def _encode(self, y: Data, rows: int, name: str) -> Array:
        """Return the targets of more rows, which must suit the outputs."""

    @abstractmethod
    def _loss(self) -> Loss:
        """The loss that suits `out_activation_`."""

    @abstractmethod
    def _default_score(self, outputs: Array, held: Dataset) -> float:
        """What `score` would give, from the last layer's outputs."""

    def _decode(self, targets: Array) -> Array:
        return targets

    def _class_weights(self, targets: Array) -> Array | None:
        return None

    def _strata(self, targets: Array) -> Array | None:
        """What the validation rows should have in the same proportions as the rest."""
        return None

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
        check_parameters(self)
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise NearnetError("a validation set needs both X_val and y_val")
        validation = None if X_val is None else (X_val, y_val, sample_weight_val)
        if self.solver == "lbfgs" and (self.dropout or validation or self.precision == "bfloat16"):
            raise NearnetError(
                "dropout, bfloat16 and X_val need solver='adam' or 'sgd', not 'lbfgs'"
            )
        with replacing_state(self) as draft, show_progress(bool(self.verbose)):
            draft._fit(X, y, sample_weight, validation)
        return self

    def _partial_fit(self, X: Data, y: Data, sample_weight: Data) -> None:
        if not self.__sklearn_is_fitted__():
            check_parameters(self)
        if self.early_stopping:
            raise NearnetError("partial_fit does not support early_stopping=True")
        self._fit(X, y, sample_weight, incremental=True)

    def _fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data,
        validation: tuple[Data, Data, Data] | None = None,
        incremental: bool = False,
    ) -> None:
        fresh = not (self.__sklearn_is_fitted__() and (self.warm_start or incremental))
        given, X = X, check_rows(self, X, reset=fresh)
        targets = self._learn_targets(y, X.shape[0], fresh, incremental)
        by_class = self._class_weights(targets)
        dataset = Dataset.of(X, targets, sample_weight, by_class)
        if fresh:
            self._initialize(X.dtype)
        elif np.shape(self.intercepts_[-1]) != (self.n_outputs_,):
            self._layers()  # This raises an error that names the mismatch.
        if self.precision == "bfloat16":
            self.coefs_ = [np.asarray(array, np.float32) for array in self.coefs_]
        # Copying the curves would take a long run of `partial_fit` quadratic time.
        earlier = {name: curve for name in _CURVES if (curve := vars(self).get(name)) is not None}
        self.__dict__.update({name: [] for name in earlier})

        kept, self._cache = self._cache.working_copy if self._cache else None, _Cache()
        work = WorkingCopy.of(self, self._loss(), kept, incremental)
        model, threads = work.model, thread_count(self.n_jobs)
        if self.solver == "lbfgs":
            from nearnet.nn.mlp.lbfgs import fit_lbfgs

            fit_lbfgs(self, model, dataset, threads)
        else:
            rows = validate = None
            if validation:
                given, y_val, weights = validation
                X_val = check_rows(self, given, reset=False)
                targets = self._encode(y_val, X_val.shape[0], "y_val")
                held = Dataset.of(X_val, targets, weights, by_class)
                validate = self._validator(model, held, given, threads)
            elif self.early_stopping:
                seed, strata = self._solver_state["seed"], self._strata(targets)
                rows, out = hold_out(len(targets), self.validation_fraction, seed, strata)
                # A scorer calls `predict`, which must see the column names again.
                named = safe_indexing(given, out) if hasattr(self, "feature_names_in_") else X[out]
                validate = self._validator(model, dataset.take(out), named, threads)
            StochasticSolver(self, model, validate).run(dataset, rows, threads, incremental)

        self._cache.working_copy = work.keep(self) if incremental else None
        for name, curve in earlier.items():
            curve += vars(self)[name]
        self.__dict__.update(earlier)

    def _initialize(self, dtype: Any) -> None:
        sizes = self.hidden_layer_sizes
        hidden = np.ravel(list(sizes) if np.iterable(sizes) else sizes).tolist()
        if not all(isinstance(size, int) and size > 0 for size in hidden):
            raise NearnetError(f"hidden_layer_sizes must be > 0, and whole numbers; got {hidden}.")
        widths = [self.n_features_in_, *hidden, self.n_outputs_]
        random = check_random_state(self.random_state)
        self.coefs_, self.intercepts_ = draw_weights(widths, self.activation, random, dtype)
        self.n_layers_, self.n_iter_, self.t_ = len(widths), 0, 0
        self.loss_, self.loss_curve_ = np.nan, []
        self.best_loss_ = self.best_validation_score_ = None
        self.validation_scores_ = self.validation_loss_curve_ = None
        self._solver_state = {"seed": int(random.randint(2**31 - 1))}

    def _validator(self, model: Model, held: Dataset, X_given: Data, threads: int) -> Validate:
        X, scorer = model.prepare(held.X), None
        if self.scoring not in (None, "loss"):
            from sklearn.metrics import get_scorer

            weights = {} if held.weights is None else {"sample_weight": held.weights}
            y = self._decode(held.targets)
            scorer = partial(get_scorer(self.scoring), self, X_given, y, **weights)

        def validate() -> tuple[float, float]:
            outputs = model.logits(X, threads)
            loss = model.loss.forward(outputs, held.targets, held.weights)
            if scorer:
                return loss, float(scorer())
            return loss, -loss if self.scoring else self._default_score(outputs, held)

        return validate

    def _infer(self, X: Data, finish: Callable[[Self, Array], Array]) -> Array:
        """Return `finish(estimator, outputs)`, all from one state, whatever other threads do."""
        mlp = snapshot(self)
        if not mlp.__sklearn_is_fitted__():
            check_is_fitted(mlp)
        X, stack = check_rows(mlp, X, reset=False), mlp._layers()
        threads = thread_count(mlp.n_jobs) if X.shape[0] > 1 else 1
        return infer(stack.layers, X, stack.dtype, threads, partial(finish, mlp), is_checked=True)

    def _layers(self) -> Stack:
        self._cache = cache = self._cache or _Cache()
        parts, stack = (self.coefs_, self.intercepts_, self.activation), cache.stack
        if stack is None or not stack.is_made_from(*parts):
            stack = Stack(*parts)
            if stack.n_outputs != self.n_outputs_:
                raise NearnetError(f"the last of coefs_ must have {self.n_outputs_} columns")
            cache.stack = stack
        return stack

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_cache"}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
