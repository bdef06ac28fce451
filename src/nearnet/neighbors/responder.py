"""Answering one row at a time, as a server does, with every array and kernel call made ready."""

import numpy as np

from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.steps import Steps
from nearnet.neighbors.search.filter.refine import Screen
from nearnet.neighbors.search.metrics import as_points
from nearnet.neighbors.search.ranking import sort_by_distance
from nearnet.neighbors.search.scan import DenseScan
from nearnet.neighbors.search.searcher import Searcher
from nearnet.neighbors.vote.counts import tally
from nearnet.neighbors.vote.targets import Targets
from nearnet.neighbors.vote.voting import winners
from nearnet.neighbors.vote.weighting import Weights


class Responders:
    """Lends a plan to each caller in turn, and makes another when all are in use."""

    def __init__(self, searcher: Searcher, targets: Targets, class_weights: Array) -> None:
        self._searcher, self._targets, self._class_weights = searcher, targets, class_weights
        self._idle: dict[tuple[int, Weights], list[_Responder]] = {}

    def answer(self, query: Data, k: int, weights: Weights, probabilities: bool) -> Array | None:
        """Return the winner or the shares of the vote, or None to ask for the usual search."""
        method = self._searcher.settled_method(1)
        if not isinstance(method, DenseScan | Screen):
            return None
        if not isinstance(query, np.ndarray) or callable(weights):
            return None
        if (idle := self._idle.get((k, weights))) is None:
            # A plan costs as much as several answers, so it waits for a second request.
            self._idle = {(k, weights): []}
            return None
        try:
            responder = idle.pop()
        except IndexError:
            responder = _Responder(method, self._targets, k, weights, self._class_weights)
        answer = responder.answer(query, probabilities)
        idle.append(responder)
        return answer


class _Responder:
    """The usual search and vote, planned for one query. One thread at a time may use it."""

    def __init__(
        self,
        method: DenseScan | Screen,
        targets: Targets,
        k: int,
        weights: Weights,
        class_weights: Array,
    ) -> None:
        self._method, self._search, self._vote = method, Steps(), Steps()
        self._query = np.zeros((1, method.rows.values.shape[1]))
        points = as_points(self._query, method.formula, run=self._search)
        found = method.find(points, k, self._search)
        self._starts = found.starts
        voters = targets.row_counts(method.duplicates)
        counts = tally(sort_by_distance(found, self._vote), voters, k, run=self._vote)
        shares = np.empty((1, len(class_weights)))
        chosen = winners(
            counts,
            np.array([k]),
            weights,
            class_weights,
            (shares, np.zeros(1, np.int32)),
            self._vote,
        )
        self._shares, self._chosen = shares, chosen[0]

    def answer(self, query: Array, probabilities: bool) -> Array | None:
        self._query[:] = query
        if not self._method.can_find(self._query):
            return None
        self._search.take()
        if not self._starts[1]:
            return None
        self._shares.fill(0)
        self._vote.take()
        return np.array(self._shares if probabilities else self._chosen)
