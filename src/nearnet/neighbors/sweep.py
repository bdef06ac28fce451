"""Accuracy at every k, from one search for each set of rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.labels import check_labels, find_labels
from nearnet.base.types import Array, Data
from nearnet.evaluation.plots import Destination, accuracy_against_k
from nearnet.neighbors.classifier import KNeighborsClassifier
from nearnet.neighbors.estimator import NeighborsEstimator
from nearnet.neighbors.search.ranking import Limit, Neighborhoods
from nearnet.neighbors.vote.voting import winners
from nearnet.neighbors.vote.weighting import Weights

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_LARGEST_K = 50


@dataclass(frozen=True)
class Curve:
    """Accuracies, one for each `k`. `test` is None if there were no test rows."""

    k: Array
    train: Array
    leave_one_out: Array
    test: Array | None

    @property
    def best_k(self) -> int:
        """The smallest k with the best leave-one-out accuracy. The test rows have no say."""
        scores = np.nan_to_num(self.leave_one_out, nan=-1)
        return int(self.k[scores == scores.max()].min())

    def plot(self, path: Destination = None) -> "Figure":
        """Draw accuracy against k, mark the best k, and save the picture if there is a `path`."""
        curves = {"training": self.train, "leave-one-out": self.leave_one_out, "test": self.test}
        return accuracy_against_k(self.k, curves, self.best_k, path)


def sweep_k(
    X_train: Data,
    y_train: Data,
    X_test: Data | None = None,
    y_test: Data | None = None,
    k: Iterable[int] | int | None = None,
    **parameters: Any,
) -> Curve:
    """Score `KNeighborsClassifier(**parameters)` at each `k`, exactly as refitting would.

    By default k runs from 1 to 50, as far as there are rows. Where k is the number of training
    rows, none can be left out, and that accuracy is NaN.

    >>> curve = sweep_k([[0], [1], [2], [7], [8], [9]], list("aaabbb"), k=[1, 3, 5])
    >>> curve.leave_one_out, curve.best_k
    (array([1., 1., 0.]), 1)
    """
    if (X_test is None) != (y_test is None):
        raise NearnetError("give both X_test and y_test, or neither")
    model = KNeighborsClassifier(**parameters).fit(X_train, y_train)
    asked = check_ks(k, model.n_samples_fit_)
    ks, order = np.unique(asked, return_inverse=True)
    model._searcher().check_k(ks[-1], model.rows_)
    ways = [(model.weights, False), (model.weights, True)]
    train, leave_one_out = accuracies(model, None, model.codes_, ks, ways)
    leave_one_out[ks == model.n_samples_fit_] = np.nan
    test = None
    if X_test is not None:
        queries = model._check_rows(X_test)
        truth = _encode(model, y_test, queries.shape[0])
        test = accuracies(model, queries, truth, ks, ways[:1])[0, order]
    return Curve(asked, train[order], leave_one_out[order], test)


def check_ks(k: Iterable[int] | int | None, row_count: int) -> Array:
    """List the values of k to try. A single number means every k up to it."""
    k = max(1, min(DEFAULT_LARGEST_K, row_count - 1)) if k is None else k
    ks = np.array(list(k if isinstance(k, Iterable) else range(1, k + 1)))
    if not len(ks) or ks.dtype.kind not in "iu" or ks.ndim != 1 or ks.min() < 1:
        raise NearnetError("k must be one or more whole numbers, each at least 1")
    return ks.astype(np.int64)


def _encode(model: KNeighborsClassifier, y: Data, row_count: int) -> Array:
    """Give test labels the model's codes, or -1 for a class that it never saw."""
    columns, outputs = check_labels(y, row_count).reshape(row_count, -1).T, model._outputs()
    if len(columns) != len(outputs):
        raise NearnetError("y_test and y_train have different numbers of columns")
    codes = np.empty((row_count, len(outputs)), np.int32)
    for column, (labels, output) in enumerate(zip(columns, outputs, strict=True)):
        codes[:, column] = find_labels(labels, output.classes)
    if (codes < 0).all():
        raise NearnetError(f"no label of y_test, such as {columns[0].tolist()[0]!r}, is in y_train")
    return codes


def accuracies(
    model: NeighborsEstimator,
    queries: Data | None,
    truth: Array,
    ks: Array,
    ways: Sequence[tuple[Weights, bool]],
) -> Array:
    """Score the ascending `ks` on the queries, or on the training rows, in one search.

    There is a row of results for each way: a weighting, and whether each row is left out.
    """
    searcher, totals = model._searcher(), []

    def consume(batch: Neighborhoods) -> None:
        right = np.ones((len(ways), len(batch.queries), len(ks)), bool)
        columns = truth[batch.queries].reshape(len(batch.queries), -1).T
        for codes, (_, targets, class_weights) in zip(columns, model._outputs(), strict=True):
            for way, (weights, leave_out) in enumerate(ways):
                possible = ks[ks + leave_out <= searcher.row_count]
                if len(possible):
                    counts = targets.tally(batch, possible[-1], leave_out)
                    chosen = winners(counts, possible, weights, class_weights)
                    right[way, :, : len(possible)] &= chosen == codes[:, None]
        totals.append(right.sum(axis=1))

    searcher.search(queries, Limit(min(ks[-1], searcher.row_count - (queries is None))), consume)
    return np.asarray(np.sum(totals, axis=0) / len(truth))
