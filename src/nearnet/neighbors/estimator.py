"""What every neighbour estimator shares: holding rows and searching them."""

import warnings
from copy import deepcopy
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import VALID_METRICS, VALID_METRICS_SPARSE
from sklearn.utils.validation import check_is_fitted, check_non_negative

from nearnet.base.errors import NearnetError
from nearnet.base.inputs import check_rows
from nearnet.base.sklearn_private import Interval, StrOptions, check_parameters, neighbors_mixin
from nearnet.base.state import replacing_state, snapshot
from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.threads import thread_count
from nearnet.neighbors.rows.checks import (
    NUMBER_TYPES,
    check_among,
    check_k,
    check_numbers,
    copy_rows,
    like_stored,
    read_only,
)
from nearnet.neighbors.rows.segment import Segment
from nearnet.neighbors.rows.store import RowStore
from nearnet.neighbors.search.metrics import Metric

METRIC_NAMES = {name for names in VALID_METRICS.values() for name in names}
K_CHOICES = [Interval(Integral, 1, None, closed="left"), None]
# scikit-learn's parameters that choose and tune its search. Ours is chosen from the data.
HINT_CONSTRAINTS: dict[str, list[Any]] = {
    "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
    "leaf_size": [Interval(Integral, 1, None, closed="left")],
}


_NeighborsMixin: Any = neighbors_mixin()


