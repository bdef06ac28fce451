"""Losses. `forward(outputs, targets)` gives the mean over rows, and `backward()` its gradient.

Each `rule` is written for one output, and gives that output's part of the row's loss, and the
gradient. Classes are scored from logits, so no probability is rounded to 0 or clipped.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearnet.base.errors import NearnetError
from nearnet.base.inputs import check_row_weights
from nearnet.base.types import Array
from nearnet.kernels.simd.exponential import exp, log1p
from nearnet.kernels.simd.vectors import Vector, absolute, maximum, where
from nearnet.nn.activations import Sigmoid, sigmoid
from nearnet.nn.engine.loss_kernels import (
    LossKernel,
    as_outputs,
    elementwise_loss,
    shares_of,
    softmax,
    softmax_loss,
)
from nearnet.nn.ops import replayable
from nearnet.nn.parameters import describe


class Loss:
    """The base of the built-in losses. Each row counts by its share of the batch's weight."""

    rule: LossKernel
    saved: Any = None

    def forward(
        self, outputs: ArrayLike, targets: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        outputs = as_outputs(outputs)
        rows, dtype = len(outputs), outputs.dtype
        targets = self.targets(targets, outputs.shape, dtype)
        if sample_weight is None:
            shares = np.full(rows, 1 / rows, dtype)
        else:
            shares = shares_of(check_row_weights(sample_weight, rows)).astype(dtype)
        losses = np.empty(rows, dtype)
        self.measure(outputs, targets, shares, losses)
        return float(losses.sum(dtype=np.float64))

    def backward(self) -> Array:
        grad: Array = self.saved
        return grad

    def measure(self, outputs: Array, targets: Array, shares: Array, losses: Array) -> None:
        """Write each row's loss times its share into `losses`, and save the gradient."""
        self.saved = self.rule(outputs, *self.arguments(targets), shares=shares, losses=losses)

    def targets(self, values: ArrayLike, shape: tuple[int, ...], dtype: Any) -> Array:
        """Check the user's targets against the outputs' shape, and make them a matrix of floats."""
        values = np.asarray(values)
        values = values[:, np.newaxis] if values.ndim == 1 else values
        if values.shape != shape:
            raise NearnetError(f"targets of shape {values.shape} do not fit outputs of {shape}")
        if values.dtype.kind not in "biuf" or not np.abs(values).max() <= np.finfo(dtype).max:
            raise NearnetError(f"targets must be numbers that are finite in {np.dtype(dtype)}")
        return values.astype(dtype, order="C")

    def arguments(self, targets: Array) -> Sequence[Any]:
        """What the rule takes after the output. Each is a number, a row or a matrix."""
        return [targets]

    def predict(self, outputs: Array) -> Array:
        """The answers that these outputs stand for, in the form of the targets."""
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def __repr__(self) -> str:
        return describe(self)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "saved": None}


@replayable
class CrossEntropy(Loss):
    """-log p[label], where p = softmax(logits), for labels 0, 1, 2 and so on.

    The target is 1 at the label and 0 elsewhere. `smoothing` takes that much of it from the label,
    and spreads it over all classes. In place of labels, rows of probabilities may be the targets.
    """

    def __init__(self, smoothing: float = 0.0) -> None:
        if not 0 <= smoothing <= 1:
            raise NearnetError(f"smoothing must be from 0 to 1, not {smoothing}")
        self.smoothing = smoothing

    @staticmethod
    @softmax_loss
    def rule(p: Vector, log_p: Vector, target: Vector) -> Vector:
        loss = -target * log_p
        grad = p - target
        return loss, grad

    def targets(self, values: ArrayLike, shape: tuple[int, ...], dtype: Any) -> Array:
        labels = np.asarray(values)
        if labels.shape == shape and shape[1] > 1:
            targets = super().targets(labels, shape, dtype)
            sums = targets.sum(axis=1, keepdims=True)
            if targets.min() < 0 or np.abs(sums - 1).max() > 1e-3:
                raise NearnetError("labels given as a matrix must be probabilities that sum to 1")
            return np.asarray(targets / sums)
        if labels.shape != shape[:1]:
            raise NearnetError(f"{shape[0]} rows need one label each, not the shape {labels.shape}")
        kind = labels.dtype.kind
        is_whole = kind in "biu" or (kind == "f" and (labels == labels.round()).all())
        if not (is_whole and labels.min() >= 0 and labels.max() < shape[1]):
            raise NearnetError(f"labels must be whole numbers from 0 to {shape[1] - 1}")
        return labels.astype(dtype)[:, np.newaxis]

    def arguments(self, targets: Array) -> Sequence[Any]:
        return targets, self.smoothing

    def predict(self, outputs: Array) -> Array:
        return np.asarray(outputs.argmax(axis=1))

    def probabilities(self, logits: Array) -> Array:
        return softmax(logits)


