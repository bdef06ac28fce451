"""The accuracy or the error at every k, from one search for each set of rows."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from nearnet.base.errors import NearnetError, NearnetWarning
from nearnet.base.labels import check_labels, find_labels
from nearnet.base.types import Array, Data
from nearnet.evaluation.plots import Destination, against_k
from nearnet.neighbors.classifier import BaseClassifier, KNeighborsClassifier
from nearnet.neighbors.held_out import Counted, LeaveOut, count_neighbors
from nearnet.neighbors.regressor import KNeighborsRegressor
from nearnet.neighbors.rows.segment import repeats_of
from nearnet.neighbors.supervised import VotingEstimator
from nearnet.neighbors.vote.averaging import averages
from nearnet.neighbors.vote.voting import winners
from nearnet.neighbors.vote.weighting import Weights

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_LARGEST_K = 50


@dataclass(frozen=True)
class Curve:
    """Accuracies or root mean squared errors, one for each `k`.

    `test` is None if there were no test rows.
    """

    k: Array
    train: Array
    leave_one_out: Array
    test: Array | None
    measure: Literal["accuracy", "rmse"] = "accuracy"

    @property
    def best_k(self) -> int:
        """The smallest k with the best leave-one-out figure. The test rows have no say."""
        sign = 1 if self.measure == "accuracy" else -1
        scores = np.nan_to_num(sign * self.leave_one_out, nan=-np.inf)
        return int(self.k[scores == scores.max()].min())

    def plot(self, path: Destination = None) -> "Figure":
        """Draw the curves, mark the best k, and save the picture if there is a `path`."""
        curves = {"training": self.train, "leave-one-out": self.leave_one_out, "test": self.test}
        measure = "accuracy" if self.measure == "accuracy" else "root mean squared error"
        return against_k(measure, self.k, curves, self.best_k, path)


def sweep_k(
    X_train: Data,
    y_train: Data,
    X_test: Data | None = None,
    y_test: Data | None = None,
    k: Iterable[int] | int | None = None,
    *,
    task: Literal["classification", "regression"] | None = None,
    groups: Data | None = None,
    sample_weight: Data | None = None,
    **parameters: Any,
) -> Curve:
    """Score `KNeighborsClassifier(**parameters)`, or the regressor, at each `k`.

    By default k runs from 1 to 50, as far as there are rows. A training row is left out with its
    duplicates or, given `groups`, with a fold that holds its group. Where k is the number of rows,
    none can be left out, and that figure is NaN. Unless `task` says otherwise, floats are amounts
    if they are not whole, or hardly repeat and leave gaps.

    >>> curve = sweep_k([[0], [1], [2], [7], [8], [9]], list("aaabbb"), k=[1, 3, 5])
    >>> curve.leave_one_out, curve.best_k
    (array([1., 1., 0.]), 1)
    """
    if (X_test is None) != (y_test is None):
        raise NearnetError("give both X_test and y_test, or neither")
    if task not in (None, "classification", "regression"):
        raise NearnetError(f'task must be "classification" or "regression", not {task!r}')
    is_regression = _looks_numeric(y_train) if task is None else task == "regression"
    kind = KNeighborsRegressor if is_regression else KNeighborsClassifier
    model = kind(**parameters).fit(X_train, y_train, sample_weight)
    store, segment = model._store, model._store.whole()
    leave_out = LeaveOut(segment, groups, model.n_jobs)
    asked = check_ks(k, leave_out.most)
    ks, order = np.unique(asked, return_inverse=True)
    available = store.count if segment.weights is None else repeats_of(segment.weights).sum()
    store.check_k(ks[-1], segment.rows, available)

    def figures(score: "Score") -> Array:
        return (np.sqrt(score.means()) if is_regression else score.means())[order]

    targets = store.live("targets")
    train = Score(model, model.weights, ks, targets, segment.weights)
    left_out = Score(model, model.weights, ks, targets, segment.weights, leave_out.most)
    leave_out.count(ks[-1], left_out.add, train.add)
    tested = None
    if X_test is not None:
        queries = model._check_queries(X_test)
        test = Score(model, model.weights, ks, _test_targets(model, y_test, queries.shape[0]))  # type: ignore[union-attr]
        count_neighbors(segment, queries, ks[-1], model.n_jobs, test.add)
        tested = figures(test)
    measure: Any = "rmse" if is_regression else "accuracy"
    return Curve(asked, figures(train), figures(left_out), tested, measure)


def _looks_numeric(y: Data) -> bool:
    values = np.asarray(y)
    if values.dtype.kind not in "iuf":
        return False
    distinct = np.unique(values)
    if (distinct != distinct.round()).any():
        return True
    # Classes that are numbered either repeat or leave few gaps.
    hardly_repeat = len(distinct) > max(20, values.size / 5)
    has_gaps = hardly_repeat and float(distinct[-1]) - float(distinct[0]) > 1.2 * len(distinct)
    if has_gaps and values.dtype.kind != "f":
        warnings.warn(
            f"taking the {len(distinct):,} different integers of y_train as classes; for amounts, "
            'give `task="regression"`',
            NearnetWarning,
            stacklevel=3,
        )
    return has_gaps and values.dtype.kind == "f"


def check_ks(k: Iterable[int] | int | None, most: int) -> Array:
    """List the values of k to try. A single number means every k up to it."""
    k = max(1, min(DEFAULT_LARGEST_K, most)) if k is None else k
    ks = np.array(list(k if isinstance(k, Iterable) else range(1, k + 1)))
    if not len(ks) or ks.dtype.kind not in "iu" or ks.ndim != 1 or ks.min() < 1:
        raise NearnetError("k must be one or more whole numbers, each at least 1")
    return ks.astype(np.int64)


def _test_targets(model: VotingEstimator, y: Data, row_count: int) -> Array:
    """Give test labels the model's codes, or -1 for a class that it never saw."""
    if not isinstance(model, BaseClassifier):
        return model._more_targets(y, row_count)
    columns, classes = check_labels(y, row_count).reshape(row_count, -1).T, model._classes.labels
    if len(columns) != len(classes):
        raise NearnetError("y_test and y_train have different numbers of columns")
    codes = np.column_stack(list(map(find_labels, columns, classes)))
    if (codes < 0).all():
        raise NearnetError(f"no label of y_test, such as {columns[0].tolist()[0]!r}, is in y_train")
    return codes


