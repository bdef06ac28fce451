"""Calibrating probabilities on held-out rows, by least log loss.

SciPy's optimisers are imported late, because predicting does not need them and they load slowly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nearnet import nn
from nearnet.base.types import Array
from nearnet.evaluation.scores import probability_of

# Each of these priors pulls a fitted number towards its neutral value, as so many rows would.
_SHARE_PRIOR, _FLOOR_PRIOR, _TEMPERATURE_PRIOR, _BIAS_PRIOR = 2.0, 0.1, 4.0, 8.0


@dataclass(frozen=True)
class ClassCalibration:
    """Probabilities are in proportion to `(mixed + floor) ** inverse_temperature * class_bias`.

    Only a model from a file of format 1 has `output_weights`: its class weights multiplied the
    probabilities themselves, last of all.
    """

    floor: Array
    inverse_temperature: float
    class_bias: Array
    output_weights: Array = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        shape = self.floor.shape
        if self.class_bias.shape != shape or self.output_weights.shape not in ((0,), shape):
            raise ValueError("the calibration does not fit its classes")

    def apply(self, mixed: Array) -> Array:
        return _normalised((mixed + self.floor) ** self.inverse_temperature * self.class_bias)

    def finish(self, answers: Array) -> Array:
        return _normalised(answers * self.output_weights) if len(self.output_weights) else answers


def _normalised(weights: Array) -> Array:
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def fit_inverse_temperature(logits: Array, truth: Array, weights: Array | None = None) -> float:
    """Return the factor on the logits that gives the least log loss."""
    from scipy.optimize import minimize_scalar

    def loss(power: float) -> float:
        logs = np.log(probability_of(truth, nn.softmax(logits * 2 ** float(power))) + 1e-4)
        return float(power**2 - (logs.sum() if weights is None else logs @ weights))

    return float(2 ** minimize_scalar(loss, bounds=(-2, 2), options={"xatol": 0.02}).x)


def fit_blend(
    members: Sequence[Array], truth: Array, weights: Array | None, prior: Array
) -> tuple[Array, ClassCalibration]:
    """Return the share of each member's probabilities, and the calibration of their mixture.

    The `prior` is mixed in as one more member, so that no class is ever ruled out.
    """
    from scipy.optimize import minimize

    rows, count = np.arange(len(truth)), len(members)
    weights = np.ones(len(truth)) if weights is None else weights
    parts = np.stack([*members, np.broadcast_to(prior, members[0].shape)])
    priors = np.array([_SHARE_PRIOR] * count + [_FLOOR_PRIOR])

    def unpack(numbers: Array) -> tuple[Array, float, Array]:
        shares = np.exp(numbers[: count + 1])
        return shares / shares.sum(), float(np.exp(numbers[count + 1])), numbers[count + 2 :]

    def loss(numbers: Array) -> tuple[float, Array]:
        shares, power, bias = unpack(numbers)
        mixed = np.einsum("m,mij->ij", shares, parts)
        logs = np.log(mixed)
        errors = _normalised(np.exp(power * logs + bias))
        total = -(weights * np.log(errors[rows, truth])).sum() - priors @ np.log(shares)
        total += _TEMPERATURE_PRIOR * np.log(power) ** 2 + _BIAS_PRIOR * bias @ bias / 2
        errors[rows, truth] -= 1
        errors *= weights[:, np.newaxis]
        by_share = power * shares * np.einsum("ij,mij->m", errors / mixed, parts) - priors
        by_power = power * (errors * logs).sum() + 2 * _TEMPERATURE_PRIOR * np.log(power)
        by_bias = errors.sum(axis=0) + _BIAS_PRIOR * bias
        return total, np.hstack([by_share - shares * by_share.sum(), by_power, by_bias])

    start = np.zeros(count + 2 + len(prior))
    start[count] = -3
    bounds = [(-8, 4)] * (count + 1) + [(-1.5, 1.2)] + [(-5, 5)] * len(prior)
    found = minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 30, "ftol": 1e-5})
    shares, power, bias = unpack(found.x)
    return shares[:-1], ClassCalibration(shares[-1] * prior, power, np.exp(bias))


def fit_duplicate_weight(duplicates: Array, codes: Array, rows: Array, answers: Array) -> float:
    """See `Task.fit_duplicate_weight`."""
    _, alike, agreeing = np.unique(
        duplicates * (codes.max() + 1) + codes, return_inverse=True, return_counts=True
    )
    others, agreeing = np.bincount(duplicates)[duplicates[rows]] - 1, agreeing[alike[rows]] - 1
    if not others.any():
        return 0.0
    weights = np.geomspace(1 / 256, 64, 15)[:, np.newaxis]
    right = (probability_of(codes[rows], answers) + weights * agreeing) / (1 + weights * others)
    return float(weights[np.argmax(np.log(right).sum(axis=1) - np.log(weights[:, 0]) ** 2 / 8), 0])