@replayable
class BinaryCrossEntropy(Loss):
    """The loss of a yes-or-no answer for each logit, summed along the row. Labels are 0 or 1."""

    @staticmethod
    @elementwise_loss
    def rule(logit: Vector, target: Vector) -> Vector:
        # This is log(1 + e**logit) - target * logit, arranged so that nothing overflows.
        loss = maximum(0, logit) - target * logit + log1p(exp(-absolute(logit)))
        grad = sigmoid(logit) - target
        return loss, grad

    def targets(self, values: ArrayLike, shape: tuple[int, ...], dtype: Any) -> Array:
        labels = super().targets(values, shape, dtype)
        if labels.min() < 0 or labels.max() > 1:
            raise NearnetError("labels must be from 0 to 1")
        return labels

    def predict(self, outputs: Array) -> Array:
        return super().predict((outputs > 0).astype(int))

    def probabilities(self, logits: Array) -> Array:
        return Sigmoid.function(logits)


@replayable
class SquaredError(Loss):
    """Half the squared error, summed along the row. The output that does best is the mean."""

    @staticmethod
    @elementwise_loss
    def rule(output: Vector, target: Vector) -> Vector:
        error = output - target
        loss = error * error / 2
        grad = error
        return loss, grad


@replayable
class Quantile(Loss):
    """The pinball loss. The output that does best has the share `q` of the targets below it.

    Given several `q`, the model has an output for each, and they may share one column of targets.
    """

    def __init__(self, q: float | Sequence[float] = 0.5) -> None:
        if np.ndim(q) > 1 or not np.size(q) or not 0 < np.min(q) <= np.max(q) < 1:
            raise NearnetError(f"a quantile must lie between 0 and 1, not {q}")
        self.q = np.asarray(q, float).tolist()

    @staticmethod
    @elementwise_loss
    def rule(output: Vector, target: Vector, q: Vector) -> Vector:
        error = output - target
        loss = where(error > 0, (1 - q) * error, -q * error)
        grad = where(error > 0, 1 - q, -q)
        return loss, grad

    def targets(self, values: ArrayLike, shape: tuple[int, ...], dtype: Any) -> Array:
        if np.ndim(self.q) and len(self.q) != shape[1]:
            raise NearnetError(f"{len(self.q)} quantiles do not fit {shape[1]} outputs")
        if np.ndim(self.q) and np.shape(values) in [shape[:1], (shape[0], 1)]:
            values = np.broadcast_to(np.reshape(values, (-1, 1)), shape)
        return super().targets(values, shape, dtype)

    def arguments(self, targets: Array) -> Sequence[Any]:
        return targets, self.q


@replayable
class Poisson(Loss):
    """Half the Poisson deviance, for counts and amounts. The output is the mean's logarithm."""

    @staticmethod
    @elementwise_loss
    def rule(output: Vector, target: Vector, least: Vector) -> Vector:
        small = exp(-absolute(output))
        mean = where(output > 0, 1 / small, small)  # e**output
        loss = mean - target * output - least
        grad = mean - target
        return loss, grad

    def targets(self, values: ArrayLike, shape: tuple[int, ...], dtype: Any) -> Array:
        """Append for each target the least that `mean - target * output` can be."""
        counts = super().targets(values, shape, dtype)
        if counts.min() < 0:
            raise NearnetError("the Poisson loss needs targets that are not negative")
        return np.hstack([counts, counts - counts * np.log(np.where(counts > 0, counts, 1))])

    def arguments(self, targets: Array) -> Sequence[Any]:
        return np.hsplit(targets, 2)

    def predict(self, outputs: Array) -> Array:
        return super().predict(np.exp(outputs))
