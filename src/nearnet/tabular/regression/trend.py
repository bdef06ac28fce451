"""Carrying a trend on beyond the training range, where networks and neighbours only level off."""

from dataclasses import dataclass

import numpy as np

from nearnet.base.types import Array
from nearnet.tables.encoders.numbers import LARGEST_FEATURE
from nearnet.tabular.dataset import Dataset
from nearnet.tabular.regression.linear import MOST_FEATURES

# In widths of the training range. A value further out is more likely a mistake than a case.
FURTHEST = 4.0

_ROWS_SAMPLED = 4000
_LONG_TAIL = 3.0  # interquartile ranges from the median
_PENALTY = 1e-3  # for each row, on standardised features


@dataclass(frozen=True)
class Trend:
    """The members see features within `low` and `high`, which were the training rows' extremes.

    The part of each feature that is cut off, up to `FURTHEST` times `high - low`, is multiplied
    by its slope `below` or `above`, and added to the answer.
    """

    low: Array
    high: Array
    below: Array
    above: Array

    def __post_init__(self) -> None:
        if len({one.shape for one in (self.low, self.high, self.below, self.above)}) > 1:
            raise ValueError("the parts of the trend do not fit together")

    def within(self, features: Array) -> Array:
        return np.asarray(np.minimum(np.maximum(features, self.low), self.high))

    def beyond(self, features: Array, within: Array) -> Array:
        """Return what is added to each row's answer."""
        added = np.zeros(len(features))
        if len(rows := np.flatnonzero((features != within).any(axis=1))):
            most = FURTHEST * (self.high.astype(np.float64) - self.low)
            excess = (features[rows].astype(np.float64) - within[rows]).clip(-most, most)
            added[rows] = (excess * np.where(excess > 0, self.above, self.below)).sum(axis=1)
        return added


def fit_trend(dataset: Dataset, columns: Array, features: Array, means: Array) -> Trend:
    """Fit a line to the model's `means` on each side of the median of some numeric `columns`.

    A column has a trend if its two slopes are alike. If its effect is over half of the means'
    standard deviation, they need only have the same sign.
    """
    width = features.shape[1]
    high = np.full(width, LARGEST_FEATURE, np.float32)
    low = -high
    low[columns] = dataset.features.min(axis=0)[columns]
    high[columns] = dataset.features.max(axis=0)[columns]
    below, above = np.zeros((2, width))
    if len(columns):
        step = -(-len(means) // _ROWS_SAMPLED)
        x = features[::step, : min(width - dataset.ranked, MOST_FEATURES)].astype(np.float64)
        upper = x[:, columns].clip(0)
        x[:, columns] -= upper
        x = np.hstack([x, upper])
        x -= x.mean(axis=0)
        products = x.T @ x
        products += np.diag(_PENALTY * products.diagonal() + 1e-6)
        slopes = np.linalg.solve(products, x.T @ means[::step])
        lower, upper = slopes[columns], slopes[-len(columns) :]
        # Beyond the end of a long tail lie outliers, unless the column nearly decides the target.
        unit = abs(means).max() or 1.0  # so that no square overflows
        is_short = np.maximum(-low, high)[columns] <= _LONG_TAIL
        effects = abs(upper) * features[::step, columns].std(axis=0)
        is_main = effects > np.std(means / unit) * unit / 2
        ratios = np.divide(upper, lower, out=np.zeros(len(lower)), where=lower != 0)
        agree = np.where(is_main, ratios > 0, is_short & (ratios > 1 / 2) & (ratios < 2))
        below[columns], above[columns] = lower * agree, upper * agree
    return Trend(low, high, below, above)
