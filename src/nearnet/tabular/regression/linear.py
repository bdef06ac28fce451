"""The linear member: ridge regression, which wins where rows are few or columns move together."""

from dataclasses import dataclass, replace

import numpy as np

from nearnet.base.types import Array
from nearnet.evaluation.splits import FOLDS
from nearnet.kernels.ops.matmul import matmul
from nearnet.tabular.dataset import Dataset
from nearnet.tabular.tasks.regression import Regression

MOST_FEATURES = 1000

_CELLS_LEARNED_FROM = 2**22
_PENALTIES = np.geomspace(1e-7, 1e3, 21)
_TAIL = 2.5  # interquartile ranges
_LEAST_SHARE = 0.02  # of the mean, added to a target so that it has a logarithm


@dataclass(frozen=True)
class Linear:
    """Answers `task.from_outputs(features.clip(low, high) @ weights + bias)`, in float64.

    `weights` is one column. The limits keep a wild value from giving a wild answer.
    """

    task: Regression
    low: Array
    high: Array
    weights: Array
    bias: float

    def __post_init__(self) -> None:
        if not (*self.low.shape, 1) == (*self.high.shape, 1) == self.weights.shape:
            raise ValueError("the parts of the linear model do not fit together")

    def answers(self, features: Array, threads: int) -> Array:
        values = np.minimum(np.maximum(features, self.low), self.high, dtype=np.float64)
        return self.task.from_outputs(matmul(values, self.weights) + self.bias)

    def describe(self) -> str:
        return f"a {'log-' * (self.task.link == 'log')}linear model"


def fit_linear(
    dataset: Dataset, rows: Array, random: np.random.Generator
) -> list[tuple[Linear, Array]]:
    """Return a member for each link that suits, with its answers for the held-out `rows`."""
    task, width = dataset.task, dataset.features.shape[1]
    assert isinstance(task, Regression)
    if not 0 < width <= MOST_FEATURES:
        return []
    sample = dataset.take(random.permutation(len(dataset.targets))[: _CELLS_LEARNED_FROM // width])
    tasks = [replace(task, link="identity")]
    if task.low >= 0 and task.mean > 0:
        tasks.append(replace(task, link="log"))
    return [_fit(one, sample, dataset.take(rows)) for one in tasks]


def _fit(task: Regression, sample: Dataset, unseen: Dataset) -> tuple[Linear, Array]:
    low, high = sample.features.min(axis=0), sample.features.max(axis=0)
    if task.link == "log":
        # Under the exponential, a value far out in a long tail would give a wild answer.
        low, high = np.maximum(low, -_TAIL), np.minimum(high, _TAIL)
    x = sample.features.clip(low, high).astype(np.float64)
    y, weights = task.network_targets(sample.targets), sample.weights
    weights = np.ones(len(y)) if weights is None else weights
    centre = np.average(x, axis=0, weights=weights)
    x = np.column_stack([x - centre, np.ones(len(x))])
    y = np.log(y + _LEAST_SHARE) if task.link == "log" else y

    folds = sample.folds % FOLDS
    in_folds = (folds == fold for fold in range(FOLDS))
    parts = [_moments(x[own], y[own], weights[own]) for own in in_folds]
    whole = np.sum(parts, axis=0)
    by_fold = np.stack([_ridges(whole - part) for part in parts])
    outputs = np.empty((len(y), len(_PENALTIES)))
    for fold, solutions in enumerate(by_fold):
        outputs[folds == fold] = x[folds == fold] @ solutions
    best = np.argmin(weights @ (outputs - y[:, np.newaxis]) ** 2)
    # Duan's smearing: the exponential of a mean logarithm is too low, by a factor that is measured.
    shift = 0.0
    if task.link == "log":
        shift = np.log(weights.sum() / (weights @ np.exp(outputs[:, best].clip(-12, 12))))

    def member(solution: Array) -> Linear:
        bias = float(solution[-1] + shift - centre @ solution[:-1])
        return Linear(task, low, high, solution[:-1, np.newaxis].copy(), bias)

    answers = np.empty((len(unseen.targets), 1))
    for fold, solutions in enumerate(by_fold):
        if (own := unseen.folds % FOLDS == fold).any():
            answers[own] = member(solutions[:, best]).answers(unseen.features[own], 1)
    return member(_ridges(whole)[:, best]), answers


def _moments(x: Array, y: Array, weights: Array) -> Array:
    """Return the weighted sums of x times x, and in a last column of x times y."""
    return np.asarray((x.T * weights) @ np.column_stack([x, y]))


def _ridges(moments: Array) -> Array:
    """Return a column of coefficients for each penalty. The last, the intercept, has no penalty."""
    count = max(moments[-1, -2], 1e-12)
    means = moments[-1] / count
    centred = moments[:-1] - count * np.outer(means[:-2], means)
    variances, axes = np.linalg.eigh(centred[:, :-2])
    along = (axes.T @ centred[:, -1])[:, np.newaxis]
    slopes = axes @ (along / (variances.clip(0)[:, np.newaxis] + _PENALTIES))
    return np.vstack([slopes, means[-1] - means[:-2] @ slopes])
