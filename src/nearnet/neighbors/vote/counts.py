"""Neighbours counted by distance and class: all that a vote needs to know of a search."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, signed, unsigned
from nearnet.kernels.runtime.steps import Run, at_once
from nearnet.neighbors.search.duplicates import span
from nearnet.neighbors.search.ranking import Found, sort_by_distance, tie_window
from nearnet.neighbors.vote.interpreting import run_kernel
from nearnet.neighbors.vote.sums import NO_SUMS, Sums, concatenate_sums

NO_ROWS = np.empty(0, np.int32)
ALL_ONES = np.empty(0, np.int64)


class NeighborCounts(NamedTuple):
    """For each query, how many rows of each class lie at each distance, up to the k-th's ties.

    A query's entries lie from `starts[query]` to `starts[query + 1]`. They are sorted by distance
    and then class, so they do not depend on how the rows were ordered, searched or sharded.

    Numeric targets are all of class 0, and `sums` has a column with the sum of each output. If
    the rows are `weighted`, so are those sums, and a last column has the sum of the weights.
    """

    starts: Array
    distances: Array
    codes: Array
    counts: Array
    sums: Sums = NO_SUMS
    weighted: bool = False

    def trimmed(self) -> "NeighborCounts":
        """Drop the unused room at the end of the arrays."""
        distances, codes, counts = (field[: self.starts[-1]].copy() for field in self[1:4])
        return self._replace(distances=distances, codes=codes, counts=counts)


class RowCounts(NamedTuple):
    """What each searched row adds to the counts: an entry for each class among its duplicates."""

    starts: Array  # empty if each row has one entry
    codes: Array
    counts: Array  # empty if all are 1
    sums: Sums
    weighted: bool
    classes: int
    most: int = 1  # the most entries that any row has
    as_found: bool = False  # whether the entries are in the order of the found rows, one for each


class LeftOut(NamedTuple):
    """For each query, the found row that stands for it, and what it adds to that row's counts."""

    rows: Array
    codes: Array
    counts: Array
    digits: Array


NONE_LEFT_OUT = LeftOut(NO_ROWS, NO_ROWS, ALL_ONES, NO_SUMS.digits)


def tally(
    found: Found, rows: RowCounts, k: int, own: LeftOut = NONE_LEFT_OUT, run: Run = at_once
) -> NeighborCounts:
    """Count sorted neighbours, as far as the rows that tie with the k-th."""
    size = min(len(found.rows) * rows.most, (len(found.starts) - 1) * len(rows.codes))
    starts = np.empty(len(found.starts), np.int64)
    out = NeighborCounts(starts, np.empty(size), np.empty(size, np.int32), np.empty(size, np.int64))
    run_kernel(
        run, found.starts[-1], _tally, found, rows, k, own, np.zeros(rows.classes, np.int64), out
    )
    if rows.sums.digits.shape[1]:
        digits = np.empty((starts[-1] if run is at_once else size, *rows.sums.digits.shape[1:]))
        out = out._replace(sums=Sums(digits, rows.sums.lowest), weighted=rows.weighted)
        run_kernel(
            run,
            found.starts[-1] * rows.sums.digits.shape[1],
            _add_up,
            found,
            rows,
            own,
            np.full(rows.classes, -1),
            out,
        )
    return out


@kernel
def _tally(
    found: Found, rows: RowCounts, k: int, own: LeftOut, counts: Array, out: NeighborCounts
) -> None:
    size = out.starts[0] = 0
    for query in range(len(found.starts) - 1):
        i, end = unsigned(found.starts[query]), unsigned(found.starts[query + 1])
        wanted, farthest = k, np.inf
        while i < end and found.distances[i] <= farthest:
            distance, first = found.distances[i], size
            while i < end and found.distances[i] == distance:
                is_own = len(own.rows) > 0 and found.rows[i] == own.rows[query]
                first_entry, last_entry = _entries(rows, found, i)
                for entry in range(unsigned(first_entry), unsigned(last_entry)):
                    code = np.uint32(rows.codes[entry])
                    count = rows.counts[entry] if len(rows.counts) else 1
                    if is_own and code == own.codes[query]:
                        count -= own.counts[query]
                    if count and not counts[code]:
                        out.codes[unsigned(size)] = code
                        size += 1
                    counts[code] += count
                i += unsigned(1)
            if size - first > 1:
                _sort_codes(out.codes, first, size, counts)
            for entry in range(unsigned(first), unsigned(size)):
                code = np.uint32(out.codes[entry])
                out.distances[entry], out.counts[entry], counts[code] = distance, counts[code], 0
                wanted -= out.counts[entry]
            if wanted <= 0:
                farthest = min(farthest, tie_window(distance)[1])
        out.starts[query + 1] = size


