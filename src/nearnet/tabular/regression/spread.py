"""Prediction intervals: how large an error to expect for a row, and how errors scatter around that.

This is split conformal prediction with normalised residuals. Small networks learn the size of the
blend's held-out errors. Each error over its expected size, from the network that did not learn
from it, is a conformity score, and the scores' quantiles say how far an interval must reach.
"""

from dataclasses import dataclass, replace
from math import ceil, floor

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.state import cached
from nearnet.base.types import Array
from nearnet.kernels.runtime.threads import parallel_map
from nearnet.tabular.dataset import Dataset
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.networks.inference import Bag
from nearnet.tabular.networks.network import Network, smooth_clip
from nearnet.tabular.networks.plans import Plan
from nearnet.tabular.networks.training import train_network
from nearnet.tabular.tasks.regression import Regression

_FEWEST_TO_LEARN = 100  # rows
_MOST_SCORES = 4000
_OFTEN_LOWEST, _FAR_BELOW = 0.1, -1e6


@dataclass(frozen=True)
class Spread:
    """The expected size of a row's error, and the sorted `scores`: signed errors over that size.

    The size is `exp(np.interp(mean, means, log_sizes) + z)`, where z is the average output of any
    `networks`. They take `smooth_clip` of the features, with the standardised mean as one more.
    """

    means: Array
    log_sizes: Array
    networks: tuple[Network, ...]
    scores: Array

    def __post_init__(self) -> None:
        if self.means.shape != self.log_sizes.shape or not self.means.size * self.scores.size:
            raise ValueError("the parts of the intervals do not fit together")

    def sizes(self, task: Regression, features: Array, means: Array, threads: int = 1) -> Array:
        logs = np.interp(means, self.means, self.log_sizes)
        if self.networks:
            logs += self._bag.outputs(_with_means(task, features, means), threads)[:, 0].clip(-5, 5)
        return np.asarray(np.exp(logs))

    @cached
    def _bag(self) -> Bag:
        return Bag(self.networks)

    def quantiles(self, coverage: float) -> Array:
        """Return the scores below and above which equal shares of new rows are to fall."""
        if not 0 < coverage < 1:
            raise NearnetError(f"`coverage=` must lie between 0 and 1, such as 0.9, not {coverage}")
        count, tail = len(self.scores), (1 - coverage) / 2
        # A new score is equally likely to fall in any of the count + 1 gaps.
        ranks = np.array([floor((count + 1) * tail + 1e-9), ceil((count + 1) * (1 - tail) - 1e-9)])
        ends = self.scores[ranks.clip(1, count) - 1]
        if ranks[0] < 1:
            # Too few rows to say: go on beyond the extremes, as an exponential tail would.
            ends = ends + np.array([-1, 1]) * np.log(1 / ((count + 1) * tail))
        return np.array([min(ends[0], 0), max(ends[1], 0)])


def fit_spread(
    unseen: Dataset,
    means: Array,
    gain: float,
    deadline: Deadline,
    random: np.random.Generator,
    threads: int,
) -> tuple[Spread, Array]:
    """Learn from the errors of held-out `means`. Also return those rows' sizes, cross-fitted.

    Outside fold 0 the means come from one network. The whole bag errs less, by the share `gain`.
    """
    task, errors = unseen.task, (unseen.targets - means) * np.where(unseen.folds, 1 - gain, 1)
    assert isinstance(task, Regression)
    magnitudes = np.maximum(abs(errors), max(abs(errors).mean() / 100, task.deviation * 1e-9))
    knots, log_sizes = _sizes_by_mean(means, magnitudes)
    sizes, halves = np.exp(np.interp(means, knots, log_sizes)), unseen.folds % 2
    networks: tuple[Network, ...] = ()
    if np.bincount(halves, minlength=2).min() >= _FEWEST_TO_LEARN / 2:
        ratios = unseen._replace(
            task=replace(task, mean=1.0, deviation=1.0, link="log"),
            ranked=0,
            features=_with_means(task, unseen.features, means),
            targets=np.minimum(magnitudes / sizes, 10),
            folds=halves,
        )
        clipped, seeds = smooth_clip(ratios.features), random.integers(2**32, size=2)
        batch = int(np.clip(len(means) // 32, 16, 128))
        plan = Plan((32, 32), 0, batch, epochs=25, rate=0.1, decay=0.1, scale_decay=0.4)

        def train(half: int) -> Network:
            return train_network(
                ratios,
                clipped,
                half,
                plan,
                seed=seeds[half],
                deadline=deadline.part(0.5),
                threads=1,
                advance=lambda _: None,
            ).checkpoint

        networks = tuple(parallel_map(train, range(2), threads))
        for half, network in enumerate(networks):
            logs = Bag([network]).outputs(ratios.features[halves == half])[:, 0]
            sizes[halves == half] *= np.exp(logs.clip(-5, 5))
    scores = _sorted_scores(errors / sizes, unseen.weights)
    if (unseen.targets[means >= np.quantile(means, 0.8)] == task.low).mean() > _OFTEN_LOWEST:
        # Even the highest predictions often turn out to be the least value, such as no claim. So
        # every interval starts there, and with the scores as an upper half, all misses lie above.
        scores = np.concatenate([np.full(len(scores), min(_FAR_BELOW, scores[0])), scores])
    return Spread(knots, log_sizes, networks, scores), sizes


def _with_means(task: Regression, features: Array, means: Array) -> Array:
    standardised = task.standardised(means).clip(-1e6, 1e6)
    return np.concatenate([features, standardised[:, np.newaxis]], axis=1, dtype=np.float32)


def _sizes_by_mean(means: Array, magnitudes: Array) -> tuple[Array, Array]:
    """Sort the rows into a few bins by their mean, and return each bin's mean and log error."""
    count = int(np.clip(len(means) ** 0.5 / 5, 1, 12))
    edges = np.unique(np.quantile(means, np.arange(1, count) / count))
    bins = np.unique(np.searchsorted(edges, means), return_inverse=True)[1]
    rows = np.bincount(bins)
    return np.bincount(bins, means / rows[bins]), np.log(np.bincount(bins, magnitudes / rows[bins]))


def _sorted_scores(scores: Array, weights: Array | None) -> Array:
    """Return the scores in order, or evenly spaced quantiles if they are many or weighted."""
    count = min(len(scores), _MOST_SCORES)
    shares = (np.arange(count) + 0.5) / count
    return np.asarray(np.quantile(scores, shares, method="inverted_cdf", weights=weights))
