"""Learning a linear map under which a row's neighbours tend to share its target.

This is neighbourhood components analysis (NCA): each row picks another with a probability that
falls as e ** -distance, and gradient steps raise the probability that their targets agree.
"""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from nearnet.base.types import Array
from nearnet.kernels.ops.matmul import matmul
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.tasks.task import Task

MOST_AXES = 128

_WEIGHT_RATE, _MATRIX_RATE = 0.22, 0.12
# A row whose pick is less likely than this to be right is probably mislabelled, and pulls less.
_NOISE_FLOOR = 0.05


def starting_axes(rows: Array) -> Array:
    """Return the features themselves or, if there are many, their leading principal axes."""
    if rows.shape[1] <= MOST_AXES:
        return np.eye(rows.shape[1], dtype=np.float32)
    sample = rows[:2000]
    axes = randomized_svd(sample - sample.mean(axis=0), MOST_AXES, n_iter=2, random_state=0)[2]
    return np.ascontiguousarray(axes.T, np.float32)


def learn_map(
    rows: Array,
    targets: Array,
    units: Array,
    *,
    task: Task,
    sources: Array,
    axes: Array,
    steps: int,
    deadline: Deadline,
    random: np.random.Generator,
) -> Array:
    """Return a matrix like `axes`, for float32 rows. Rows of equal `units` never pair up.

    The map is a weight for each source column, times a full matrix. The weights are learned as
    logarithms, so that in a few steps a column can come to count for far more than another.
    """
    sample = matmul(rows[:200], axes)
    typical = np.median(_distances(sample[:50], sample).std(axis=1))
    logs = np.full(rows.shape[1], np.log(3 / max(typical, 0.01)), np.float32)
    axes, weight_moments, matrix_moments = axes.copy(), _Moments(), _Moments()
    candidates = min(len(rows), int(np.clip(len(rows) / 4, 512, 2048)))
    pickers = 128 if len(rows) < 1000 else 256
    for step in range(steps):
        if not deadline.left:
            break
        batch = random.choice(len(rows), candidates, replace=False)
        weighted = rows[batch] * np.exp(logs)
        similarities = task.similarities(targets[batch[:pickers]], targets[batch])
        by_point = _gradient(matmul(weighted, axes), similarities, units[batch])
        by_map = matmul(weighted.T, by_point)
        by_log = np.bincount(sources, (by_map * axes).sum(axis=1))[sources]
        rate = min(1, 2 * (1 - step / steps))
        mean, size = weight_moments.update(by_log, by_log**2)
        logs -= rate * _WEIGHT_RATE * mean / (size + 0.3 * np.sqrt(np.mean(size**2)))
        mean, size = matrix_moments.update(by_map, np.mean(by_map**2))
        axes -= rate * _MATRIX_RATE / len(axes) ** 0.5 * mean / size
    return np.asarray(np.exp(logs)[:, np.newaxis] * axes)


def _distances(queries: Array, points: Array) -> Array:
    lengths = np.einsum("ij,ij->i", points, points)
    squares = matmul(-2 * queries, points.T, bias=lengths)
    squares += lengths[: len(queries), np.newaxis]
    return np.sqrt(np.maximum(squares, 0.01, out=squares), out=squares)


def _gradient(points: Array, similarities: Array, units: Array) -> Array:
    """Return the gradient for the points of -log(probability of a right pick), summed.

    The first rows pick. `similarities` says for each of them how right each pick would be.
    """
    pickers = len(similarities)
    queries = points[:pickers]
    distances = _distances(queries, points)
    np.putmask(distances, units[:pickers, np.newaxis] == units, 1e9)
    picks = distances.min(axis=1, keepdims=True) - distances
    np.exp(np.maximum(picks, -30, out=picks), out=picks)
    totals = picks.sum(axis=1, keepdims=True)
    pulls = picks * similarities
    right = pulls.sum(axis=1, keepdims=True) / totals
    pulls -= np.multiply(picks, right, out=picks)
    pulls /= np.multiply(distances, totals * (right + _NOISE_FLOOR), out=distances)
    gradient = pulls.sum(axis=0)[:, np.newaxis] * points - matmul(pulls.T, queries)
    gradient[:pickers] += pulls.sum(axis=1, keepdims=True) * queries - matmul(pulls, points)
    return np.asarray(gradient)


class _Moments:
    """Running means of a gradient and of its square, as in Adam."""

    def __init__(self) -> None:
        self.mean: Array | float = 0.0
        self.square: Array | float = 0.0
        self.steps = 0

    def update(self, gradient: Array, square: Array) -> tuple[Array, Array]:
        self.mean = 0.7 * self.mean + 0.3 * gradient
        self.square, self.steps = 0.9 * self.square + 0.1 * square, self.steps + 1
        return self.mean, np.sqrt(self.square / (1 - 0.9**self.steps)) + 1e-6
