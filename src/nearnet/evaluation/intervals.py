"""95% intervals for scores, from each row's influence: how far it moves the score.

Rows that share a group are not independent, so their influences are added before they are squared
(the cluster-robust standard error).
"""

from math import exp, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array

Interval = tuple[float, float]

_Z = NormalDist().inv_cdf(0.975)


class Headline(NamedTuple):
    """The one figure by which two sets of scores are compared."""

    name: str
    value: float
    interval: Interval
    higher_is_better: bool

    def clearly_worse_than(self, other: "Headline") -> bool:
        lower, higher = (self, other) if self.higher_is_better else (other, self)
        return lower.interval[1] < higher.interval[0]


class ScoredRows(NamedTuple):
    """The rows that were scored: their weights, which add up to 1, and their groups from 0.

    They may be a sample: only this `share` of the rows behind a score, whose error is then smaller.
    """

    weights: Array
    groups: Array | None
    share: float

    @classmethod
    def of(
        cls, rows: int, weights: Array | None, groups: Array | None, total: int | None = None
    ) -> "ScoredRows":
        weights = np.ones(rows) if weights is None else np.asarray(weights, np.float64)
        groups = None if groups is None else np.unique(groups, return_inverse=True)[1]
        return cls(weights / weights.sum(), groups, rows / (total or rows))

    def error(self, influences: Array) -> float:
        """Return the standard error of a score, to which row i adds weights[i] * influences[i]."""
        sums = self._by_group(self.weights * influences)
        return sqrt(self.share * (sums @ sums))

    def proportion_interval(
        self, share: float, influences: Array, most: float = np.inf
    ) -> Interval:
        """Return Wilson's interval, for as many independent rows as would give the same error.

        A share of 0 or 1 has no variance, so it counts the groups as its rows, up to `most`.
        """
        rows, sizes = 1 / (self.weights @ self.weights), self._by_group(self.weights)
        if len(sizes) == 1 or share in (0, 1):
            return wilson(share, min(most, 1 / (sizes @ sizes) / self.share))
        variance = max(self.error(influences) ** 2, 1e-300)
        return wilson(share, min(rows / self.share, share * (1 - share) / variance))

    def mean_interval(self, mean: float, influences: Array) -> Interval:
        """Return the interval for a mean of losses. These are skewed, so it reaches further up."""
        factor = exp(min(_Z * self.error(influences) / mean, 50)) if mean > 0 else 1
        return mean / factor, mean * factor

    def _by_group(self, values: Array) -> Array:
        return values if self.groups is None else np.bincount(self.groups, values)


def wilson(share: float, rows: float) -> Interval:
    """Return the interval for a share that was measured on so many independent rows.

    >>> np.round(wilson(0.9, 100), 3)
    array([0.826, 0.945])
    """
    pull = _Z**2 / rows
    centre = (share + pull / 2) / (1 + pull)
    margin = sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return float(min(share, max(0, centre - margin))), float(max(share, min(1, centre + margin)))
