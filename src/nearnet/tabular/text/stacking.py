"""Weighing the sparse members against one another, by their scores for held-out rows."""

import numpy as np

from nearnet import nn
from nearnet.base.types import Array
from nearnet.tabular.text.problem import Problem

_CELLS_STACKED = 2**17
# A prior pulls the members' weights towards one another, as so many rows would.
_STACKING_PRIOR = 3.0


def stacking_weights(
    terms: Array, others: list[Array], problem: Problem, random: np.random.Generator
) -> Array:
    """Return the weights, none negative, whose sum of the members' scores has the least loss.

    The members are the linear models, given by their `terms`, and then the `others`.
    """
    from scipy.optimize import minimize

    size = max(1500, _CELLS_STACKED // max(8, problem.outputs))
    rows = random.permutation(problem.matrix.rows)[:size]
    members = [*terms[:, :, rows].sum(axis=1), *(one[rows] for one in others)]
    scores, weights = np.stack(members), problem.weights[rows]
    sizes = np.sqrt((scores**2).mean(axis=(1, 2))) + np.float32(1e-6)
    scores /= sizes[:, np.newaxis, np.newaxis]
    truth, lines = problem.targets[rows], np.arange(len(rows))

    def loss(shares: Array) -> tuple[float, Array]:
        mixed = np.einsum("m,mij->ij", shares.astype(np.float32), scores)
        if problem.is_regression:
            errors = mixed - truth[:, np.newaxis].astype(np.float32)
            losses = errors[:, 0] ** 2 / 2
        else:
            errors = nn.softmax(np.hstack([0 * mixed, mixed]) if problem.classes == 2 else mixed)
            losses = -np.log(errors[lines, truth] + 1e-30)
            errors[lines, truth] -= 1
            errors = errors[:, -problem.outputs :]
        gradient = np.einsum("ij,mij->m", errors * weights[:, np.newaxis], scores)
        # The first term keeps the members' weights alike, and the second keeps them finite.
        gaps = shares - shares.mean()
        prior = _STACKING_PRIOR * gaps @ gaps + 0.03 * shares.sum() ** 2
        gradient = gradient + 2 * _STACKING_PRIOR * gaps + 0.06 * shares.sum()
        return (float(losses @ weights) + prior) / len(rows), gradient / len(rows)

    start, bounds = np.full(len(members), 1 / len(members)), [(0, None)] * len(members)
    found = minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 20, "ftol": 1e-5})
    return np.asarray(found.x / sizes, np.float32)
