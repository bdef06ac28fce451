"""From the names and parameters that users give to a distance that can be computed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.neighbors.search.distances import (
    Dense,
    Formula,
    Sparse,
    invert_lengths,
    invert_sparse_lengths,
)
from nearnet.neighbors.search.norms import (
    Chebyshev,
    Euclidean,
    Hamming,
    InnerProduct,
    Minkowski,
    Norm,
)

_NOTHING = np.empty(0)
_RESCALING = 2.0**640
_VIEWS: dict[str, Any] = {"e": np.uint16, "?": np.uint8}
_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
_ALIASES |= {"infinity": "chebyshev", "p": "minkowski"}
_NAMED_POWERS = {1.0: "manhattan", 2.0: "euclidean", np.inf: "chebyshev"}
_NORMS = {
    "euclidean": Euclidean(2.0),
    "cosine": Euclidean(2.0),
    "manhattan": Norm(),
    "chebyshev": Chebyshev(),
    "hamming": Hamming(),
    "inner_product": InnerProduct(),
}


@dataclass(frozen=True)
class Metric:
    """A name or callable, with its parameters, as scikit-learn's `effective_metric_` has them."""

    name: Any
    parameters: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def resolve(
        cls, metric: Any, p: float | None = 2, parameters: Mapping[str, Any] | None = None
    ) -> "Metric":
        """Settle aliases and Minkowski's special cases.

        >>> Metric.resolve("minkowski", p=1)
        Metric(name='manhattan', parameters={})
        """
        parameters = dict(parameters or {})
        if isinstance(metric, str):
            metric = _ALIASES.get(metric, metric)
        if metric == "pyfunc":
            return cls(parameters.pop("func"), parameters)
        if metric != "minkowski":
            return cls(metric, parameters)
        p, weights = parameters.pop("p", p), parameters.pop("w", None)
        if p is None or not p > 0:
            raise NearnetError(f"p must be greater than 0 for the minkowski metric, not {p}")
        if weights is None and p in _NAMED_POWERS:
            return cls(_NAMED_POWERS[p], parameters)
        return cls(metric, {**parameters, "p": p, "w": weights})

    def formula(self, columns: int) -> Formula | None:
        """Describe this metric to the kernels, or return None if it has no `Norm`."""
        if self.name == "minkowski" and self.parameters.keys() == {"p", "w"}:
            p, weights = float(self.parameters["p"]), _check_weights(self.parameters["w"], columns)
            norm = _NORMS[_NAMED_POWERS[p]] if p in _NAMED_POWERS else Minkowski(p)
            return Formula(norm, np.sign(weights) if p == np.inf else weights, 1.0, False)
        if isinstance(self.name, str) and self.name in _NORMS and not self.parameters:
            divisor = float(columns if self.name == "hamming" else 1)
            return Formula(_NORMS[self.name], _NOTHING, divisor, self.name == "cosine")
        return None


def _check_weights(given: Data, columns: int) -> Array:
    if given is None:
        return _NOTHING
    weights = np.array(given, np.float64)
    if weights.shape != (columns,):
        raise NearnetError(
            f"w has shape {weights.shape}; it needs a weight for each of {columns} columns"
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise NearnetError("w cannot contain negative weights, NaN or infinity")
    return weights


def stored_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type in which to keep dense rows: their own if it is compact, else a float that holds it.

    >>> stored_dtype(np.dtype("int8")), stored_dtype(np.dtype("int16"))
    (dtype('int8'), dtype('float32'))
    """
    if dtype.type in (np.bool_, np.int8, np.uint8, np.float16, np.float32):
        return np.dtype(dtype.type)
    return np.dtype(np.float32 if dtype.type in (np.int16, np.uint16) else np.float64)


def as_points(rows: Data, formula: Formula, threads: int = 1) -> Any:
    """Wrap a C-ordered array of a `stored_dtype`, or a canonical CSR matrix, for the kernels."""
    if not formula.cosine:
        return _wrap(rows, _NOTHING)
    points = _with_factors(rows, threads)
    if (is_extreme := np.isnan(points.factors)).any():
        # A power of two brings these rows nearer to 1, and changes no direction.
        rows = rows.copy()
        if isinstance(rows, np.ndarray):
            is_huge = np.abs(rows[is_extreme]).max(axis=1, keepdims=True) > 1
            rows[is_extreme] *= np.where(is_huge, 1 / _RESCALING, _RESCALING)
        else:
            is_huge = abs(rows).max(axis=1).toarray().ravel() > 1
            shifts = np.where(is_extreme, np.where(is_huge, 1 / _RESCALING, _RESCALING), 1)
            rows.data *= shifts.repeat(np.diff(rows.indptr))
        points = _with_factors(rows, threads)
    return points


def _with_factors(rows: Data, threads: int) -> Dense | Sparse:
    points = _wrap(rows, np.empty(rows.shape[0]))
    if isinstance(points, Sparse):
        invert_sparse_lengths(points)
    else:
        parts = blocks(len(rows), max(1, 2**21 // rows.shape[1]))
        parallel_map(
            lambda part: invert_lengths(points.values[part], points.factors[part]), parts, threads
        )
    return points


def _wrap(rows: Data, factors: Array) -> Dense | Sparse:
    if isinstance(rows, np.ndarray):
        return Dense(rows.view(_VIEWS.get(rows.dtype.char) or rows.dtype, np.ndarray), factors)
    starts, columns = rows.indptr.astype(np.int64), rows.indices.astype(np.int64)
    return Sparse(starts, columns, rows.data.astype(np.float64), factors)
