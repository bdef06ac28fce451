"""Scoring each training row by its neighbours, without the rows that would give its target away.

The rule is the one that `train` splits by. A row is left out with its duplicates, unless the
columns have so few values that rows repeat by chance. Given groups, it is left out with its fold,
which holds its whole group.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array, Data
from nearnet.evaluation.splits import assign_folds, fingerprints, numbered, units_of
from nearnet.neighbors.rows.segment import Segment, repeats_of
from nearnet.neighbors.search.brute.bits import Bits
from nearnet.neighbors.search.duplicates import Duplicates, starts_of
from nearnet.neighbors.search.ranking import Found, Limit, Neighborhoods
from nearnet.neighbors.vote.counts import NeighborCounts
from nearnet.neighbors.vote.targets import members_of


class Counted(NamedTuple):
    """For each output, the row `rows[i]` has the neighbours of query `queries[i]`."""

    rows: Array
    queries: Array | slice
    outputs: list[NeighborCounts]

    def trimmed(self) -> "Counted":
        return self._replace(outputs=[counts.trimmed() for counts in self.outputs])


Consumer = Callable[[Counted], None]


class LeaveOut:
    """Searches a segment for its own rows, for any k up to `most`.

    Where fewer than k rows are left, they all vote.
    """

    def __init__(self, segment: Segment, groups: Data | None, n_jobs: int | None) -> None:
        self._segment, self._n_jobs = segment, n_jobs
        count = len(segment.numbers)
        self._units = units_of(_number_duplicates(segment), _check_groups(groups, count))
        self._by_folds = groups is not None
        if self._by_folds:
            assert segment.targets is not None
            is_numeric = segment.targets.dtype.kind == "f"
            strata = np.zeros(count) if is_numeric else segment.targets.reshape(count, -1)[:, 0]
            self._units = assign_folds(strata, self._units, np.random.default_rng(0))
        repeats = None if segment.weights is None else repeats_of(segment.weights)
        self._sizes = np.bincount(self._units, repeats)
        self.most = int(self._sizes.sum()) - 1 if np.count_nonzero(self._sizes) > 1 else 0

    def count(self, k: int, consume: Consumer, consume_whole: Consumer | None = None) -> None:
        """Count k neighbours for each row, at most `most`. Any thread may call the consumers.

        `consume_whole` gets k neighbours with nothing left out, from the same search if it can.
        """
        if self._by_folds:
            self._without_folds(min(k, self.most), consume)
            if consume_whole:
                count_neighbors(self._segment, self._segment.rows, k, self._n_jobs, consume_whole)
        elif len(self._sizes) < len(self._units):
            self._without_duplicates(k, consume, consume_whole)
        else:
            self._without_self(k, consume, consume_whole)

    def _tally(self, batch: Neighborhoods, k: int, leave_out: bool = False) -> list[NeighborCounts]:
        return [targets.tally(batch, k, leave_out) for targets in self._segment.outputs]

    def _without_self(self, k: int, consume: Consumer, consume_whole: Consumer | None) -> None:
        def tally(batch: Neighborhoods) -> None:
            if self.most:
                counts = self._tally(batch, min(k, self.most), leave_out=True)
                consume(Counted(batch.queries, slice(None), counts))
            if consume_whole:
                consume_whole(Counted(batch.queries, slice(None), self._tally(batch, k)))

        searcher = self._segment.searcher(self._n_jobs, voting=True)
        # A search without queries finds one row more than it is asked for, if there are two.
        others = min(k, searcher.allowed_count - 1)
        searcher.search(None if others else self._segment.rows, Limit(others or 1), tally)

    def _without_duplicates(
        self, k: int, consume: Consumer, consume_whole: Consumer | None
    ) -> None:
        """Search for, and among, only the first of equal rows. Each then stands for them all."""
        leaders = np.unique(self._units, return_index=True)[1].astype(np.int32)
        firsts = leaders[self._units]
        members = np.argsort(firsts, kind="stable").astype(np.int32)
        duplicates = Duplicates(starts_of(firsts, len(firsts)), members, firsts)

        def tally(batch: Neighborhoods) -> None:
            asked, (starts, found, distances), _ = batch
            found, (queries, rows) = firsts[found[: starts[-1]]], members_of(asked, duplicates)
            if consume_whole:
                whole = Neighborhoods(asked, Found(starts, found, distances), duplicates)
                consume_whole(Counted(rows, queries, self._tally(whole, k)))
            kept = np.flatnonzero(found != asked.repeat(np.diff(starts)))
            others = Found(np.searchsorted(kept, starts), found[kept], distances[kept])
            if self.most:
                counts = self._tally(Neighborhoods(asked, others, duplicates), min(k, self.most))
                consume(Counted(rows, queries, counts))

        allowed = np.zeros(len(firsts), bool)
        allowed[leaders] = self._sizes > 0
        searcher = self._segment.searcher(self._n_jobs, voting=False).among(allowed)
        limit = Limit(min(k + 1, searcher.allowed_count))
        searcher.search(self._segment.rows, limit, tally, np.sort(leaders))

    def _without_folds(self, k: int, consume: Consumer) -> None:
        def tally(batch: Neighborhoods) -> None:
            consume(Counted(batch.queries, slice(None), self._tally(batch, k)))

        for fold in range(len(self._sizes) if k else 0):
            searcher = self._segment.searcher(self._n_jobs, True, among=self._units != fold)
            limit, own = Limit(min(k, searcher.allowed_count)), np.flatnonzero(self._units == fold)
            searcher.search(self._segment.rows, limit, tally, own)


def count_neighbors(
    segment: Segment, queries: Data, k: int, n_jobs: int | None, consume: Consumer
) -> None:
    """Count k neighbours for each query, with nothing left out."""

    def tally(batch: Neighborhoods) -> None:
        counts = [targets.tally(batch, k) for targets in segment.outputs]
        consume(Counted(batch.queries, slice(None), counts))

    searcher = segment.searcher(n_jobs, voting=True)
    searcher.search(queries, Limit(min(k, searcher.allowed_count)), tally)


def _number_duplicates(segment: Segment) -> Array:
    """Give equal rows the same number."""
    rows = segment.rows
    if not sparse.issparse(rows):
        return numbered(fingerprints(rows.packed if isinstance(rows, Bits) else rows))
    if segment.metric.name == "precomputed":
        # A graph holds only a few distances for each row, and has none to spare.
        return np.arange(rows.shape[0])
    rows = rows.copy()
    rows.sum_duplicates()
    cells = fingerprints(rows.indices[:, np.newaxis], rows.data[:, np.newaxis]) * (rows.data != 0)
    return numbered(np.diff(np.append(np.uint64(0), cells).cumsum()[rows.indptr]))


def _check_groups(groups: Data | None, count: int) -> Array | None:
    if groups is None:
        return None
    given = np.asarray(groups)
    if given.shape != (count,):
        raise NearnetError(f"groups has the shape {given.shape}, but there are {count} rows")
    numbers = numbered(given.astype(str) if given.dtype == object else given)
    if not numbers.any():
        raise NearnetError("all the rows are in one group, so none can be left out")
    return numbers
