"""What the classifiers and the regressor share: rows with targets and weights, and their vote."""

import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np

from nearnet.base.errors import NearnetError, NearnetWarning
from nearnet.base.sklearn_private import Interval, StrOptions
from nearnet.base.state import replacing_state
from nearnet.base.types import Array, Data
from nearnet.neighbors.estimator import NeighborsEstimator
from nearnet.neighbors.responder import Decide, Responders, Vote
from nearnet.neighbors.rows.checks import check_among, check_k, check_sample_weight, read_only
from nearnet.neighbors.rows.store import RowStore
from nearnet.neighbors.vote.counts import NeighborCounts
from nearnet.neighbors.vote.weighting import Weights

WEIGHT_CHOICES = [
    StrOptions({"uniform", "distance"}),
    Interval(Real, 0, None, closed="left"),
    callable,
    None,
]


class VotingEstimator(NeighborsEstimator):
    """A subclass says how targets are read, and what to make of the neighbours' counts."""

    weights: Any

    def fit(self, X: Data, y: Data, sample_weight: Data | None = None) -> Self:
        """Keep a copy of the rows. They are indexed once enough queries have come to repay it.

        A row of weight 3 counts as three equal rows, and one of weight 0 has no vote. Weights
        under 2 only multiply the votes.
        """
        with replacing_state(self) as draft:
            draft._fit(X, y, sample_weight)
        return self

    def _fit(self, X: Data, y: Data, sample_weight: Data | None) -> None:
        rows, metric = self._read_rows(X)
        targets = self._first_targets(y, rows.shape[0])
        weights = check_sample_weight(sample_weight, len(targets))
        if weights is not None and not weights.any():
            raise NearnetError("Sample weights must contain at least one non-zero number.")
        if weights is not None and 1 < (self.n_neighbors or 0) <= np.median(weights):
            warnings.warn(
                f"a row of weight w counts as w rows, so most of these fill all {self.n_neighbors} "
                "places of a vote alone; unless they are counts, divide them by the largest",
                NearnetWarning,
                stacklevel=3,
            )
        self._start(rows, metric, targets, weights)

    def add(self, X: Data, y: Data, sample_weight: Data | None = None) -> Array:
        """Learn more rows, and return their numbers. An unfitted model starts with them."""
        with replacing_state(self) as draft:
            if not hasattr(draft, "_store"):
                weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
                return draft.fit(X, y, **weighted).row_numbers_
            rows = draft._check_added(X)
            weights = check_sample_weight(sample_weight, rows.shape[0])
            return draft._add(rows, draft._more_targets(y, rows.shape[0]), weights)

    def _first_targets(self, y: Data, count: int) -> Array:
        raise NotImplementedError

    def _more_targets(self, y: Data, count: int) -> Array:
        raise NotImplementedError

    def _voting(self) -> tuple[int, Weights]:
        return self.n_neighbors, self.weights

    def _default_k(self) -> int:
        return self._voting()[0]

    def _targets(self) -> Array:
        return read_only(self._fitted()._store.live("targets"))  # type: ignore[no-any-return]

    def _hold(self, store: RowStore) -> None:
        super()._hold(store)
        self._responders = Responders(store)

    def _answer(
        self,
        X: Data | None,
        among: Data | None,
        kind: str,
        allocate: Callable[[int], list[Array]],
        decide: Decide,
    ) -> list[Array]:
        """Search, and have `decide` fill in the arrays that `allocate` makes for so many queries.

        Calls of one `kind` allocate and decide alike.
        """
        store, (k, weights) = self._store, self._voting()
        queries, k = self._check_queries(X), check_k(k)
        count = store.count if queries is None else queries.shape[0]
        if count == 1 and among is None and type(queries) is np.ndarray and not callable(weights):
            key = k, weights, kind
            if answer := self._responders.answer(queries, key, allocate, decide, self.n_jobs):
                return answer
        allowed = check_among(among, store.next_number)
        pairs = store.searchers(queries, self.n_jobs, allowed, voting=True)
        results = allocate(count)

        def consume(numbers: Array, counts: list[NeighborCounts]) -> None:
            decide(Vote(counts, k, weights, results, numbers))

        store.count_neighbors(pairs, queries, k, consume)
        return results