@inline
def _entries(rows: RowCounts, found: Found, i: int) -> tuple[int, int]:
    return span(rows.starts, signed(i) if rows.as_found else signed(found.rows[unsigned(i)]))


@inline
def _sort_codes(codes: Array, first: int, end: int, counts: Array) -> None:
    """Sort a few classes by insertion. Many are quicker read off their counts, in order."""
    if (end - first) ** 2 > 4 * len(counts):
        for code in range(len(counts)):
            if counts[code]:
                codes[unsigned(first)] = code
                first += 1
        return
    for place in range(first + 1, end):
        code = codes[unsigned(place)]
        while place > first and codes[unsigned(place - 1)] > code:
            codes[unsigned(place)] = codes[unsigned(place - 1)]
            place -= 1
        codes[unsigned(place)] = code


@kernel
def _add_up(
    found: Found, rows: RowCounts, own: LeftOut, places: Array, out: NeighborCounts
) -> None:
    """Go through the neighbours again, and add each one's digits to the entry that counts it."""
    digits = out.sums.digits
    for query in range(len(found.starts) - 1):
        i, place = found.starts[query], out.starts[query]
        while place < out.starts[query + 1]:
            distance, first = out.distances[unsigned(place)], place
            while place < out.starts[query + 1] and out.distances[unsigned(place)] == distance:
                places[np.uint32(out.codes[unsigned(place)])] = place
                _add(digits, place, 0.0, digits, place)
                place += 1
            while i < found.starts[query + 1] and found.distances[unsigned(i)] <= distance:
                row, is_counted = found.rows[unsigned(i)], found.distances[unsigned(i)] == distance
                first_entry, last_entry = _entries(rows, found, i)
                for entry in range(first_entry, last_entry):
                    code = np.uint32(rows.codes[unsigned(entry)])
                    # A row that was left out may have been the only one of its entry.
                    if is_counted and places[code] >= first:
                        _add(digits, places[code], 1.0, rows.sums.digits, entry)
                        if len(own.rows) and row == own.rows[query] and code == own.codes[query]:
                            _add(digits, places[code], -1.0, own.digits, query)
                i += 1


@inline
def _add(digits: Array, entry: int, sign: float, others: Array, other: int) -> None:
    """Add or subtract another entry's digits or, with a sign of 0, clear the entry."""
    for column in range(digits.shape[1]):
        for place in range(digits.shape[2]):
            at = unsigned(entry), column, place
            digits[at] = digits[at] + sign * others[unsigned(other), column, place] if sign else 0.0


def merge_counts(parts: Sequence[NeighborCounts], k: int) -> NeighborCounts:
    """Combine the counts that the same queries got from different rows, as one search would."""
    everyone = np.arange(len(parts[0].starts) - 1)
    starts, distances, codes, counts, sums, weighted = join_counts(
        [(everyone, part) for part in parts]
    )
    found = sort_by_distance(Found(starts, np.arange(len(codes), dtype=np.int32), distances))
    return tally(found, RowCounts(NO_ROWS, codes, counts, sums, weighted, int(codes.max()) + 1), k)


def join_counts(parts: Sequence[tuple[Array, NeighborCounts]]) -> NeighborCounts:
    """Put the entries of several counts in order of query, given the queries' numbers in each."""
    owners = np.concatenate([queries.repeat(np.diff(part.starts)) for queries, part in parts])
    order = np.argsort(owners, kind="stable")
    distances, codes, counts = (
        np.concatenate([part[field][: part.starts[-1]] for _, part in parts])[order]  # type: ignore[index]
        for field in (1, 2, 3)
    )
    joined = NeighborCounts(np.bincount(owners + 1).cumsum(), distances, codes, counts)
    if not parts[0][1].sums.digits.shape[1]:
        return joined
    digits, lowest = concatenate_sums([part.sums for _, part in parts])
    return joined._replace(sums=Sums(digits.take(order, 0), lowest), weighted=parts[0][1].weighted)
