"""Neighbours without targets: the search itself, and its graph as a transformer."""

from itertools import pairwise
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import neighbors
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.metrics import DistanceMetric

from nearnet.base.errors import NearnetError
from nearnet.base.sklearn_private import Interval, StrOptions
from nearnet.base.state import replacing_state
from nearnet.base.types import Array, Data
from nearnet.neighbors.estimator import (
    HINT_CONSTRAINTS,
    K_CHOICES,
    METRIC_NAMES,
    NeighborsEstimator,
    wants_distances,
)
from nearnet.neighbors.rows.checks import check_among, check_k
from nearnet.neighbors.search.ranking import Found


class _Unsupervised(NeighborsEstimator):
    """What the two share: rows alone, searched by a count or a radius."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **NeighborsEstimator._parameter_constraints,
        **HINT_CONSTRAINTS,
        "n_neighbors": K_CHOICES,
    }

    def fit(self, X: Data, y: Data | None = None) -> Self:
        """Keep a copy of the rows, numbered from 0. `y` is ignored."""
        with replacing_state(self) as draft:
            draft._start(*draft._read_rows(X))
        return self

    def add(self, X: Data) -> Array:
        """Keep more rows, and return their numbers. An unfitted model starts with them."""
        with replacing_state(self) as draft:
            if not hasattr(draft, "_store"):
                return draft.fit(X).row_numbers_
            return draft._add(draft._check_added(X))

    def radius_neighbors(
        self,
        X: Data | None = None,
        radius: Data | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
        *,
        among: Data | None = None,
    ) -> Any:
        """Return, for each query, the distances and numbers of the rows at most `radius` away.

        They are in order of number or, with `sort_results`, of distance and then number. Each query
        may have its own radius. `X` and `among` are as for `kneighbors`.
        """
        model = self._fitted()
        if sort_results and not return_distance:
            raise NearnetError("return_distance must be True if sort_results is True.")
        starts, numbers, distances = model._within(X, radius, among, sort_results)
        lists = _ragged(starts, numbers.astype(np.intp, copy=False))
        return (_ragged(starts, distances), lists) if return_distance else lists

    def radius_neighbors_graph(
        self,
        X: Data | None = None,
        radius: Data | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
        *,
        among: Data | None = None,
    ) -> Any:
        """Return the same as a CSR matrix of ones or distances, with a column for each number."""
        model, with_distances = self._fitted(), wants_distances(mode)
        starts, numbers, distances = model._within(X, radius, among, sort_results)
        return model._graph(starts, numbers, distances if with_distances else None)

    def _within(
        self, X: Data | None, radius: Data | None, among: Data | None, by_distance: bool
    ) -> Found:
        store, queries = self._store, self._check_queries(X)
        count = store.count if queries is None else queries.shape[0]
        radius = getattr(self, "radius", None) if radius is None else radius
        radii = self._reported(np.asarray(radius, np.float64))
        if np.isnan(radii).any() or np.shape(radii) not in ((), (1,), (count,)):
            raise NearnetError("radius must be a number, or one for each query")
        if radii.min() < 0 and store.metric.name != "inner_product":
            raise NearnetError(f"radius cannot be negative, as {radii.min()} is")
        allowed = check_among(among, store.next_number)
        found = store.within(queries, float(radii.max()), by_distance, self.n_jobs, allowed)
        starts, numbers, distances = found
        if radii.size > 1:
            kept = distances <= radii.repeat(np.diff(starts))
            starts = np.append(0, kept.cumsum())[starts]
            numbers, distances = numbers[kept], distances[kept]
        return Found(starts, numbers, self._reported(distances))


def _ragged(starts: Array, values: Array) -> Array:
    """Make an array of arrays, as scikit-learn gives."""
    parts = (values[start:end] for start, end in pairwise(starts.tolist()))
    return np.fromiter(parts, object, len(starts) - 1)


@neighbors.NearestNeighbors.register
class NearestNeighbors(_Unsupervised):
    """Find the nearest rows, or all within a radius, exactly. Rows can be added and removed.

    It takes and gives what scikit-learn's class of this name does.

    Parameters
    ----------
    n_neighbors : int, default=5
    radius : float, default=1.0
    metric : str or callable, default="minkowski"
        As for `KNeighborsClassifier`, or "inner_product". Then, as in faiss, the largest products
        come first and are given in place of distances, and the radius is the least product.
    algorithm, leaf_size, p, metric_params, n_jobs
        As for `KNeighborsClassifier`.

    Examples
    --------
    >>> index = NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]])
    >>> index.add([[4]])
    array([3])
    >>> index.remove([2]).kneighbors([[6]])
    (array([[2., 5.]]), array([[3, 1]]))
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_Unsupervised._parameter_constraints,
        "metric": [StrOptions(METRIC_NAMES | {"inner_product"}), callable, DistanceMetric],
        "radius": [Interval(Real, None, None, closed="both"), None],
    }

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float | None = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs


@neighbors.KNeighborsTransformer.register
class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Unsupervised):
    """Turn rows into a sparse graph of their nearest training rows, found exactly.

    It takes and gives what scikit-learn's class of this name does, so it can go before any
    estimator that takes `metric="precomputed"`.

    Parameters
    ----------
    mode : "distance" or "connectivity", default="distance"
        A training row is its own nearest neighbour, so "distance" gives `n_neighbors + 1`.
    n_neighbors, algorithm, leaf_size, metric, p, metric_params, n_jobs
        As for `KNeighborsClassifier`.

    Examples
    --------
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [5]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_Unsupervised._parameter_constraints,
        "mode": [StrOptions({"distance", "connectivity"})],
    }

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    @property
    def _n_features_out(self) -> int:
        return self._fitted()._store.next_number

    def transform(self, X: Data) -> Any:
        """Return the graph from these rows to their nearest training rows."""
        model = self._fitted()
        k = check_k(model.n_neighbors) + (model.mode == "distance")
        return model.kneighbors_graph(X, k, model.mode)
