"""A Gaussian mixture with one shared covariance: which combinations of features are usual.

A row's score is its squared Mahalanobis distance to the nearest mean. The covariance is that of
probabilistic PCA: the leading axes have variances of their own, and all the others share one.
"""

from dataclasses import dataclass

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.ops.matmul import matmul

_MOST_MEANS, _MOST_AXES = 128, 64
# No mean or axis rests on so few rows that it could give one of them away.
_FEWEST_ROWS = 10
_ROWS_PER_MEAN = 30
_SHRINKAGE = 0.05  # of the mean variance, added to each


@dataclass(frozen=True)
class Mixture:
    """Points are whitened by `points * scale + (points @ axes * gains) @ axes.T`.

    `means` are whitened already.
    """

    means: Array
    axes: Array
    gains: Array
    scale: float

    def __post_init__(self) -> None:
        if self.means.ndim != 2 or self.axes.shape != (self.means.shape[1], *self.gains.shape):
            raise ValueError("the parts of the mixture do not fit together")

    @classmethod
    def fit(cls, points: Array, random: np.random.Generator) -> "Mixture":
        """Fit to distinct float32 rows in a random order."""
        means = _k_means(points)
        gaps = points - means[_nearest(points, means)]
        rows, width = gaps.shape
        axes = random.standard_normal((width, max(1, min(width, _MOST_AXES, rows // _FEWEST_ROWS))))
        for _ in range(2):
            axes = np.linalg.qr(matmul(gaps.T, matmul(gaps, axes.astype(np.float32))))[0]
        along = matmul(gaps, axes)
        variances, rotation = np.linalg.eigh(matmul(along.T, along) / rows)
        total = float(np.square(gaps).sum()) / rows
        floor = _SHRINKAGE * total / width + 1e-6
        rest = max(0.0, total - float(variances.sum())) / max(1, width - len(variances))
        scale = (rest + floor) ** -0.5
        gains = ((variances.clip(0) + floor) ** -0.5 - scale).astype(np.float32)
        unwhitened = cls(means, matmul(axes, rotation), gains, scale)
        return cls(unwhitened._whiten(means), unwhitened.axes, gains, scale)

    def scores(self, points: Array) -> Array:
        return np.asarray(np.square(self._gaps(points)).sum(axis=1))

    def feature_scores(self, points: Array) -> Array:
        """Return how far each score would fall if one feature took its likeliest value."""
        growth = (self.gains + self.scale) ** 2 - self.scale**2
        precisions = self.scale**2 + (self.axes**2 * growth).sum(axis=1)
        return np.asarray(self._whiten(self._gaps(points)) ** 2 / precisions)

    def _gaps(self, points: Array) -> Array:
        white = self._whiten(points)
        return np.asarray(white - self.means[_nearest(white, self.means)])

    def _whiten(self, points: Array) -> Array:
        along = matmul(points, self.axes) * self.gains
        return np.asarray(points * self.scale + matmul(along, self.axes.T))


def _k_means(points: Array) -> Array:
    means = points[: int(np.clip(len(points) // _ROWS_PER_MEAN, 1, _MOST_MEANS))]
    for _ in range(4):
        members = np.eye(len(means), dtype=np.float32)[_nearest(points, means)]
        sizes = members.sum(axis=0)
        kept = sizes >= min(_FEWEST_ROWS, sizes.max())
        means = matmul(members.T, points)[kept] / sizes[kept, np.newaxis]
    return means


def _nearest(points: Array, means: Array) -> Array:
    lengths = np.square(means).sum(axis=1)
    return np.asarray(matmul(points, -2 * means.T, bias=lengths).argmin(axis=1))
