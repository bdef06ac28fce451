"""What the two neighbour classifiers share: holding the rows, searching them and voting."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import VALID_METRICS, VALID_METRICS_SPARSE
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import assert_all_finite, check_is_fitted, check_non_negative

from nearnet.base.errors import NearnetError
from nearnet.base.inputs import check_rows, is_finite
from nearnet.base.labels import ClassWeight, check_labels, encode_labels, weigh_classes
from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.threads import blocks, parallel_map, thread_count
from nearnet.neighbors.responder import Responders
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.search.ranking import Limit, Neighborhoods
from nearnet.neighbors.search.searcher import Searcher
from nearnet.neighbors.vote.targets import Targets
from nearnet.neighbors.vote.voting import vote, winners
from nearnet.neighbors.vote.weighting import Weights

WEIGHT_CHOICES = [StrOptions({"uniform", "distance"}), Interval(Real, 0, None, closed="left")]

_FIT_FLOAT32 = (np.float32, np.float16, np.uint8, np.int8, np.uint16, np.int16, np.bool_)
# Any of these is left as it comes, to be converted a block at a time.
_NUMBERS = (np.float64, *_FIT_FLOAT32, np.int64, np.int32, np.uint32, np.uint64)
_METRIC_NAMES = {name for names in VALID_METRICS.values() for name in names}


class Output(NamedTuple):
    """One column of labels."""

    classes: Array
    targets: Targets
    class_weights: Array


class NeighborsEstimator(MultiOutputMixin, ClassifierMixin, BaseEstimator):
    """A subclass has these parameters, and says with `_voting` what k and weights are in force."""

    metric: Any
    p: float | None
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    class_weight: ClassWeight | list[ClassWeight]

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "metric": [StrOptions(_METRIC_NAMES), callable, DistanceMetric],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric_params": [dict, None],
        "n_jobs": [Integral, None],
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
    }

    def _voting(self) -> tuple[int, Weights]:
        raise NotImplementedError

    def _store(self, X: Data, y: Data) -> None:
        """Check the training data, and keep a copy that the caller cannot change."""
        self._validate_params()
        if self.p is not None and self.metric_params and "p" in self.metric_params:
            message = "Parameter p is found in metric_params. The corresponding parameter "
            warnings.warn(message + "from __init__ is ignored.", SyntaxWarning, stacklevel=3)
        X = self._check_rows(X, reset=True)
        if self.metric == "precomputed" and X.shape[0] != X.shape[1]:
            raise NearnetError(
                f"Precomputed matrix must be square. Input is a {X.shape[0]}x{X.shape[1]} matrix."
            )
        y = check_labels(y, X.shape[0])
        rows, surely_finite = _copy_rows(X, thread_count(self.n_jobs))
        if not surely_finite:
            allow_nan = self.metric == "nan_euclidean"
            assert_all_finite(
                X, allow_nan=allow_nan, estimator_name=type(self).__name__, input_name="X"
            )
        if y.ndim == 1:
            self._adopt(rows, *reversed(encode_labels(y)))
        else:
            classes, codes = zip(*map(encode_labels, y.T), strict=True)
            self._adopt(rows, np.column_stack(codes), list(classes))

    def _adopt(self, rows: Data, codes: Array, classes: Any) -> Self:
        """Become a fitted model of these very arrays, which the caller has checked."""
        metric = Metric.resolve(self.metric, self.p, self.metric_params)
        if metric.formula(rows.shape[1]) is None and sparse.issparse(rows):
            _check_sparse_metric(metric.name)
        self.rows_, self.codes_, self.classes_ = rows, codes, classes
        self.n_samples_fit_, self.n_features_in_ = rows.shape
        self.outputs_2d_ = codes.ndim == 2
        self.effective_metric_, self.effective_metric_params_ = metric.name, metric.parameters
        self._derived: dict[str, Any] = {"outputs": self._list_outputs()}
        return self

    def _list_outputs(self) -> list[Output]:
        all_classes = self.classes_ if self.outputs_2d_ else [self.classes_]
        given = self.class_weight
        given = given if isinstance(given, list) else [given] * len(all_classes)
        if len(given) != len(all_classes):
            raise NearnetError(
                f"class_weight needs one entry for each of {len(all_classes)} outputs"
            )
        all_codes = self.codes_.reshape(len(self.codes_), -1).T
        return [
            Output(classes, Targets(codes), weigh_classes(weight, classes, np.bincount(codes)))
            for classes, codes, weight in zip(all_classes, all_codes, given, strict=True)
        ]

    def _outputs(self) -> list[Output]:
        if "outputs" not in self._derived:
            self._derived["outputs"] = self._list_outputs()
        outputs: list[Output] = self._derived["outputs"]
        return outputs

    def _searcher(self) -> Searcher:
        if not hasattr(self, "_derived"):
            check_is_fitted(self, "rows_")
        if "searcher" not in self._derived:
            metric = Metric(self.effective_metric_, self.effective_metric_params_)
            self._derived.setdefault("searcher", Searcher(self.rows_, metric, self.n_jobs))
        searcher: Searcher = self._derived["searcher"]
        searcher.n_jobs = self.n_jobs
        return searcher

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the index, which suits only this processor and is quick to build again."""
        state = dict(super().__getstate__())
        return state | {"_derived": {}} if "_derived" in state else state

    def _check_rows(self, X: Data, reset: bool = False) -> Data:
        # Training rows are checked as they are copied, while they are in the cache.
        finite = not reset and ("allow-nan" if self.metric == "nan_euclidean" else True)
        X = check_rows(self, X, reset=reset, dtypes=_NUMBERS, finite=finite)
        if self.metric == "precomputed":
            check_non_negative(X, "precomputed distance matrix.")
        return X

    def _check_queries(self, X: Data | None) -> Data | None:
        return None if X is None else self._check_rows(X)

    def kneighbors(
        self, X: Data | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return the distances and row numbers of the nearest rows, by distance and then number.

        Without `X`, find each training row's neighbours among the others.
        """
        searcher = self._searcher()
        k = _check_k(self._voting()[0] if n_neighbors is None else n_neighbors)
        distances, rows = searcher.nearest(self._check_queries(X), k)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Data | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return a CSR matrix, of shape (queries, training rows), of ones or of distances."""
        if mode not in ("connectivity", "distance"):
            raise NearnetError(
                f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
                "instead"
            )
        distances, rows = self.kneighbors(X, n_neighbors)
        values = distances.ravel() if mode == "distance" else np.ones(rows.size)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        as_array = get_config()["sparse_interface"] == "sparray"
        return (sparse.csr_array if as_array else sparse.csr_matrix)(
            (values, rows.ravel(), starts), shape=(len(rows), self.n_samples_fit_)
        )

    def predict(self, X: Data | None) -> Array:
        """Return the class with the most votes. With `X=None`, each row is left out in turn."""
        return self._labels(self._poll(X, probabilities=False))

    def _labels(self, codes: list[Array]) -> Array:
        if not self.outputs_2d_:
            return np.asarray(self.classes_.take(codes[0]))
        return np.column_stack(list(map(np.take, self.classes_, codes)))

    def predict_proba(self, X: Data | None) -> Any:
        """Return each class's share of the vote; for several outputs, a list of such arrays."""
        shares = self._poll(X, probabilities=True)
        return shares if self.outputs_2d_ else shares[0]

    def _poll(self, X: Data | None, probabilities: bool) -> list[Array]:
        searcher, outputs = self._searcher(), self._outputs()
        k, weights = self._voting()
        queries = self._check_queries(X)
        count = searcher.check_k(_check_k(k), queries)
        if count == 1 and len(outputs) == 1:
            if "responders" not in self._derived:
                self._derived["responders"] = Responders(searcher, *outputs[0][1:])
            answer = self._derived["responders"].answer(queries, k, weights, probabilities)
            if answer is not None:
                return [answer]
        results = [
            np.empty((count, len(output.classes))) if probabilities else np.empty(count, np.intp)
            for output in outputs
        ]

        def consume(batch: Neighborhoods) -> None:
            for (_, targets, class_weights), result in zip(outputs, results, strict=True):
                counts = targets.tally(batch, k, leave_out=X is None)
                if probabilities:
                    result[batch.queries] = vote(counts, k, weights, class_weights)
                else:
                    result.put(
                        batch.queries, winners(counts, np.array([k]), weights, class_weights)
                    )

        searcher.search(queries, Limit(k), consume)
        return results

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags


def _check_sparse_metric(name: Any) -> None:
    if isinstance(name, str) and name not in VALID_METRICS_SPARSE["brute"]:
        raise NearnetError(f"Metric '{name}' not valid for sparse input. Make the rows dense.")


def _check_k(k: Any) -> int:
    if type(k) is not int and not isinstance(k, Integral):
        raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
    if k <= 0:
        raise NearnetError(f"Expected n_neighbors > 0. Got {k}")
    return int(k)


def _copy_rows(X: Data, threads: int) -> tuple[Data, bool]:
    """Copy rows as the narrowest floats that hold them, and say if they are known to be finite."""
    dtype = np.float32 if X.dtype.type in _FIT_FLOAT32 else np.float64
    if sparse.issparse(X):
        return sparse.csr_array(X, dtype=dtype, copy=True), False
    rows = np.empty(X.shape, dtype)

    def copy(part: slice) -> bool:
        rows[part] = X[part]
        return X.dtype.kind != "f" or is_finite(rows[part])

    return rows, all(parallel_map(copy, blocks(len(X), max(1, 2**19 // X.shape[1])), threads))
