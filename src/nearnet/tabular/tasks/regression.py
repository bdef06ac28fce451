"""Predicting a number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

import numpy as np

from nearnet import nn
from nearnet.base.types import Array
from nearnet.kernels.runtime.steps import Run, at_once
from nearnet.neighbors.shards import Shards
from nearnet.neighbors.vote.averaging import averages
from nearnet.neighbors.vote.counts import NeighborCounts
from nearnet.nn.losses import Loss
from nearnet.tables.schema.columns import Column
from nearnet.tabular.neighbors.member import Rows
from nearnet.tabular.tasks.task import Calibration, Task, exact_matches
from nearnet.tabular.tasks.tweedie import Tweedie

LARGEST_LOG = 12.0  # under the log link, outputs are kept within this of 0

_STRATA = 10
_SKEWED = 0.7
_WIDE = 0.6  # a standard deviation over the mean, from which errors are taken to grow with targets
# The shares are pulled towards equal ones, as if by so many rows on which they were best.
_SHARE_PRIOR = 2.0


@dataclass(frozen=True)
class Affine:
    """The calibration of numbers: `factor * mixed + offset`, so that totals come out right."""

    factor: float
    offset: float

    def apply(self, mixed: Array) -> Array:
        return self.factor * mixed + self.offset

    def finish(self, answers: Array) -> Array:
        return answers


@dataclass(frozen=True)
class Regression(Task):
    """Targets are numbers, read as `column` says, and an answer is their mean.

    `mean` and `deviation` describe the training targets. A network's output z stands for
    `mean + deviation * z` under the identity `link`, and for `mean * exp(z)` under the log link.
    No prediction is under `low` or over `high`.
    """

    column: Column
    mean: float = 0.0
    deviation: float = 1.0
    link: Literal["identity", "log"] = "identity"
    low: float = -np.inf
    high: float = np.inf

    name: ClassVar[str] = "regression"

    def __post_init__(self) -> None:
        if not (self.low < self.high and 0 < self.deviation < np.inf and abs(self.mean) < np.inf):
            raise ValueError("the target has no scale")

    def fitted_to(self, targets: Array, weights: Array | None = None) -> Self:
        """Return the task with the scale, link and bounds that suit these targets."""
        unit = abs(targets).max() or 1.0  # so that no square overflows
        mean = np.average(targets / unit, weights=weights)
        gaps = targets / unit - mean
        deviation = np.sqrt(np.average(gaps**2, weights=weights)) or 1.0
        skewness = np.average((gaps / deviation) ** 3, weights=weights)
        # A long tail that begins far from 0 suggests effects that add up, and do not multiply.
        is_skewed = targets.min() >= 0 and skewness > _SKEWED and deviation > mean / 4
        low, high = _bounds(targets)
        return replace(
            self,
            mean=float(mean * unit),
            deviation=float(deviation * unit),
            link="log" if is_skewed and deviation > _WIDE * mean else "identity",
            low=max(low, 0.0) if is_skewed else low,
            high=high,
        )

    @property
    def outputs(self) -> int:
        return 1

    def accepts(self, calibration: Calibration, rows: Rows | Shards | None) -> bool:
        if isinstance(rows, Rows):
            return isinstance(calibration, Affine) and rows.targets.dtype == np.float64
        return isinstance(calibration, Affine) and (rows is None or rows.classes == 0)

    def standardised(self, values: Array) -> Array:
        return (values - self.mean) / self.deviation

    def as_matrix(self, targets: Array) -> Array:
        return self.standardised(targets).clip(-4, 4)[:, np.newaxis]

    def strata(self, targets: Array) -> Array:
        edges = np.quantile(targets, np.arange(1, _STRATA) / _STRATA, method="lower")
        return np.searchsorted(np.unique(edges), targets)

    def similarities(self, targets: Array, others: Array) -> Array:
        """Compare ranks, which no outlier or skew can distort."""
        ordered = np.sort(others)
        one, other = (
            (ordered.searchsorted(own) + ordered.searchsorted(own, "right")).astype(np.float32)
            for own in (targets, others)
        )
        gaps = abs(one[:, np.newaxis] - other)
        return np.asarray(np.exp(gaps * np.float32(-8.0 / len(others)), out=gaps))

    def vote(self, neighbors: NeighborCounts, k: int, power: float, run: Run = at_once) -> Array:
        return averages(neighbors, np.array([k]), power, run)[:, 0]

    def scores_by_k(
        self, neighbors: NeighborCounts, targets: Array, ks: Array, power: float
    ) -> Array:
        gaps = averages(neighbors, ks, power)[:, :, 0] - targets[:, np.newaxis]
        return np.asarray(1 - (gaps / self.deviation) ** 2)

    def duplicate_totals(self, neighbors: NeighborCounts) -> tuple[Array, Array]:
        queries, entries, weights = exact_matches(neighbors)
        totals, sizes = np.zeros((2, len(neighbors.starts) - 1))
        totals[queries], sizes[queries] = neighbors.sums.totals()[entries, 0], weights
        return totals[:, np.newaxis], sizes

    def loss(self, targets: Array, smoothing: float) -> Loss:
        return Tweedie() if self.link == "log" else nn.SquaredError()

    def network_targets(self, targets: Array) -> Array:
        return targets / self.mean if self.link == "log" else self.standardised(targets)

    def from_outputs(self, outputs: Array) -> Array:
        outputs = outputs.astype(np.float64)
        if self.link == "log":
            return np.asarray(self.mean * np.exp(outputs.clip(-LARGEST_LOG, LARGEST_LOG)))
        return self.mean + self.deviation * outputs

    def checkpoint_errors(self, targets: Array, outputs: Array) -> Array:
        if self.link == "identity":
            return self.squared_errors(targets, self.from_outputs(outputs))
        # The Tweedie deviance, since a few large targets would decide the squared error.
        roots = np.sqrt(self.from_outputs(outputs)[:, 0] / self.mean)
        return np.asarray((roots - np.sqrt(targets / self.mean)) ** 2 / roots)

    def fit_output_scale(self, outputs: Array, targets: Array, weights: Array | None) -> float:
        return 1.0

    def fit_blend(
        self, members: Sequence[Array], targets: Array, weights: Array | None, prior: Array
    ) -> tuple[Array, Affine]:
        """Minimise the squared error, with shares that are not negative and add up to 1.

        The `prior` is one more member, so that a target which is mostly noise is shrunk to it.
        """
        from scipy.optimize import nnls

        members = [*members, np.broadcast_to(prior, members[0].shape)]
        errors = (np.hstack(members) - targets[:, np.newaxis]) / self.deviation
        weights = np.ones(len(targets)) if weights is None else weights
        # A few outliers must not decide the shares, so each counts as at most a large usual one.
        sizes = np.sqrt((errors**2).mean(axis=1))
        largest = max(np.quantile(sizes, 0.99), 1e-12)
        scaled = errors * (np.sqrt(weights) / np.maximum(sizes, largest))[:, np.newaxis]
        typical, count = np.sqrt((scaled**2).mean(axis=0)).min() + 1e-9, len(members)
        # The last line, which is far the heaviest, asks for a sum of 1.
        matrix = np.vstack([scaled / typical, _SHARE_PRIOR**0.5 * np.eye(count), [[1e4] * count]])
        shares = nnls(matrix, np.append(np.zeros(len(matrix) - 1), 1e4))[0]
        shares /= shares.sum()
        excess = float(np.average(errors @ shares, weights=weights)) * self.deviation
        shares, constant = shares[:-1] + 1e-9, float(shares[-1] * prior[0])
        if self.link == "identity":
            return shares, Affine(1.0, constant - excess)
        # A correction by an offset would swamp the small targets. The prior is worth one row.
        mean = np.average(targets, weights=weights) + self.mean / len(targets)
        factor = float(np.clip(mean / max(mean + excess, mean / 2), 0.5, 2))
        return shares, Affine(factor, factor * constant)

    def prior(self, targets: Array, weights: Array | None) -> Array:
        return np.array([self.mean])

    def fit_duplicate_weight(
        self, duplicates: Array, targets: Array, rows: Array, answers: Array
    ) -> float:
        values, own = self.standardised(targets), duplicates[rows]
        others, totals = np.bincount(duplicates)[own] - 1, np.bincount(duplicates, values)[own]
        if not (has := others > 0).any():
            return 0.0
        others, truth, means = others[has], values[rows][has], self.standardised(answers[has, 0])
        weights = np.geomspace(1 / 256, 64, 15)[:, np.newaxis]
        guesses = (means + weights * (totals[has] - truth)) / (1 + weights * others)
        losses = len(truth) / 2 * np.log(((guesses - truth) ** 2).mean(axis=1) + 1e-12)
        return float(weights[np.argmin(losses + np.log(weights[:, 0]) ** 2 / 8), 0])

    def decide(self, answers: Array) -> Array:
        return answers[:, 0].copy()

    def values(self, targets: Array) -> Array:
        return targets

    def squared_errors(self, targets: Array, answers: Array) -> Array:
        return np.asarray(((answers[:, 0] - targets) / self.deviation) ** 2)

    def row_losses(self, targets: Array, answers: Array) -> Array:
        return np.asarray((answers[:, 0] - targets) ** 2)

    def row_scores(self, targets: Array, answers: Array) -> Array:
        return 1 - self.squared_errors(targets, answers)


def _bounds(targets: Array) -> tuple[float, float]:
    """Return the limits that the targets seem unable to pass, or infinities.

    Values pile up at a limit, or come close to a natural one: 0, and for shares 1 or 100.
    """
    least, most = float(targets.min()), float(targets.max())
    pile, near = max(5, len(targets) / 50), most / 20 - least / 20
    if least == most:
        return -np.inf, np.inf
    low = least if (targets == least).sum() >= pile else 0.0 if 0 <= least < near else -np.inf
    ceilings = [top for top in (1.0, 100.0) if least >= 0 and 0 <= top - most < near]
    return low, most if (targets == most).sum() >= pile else min(ceilings, default=np.inf)
