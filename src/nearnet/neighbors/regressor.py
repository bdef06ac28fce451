"""The k-nearest-neighbours regressor."""

from typing import Any, ClassVar

import numpy as np
from sklearn import neighbors
from sklearn.base import RegressorMixin

from nearnet.base.errors import NearnetError
from nearnet.base.labels import check_values
from nearnet.base.types import Array, Data
from nearnet.neighbors.estimator import HINT_CONSTRAINTS, K_CHOICES
from nearnet.neighbors.responder import Vote
from nearnet.neighbors.supervised import WEIGHT_CHOICES, VotingEstimator
from nearnet.neighbors.vote.averaging import averages
from nearnet.neighbors.vote.weighting import Weights


@neighbors.KNeighborsRegressor.register
class KNeighborsRegressor(RegressorMixin, VotingEstimator):
    """Predict the mean target of the k nearest training rows, found exactly.

    It takes and gives what scikit-learn's class of this name does. Rows tied with the k-th share
    its weight, so the answer does not depend on the order of the rows, down to the last bit.

    Parameters
    ----------
    n_neighbors, weights, algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `KNeighborsClassifier`.

    Examples
    --------
    >>> model = KNeighborsRegressor(n_neighbors=1).fit([[0], [2], [9]], [10, 20, 90])
    >>> model.predict([[1], [8]])
    array([15., 90.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **VotingEstimator._parameter_constraints,
        **HINT_CONSTRAINTS,
        "n_neighbors": K_CHOICES,
        "weights": WEIGHT_CHOICES,
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    @property
    def targets_(self) -> Array:
        """The target of each row that the model holds, as float64."""
        return self._targets()

    def _first_targets(self, y: Data, count: int) -> Array:
        return np.array(check_values(y, count), order="C")

    def _more_targets(self, y: Data, count: int) -> Array:
        targets, shape = self._first_targets(y, count), self._store.target_shape
        given, wanted = targets[0].size, int(np.prod(shape))
        if given != wanted:
            raise NearnetError(f"y has {given} outputs, and the model {wanted}")
        return targets.reshape(count, *shape)

    def predict(self, X: Data | None, *, among: Data | None = None) -> Array:
        """Return the neighbours' weighted mean. With `X=None`, each row is left out in turn.

        With `among`, only the rows with those numbers count.
        """
        model = self._fitted()
        return model._answer(X, among, "means", model._allocate_means, _write_means)[0]

    def _allocate_means(self, count: int) -> list[Array]:
        return [np.empty((count, *self._store.target_shape))]


def _write_means(vote: Vote) -> None:
    (counts,), k, weights, (result,), rows, run = vote
    means = averages(counts, np.array([k]), weights, run)
    run(result.__setitem__, rows, means.reshape(-1, *result.shape[1:]))
