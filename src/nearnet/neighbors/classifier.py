"""The k-nearest-neighbours classifier."""

from copy import deepcopy
from typing import Any, ClassVar

import numpy as np
from sklearn import neighbors
from sklearn.base import ClassifierMixin

from nearnet.base.labels import ClassWeight, check_labels
from nearnet.base.sklearn_private import StrOptions
from nearnet.base.types import Array, Data
from nearnet.neighbors.estimator import HINT_CONSTRAINTS, K_CHOICES
from nearnet.neighbors.responder import Vote
from nearnet.neighbors.rows.classes import Classes
from nearnet.neighbors.rows.store import RowStore
from nearnet.neighbors.supervised import WEIGHT_CHOICES, VotingEstimator
from nearnet.neighbors.vote.voting import winners
from nearnet.neighbors.vote.weighting import Weights


class BaseClassifier(ClassifierMixin, VotingEstimator):
    """What `KNeighborsClassifier` and `KNeighborsClassifierCV` share: classes, and their vote."""

    class_weight: ClassWeight | list[ClassWeight]

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **VotingEstimator._parameter_constraints,
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
    }

    @property
    def codes_(self) -> Array:
        """Each row's position in `classes_`, with a column for each of several outputs."""
        return self._targets()

    def _first_targets(self, y: Data, count: int) -> Array:
        classes, codes = Classes.of(check_labels(y, count), deepcopy(self.class_weight))
        self._set_classes(classes)
        return codes

    def _more_targets(self, y: Data, count: int) -> Array:
        classes, codes, self._store = self._classes.added(check_labels(y, count), self._store)
        self._set_classes(classes)
        return codes

    def _removed(self, store: RowStore, targets: list[Array]) -> None:
        classes, store = self._classes.removed(targets, store)
        self._set_classes(classes)
        self._hold(store)

    def _set_classes(self, classes: Classes) -> None:
        self._classes, self.outputs_2d_ = classes, classes.is_2d
        labels = [one.copy() for one in classes.labels]
        self.classes_: Any = labels if classes.is_2d else labels[0]

    def _hold(self, store: RowStore) -> None:
        super()._hold(store)
        # It is filled on first use, in place, since a reader must not rebind an attribute.
        self._cached_class_weights: list[Array] = []

    def _class_weights(self) -> list[Array]:
        if not self._cached_class_weights:
            self._cached_class_weights[:] = self._classes.weights(self._store)
        return self._cached_class_weights

    def predict(self, X: Data | None, *, among: Data | None = None) -> Array:
        """Return the class with the most votes. With `X=None`, each row is left out in turn.

        With `among`, only the rows with those numbers vote.
        """
        model = self._fitted()
        return model._labels(
            model._answer(X, among, "codes", model._allocate_codes, model._write_codes)
        )

    def predict_proba(self, X: Data | None, *, among: Data | None = None) -> Any:
        """Return each class's share of the vote; for several outputs, a list of such arrays."""
        model = self._fitted()
        shares = model._answer(X, among, "shares", model._allocate_shares, model._write_shares)
        return shares if model._classes.is_2d else shares[0]

    def _labels(self, codes: list[Array]) -> Array:
        if not self._classes.is_2d:
            return np.asarray(self.classes_).take(codes[0])
        return np.column_stack(list(map(np.take, self.classes_, codes)))

    def _allocate_codes(self, count: int) -> list[Array]:
        return [np.empty(count, np.intp) for _ in self._classes.labels]

    def _allocate_shares(self, count: int) -> list[Array]:
        return [np.zeros((count, len(labels))) for labels in self._classes.labels]

    def _write_codes(self, vote: Vote) -> None:
        counts, k, weights, results, rows, run = vote
        for one, class_weights, codes in zip(counts, self._class_weights(), results, strict=True):
            run(codes.put, rows, winners(one, np.array([k]), weights, class_weights, run=run))

    def _write_shares(self, vote: Vote) -> None:
        counts, k, weights, results, rows, run = vote
        for one, class_weights, shares in zip(counts, self._class_weights(), results, strict=True):
            winners(one, np.array([k]), weights, class_weights, (shares, rows), run)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


# Libraries such as imbalanced-learn test for scikit-learn's class with `isinstance`.
@neighbors.KNeighborsClassifier.register
class KNeighborsClassifier(BaseClassifier):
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
        **BaseClassifier._parameter_constraints,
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
