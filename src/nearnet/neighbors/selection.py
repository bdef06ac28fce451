"""The classifier that picks its own k and weighting."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import check_scoring, get_scorer_names

from nearnet.base.errors import NearnetError
from nearnet.base.labels import ClassWeight
from nearnet.base.sklearn_private import StrOptions, check_parameters
from nearnet.base.state import replacing_state
from nearnet.base.types import Array, Data
from nearnet.neighbors.classifier import BaseClassifier, KNeighborsClassifier
from nearnet.neighbors.held_out import Counted, LeaveOut
from nearnet.neighbors.supervised import WEIGHT_CHOICES
from nearnet.neighbors.sweep import Score, check_ks
from nearnet.neighbors.vote.voting import vote, winners
from nearnet.neighbors.vote.weighting import Weights


class KNeighborsClassifierCV(BaseClassifier):
    """A `KNeighborsClassifier` whose k and weighting are picked by leave-one-out, in one search.

    A row is left out together with its duplicates, so that they cannot give its label away.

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
        **BaseClassifier._parameter_constraints,
        "k": [Iterable, int, np.integer, None],
        "weights": [list, tuple, *WEIGHT_CHOICES],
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

    def fit(self, X: Data, y: Data, groups: Data | None = None) -> Self:
        """Keep a copy of the rows, and score every choice on them, each row left out in turn.

        Given `groups`, a row is left out with a fifth of the rows, its whole group among them.
        """
        with replacing_state(self) as draft:
            draft._fit(X, y, None)
            draft._select(LeaveOut(draft._store.whole(), groups, draft.n_jobs))
        return self

    def _select(self, leave_out: LeaveOut) -> None:
        weightings: list[Any] = (
            list(self.weights) if isinstance(self.weights, list | tuple) else [self.weights]
        )
        for weights in weightings:
            check_parameters(KNeighborsClassifier(weights=weights))
        ks = np.unique(check_ks(self.k, leave_out.most))
        self._store.check_k(ks[0], None, leave_out.most + 1)
        ks = ks[ks <= leave_out.most]
        scores = self._score_choices(leave_out, ks, weightings)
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

    def _score_choices(self, leave_out: LeaveOut, ks: Array, weightings: list[Weights]) -> Array:
        codes, row_weights = self.codes_, None
        columns = list(codes.reshape(len(codes), -1).T)
        if self.scoring is None and self.class_weight is not None:
            # Plain accuracy would pick k=1, where class weights have no effect.
            row_weights = np.prod(list(map(np.take, self._class_weights(), columns)), axis=0)
        if self.scoring in (None, "accuracy"):
            scores = [Score(self, weights, ks, codes, row_weights) for weights in weightings]

            def add(counted: Counted) -> None:
                for score in scores:
                    score.add(counted)

            leave_out.count(ks[-1], add)
            return np.concatenate([score.means() for score in scores])
        batches: list[Counted] = []
        leave_out.count(ks[-1], lambda counted: batches.append(counted.trimmed()))
        scorer, y = check_scoring(self, self.scoring), self._labels(columns)
        if row_weights is not None:
            scorer = partial(scorer, sample_weight=row_weights)
        choices = (
            _LeaveOneOutClassifier(self, batches, k, weights) for weights in weightings for k in ks
        )
        return np.array([scorer(choice, self.rows_, y) for choice in choices], float)


class _LeaveOneOutClassifier(ClassifierMixin, BaseEstimator):
    """What a scorer sees: a classifier whose answers are those with each row left out."""

    def __init__(
        self, model: BaseClassifier, batches: list[Counted], k: int, weights: Weights
    ) -> None:
        self.model, self.batches, self.k, self.weights = model, batches, k, weights
        self.classes_ = model.classes_

    def predict(self, X: Data) -> Array:
        results = self.model._allocate_codes(self.model.n_samples_fit_)
        self._fill([codes[:, np.newaxis] for codes in results], winners, np.array([self.k]))
        return self.model._labels(results)

    def predict_proba(self, X: Data) -> Any:
        shares = self.model._allocate_shares(self.model.n_samples_fit_)
        self._fill(shares, vote, self.k)
        return shares if self.model.outputs_2d_ else shares[0]

    def _fill(self, results: list[Array], decide: Callable[..., Array], k: Any) -> None:
        for output, class_weights in enumerate(self.model._class_weights()):
            for rows, queries, counts in self.batches:
                answers = decide(counts[output], k, self.weights, class_weights)
                results[output][rows] = answers[queries]
