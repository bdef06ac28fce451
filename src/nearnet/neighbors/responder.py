"""Answering one row at a time, as a server does, with every array and kernel call made ready."""

from collections.abc import Callable, Hashable
from typing import TypeAlias

import numpy as np

from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.steps import Run, Steps
from nearnet.neighbors.rows.segment import Segment
from nearnet.neighbors.search.filter.refine import Screen
from nearnet.neighbors.search.metrics import as_points
from nearnet.neighbors.search.ranking import sort_by_distance
from nearnet.neighbors.search.scan import DenseScan
from nearnet.neighbors.search.searcher import Searcher
from nearnet.neighbors.vote.counts import NeighborCounts, tally
from nearnet.neighbors.vote.weighting import Weights

# Given the counts for each output, k and the weights, it fills in some rows of the results.
Decide: TypeAlias = Callable[[list[NeighborCounts], int, Weights, list[Array], Array, Run], None]


class Responders:
    """Lends a plan to each caller in turn, and makes another when all are in use."""

    def __init__(self) -> None:
        self._idle: dict[tuple[Hashable, ...], list[_Responder]] = {}

    def answer(
        self,
        segment: Segment,
        searcher: Searcher,
        query: Data,
        k: int,
        weights: Weights,
        kind: Hashable,
        allocate: Callable[[int], list[Array]],
        decide: Decide,
    ) -> list[Array] | None:
        """Return the results for one query, or None to ask for the usual search."""
        if not isinstance(query, np.ndarray) or callable(weights) or k > searcher.allowed_count:
            return None
        key = searcher, k, weights, kind
        if (idle := self._idle.get(key)) is None:
            # A plan costs as much as several answers, so it waits for a second request.
            plans = self._idle.copy().items()
            self._idle = {old: kept for old, kept in plans if old[:3] == key[:3]} | {key: []}
            return None
        try:
            responder = idle.pop()
        except IndexError:
            method = searcher.settled_method(1)
            if not isinstance(method, DenseScan | Screen):
                return None
            responder = _Responder(method, segment, k, weights, allocate(1), decide)
        answer = responder.answer(query)
        idle.append(responder)
        return answer


class _Responder:
    """The usual search and vote, planned for one query. One thread at a time may use it."""

    def __init__(
        self,
        method: DenseScan | Screen,
        segment: Segment,
        k: int,
        weights: Weights,
        results: list[Array],
        decide: Decide,
    ) -> None:
        self._method, self._search, self._vote, self._results = method, Steps(), Steps(), results
        self._query = np.zeros((1, method.rows.values.shape[1]))
        points = as_points(self._query, method.formula, run=self._search)
        found = method.find(points, k, self._search)
        self._starts, found = found.starts, sort_by_distance(found, self._vote)
        rows = [targets.row_counts(method.duplicates) for targets in segment.outputs]
        counts = [tally(found, one, k, run=self._vote) for one in rows]
        for result in results:
            self._vote(result.fill, 0)
        decide(counts, k, weights, results, np.zeros(1, np.int32), self._vote)

    def answer(self, query: Array) -> list[Array] | None:
        self._query[:] = query
        if not self._method.can_find(self._query):
            return None
        self._search.take()
        if not self._starts[1]:
            return None
        self._vote.take()
        return [result.copy() for result in self._results]
