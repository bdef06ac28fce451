"""The rows of a fitted model, as a list of segments that `add` and `remove` can change cheaply.

Added rows make a new segment, and removed rows get tombstones. A search asks every segment and
merges the answers, as it does for shards. Segments are merged now and then, to keep them few.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.threads import blocks
from nearnet.neighbors.rows.segment import Segment, merge_segments, repeats_of
from nearnet.neighbors.search.ranking import Found, Limit, Neighborhoods
from nearnet.neighbors.search.searcher import Searcher
from nearnet.neighbors.vote.counts import NeighborCounts, merge_counts

# A segment is this many times as large as the next, and at most one in so many of its rows is dead.
_RATIO = 8
# Copying so few values costs less than searching one more segment.
_TINY = 2**16
# In nanoseconds, roughly: to search one more segment, for a call and for each query in it; and to
# merge and index the rows, for each row and for each value in it.
_CALL_COST, _QUERY_COST, _ROW_COST, _VALUE_COST = 100_000, 1500, 150, 4
# A search never merges more values than this, since its caller would notice the pause.
_MOST_MERGED_BY_SEARCH = 2**24
_NEIGHBOURS_AT_ONCE = 2**20


class RowStore:
    """Which rows it holds never changes: `add` and `remove` return another store.

    The next row that is added gets `next_number`.
    """

    def __init__(self, segments: Iterable[Segment], next_number: int) -> None:
        self.segments, self.next_number = tuple(segments), next_number
        first = self.segments[0]
        self.metric, self.width = first.metric, int(first.rows.shape[1])
        self.is_sparse, self.dtype = sparse.issparse(first.rows), first.rows.dtype
        self.target_shape = () if first.targets is None else first.targets.shape[1:]
        self.is_weighted = first.weights is not None
        self.count = sum(segment.live_count for segment in self.segments)
        self._spent = 0

    def merged(self) -> Segment:
        """Return the live rows as one segment: a copy, if rows have been added or removed."""
        segments = self.segments
        is_whole = len(segments) == 1 and segments[0].live is None
        return segments[0] if is_whole else merge_segments(segments)

    def whole(self) -> Segment:
        """Return the live rows as one segment, and keep that in place of the others."""
        if (whole := self.merged()) is not self.segments[0]:
            self.segments = (whole,)
        return whole

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out removed rows, and the index, which suits only this processor."""
        whole = self.merged()
        bare = Segment(whole.rows, whole.numbers, whole.metric, whole.targets, whole.weights)
        return RowStore, ([bare], self.next_number)

    def live(self, name: str) -> Array:
        """Return the `numbers`, `targets` or `weights` of the live rows."""
        parts = ((getattr(one, name), one.live) for one in self.segments)
        return np.concatenate([array if live is None else array[live] for array, live in parts])

    def add(self, rows: Data, targets: Array | None, weights: Array | None) -> "RowStore":
        segments = [segment for segment in self.segments if segment.live_count]
        if weights is not None and not self.is_weighted:
            segments = [
                one.with_targets(one.targets, np.ones(len(one.numbers))) for one in segments
            ]
        elif weights is None and self.is_weighted:
            weights = np.ones(rows.shape[0])
        numbers = np.arange(self.next_number, self.next_number + rows.shape[0])
        segments.append(Segment(rows, numbers, self.metric, targets, weights))
        return RowStore(_compacted(segments), self.next_number + len(numbers))

    def remove(self, numbers: Array) -> tuple["RowStore", list[Array]]:
        """Return a store without the rows of these distinct numbers, and their targets."""
        segments, found, targets = list(self.segments), [], []
        for i, segment in enumerate(segments):
            if segment.live_count and len(places := segment.places_of(numbers)):
                segments[i] = segment.without(places)
                found.append(segment.numbers[places])
                targets += [] if segment.targets is None else [segment.targets[places]]
        if sum(map(len, found)) < len(numbers):
            unknown = np.setdiff1d(numbers, np.concatenate([numbers[:0], *found]))[0]
            cause = "was removed" if 0 <= unknown < self.next_number else "never existed"
            raise NearnetError(f"row {unknown} {cause}, so nothing was removed")
        return RowStore(_compacted(segments), self.next_number), targets

    def recoded(self, recode: Callable[[Array], Array]) -> "RowStore":
        """Return a store whose targets have gone through `recode`."""
        segments = (one.with_targets(recode(one.targets), one.weights) for one in self.segments)  # type: ignore[arg-type]
        return RowStore(segments, self.next_number)

    def searchers(
        self, queries: Data | None, n_jobs: int | None, among: Array | None, voting: bool = False
    ) -> list[tuple[Segment, Searcher]]:
        """Return a search of each segment that has rows to offer."""
        segments = self.segments
        if queries is None or (len(segments) > 1 and self._repays_merging(queries.shape[0])):
            segments = (self.whole(),)
        pairs = [(one, one.searcher(n_jobs, voting, among)) for one in segments if one.live_count]
        return [pair for pair in pairs if pair[1].allowed_count]

    def _repays_merging(self, query_count: int) -> bool:
        """Search several segments until that has cost as much as merging them would."""
        self._spent += (len(self.segments) - 1) * (_CALL_COST + query_count * _QUERY_COST)
        is_small = self.count * self.width <= _MOST_MERGED_BY_SEARCH
        return is_small and self._spent > self.count * (_ROW_COST + self.width * _VALUE_COST)

    def nearest(
        self, queries: Data | None, k: int, n_jobs: int | None, among: Array | None
    ) -> tuple[Array, Array]:
        """Return the distances and numbers of the k nearest rows, by distance and then number."""
        pairs, parts = self.searchers(queries, n_jobs, among), []
        self.check_k(k, queries, sum(searcher.allowed_count for _, searcher in pairs))
        for segment, searcher in pairs:
            distances, places = searcher.nearest(queries, min(k, searcher.allowed_count))
            parts.append((distances, segment.numbers_at(places)))
        return parts[0] if len(parts) == 1 else merge_nearest(parts, k)  # type: ignore[return-value]

    def within(
        self,
        queries: Data | None,
        radius: float,
        by_distance: bool,
        n_jobs: int | None,
        among: Array | None,
    ) -> Found:
        """Return the numbers of the rows within `radius`, ascending or first by distance."""
        parts = []
        for segment, searcher in self.searchers(queries, n_jobs, among):
            found = searcher.within(queries, radius, by_distance=by_distance)
            parts.append(found._replace(rows=segment.numbers_at(found.rows)))
        if len(parts) == 1:
            return parts[0]
        count = self.count if queries is None else queries.shape[0]
        parts.append(Found(np.zeros(count + 1, np.int64), np.empty(0, np.int64), np.empty(0)))
        owners = np.concatenate([np.arange(count).repeat(np.diff(part.starts)) for part in parts])
        numbers, distances = (np.concatenate([part[i] for part in parts]) for i in (1, 2))
        # The sort is stable, and a later segment has higher numbers.
        order = np.lexsort((distances, owners) if by_distance else (owners,))
        return Found(sum(part.starts for part in parts), numbers[order], distances[order])  # type: ignore[arg-type]

    def count_neighbors(
        self,
        pairs: list[tuple[Segment, Searcher]],
        queries: Data | None,
        k: int,
        consume: Callable[[Array, list[NeighborCounts]], None],
    ) -> None:
        """Hand `consume` batches of query numbers with their counts for each output."""
        available = sum(searcher.allowed_count for _, searcher in pairs)
        if available < k and self.is_weighted and queries is not None:
            available = sum(_weighted_count(*pair, queries[:1]) for pair in pairs)
        self.check_k(k, queries, available)
        if len(pairs) == 1:
            (segment, searcher), leave_out = pairs[0], queries is None

            def tally(batch: Neighborhoods) -> None:
                consume(batch.queries, [one.tally(batch, k, leave_out) for one in segment.outputs])

            searcher.search(queries, Limit(min(k, searcher.allowed_count)), tally)
            return
        assert queries is not None
        for part in blocks(queries.shape[0], max(1, _NEIGHBOURS_AT_ONCE // k)):
            counts = [
                [one.count(searcher, queries[part], k) for one in segment.outputs]
                for segment, searcher in pairs
            ]
            merged = [merge_counts(output, k) for output in zip(*counts, strict=True)]
            consume(np.arange(part.start, part.stop, dtype=np.int32), merged)

    def check_k(self, k: int, queries: Data | None, available: int) -> None:
        """Refuse a k that too few rows are available for, in scikit-learn's words."""
        if k + (queries is None) > available:
            raise NearnetError(
                f"Expected n_neighbors {'<' if queries is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {available}, n_samples = "
                f"{self.count if queries is None else queries.shape[0]}"
                + (f"; the model holds {self.count} rows in all" if available != self.count else "")
            )


def _weighted_count(segment: Segment, searcher: Searcher, query: Data) -> int:
    """Count the few rows that a search can find, each as often as its weight says."""
    assert segment.weights is not None
    places = searcher.nearest(query, searcher.allowed_count)[1]
    return int(repeats_of(segment.weights[places]).sum())


def merge_nearest(parts: Sequence[Sequence[Array]], k: int) -> tuple[Array, ...]:
    """Keep the k nearest of several lists of distances, numbers and any further fields."""
    joined = [np.hstack(field) for field in zip(*parts, strict=True)]
    order = np.lexsort((joined[1], joined[0]))[:, :k]
    return tuple(np.take_along_axis(field, order, 1) for field in joined)


def _compacted(segments: list[Segment]) -> list[Segment]:
    """Merge a segment with the one before once it is not much smaller, and drop many dead rows.

    So a row is copied a few times for each eightfold growth, and the segments are as few as that.
    """
    runs: list[tuple[int, list[Segment]]] = []
    for segment in [one for one in segments if one.live_count] or segments[:1]:
        count, run = segment.live_count, [segment]
        while runs and runs[-1][0] < max(_RATIO * count, _TINY // segment.rows.shape[1]):
            earlier, before = runs.pop()
            count, run = earlier + count, before + run
        runs.append((count, run))
    return [
        run[0] if len(run) == 1 and _is_mostly_live(run[0]) else merge_segments(run)
        for _, run in runs
    ]


def _is_mostly_live(segment: Segment) -> bool:
    return (len(segment.numbers) - segment.live_count) * _RATIO <= len(segment.numbers)
