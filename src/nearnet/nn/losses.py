"""Losses. `forward(logits, labels)` gives the mean over rows, and `backward()` its gradient.

Both work from logits, never from rounded probabilities, so no logit is too large for them.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.kernels.graph.operations import (
    new_array,
    new_padded_array,
    operation,
    with_contiguous_rows,
)
from nearnet.kernels.ops.elementwise import as_floats
from nearnet.kernels.ops.rows import lane_numbers, load_part, store_part
from nearnet.kernels.simd.exponential import exp, log1p
from nearnet.kernels.simd.vectors import (
    absolute,
    lanes_in,
    largest,
    load,
    maximum,
    splat,
    store,
    total,
    where,
)
from nearnet.nn.activations import Sigmoid, sigmoid


class Loss:
    """The base of the built-in losses. Each row counts by its share of the batch's weight."""

    saved: Any = None

    def forward(
        self, logits: ArrayLike, labels: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        logits = _as_logits(logits)
        rows, dtype = len(logits), logits.dtype
        targets = self.targets(labels, logits.shape, dtype)
        if sample_weight is None:
            shares = np.full(rows, 1 / rows, dtype)
        else:
            shares = shares_of(check_weights(sample_weight, rows)).astype(dtype)
        losses = np.empty(rows, dtype)
        self.measure(logits, targets, shares, losses)
        return float(losses.sum(dtype=np.float64))

    def targets(self, labels: ArrayLike, shape: tuple[int, ...], dtype: Any) -> Array:
        """Check labels against the shape of the logits, and make them a matrix of floats."""
        raise NotImplementedError

    def measure(self, logits: Array, targets: Array, shares: Array, losses: Array) -> None:
        """Write each row's loss times its share, and save what `backward` needs."""
        raise NotImplementedError

    def backward(self) -> Array:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "saved": None}


class CrossEntropy(Loss):
    """-log softmax(logits)[label], for labels 0, 1, 2 and so on.

    `smoothing` takes that much of the target from the label, and spreads it over all classes.
    """

    def __init__(self, smoothing: float = 0.0) -> None:
        if not 0 <= smoothing <= 1:
            raise NearnetError(f"smoothing must be from 0 to 1, not {smoothing}")
        self.smoothing = smoothing

    def targets(self, labels: ArrayLike, shape: tuple[int, ...], dtype: Any) -> Array:
        labels = np.asarray(labels)
        if labels.shape != shape[:1]:
            raise NearnetError(f"{shape[0]} rows need one label each, not the shape {labels.shape}")
        kind = labels.dtype.kind
        is_whole = kind in "biu" or (kind == "f" and (labels == labels.round()).all())
        if not (is_whole and labels.min() >= 0 and labels.max() < shape[1]):
            raise NearnetError(f"labels must be whole numbers from 0 to {shape[1] - 1}")
        return labels.astype(dtype)[:, np.newaxis]

    def measure(self, logits: Array, targets: Array, shares: Array, losses: Array) -> None:
        smoothing = np.array([self.smoothing], logits.dtype)
        tops, powers, sums = _exponentiate(logits)
        _cross_entropy(smoothing, logits, tops, sums, targets, shares, losses)
        self.saved = logits.shape, (smoothing, powers, sums, targets, shares)

    def backward(self) -> Array:
        shape, arrays = self.saved
        grad = new_array(shape, arrays[0].dtype)
        _cross_entropy_gradient(*arrays, grad)
        return grad

    def probabilities(self, logits: Array) -> Array:
        return softmax(logits)


@operation(whole=["smoothing"])
def _cross_entropy(
    smoothing: Array,
    logits: Array,
    tops: Array,
    sums: Array,
    labels: Array,
    shares: Array,
    losses: Array,
) -> None:
    """loss = log(sum(e**logits)) - sum(target * logits)"""
    for row in range(len(logits)):
        aimed_at = logits[row, int(labels[row, 0])]
        if smoothing[0]:
            parts = load_part(logits, row, 0, 0.0)
            for start in range(lanes_in(logits, 1), logits.shape[1], lanes_in(logits, 1)):
                parts += load_part(logits, row, start, 0.0)
            mean = total(parts) / logits.dtype.type(logits.shape[1])
            aimed_at += smoothing[0] * (mean - aimed_at)
        losses[row] = shares[row] * (np.log(sums[row]) + (tops[row] - aimed_at))


@operation(whole=["smoothing"])
def _cross_entropy_gradient(
    smoothing: Array, powers: Array, sums: Array, labels: Array, shares: Array, grad: Array
) -> None:
    """grad = softmax(logits) - target"""
    lanes, number = lanes_in(grad, 1), grad.dtype.type
    spread, peak = number(smoothing[0] / grad.shape[1]), number(1 - smoothing[0])
    for row in range(len(grad)):
        label, share, scale = labels[row, 0], shares[row], number(1) / sums[row]
        for start in range(0, grad.shape[1], lanes):
            error = load(powers, (row, start), lanes) * scale - spread
            error -= where(lane_numbers(error) + start == label, splat(peak, lanes), 0)
            store_part(grad, row, start, error * share)


