"""The targets of the searched rows, which turn the rows that a search found into counts."""

from functools import cached_property

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array, Data
from nearnet.neighbors.search.duplicates import Duplicates, starts_of
from nearnet.neighbors.search.ranking import Limit, Neighborhoods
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
from nearnet.neighbors.vote.sums import NO_SUMS, Sums, concatenate_sums, split


class Targets:
    """Each row's class code if `values` are integers, or else its number for each output.

    A row's vote is multiplied by its weight, which must be positive. It counts towards k as
    `repeats` rows, by default one.
    """

    def __init__(
        self, values: Array, weights: Array | None = None, repeats: Array | None = None
    ) -> None:
        self.values, self.weights, self.repeats = values, weights, repeats
        self._latest: tuple[Duplicates, RowCounts] | None = None

    @cached_property
    def _each_row(self) -> RowCounts:
        count, weights = len(self.values), self.weights
        if self.values.dtype.kind == "f":
            codes, columns = np.zeros(count, np.int32), self.values.reshape(count, -1)
        else:
            codes, columns = np.require(self.values, np.int32, "CWE"), np.empty((count, 0))
        if weights is not None:
            with np.errstate(over="ignore"):
                columns = np.column_stack([columns * weights[:, np.newaxis], weights])
            if not np.isfinite(columns).all():
                raise NearnetError("a target times its row's weight is too large for float64")
        counts = ALL_ONES if self.repeats is None else self.repeats.astype(np.int64)
        sums = split(columns) if columns.size else NO_SUMS
        return RowCounts(NO_ROWS, codes, counts, sums, weights is not None, int(codes.max()) + 1)

    def row_counts(self, duplicates: Duplicates) -> RowCounts:
        """Add up each set of duplicates beforehand, so that its size costs a query nothing."""
        if not len(duplicates.starts):
            return self._each_row
        latest = self._latest
        if latest is None or latest[0] is not duplicates:
            latest = self._latest = duplicates, _add_duplicates(self._each_row, duplicates)
        return latest[1]

    def tally(self, batch: Neighborhoods, k: int, leave_out: bool = False) -> NeighborCounts:
        """Count the neighbours; with `leave_out`, less the row that has each query's number."""
        numbers, found, duplicates = batch
        if not leave_out:
            return tally(found, self.row_counts(duplicates), k)
        firsts = duplicates.firsts[numbers] if len(duplicates.firsts) else numbers
        return tally(found, self.row_counts(duplicates), k, self._left_out(firsts, numbers))

    def _left_out(self, found_rows: Array, numbers: Array) -> LeftOut:
        _, codes, counts, (digits, _), *_ = self._each_row
        counts = counts[numbers] if len(counts) else np.ones(len(numbers), np.int64)
        digits = digits[numbers] if len(digits) else digits
        return LeftOut(found_rows, codes[numbers], counts, digits)

    def count(
        self, searcher: Searcher, queries: Data | None, k: int, only: Array | None = None
    ) -> NeighborCounts:
        """Search, and count the neighbours of the queries, or of `only` some distinct ones.

        With no queries, each row is a query and is left out.
        """
        places = np.arange(searcher.check_k(k, queries))
        if only is not None:
            places[only] = np.arange(len(only))
        parts = []

        def consume(batch: Neighborhoods) -> None:
            counts = self.tally(batch, k, leave_out=queries is None)
            parts.append((places[batch.queries], counts.trimmed()))

        searcher.search(queries, Limit(k), consume, only)
        return join_counts(parts)


def _add_duplicates(rows: RowCounts, duplicates: Duplicates) -> RowCounts:
    sizes, members = np.diff(duplicates.starts), duplicates.members[: duplicates.starts[-1]]
    keys = np.arange(len(sizes)).repeat(sizes) << 32 | rows.codes[members]
    order = np.argsort(keys, kind="stable")
    keys, members = keys[order], members[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    counts = rows.counts[members] if len(rows.counts) else np.ones(len(members), np.int64)
    digits, lowest = rows.sums
    starts = starts_of(keys[firsts] >> 32, len(sizes))
    return rows._replace(
        starts=starts,
        codes=keys[firsts].astype(np.int32),
        counts=np.add.reduceat(counts, firsts),
        sums=Sums(np.add.reduceat(digits[members], firsts) if len(digits) else digits, lowest),
        most=int(np.diff(starts).max()),
    )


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
    _, _, repeats, digits = own._left_out(NO_ROWS, present)
    fewer = counts.counts.copy()
    fewer[entries] -= repeats
    sums = counts.sums
    if len(digits):
        both, lowest = concatenate_sums([sums, Sums(digits, rows.sums.lowest)])
        both[entries] -= both[len(sums.digits) :]
        sums = Sums(both[: len(sums.digits)], lowest)
    return merge_counts([counts._replace(counts=fewer, sums=sums)], k)
