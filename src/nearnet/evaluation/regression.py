"""How good predicted numbers are, in the figures that `train`, `evaluate` and the report show."""

from dataclasses import asdict, dataclass
from math import sqrt
from typing import Any

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.evaluation.intervals import Headline, Interval, ScoredRows


@dataclass(frozen=True)
class RegressionTotals:
    """Weighted sums over some rows. Those of a table's parts add up to those of the whole."""

    rows: int
    weight: float
    mean: float
    squared_deviations: float
    squared_errors: float
    absolute_errors: float
    covered: float
    widths: float

    @classmethod
    def of(
        cls,
        truth: Array,
        predicted: Array,
        bounds: Array | None = None,
        weights: Array | None = None,
    ) -> "RegressionTotals":
        weights = np.ones(len(truth)) if weights is None else np.asarray(weights, np.float64)
        weight, errors = float(weights.sum()), np.subtract(predicted, truth, dtype=np.float64)
        mean = float(weights @ truth) / weight if weight else 0.0
        low, high = (predicted, predicted) if bounds is None else bounds.T
        terms = (truth - mean) ** 2, errors**2, abs(errors), (low <= truth) & (truth <= high)
        sums = (float(weights @ term) for term in (*terms, high - low))
        return cls(len(truth), weight, mean, *sums)

    def __add__(self, other: "RegressionTotals") -> "RegressionTotals":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        later = other.weight / weight if weight else 0.0
        return RegressionTotals(
            self.rows + other.rows,
            weight,
            self.mean + gap * later,
            self.squared_deviations + other.squared_deviations + gap**2 * self.weight * later,
            self.squared_errors + other.squared_errors,
            self.absolute_errors + other.absolute_errors,
            self.covered + other.covered,
            self.widths + other.widths,
        )


@dataclass(frozen=True)
class RegressionScores:
    """The figures for one set of rows. The baseline always answers their `mean`.

    R² is None where all the true values are equal. `coverage` is the share of them that lay within
    their prediction intervals, which were made to hold `intended_coverage`.
    """

    rows: int
    rmse: float
    rmse_interval: Interval
    mae: float
    mae_interval: Interval
    r2: float | None
    r2_interval: Interval | None
    mean: float
    baseline_rmse: float
    baseline_mae: float
    coverage: float | None
    intended_coverage: float | None
    mean_width: float | None

    @property
    def headline(self) -> Headline:
        return Headline("RMSE", self.rmse, self.rmse_interval, higher_is_better=False)

    def clearly_worse_than(self, other: "RegressionScores") -> bool:
        return self.headline.clearly_worse_than(other.headline)

    def as_dict(self) -> dict[str, Any]:
        """Return the figures as JSON types, with `rows` named `scored_rows`."""
        figures = asdict(self)
        return {"scored_rows": figures.pop("rows"), **figures}


def score_regression(
    truth: Array,
    predicted: Array,
    *,
    bounds: Array | None = None,
    coverage: float | None = None,
    groups: Array | None = None,
    weights: Array | None = None,
    totals: RegressionTotals | None = None,
) -> RegressionScores:
    """Score predicted numbers, and the `bounds` of shape (rows, 2) that were meant for `coverage`.

    Rows that share a code in `groups` are not independent, which widens the intervals. Where the
    rows are a sample, `totals` are those of the whole table.

    >>> scores = score_regression(np.array([1.0, 2, 6]), np.array([2.0, 2, 4]))
    >>> round(scores.rmse, 3), scores.mae, round(scores.r2, 3)
    (1.291, 1.0, 0.643)
    """
    totals = totals or RegressionTotals.of(truth, predicted, bounds, weights)
    if not len(truth) or not totals.weight:
        raise NearnetError("there are no labelled rows to score")
    sample = ScoredRows.of(len(truth), weights, groups, totals.rows)
    errors, deviations = np.subtract(predicted, truth, dtype=np.float64), truth - totals.mean
    mse, mae = totals.squared_errors / totals.weight, totals.absolute_errors / totals.weight
    variance = totals.squared_deviations / totals.weight
    low, high = sample.mean_interval(mse, errors**2 - mse)
    r2 = r2_interval = None
    if variance > (1e-12 * totals.mean) ** 2:
        unexplained = mse / variance
        influences = (errors**2 - unexplained * deviations**2) / variance
        least, most = sample.mean_interval(unexplained, influences)
        r2, r2_interval = 1 - unexplained, (1 - most, 1 - least)
    return RegressionScores(
        rows=totals.rows,
        rmse=sqrt(mse),
        rmse_interval=(sqrt(low), sqrt(high)),
        mae=mae,
        mae_interval=sample.mean_interval(mae, abs(errors) - mae),
        r2=r2,
        r2_interval=r2_interval,
        mean=totals.mean,
        baseline_rmse=sqrt(variance),
        baseline_mae=float(sample.weights @ abs(deviations)),
        coverage=None if bounds is None else totals.covered / totals.weight,
        intended_coverage=None if bounds is None else coverage,
        mean_width=None if bounds is None else totals.widths / totals.weight,
    )