class BinaryCrossEntropy(Loss):
    """The loss of a yes-or-no answer for each logit, summed along the row. Labels are 0 or 1."""

    def targets(self, labels: ArrayLike, shape: tuple[int, ...], dtype: Any) -> Array:
        labels = np.asarray(labels)
        labels = labels[:, np.newaxis] if labels.ndim == 1 else labels
        if labels.shape != shape:
            raise NearnetError(f"labels of shape {labels.shape} do not fit logits of shape {shape}")
        if not (labels.dtype.kind in "biuf" and labels.min() >= 0 and labels.max() <= 1):
            raise NearnetError("labels must be from 0 to 1")
        return labels.astype(dtype, order="C")

    def measure(self, logits: Array, targets: Array, shares: Array, losses: Array) -> None:
        self.saved = logits, targets, shares
        _binary_cross_entropy(*self.saved, losses)

    def backward(self) -> Array:
        grad = new_array(self.saved[0].shape, self.saved[0].dtype)
        _binary_cross_entropy_gradient(*self.saved, grad)
        return grad

    def probabilities(self, logits: Array) -> Array:
        return Sigmoid.function(logits)


@operation()
def _binary_cross_entropy(logits: Array, labels: Array, shares: Array, losses: Array) -> None:
    """loss = log(1 + e**logit) - label * logit"""
    for row in range(len(logits)):
        loss = 0.0
        for start in range(0, logits.shape[1], lanes_in(logits, 1)):
            # Padding that is a sure and right "no" adds nothing.
            logit, label = load_part(logits, row, start, -1e3), load_part(labels, row, start, 0.0)
            loss += total(maximum(0, logit) - label * logit + log1p(exp(-absolute(logit))))
        losses[row] = shares[row] * loss


@operation()
def _binary_cross_entropy_gradient(
    logits: Array, labels: Array, shares: Array, grad: Array
) -> None:
    """grad = sigmoid(logit) - label"""
    for row in range(len(logits)):
        for start in range(0, logits.shape[1], lanes_in(logits, 1)):
            error = sigmoid(load_part(logits, row, start, 0.0)) - load_part(labels, row, start, 0.0)
            store_part(grad, row, start, error * shares[row])


def softmax(logits: ArrayLike) -> Array:
    """Turn each row of logits into probabilities that sum to 1."""
    logits = as_floats(logits)
    if logits.ndim != 2:
        return softmax(logits.reshape(-1, logits.shape[-1])).reshape(logits.shape)
    out = new_array(logits.shape, logits.dtype)
    _softmax(*_exponentiate(_as_logits(logits))[1:], out)
    return out


@operation()
def _softmax(powers: Array, sums: Array, out: Array) -> None:
    lanes = lanes_in(out, 1)
    for row in range(len(out)):
        for start in range(0, out.shape[1], lanes):
            store_part(out, row, start, load(powers, (row, start), lanes) / sums[row])


def _exponentiate(logits: Array) -> tuple[Array, Array, Array]:
    """Each row's top logit, its powers e**(logits - top), which cannot overflow, and their sum."""
    tops, sums = np.empty(len(logits), logits.dtype), np.empty(len(logits), logits.dtype)
    powers = new_padded_array(logits.shape, logits.dtype)
    _find_powers(logits, tops, powers, sums)
    return tops, powers, sums


@operation()
def _find_powers(logits: Array, tops: Array, powers: Array, sums: Array) -> None:
    """Three short loops, because the processor can then work on several rows at once."""
    lanes = lanes_in(logits, 1)
    for row in range(len(logits)):
        highest = load_part(logits, row, 0, -np.inf)
        for start in range(lanes, logits.shape[1], lanes):
            highest = maximum(highest, load_part(logits, row, start, -np.inf))
        tops[row] = largest(highest)
    for row in range(len(logits)):
        for start in range(0, logits.shape[1], lanes):
            store(powers, (row, start), exp(load_part(logits, row, start, -np.inf) - tops[row]))
    for row in range(len(logits)):
        parts = load(powers, (row, 0), lanes)
        for start in range(lanes, logits.shape[1], lanes):
            parts += load(powers, (row, start), lanes)
        sums[row] = total(parts)


def _as_logits(values: ArrayLike) -> Array:
    logits = as_floats(values)
    if logits.ndim != 2 or not logits.size:
        raise NearnetError(f"logits must have the shape (rows, classes), not {logits.shape}")
    return with_contiguous_rows(logits, logits.dtype)


def check_weights(sample_weight: ArrayLike, rows: int) -> Array:
    weights = np.asarray(sample_weight, np.float64)
    if weights.shape != (rows,):
        raise NearnetError(
            f"sample_weight has the shape {weights.shape}, but there are {rows} rows"
        )
    if not (weights.min() >= 0 and weights.max() < np.inf):
        raise NearnetError("sample_weight must be finite and not negative")
    return weights


def shares_of(weights: Array) -> Array:
    """Scale each batch's weights, along the last axis, to sum to 1, unless they are all 0."""
    totals = weights.sum(axis=-1, keepdims=True)
    shares: Array = weights / np.where(totals > 0, totals, 1)
    return shares
