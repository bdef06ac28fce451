"""Fitting the `Blend` to what the members said of rows that they had not learned from."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from nearnet import nn
from nearnet.base.types import Array
from nearnet.evaluation.scores import probability_of
from nearnet.tabular.predictor import Blend, normalised

# Each of these pulls a fitted number towards its neutral value, with the force of so many rows.
_SHARE_PULL, _FLOOR_PULL, _SHARPNESS_PULL, _TILT_PULL = 2.0, 0.1, 4.0, 8.0


def brier(truth: Array, chances: Array) -> float:
    """Return the mean squared error of probabilities, which one wild row cannot dominate."""
    squares = np.einsum("ij,ij->i", chances, chances)
    return float(np.mean(squares - 2 * probability_of(truth, chances) + 1))


def fit_temperature(logits: Array, truth: Array) -> float:
    """Return the factor on the logits that gives the least log loss."""

    def loss(power: float) -> float:
        chances = probability_of(truth, nn.softmax(logits * 2 ** float(power)))
        return float(power**2 - np.log(chances + 1e-4).sum())

    return float(2 ** minimize_scalar(loss, bounds=(-2, 2), options={"xatol": 0.02}).x)


def fit_blend(
    networks: int, members: Sequence[Array], truth: Array, sizes: Array
) -> tuple[Blend, Array]:
    """Minimise the log loss. Return the blend, and its probabilities for these rows.

    `members` are the held-out probabilities of the bag, if it has any `networks`, and then of the
    neighbours, if there are any. `sizes` counts the rows of each class.
    """
    prior, rows, count = (sizes + 0.5) / (sizes + 0.5).sum(), np.arange(len(truth)), len(members)
    parts = np.stack([*members, np.broadcast_to(prior, members[0].shape)])
    pulls = np.array([_SHARE_PULL] * count + [_FLOOR_PULL])

    def unpack(numbers: Array) -> tuple[Array, float, Array]:
        shares = np.exp(numbers[: count + 1])
        return shares / shares.sum(), float(np.exp(numbers[count + 1])), numbers[count + 2 :]

    def loss(numbers: Array) -> tuple[float, Array]:
        shares, sharpness, tilt = unpack(numbers)
        mixed = np.einsum("m,mij->ij", shares, parts)
        logs = np.log(mixed)
        errors = normalised(np.exp(sharpness * logs + tilt))
        total = -np.log(errors[rows, truth]).sum() - pulls @ np.log(shares)
        total += _SHARPNESS_PULL * np.log(sharpness) ** 2 + _TILT_PULL * tilt @ tilt / 2
        errors[rows, truth] -= 1
        by_share = sharpness * shares * np.einsum("ij,mij->m", errors / mixed, parts) - pulls
        by_sharpness = sharpness * (errors * logs).sum() + 2 * _SHARPNESS_PULL * np.log(sharpness)
        by_tilt = errors.sum(axis=0) + _TILT_PULL * tilt
        return total, np.hstack([by_share - shares * by_share.sum(), by_sharpness, by_tilt])

    start = np.zeros(count + 2 + len(prior))
    start[count] = -3
    bounds = [(-8, 4)] * (count + 1) + [(-1.5, 1.2)] + [(-5, 5)] * len(prior)
    found = minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 30, "ftol": 1e-5})
    shares, sharpness, tilt = unpack(found.x)
    blend = Blend(
        network_shares=np.full(networks, shares[0] / max(1, networks)),
        neighbour_share=float(shares[-2]) if count > bool(networks) else 0.0,
        floor=shares[-1] * prior,
        sharpness=sharpness,
        tilt=np.exp(tilt),
        copy_weight=0.0,
        class_weights=np.ones(len(prior)),
    )
    return blend, blend.calibrate(np.einsum("m,mij->ij", shares[:-1], parts[:-1]))


def fit_copy_weight(copies: Array, codes: Array, rows: Array, chances: Array) -> float:
    """Return how much a training row's label should count for a new row that equals it.

    Each of the `rows` that has copies is predicted from their labels and its held-out `chances`.
    The weight is large where copies agree, and small where they are no better than near rows.
    """
    _, alike, agreeing = np.unique(
        copies * (codes.max() + 1) + codes, return_inverse=True, return_counts=True
    )
    others, agreeing = np.bincount(copies)[copies[rows]] - 1, agreeing[alike[rows]] - 1
    if not others.any():
        return 0.0
    weights = np.geomspace(1 / 256, 64, 15)[:, np.newaxis]
    right = (probability_of(codes[rows], chances) + weights * agreeing) / (1 + weights * others)
    return float(weights[np.argmax(np.log(right).sum(axis=1) - np.log(weights[:, 0]) ** 2 / 8), 0])
