"""Answering one row at a time, as a server does.

A *plan* is the usual search and vote, recorded once as kernel calls on preallocated arrays.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.steps import Run, Steps, at_once
from nearnet.neighbors.rows.segment import Segment
from nearnet.neighbors.rows.store import RowStore
from nearnet.neighbors.search.searcher import SingleQuery
from nearnet.neighbors.vote.counts import NeighborCounts, tally
from nearnet.neighbors.vote.weighting import Weights


class Vote(NamedTuple):
    """The counts for each output, and the `rows` of the `results` that they are to decide."""

    counts: list[NeighborCounts]
    k: int
    weights: Weights
    results: list[Array]
    rows: Array
    run: Run = at_once


Decide: TypeAlias = Callable[[Vote], None]

# For each request, a plan saves about the time that planning takes for this many training rows.
_ROWS_PER_REQUEST = 1000


class Responders:
    """A pool of plans: each caller borrows one, and another is made when all are in use."""

    def __init__(self, store: RowStore) -> None:
        self._store, self._segments, self._requests = store, store.segments, 0
        self._idle: dict[tuple[int, Weights, str], list[_Responder]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Plans are not pickled."""
        return Responders, (self._store,)

    def answer(
        self,
        query: Array,
        key: tuple[int, Weights, str],
        allocate: Callable[[int], list[Array]],
        decide: Decide,
        n_jobs: int | None,
    ) -> list[Array] | None:
        """Return the results for one query, or None to ask for the usual search.

        The key holds k, the weights, and a name for what `allocate` and `decide` do.
        """
        if self._segments is not self._store.segments:
            self._segments, self._idle = self._store.segments, {}
        if (idle := self._idle.get(key)) is None:
            # A plan costs as much as several answers, so it waits for a second request.
            plans = self._idle.copy().items()
            self._idle = {old: kept for old, kept in plans if old[:2] == key[:2]} | {key: []}
            return None
        try:
            responder = idle.pop()
        except IndexError:
            if not (planned := self._plan(key[0], n_jobs)):
                return None
            responder = _Responder(*planned, key[0], key[1], allocate(1), decide)
        answer = responder.answer(query)
        idle.append(responder)
        return answer

    def _plan(self, k: int, n_jobs: int | None) -> tuple[SingleQuery, Segment] | None:
        segment, *others = self._segments
        self._requests += 1
        # Planning may go through all the rows, and the next removal would discard the plan.
        is_early = self._requests * _ROWS_PER_REQUEST < len(segment.numbers)
        if others or not segment.live_count or (is_early and segment.live is not None):
            return None
        searcher = segment.searcher(n_jobs, voting=True)
        search = searcher.single_query(k) if k <= searcher.allowed_count else None
        return None if search is None else (search, segment)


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
        decide(Vote(counts, k, weights, results, np.zeros(1, np.int32), self._vote))

    def answer(self, query: Array) -> list[Array] | None:
        if not self._search.find(query):
            return None
        self._vote.take()
        return [result.copy() for result in self._results]
