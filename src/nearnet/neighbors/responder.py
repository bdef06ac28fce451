"""Answering one row at a time, as a server does, with every array and kernel call made ready."""

from collections.abc import Callable, Hashable
from typing import TypeAlias

import numpy as np

from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.steps import Run, Steps
from nearnet.neighbors.rows.segment import Segment
from nearnet.neighbors.search.searcher import Searcher, SingleQuery
from nearnet.neighbors.vote.counts import NeighborCounts, tally
from nearnet.neighbors.vote.weighting import Weights

# Given the counts for each output, k and the weights, it fills in some rows of the results.
Decide: TypeAlias = Callable[[list[NeighborCounts], int, Weights, list[Array], Array, Run], None]

# A plan saves a request about as much time as it spends on so many rows.
_ROWS_PER_REQUEST = 1000


class Responders:
    """Lends a plan to each caller in turn, and makes another when all are in use."""

    def __init__(self) -> None:
        self._idle: dict[tuple[Hashable, ...], list[_Responder]] = {}
        self._requests = 0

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
            # Planning may go through all the rows, and the next removal would discard the plan.
            self._requests += 1
            is_early = self._requests * _ROWS_PER_REQUEST < len(segment.numbers)
            if (is_early and segment.live is not None) or not (search := searcher.single_query(k)):
                return None
            responder = _Responder(search, segment, k, weights, allocate(1), decide)
        answer = responder.answer(query)
        idle.append(responder)
        return answer


class _Responder:
    """The usual search and vote, planned for one query. One thread at a time may use it."""

    def __init__(
        self,
        search: SingleQuery,
        segment: Segment,
        k: int,
        weights: Weights,
        results: list[Array],
        decide: Decide,
    ) -> None:
        self._search, self._vote, self._results = search, Steps(), results
        rows = [targets.row_counts(search.duplicates) for targets in segment.outputs]
        counts = [tally(search.found, one, k, run=self._vote) for one in rows]
        for result in results:
            self._vote(result.fill, 0)
        decide(counts, k, weights, results, np.zeros(1, np.int32), self._vote)

    def answer(self, query: Array) -> list[Array] | None:
        if not self._search.find(query):
            return None
        self._vote.take()
        return [result.copy() for result in self._results]
