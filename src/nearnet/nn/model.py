"""Layers, a loss and an optimizer, put together. `Model.step` is all of backpropagation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.threads import thread_count
from nearnet.nn.engine.buffers import lay_out, take_ownership
from nearnet.nn.engine.inference import are_replayable, as_rows, check_finite, infer, naming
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
        if not self.layers or len(set(map(id, self.layers))) < len(self.layers):
            raise NearnetError("a model needs layers, and a new object for each place in the list")
        if sum(len(parameters_of(layer)) for layer in self.layers) > len(self.parameters):
            raise NearnetError("layers cannot share a parameter: each would overwrite its gradient")
        if dtype is not None and np.dtype(dtype) not in (np.float32, np.float64):
            raise NearnetError(f"a model computes in float32 or float64, not {np.dtype(dtype)}")
        take_ownership(self, [self.optimizer, *self.parameters])
        self._every_layer = list(filter(is_layer, parts_of(self.layers)))
        # Backpropagation ends at the first layer that may learn.
        learners = (one for one in self.layers if parameters_of(one) or not are_replayable([one]))
        first = next(learners, None)
        for layer in self._every_layer:
            layer.training, layer.is_first = False, layer is first
        self.reseed(random_state)
        for parameter in self.parameters:
            parameter.initialize(self.random)
        self._is_typed = dtype is not None
        self.optimizer.steps = 0
        self.weights = lay_out(self.parameters, self.optimizer, dtype or np.float64)

    def forward(self, X: Data, training: bool = False) -> Array:
        """Return the outputs, and leave in each layer what its `backward` needs."""
        x = as_rows(X, self.layers, self.weights.dtype)
        for layer in self._every_layer:
            layer.training = training
        try:
            for layer in self.layers:
                x = layer.forward(x)
        except ValueError as error:
            raise naming(layer, self.layers, error) from error.__cause__
        return np.asarray(x)

    def backward(self, grad: Array) -> None:
        """From the loss's gradient for the outputs, find its gradient for every parameter."""
        try:
            for layer in reversed(self.layers):
                grad = layer.backward(grad)
                if layer.is_first:
                    return
        except ValueError as error:
            raise naming(layer, self.layers, error) from error.__cause__

    def step(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Update the weights once from this batch, and return its loss before the update."""
        outputs = self.forward(self.prepare(X), training=True)
        if sample_weight is None:
            loss, weight = self.loss.forward(outputs, y), float(len(outputs))
        else:
            loss, weight = self.loss.forward(outputs, y, sample_weight), np.sum(sample_weight)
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
        """Train on from the present weights, on all rows at once or in shuffled batches.

        Every `log_every` epochs, and after the last, the history gets an entry and a line is
        printed. Without `log_every`, the history gets about ten entries and nothing is printed.
        """
        if log_every is not None and log_every < 1:
            raise NearnetError(f"log_every must be at least 1, not {log_every}")
        X, threads, history = self.prepare(X), thread_count(n_jobs), History()
        trainer = Trainer(
            self, X, y, sample_weight, batch_size=batch_size, threads=threads, is_checked=True
        )
        verbose = log_every is not None if verbose is None else verbose
        interval = log_every or max(1, epochs // 10)
        if isinstance(self.loss, CrossEntropy) and np.ndim(y) == 2:
            y = np.argmax(y, axis=1)
        for start in range(0, epochs, interval):
            losses = trainer.run(min(interval, epochs - start))
            score = None
            if self._predicts_classes():
                score = accuracy(self.logits(X, threads), y, sample_weight)
            history.log(start + len(losses), float(losses[-1]), score, verbose)
        return history

    def logits(self, X: Data, threads: int = 1) -> Array:
        """Like `forward`, but a block of rows at a time, so that memory stays small."""
        return infer(self.layers, X, self.weights.dtype, threads)

    def predict(self, X: Data, threads: int = 1) -> Array:
        """Return classes or numbers, as the loss says. Without its word, the largest logit wins."""
        finish = getattr(self.loss, "predict", CrossEntropy().predict)
        return infer(self.layers, X, self.weights.dtype, threads, finish)

    def predict_proba(self, X: Data, threads: int = 1) -> Array:
        if not self._predicts_classes():
            raise NearnetError(f"a model with {self.loss} has no probabilities; use predict")
        finish = getattr(self.loss, "probabilities", softmax)
        return infer(self.layers, X, self.weights.dtype, threads, finish)

    def reseed(self, random_state: Any) -> None:
        """Replace the generator that shuffles the batches and serves the layers."""
        self.random = np.random.default_rng(random_state)
        for layer in self._every_layer:
            layer.random = self.random

    def prepare(self, X: Data, is_checked: bool = False) -> Data:
        """Check training rows, and return them in the model's float type."""
        if not self._is_typed:
            X, self._is_typed = as_rows(X, self.layers, None), True
            if X.dtype != self.weights.dtype:
                self.weights = lay_out(self.parameters, self.optimizer, X.dtype)
        X = as_rows(X, self.layers, self.weights.dtype)
        return X if is_checked else check_finite(X)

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
        memory = self.optimizer.state
        self.weights = lay_out(self.parameters, self.optimizer, self.weights.dtype)
        self.optimizer.state[:] = memory