class Score:
    """The accuracy or mean squared error at each of the ascending `ks`, gathered batch by batch.

    At a k over `most`, it is NaN.
    """

    def __init__(
        self,
        model: VotingEstimator,
        weights: Weights,
        ks: Array,
        truth: Array,
        row_weights: Array | None = None,
        most: float = np.inf,
    ) -> None:
        self._class_weights = model._class_weights() if isinstance(model, BaseClassifier) else None
        self._weights, self._ks, self._wanted = weights, ks[ks <= most], len(ks)
        self._truth, self._row_weights = truth.reshape(len(truth), -1), row_weights
        self._totals: dict[int, Array] = {}

    def add(self, counted: Counted) -> None:
        if len(self._ks):
            by_row = self._by_row(counted)
            if self._row_weights is not None:
                by_row = by_row * self._row_weights[counted.rows, np.newaxis]
            self._totals[int(counted.rows[0])] = by_row.sum(axis=0)

    def _by_row(self, counted: Counted) -> Array:
        rows, queries, outputs = counted
        truth, ks = self._truth[rows], self._ks
        if self._class_weights is None:
            errors = averages(outputs[0], ks, self._weights)[queries] - truth[:, np.newaxis]
            return np.asarray(np.einsum("rko,rko->rk", errors, errors) / truth.shape[1])
        right = np.ones((len(rows), len(ks)), bool)
        for counts, class_weights, codes in zip(outputs, self._class_weights, truth.T, strict=True):
            right &= winners(counts, ks, self._weights, class_weights)[queries] == codes[:, None]
        return right

    def means(self) -> Array:
        # In order of row, since the batches came in any order.
        total = sum(self._totals[row] for row in sorted(self._totals))
        means = np.full(self._wanted, np.nan)
        weight = len(self._truth) if self._row_weights is None else self._row_weights.sum()
        means[: len(self._ks)] = total / weight
        return means