class NeighborsEstimator(_NeighborsMixin, MultiOutputMixin, BaseEstimator):
    """The base of the neighbour estimators. Each has the parameters that are declared below.

    A method that changes the model works on a draft, which then replaces its state in one step.
    One that reads it takes a snapshot first. So any threads may call any methods at once.
    """

    n_neighbors: int
    metric: Any
    p: float | None
    metric_params: dict[str, Any] | None
    n_jobs: int | None

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "metric": [StrOptions(METRIC_NAMES), callable, DistanceMetric],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
    }

    @property
    def rows_(self) -> Data:
        """The rows that the model holds, in order of number. They cannot be edited."""
        return read_only(self._fitted()._store.whole().rows)

    @property
    def _fit_X(self) -> Data:
        """scikit-learn's `kneighbors_graph` asks an estimator for its rows by this name."""
        return self.rows_

    @property
    def row_numbers_(self) -> Array:
        """The number of each of those rows: from 0, until some are removed."""
        return self._fitted()._store.live("numbers")

    def _fitted(self) -> Self:
        model = snapshot(self)
        if not hasattr(model, "_store"):
            check_is_fitted(model, "_store")
        return model

    def _read_rows(self, X: Data) -> tuple[Data, Metric]:
        """Check the parameters and the training rows, and copy those so that none can change."""
        check_parameters(self)
        if self.p is not None and self.metric_params and "p" in self.metric_params:
            message = "Parameter p is found in metric_params. The corresponding parameter "
            warnings.warn(message + "from __init__ is ignored.", SyntaxWarning, stacklevel=3)
        metric = Metric.resolve(self.metric, self.p, deepcopy(self.metric_params))
        if metric.name == "precomputed":
            _check_stored_zeros(X)
        # Training rows are checked for NaN as they are copied, while they are in the cache.
        X = check_rows(self, X, reset=True, dtypes=NUMBER_TYPES, finite=False)
        if metric.name == "precomputed":
            check_non_negative(X, "precomputed distance matrix.")
            if X.shape[0] != X.shape[1]:
                shape = f"{X.shape[0]}x{X.shape[1]}"
                raise NearnetError(f"Precomputed matrix must be square. Input is a {shape} matrix.")
        if metric.formula(X.shape[1]) is None and sparse.issparse(X):
            _check_sparse_metric(metric.name)
        return copy_rows(X, metric, type(self).__name__, thread_count(self.n_jobs)), metric

    def _start(
        self, rows: Data, metric: Metric, targets: Array | None = None, weights: Array | None = None
    ) -> None:
        count = rows.shape[0]
        self._hold(RowStore([Segment(rows, np.arange(count), metric, targets, weights)], count))

    def _hold(self, store: RowStore) -> None:
        """Become a fitted model of these rows, which the caller has checked."""
        self._store = store
        self.n_samples_fit_, self.n_features_in_ = store.count, store.width
        self.effective_metric_ = store.metric.name
        self.effective_metric_params_ = dict(store.metric.parameters)

    def _check_queries(self, X: Data | None) -> Data | None:
        if X is None:
            return None
        name, width = self._store.metric.name, self._store.width
        if name == "precomputed":
            _check_stored_zeros(X)
        finite = "allow-nan" if name == "nan_euclidean" else True
        X = check_rows(self, X, reset=False, dtypes=NUMBER_TYPES, finite=finite)
        if X.shape[1] != width:
            raise NearnetError(f"X has {X.shape[1]} features, but the model's rows have {width}")
        if name == "precomputed":
            check_non_negative(X, "precomputed distance matrix.")
        return X

    def _check_added(self, X: Data) -> Data:
        self._check_changeable()
        if X is None:
            raise NearnetError("add needs the rows to add")
        return like_stored(self._check_queries(X), self._store)

    def _check_changeable(self) -> None:
        if self._fitted()._store.metric.name == "precomputed":
            raise NearnetError(
                "rows of precomputed distances cannot be added or removed: fit again"
            )

    def _add(self, rows: Data, targets: Array | None = None, weights: Array | None = None) -> Array:
        first = self._store.next_number
        self._hold(self._store.add(rows, targets, weights))
        return np.arange(first, self._store.next_number)

    def remove(self, numbers: Data) -> Self:
        """Forget the rows with these numbers. No other row's number changes.

        If any of the numbers is unknown, nothing is removed.
        """
        with replacing_state(self) as draft:
            draft._check_changeable()
            draft._removed(*draft._store.remove(np.unique(check_numbers(numbers, "remove"))))
        return self

    def _removed(self, store: RowStore, targets: list[Array]) -> None:
        self._hold(store)

    def _default_k(self) -> int:
        return self.n_neighbors

    def kneighbors(
        self,
        X: Data | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        among: Data | None = None,
    ) -> Any:
        """Return the distances and numbers of the nearest rows, by distance and then number.

        Without `X`, find each of the model's rows its neighbours among the others. `among` limits
        the search to the rows with those numbers.
        """
        model = self._fitted()
        store, k = model._store, check_k(model._default_k() if n_neighbors is None else n_neighbors)
        allowed = check_among(among, store.next_number)
        distances, numbers = store.nearest(model._check_queries(X), k, model.n_jobs, allowed)
        return (model._reported(distances), numbers) if return_distance else numbers

    def _reported(self, distances: Array) -> Array:
        """The search ranks by minus the inner product, so that smaller is nearer there too."""
        return 0 - distances if self._store.metric.name == "inner_product" else distances

    def kneighbors_graph(
        self,
        X: Data | None = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
        *,
        among: Data | None = None,
    ) -> Any:
        """Return a CSR matrix of ones or distances, with a column for each row number."""
        model, with_distances = self._fitted(), wants_distances(mode)
        distances, numbers = model.kneighbors(X, n_neighbors, among=among)
        starts = np.arange(0, numbers.size + 1, numbers.shape[1])
        return model._graph(starts, numbers.ravel(), distances.ravel() if with_distances else None)

    def _graph(self, starts: Array, numbers: Array, values: Array | None) -> Any:
        values = np.ones(len(numbers)) if values is None else values
        shape = len(starts) - 1, self._store.next_number
        # Some of scikit-learn's estimators take only 32-bit indices.
        index_type = sparse.get_index_dtype(maxval=max(len(numbers), *shape))
        as_array = get_config()["sparse_interface"] == "sparray"
        return (sparse.csr_array if as_array else sparse.csr_matrix)(
            (values, numbers.astype(index_type), starts.astype(index_type)), shape=shape
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags


def wants_distances(mode: str) -> bool:
    if mode not in ("connectivity", "distance"):
        raise NearnetError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
            "instead"
        )
    return mode == "distance"


def _check_stored_zeros(X: Data) -> None:
    """In a graph of distances, a stored zero is a neighbour, and an absent one is not."""
    if sparse.issparse(X) and X.format in ("bsr", "dia", "dok"):
        raise TypeError(
            f"Sparse matrix in {X.format!r} format is not supported due to its handling of "
            "explicit zeros"
        )


def _check_sparse_metric(name: Any) -> None:
    if isinstance(name, str) and name not in {*VALID_METRICS_SPARSE["brute"], "jaccard"}:
        raise NearnetError(f"Metric '{name}' not valid for sparse input. Make the rows dense.")
