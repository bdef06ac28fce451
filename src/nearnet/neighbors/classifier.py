"""The k-nearest-neighbours classifier."""

from numbers import Integral
from typing import Any, ClassVar, Self

from sklearn.utils._param_validation import Interval, StrOptions

from nearnet.base.labels import ClassWeight
from nearnet.base.state import replacing_state
from nearnet.base.types import Data
from nearnet.neighbors.estimator import WEIGHT_CHOICES, NeighborsEstimator
from nearnet.neighbors.vote.weighting import Weights


class KNeighborsClassifier(NeighborsEstimator):
    """Classify by the vote of the k nearest training rows, found exactly.

    It takes and gives what scikit-learn's class of this name does. Rows tied with the k-th share
    its vote, so the answer does not depend on the order of the rows.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : "uniform", "distance", float or callable, default="uniform"
        A number p weighs a row by `distance ** -p`. A callable maps an array of sorted distances
        to weights of the same shape.
    algorithm, leaf_size
        Accepted, and without effect: the search is chosen from the data.
    p : float, default=2
        The power of the Minkowski metric.
    metric : str or callable, default="minkowski"
        Euclidean, cosine, Manhattan, Chebyshev, Minkowski and Hamming run on nearnet's kernels.
        Any other that scikit-learn knows is computed by it.
    metric_params : dict, optional
        Such as `{"w": weights}` for Minkowski.
    n_jobs : int, optional
        The number of threads. None uses every core that the process may.
    class_weight : dict, "balanced" or a list with one for each output, optional
        Multiplies each class's vote.

    Examples
    --------
    >>> model = KNeighborsClassifier(n_neighbors=1).fit([[1, 0], [0, 1]], ["a", "b"])
    >>> model.predict_proba([[0, 0], [0, 2]])
    array([[0.5, 0.5],
           [0. , 1. ]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **NeighborsEstimator._parameter_constraints,
        "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
        "weights": [*WEIGHT_CHOICES, callable, None],
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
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
        class_weight: ClassWeight | list[ClassWeight] = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.class_weight = class_weight

    def fit(self, X: Data, y: Data) -> Self:
        """Keep a copy of the rows. They are indexed once enough queries have come to repay it."""
        with replacing_state(self) as draft:
            draft._store(X, y)
        return self

    def _voting(self) -> tuple[int, Weights]:
        return self.n_neighbors, self.weights
