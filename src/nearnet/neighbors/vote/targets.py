"""The targets of the searched rows, which turn the rows that a search found into counts."""

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.state import cached
from nearnet.base.types import Array, Data
from nearnet.neighbors.search.duplicates import NO_DUPLICATES, Duplicates
from nearnet.neighbors.search.ranking import Found, Limit, Neighborhoods
from nearnet.neighbors.search.searcher import Searcher
from nearnet.neighbors.vote.counts import (
    ALL_ONES,
    NO_ROWS,
    LeftOut,
    NeighborCounts,
    RowCounts,
    join_counts,
    merge_counts,
    tally,
)
from nearnet.neighbors.vote.sums import NO_SUMS, Sums, concatenate_sums, places_for, split

# With more rows than this, their targets are fetched from memory all at once, before the count.
_CACHED_ROWS = 2**15
# To list the duplicates of a batch costs at least as much as to add up so many rows.
_CALL_SIZE = 500


class Targets:
    """Each row's class code if `values` are integers, or else its number for each output.

    A row's vote is multiplied by its weight, which must be positive. It counts towards k as
    `repeats` rows, by default one.
    """

    def __init__(
        self, values: Array, weights: Array | None = None, repeats: Array | None = None
    ) -> None:
        self.values, self.weights, self.repeats = values, weights, repeats
        self._is_numeric = values.dtype.kind == "f"
        self._latest: tuple[Duplicates, RowCounts] | None = None
        self._listing = NO_DUPLICATES, 0

    @cached
    def _columns(self) -> Array:
        """What is added up: each output times the row's weight, and then that weight."""
        count, weights = len(self.values), self.weights
        columns = self.values.reshape(count, -1) if self._is_numeric else np.empty((count, 0))
        if weights is None:
            return columns.astype(np.float64, copy=False)
        with np.errstate(over="ignore"):
            columns = np.column_stack([columns * weights[:, np.newaxis], weights])
        if not np.isfinite(columns).all():
            raise NearnetError("a target times its row's weight is too large for float64")
        return columns.astype(np.float64, copy=False)

    @cached
    def _places(self) -> range:
        return places_for(self._columns)

    @cached
    def _classes(self) -> int:
        return 1 if self._is_numeric else int(self.values.max()) + 1

    def _of(self, rows: Array | None) -> RowCounts:
        """Say what each of these rows, or of all, adds to the counts."""

        def chosen(array: Array) -> Array:
            return array if rows is None else array.take(rows, axis=0)

        sums = split(chosen(self._columns), self._places) if self._columns.size else NO_SUMS
        codes = np.zeros(len(sums.digits), np.int32) if self._is_numeric else chosen(self.values)
        codes = np.ascontiguousarray(codes, np.int32)
        counts = ALL_ONES if self.repeats is None else chosen(self.repeats).astype(np.int64)
        return RowCounts(NO_ROWS, codes, counts, sums, self.weights is not None, self._classes)

    @cached
    def _each_row(self) -> RowCounts:
        return self._of(None)

    def row_counts(self, duplicates: Duplicates) -> RowCounts:
        """Add up each set of duplicates beforehand, so that its size costs a query nothing."""
        if not len(duplicates.starts):
            return self._each_row
        latest = self._latest
        if latest is None or latest[0] is not duplicates:
            latest = self._latest = duplicates, self._added_up(duplicates)
        return latest[1]

    def _added_up(self, duplicates: Duplicates) -> RowCounts:
        """Count each set as if it were the neighbours of a query, all at one distance."""
        members = duplicates.members[: duplicates.starts[-1]]
        rows = self._of(members)._replace(as_found=True)
        sets = Found(duplicates.starts.astype(np.int64), members, np.zeros(len(members)))
        starts, _, codes, counts, sums, weighted = tally(sets, rows, k=1).trimmed()
        most = int(np.diff(starts).max())
        return RowCounts(starts.astype(np.int32), codes, counts, sums, weighted, rows.classes, most)

    def tally(self, batch: Neighborhoods, k: int, leave_out: bool = False) -> NeighborCounts:
        """Count the neighbours; with `leave_out`, less the row that has each query's number."""
        numbers, found, duplicates = batch
        is_large = len(self.values) > _CACHED_ROWS
        if is_large and len(duplicates.starts) and (listed := self._listed(found, duplicates)):
            found, duplicates = listed, NO_DUPLICATES
        if is_large and not len(duplicates.starts):
            rows = self._of(found.rows[: found.starts[-1]])._replace(as_found=True)
        else:
            rows = self.row_counts(duplicates)
        if not leave_out:
            return tally(found, rows, k)
        firsts = duplicates.firsts[numbers] if len(duplicates.firsts) else numbers
        _, codes, counts, sums, *_ = self._of(numbers)
        counts = counts if len(counts) else np.ones(len(numbers), np.int64)
        return tally(found, rows, k, LeftOut(firsts, codes, counts, sums.digits))

    def _listed(self, found: Found, duplicates: Duplicates) -> Found | None:
        """List duplicates one by one, until that has cost as much as adding up every set would."""
        latest, spent = self._listing
        spent = spent if latest is duplicates else 0
        if spent > len(self.values):
            return None
        rows = found.rows[: found.starts[-1]]
        spent += _CALL_SIZE + int((duplicates.starts[rows + 1] - duplicates.starts[rows]).sum())
        self._listing = duplicates, spent
        if spent > len(self.values):
            return None
        sets, members = members_of(rows, duplicates)
        return Found(np.searchsorted(sets, found.starts), members, found.distances[sets])

    def count(
        self, searcher: Searcher, queries: Data | None, k: int, only: Array | None = None
    ) -> NeighborCounts:
        """Search, and count the neighbours of the queries, or of `only` some distinct ones.

        With no queries, each row is a query and is left out. Of fewer than k rows, all count.
        """
        limit = Limit(max(1, min(k, searcher.allowed_count - (queries is None))))
        places = np.arange(searcher.check_k(limit.k, queries))
        if only is not None:
            places[only] = np.arange(len(only))
        parts = []

        def consume(batch: Neighborhoods) -> None:
            counts = self.tally(batch, k, leave_out=queries is None)
            parts.append((places[batch.queries], counts.trimmed()))

        searcher.search(queries, limit, consume, only)
        return join_counts(parts)


