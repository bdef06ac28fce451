"""The classifier that picks its own k and weighting."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import check_scoring, get_scorer_names
from sklearn.utils._param_validation import StrOptions

from nearnet.base.errors import NearnetError
from nearnet.base.labels import ClassWeight
from nearnet.base.state import replacing_state
from nearnet.base.types import Array, Data
from nearnet.neighbors.classifier import KNeighborsClassifier
from nearnet.neighbors.estimator import NeighborsEstimator
from nearnet.neighbors.sweep import accuracies, check_ks
from nearnet.neighbors.vote.counts import NeighborCounts
from nearnet.neighbors.vote.voting import vote, winners
from nearnet.neighbors.vote.weighting import Weights


class KNeighborsClassifierCV(NeighborsEstimator):
    """A `KNeighborsClassifier` whose k and weighting are picked by leave-one-out, in one search.

    Parameters
    ----------
    k : iterable of int, or int, optional
        The values to try, or the largest; by default 1 to 50. Those that there are too few rows
        for are skipped.
    weights : sequence, default=("uniform", "distance")
        The weightings to try, each as `KNeighborsClassifier` takes it.
    scoring : str or callable, optional
        A scikit-learn scorer, applied to all the left-out predictions together. None is
        accuracy, with each row weighed by `class_weight`.
    p, metric, metric_params, n_jobs, class_weight
        As for `KNeighborsClassifier`.

    Attributes
    ----------
    n_neighbors_, weights_, best_score_, best_params_
        The best choice. Among equals it is the first weighting, then the smallest k.
    cv_results_ : dict
        `param_n_neighbors`, `param_weights` and `mean_test_score`, with an entry for each choice.

    Examples
    --------
    >>> model = KNeighborsClassifierCV().fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"))
    >>> model.n_neighbors_, model.weights_, model.best_score_
    (1, 'uniform', 1.0)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **NeighborsEstimator._parameter_constraints,
        "k": [Iterable, int, np.integer, None],
        "weights": [list, tuple, *KNeighborsClassifier._parameter_constraints["weights"]],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None],
    }

    def __init__(
        self,
        k: Iterable[int] | int | None = None,
        *,
        weights: Sequence[Weights] | Weights = ("uniform", "distance"),
        scoring: str | Callable[..., float] | None = None,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        class_weight: ClassWeight | list[ClassWeight] = None,
    ) -> None:
        self.k = k
        self.weights = weights
        self.scoring = scoring
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.class_weight = class_weight

    def fit(self, X: Data, y: Data) -> Self:
        """Keep a copy of the rows, and score every choice on them, each row left out in turn."""
        with replacing_state(self) as draft:
            draft._store(X, y)
            draft._choose()
        return self

    def _choose(self) -> None:
        weightings: list[Any] = (
            list(self.weights) if isinstance(self.weights, list | tuple) else [self.weights]
        )
        for weights in weightings:
            KNeighborsClassifier(weights=weights)._validate_params()
        ks = np.unique(check_ks(self.k, self.n_samples_fit_))
        self._searcher().check_k(ks[0], None)
        ks = ks[ks < self.n_samples_fit_]
        scores = self._score_choices(ks, weightings)
        if np.isnan(scores).all():
            raise NearnetError("no choice of k and weights has a score")
        self.cv_results_ = {
            "param_n_neighbors": np.tile(ks, len(weightings)),
            "param_weights": [weights for weights in weightings for _ in ks],
            "mean_test_score": scores,
        }
        best = int(np.nanargmax(scores))
        self.n_neighbors_, self.weights_ = int(ks[best % len(ks)]), weightings[best // len(ks)]
        self.best_score_ = float(scores[best])

    @property
    def best_params_(self) -> dict[str, Any]:
        return {"n_neighbors": self.n_neighbors_, "weights": self.weights_}

    def _voting(self) -> tuple[int, Weights]:
        return self.n_neighbors_, self.weights_

    def _score_choices(self, ks: Array, weightings: list[Weights]) -> Array:
        weighted = self.scoring is None and self.class_weight is not None
        if self.scoring in (None, "accuracy") and not weighted:
            ways = [(weights, True) for weights in weightings]
            return accuracies(self, None, self.codes_, ks, ways).ravel()
        outputs = self._outputs()
        counts = [output.targets.count(self._searcher(), None, ks[-1]) for output in outputs]
        y = self._labels([output.targets.values for output in outputs])
        scorer = check_scoring(self, self.scoring or "accuracy")
        if weighted:
            # Plain accuracy would pick k=1, where class weights have no effect.
            row_weights = [output.class_weights[output.targets.values] for output in outputs]
            scorer = partial(scorer, sample_weight=np.prod(row_weights, axis=0))
        choices = (_LeftOut(self, counts, k, weights) for weights in weightings for k in ks)
        return np.array([scorer(choice, self.rows_, y) for choice in choices], float)


class _LeftOut(ClassifierMixin, BaseEstimator):
    """What a scorer sees: a classifier whose answers are those with each row left out."""

    def __init__(
        self, model: NeighborsEstimator, counts: list[NeighborCounts], k: int, weights: Weights
    ) -> None:
        self.model, self.counts, self.k, self.weights = model, counts, k, weights
        self.classes_ = model.classes_

    def predict(self, X: Data) -> Array:
        return self.model._labels([codes[:, 0] for codes in self._ask(winners, np.array([self.k]))])

    def predict_proba(self, X: Data) -> Any:
        shares = self._ask(vote, self.k)
        return shares if self.model.outputs_2d_ else shares[0]

    def _ask(self, count: Callable[..., Array], k: Any) -> list[Array]:
        return [
            count(counts, k, self.weights, output.class_weights)
            for counts, output in zip(self.counts, self.model._outputs(), strict=True)
        ]
