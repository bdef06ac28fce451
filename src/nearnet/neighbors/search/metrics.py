"""From the names and parameters that users give to a distance that can be computed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.jit import kernel
from nearnet.kernels.runtime.steps import Run, at_once
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.neighbors.search.distances import Dense, Formula, Points, Sparse, total_between
from nearnet.neighbors.search.norms import Chebyshev, Euclidean, Hamming, Minkowski, Norm

_NOTHING = np.empty(0)
_LENGTH = Formula(Euclidean(2.0), _NOTHING, 1.0, False)
_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
_ALIASES |= {"infinity": "chebyshev", "p": "minkowski"}
_NAMED_POWERS = {1.0: "manhattan", 2.0: "euclidean", np.inf: "chebyshev"}
_NORMS = {
    "euclidean": Euclidean(2.0),
    "cosine": Euclidean(2.0),
    "manhattan": Norm(),
    "chebyshev": Chebyshev(),
    "hamming": Hamming(),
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
        """Describe this metric to the kernels, or return None if a library has to compute it."""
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


def as_points(rows: Data, formula: Formula, threads: int = 1, run: Run = at_once) -> Any:
    """Wrap a C-ordered float array or a canonical CSR matrix for the kernels."""
    points = _wrap(rows)
    if not formula.cosine:
        return points
    count, columns = rows.shape
    origin = _wrap((np.zeros if isinstance(points, Dense) else sparse.csr_array)((1, columns)))
    points = points._replace(factors=np.empty(count))
    parallel_map(
        lambda part: run(_invert_lengths, points, part.start, part.stop, origin, _LENGTH),
        blocks(count, 2**13),
        threads,
    )
    return points


def _wrap(rows: Data) -> Points:
    if isinstance(rows, np.ndarray):
        return Dense(_read_only(rows), _NOTHING)
    starts, columns = rows.indptr.astype(np.int64), rows.indices.astype(np.int64)
    return Sparse(starts, columns, rows.data.astype(np.float64), _NOTHING)


def _read_only(array: Array) -> Array:
    """Numba compiles again for a read-only array, such as a mapped model's; so make them all so."""
    view = array.view(np.ndarray)
    view.setflags(write=False)
    return view


@kernel
def _invert_lengths(points: Points, first: int, end: int, origin: Points, formula: Formula) -> None:
    for row in range(first, end):
        points.factors[row] = 1
        length = np.sqrt(total_between(points, row, origin, 0, formula))
        if not 1e-140 < length < np.inf:
            # Its squares may have left the range of float64, so measure it again nearer to 1.
            points.factors[row] = 2.0**-600 if length > 1 else 2.0**600
            length = np.sqrt(total_between(points, row, origin, 0, formula))
            length = length if length > 2.0**-420 else np.inf
        points.factors[row] /= length