def members_of(rows: Array, duplicates: Duplicates) -> tuple[Array, Array]:
    """List all that these rows stand for: the place in `rows` of each, and its own number."""
    starts = duplicates.starts[rows]
    sizes = duplicates.starts[rows + 1] - starts
    places = np.arange(len(rows)).repeat(sizes)
    shifts = starts - (sizes.cumsum() - sizes)
    return places, duplicates.members[np.arange(len(places)) + shifts[places]]


def without_own(counts: NeighborCounts, own: Targets, k: int) -> NeighborCounts:
    """Take each query's own row, whose target is in `own`, out of counts searched for over k.

    A query whose `repeats` and weight are 0 loses nothing.
    """
    rows, queries = own._each_row, np.arange(len(own.values))
    owners = queries.repeat(np.diff(counts.starts))
    alike = np.flatnonzero(counts.codes[: len(owners)] == rows.codes[owners])
    # No row is nearer to a query than itself, so it is in the first entry of its class.
    entries = alike[np.unique(owners[alike], return_index=True)[1]]
    present = owners[entries]
    fewer, sums = counts.counts.copy(), counts.sums
    fewer[entries] -= rows.counts[present] if len(rows.counts) else 1
    if rows.sums.digits.size:
        both, lowest = concatenate_sums([sums, rows.sums])
        both[entries] -= both[len(sums.digits) + present]
        sums = Sums(both[: len(sums.digits)], lowest)
    return merge_counts([counts._replace(counts=fewer, sums=sums)], k)
