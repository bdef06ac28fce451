"""Layers, a loss and an optimizer, put together. `Model.step` is all of backpropagation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from nearnet.base.errors import NearnetError
from nearnet.base.inputs import check_row_weights
from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.threads import thread_count
from nearnet.nn.engine.buffers import lay_out, take_ownership
from nearnet.nn.engine.inference import (
    are_replayable,
    as_rows,
    check_finite,
    infer,
    with_layer_name,
)
from nearnet.nn.engine.loss_kernels import softmax
from nearnet.nn.engine.trainer import Trainer, check_divergence
from nearnet.nn.engine.updates import Optimizer
from nearnet.nn.history import History, accuracy
from nearnet.nn.losses import CrossEntropy
from nearnet.nn.optimizers import Adam
from nearnet.nn.parameters import is_layer, parameters_of, parts_of


class Model:
    """A stack of layers that learns, by default with `CrossEntropy()` and `Adam()`.

    `weights` holds every parameter in one flat array. Unless `dtype` is given, the model takes the
    float type of the first data that it is trained on.
    """

    def __init__(
        self,
        layers: Sequence[Any],
        loss: Any = None,
        optimizer: Optimizer | None = None,
        random_state: Any = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.layers = list(layers)
        self.loss = CrossEntropy() if loss is None else loss
        self.optimizer = Adam() if optimizer is None else optimizer
        self.parameters = parameters_of(self.layers)
        if classes := [one for one in (*self.layers, loss, optimizer) if isinstance(one, type)]:
            raise NearnetError(f"a model takes objects, not classes: write {classes[0].__name__}()")
        if not self.layers or len(set(map(id, self.layers))) < len(self.layers):
            raise NearnetError("a model needs layers, and a new object for each place in the list")
        if sum(len(parameters_of(layer)) for layer in self.layers) > len(self.parameters):
            raise NearnetError("layers cannot share a parameter: each would overwrite its gradient")
        if dtype is not None and np.dtype(dtype) not in (np.float32, np.float64):
            raise NearnetError(f"a model computes in float32 or float64, not {np.dtype(dtype)}")
        take_ownership(self, [self.optimizer, *self.parameters])
        self._inner_layers = [
            part for one in self.layers for part in parts_of(one)[1:] if is_layer(part)
        ]
        # Backpropagation ends at the first layer that may learn.
        learners = (one for one in self.layers if parameters_of(one) or not are_replayable([one]))
        first = next(learners, None)
        for layer in self.layers + self._inner_layers:
            layer.training, layer.is_first = False, layer is first
        self.reseed(random_state)
        for parameter in self.parameters:
            parameter.initialize(self.random)
        self._is_typed = dtype is not None
        self.optimizer.steps = 0
        self._lay_out(dtype or np.float64)

    def forward(self, X: Data, training: bool = False) -> Array:
        """Return the outputs, and leave in each layer what its `backward` needs."""
        x = as_rows(X, self.layers, self.weights.dtype)
        for layer in self.layers + self._inner_layers:
            layer.training = training
        try:
            for layer in self.layers:
                x = layer.forward(x)
        except ValueError as error:
            raise with_layer_name(layer, self.layers, error) from error.__cause__
        return np.asarray(x)

    def backward(self, grad: Array) -> None:
        """From the loss's gradient for the outputs, find its gradient for every parameter."""
        try:
            for layer in reversed(self.layers):
                grad = layer.backward(grad)
                if layer.is_first:
                    return
        except ValueError as error:
            raise with_layer_name(layer, self.layers, error) from error.__cause__

    def step(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Update the weights once from this batch, and return its loss before the update."""
        outputs = self.forward(self.prepare(X), training=True)
        if sample_weight is None:
            loss, weight = self.loss.forward(outputs, y), float(len(outputs))
        else:
            weights = check_row_weights(sample_weight, len(outputs))
            loss, weight = self.loss.forward(outputs, y, weights), weights.sum()
        self.backward(self.loss.backward())
        loss += self.optimizer.step(weight)
        check_divergence(loss, self.weights)
        return float(loss)

    def fit(
        self,
        X: Data,
        y: ArrayLike,
        epochs: int = 100,
        *,
        batch_size: int | None = None,
        sample_weight: ArrayLike | None = None,
        log_every: int | None = None,
        verbose: bool | None = None,
        n_jobs: int | None = None,
    ) -> History:
        """Train from the present weights, on all rows at once or in shuffled batches.

        Every `log_every` epochs, and after the last, the history gets an entry and a line is
        printed. Without `log_every`, the history gets about ten entries and nothing is printed.
        """
        if epochs < 0:
            raise NearnetError(f"epochs cannot be negative, and is {epochs}")
        if log_every is not None and log_every < 1:
            raise NearnetError(f"log_every must be at least 1, not {log_every}")
        X, threads, history = self.prepare(X), thread_count(n_jobs), History()
        if sample_weight is not None:
            sample_weight = check_row_weights(sample_weight, X.shape[0])
            if not sample_weight.any():
                raise NearnetError("sample_weight is 0 for every row")
        trainer = Trainer(
            self, X, y, sample_weight, batch_size=batch_size, threads=threads, is_checked=True
        )
        verbose = log_every is not None if verbose is None else verbose
        interval = log_every or max(1, epochs // 10)
        labels = self._labels(np.asarray(y))
        for start in range(0, epochs, interval):
            losses = trainer.run(min(interval, epochs - start))
            score = None
            if labels is not None:
                score = accuracy(self.logits(X, threads), labels, sample_weight)
            history.log(start + len(losses), float(losses[-1]), score, verbose)
        return history

    def logits(self, X: Data, threads: int = 1) -> Array:
        """Like `forward`, but a block of rows at a time, so that memory stays small."""
        return infer(self.layers, X, self.weights.dtype, threads)

    def predict(self, X: Data, threads: int = 1) -> Array:
        """Return classes or numbers, by the loss's `predict`, or else the largest logit's class."""
        return infer(self.layers, X, self.weights.dtype, threads, self._decide)

    def predict_proba(self, X: Data, threads: int = 1) -> Array:
        if not self._predicts_classes():
            raise NearnetError(f"a model with {self.loss} has no probabilities; use predict")
        finish = getattr(self.loss, "probabilities", softmax)
        return infer(self.layers, X, self.weights.dtype, threads, finish)

    def reseed(self, random_state: Any) -> None:
        """Replace the generator that shuffles the batches and serves the layers."""
        self.random = np.random.default_rng(random_state)
        for layer in self.layers + self._inner_layers:
            layer.random = self.random

    def prepare(self, X: Data, is_checked: bool = False) -> Data:
        """Get ready to train: check the rows, and return them in the model's float type."""
        self._attach_optimizer()
        if not self._is_typed:
            X, self._is_typed = as_rows(X, self.layers, None, is_checked), True
            if X.dtype != self.weights.dtype:
                self._lay_out(X.dtype)
        X = as_rows(X, self.layers, self.weights.dtype, is_checked)
        return X if is_checked else check_finite(X)

    def _attach_optimizer(self) -> None:
        """Give its state to an optimizer that has been assigned since the last training."""
        if self.optimizer is not self._attached:
            take_ownership(self, [self.optimizer])
            self._lay_out(self.weights.dtype)

    def _lay_out(self, dtype: DTypeLike) -> None:
        self.weights = lay_out(self.parameters, self.optimizer, dtype)
        self._attached = self.optimizer

    def _decide(self, outputs: Array) -> Array:
        if np.isnan(outputs).any():
            raise NearnetError("an output is NaN; X must hold finite numbers")
        if outputs.shape[1] == 1 and not hasattr(self.loss, "predict"):
            raise NearnetError("give the loss a method predict(outputs), or call Model.logits")
        return np.asarray(getattr(self.loss, "predict", CrossEntropy().predict)(outputs))

    def _labels(self, y: Array) -> Array | None:
        """Return the labels that `y` stands for, or None if it holds numbers to predict."""
        if isinstance(self.loss, CrossEntropy) and y.ndim == 2:
            return np.asarray(y.argmax(axis=1))
        is_whole = y.dtype.kind != "f" or (y == y.round()).all()
        is_known = hasattr(self.loss, "probabilities")
        return y if is_known or (is_whole and self._predicts_classes()) else None

    def _predicts_classes(self) -> bool:
        return hasattr(self.loss, "probabilities") or not hasattr(self.loss, "predict")

    def __repr__(self) -> str:
        layers = "".join(f"        {layer!r},\n" for layer in self.layers)
        count = sum(parameter.value.size for parameter in self.parameters)
        return (
            f"Model(\n    [\n{layers}    ],\n    loss={self.loss!r},\n"
            f"    optimizer={self.optimizer!r},\n)  # {count:,} weights of {self.weights.dtype}"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "weights": np.empty(0, self.weights.dtype)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        take_ownership(self, [self.optimizer, *self.parameters])
        memory = getattr(self.optimizer, "state", 0)
        self._lay_out(self.weights.dtype)
        self.optimizer.state[:] = memory
