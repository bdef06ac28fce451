"""Neighbours counted by distance and class: all that a vote needs to know of a search."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.jit import kernel, unsigned
from nearnet.kernels.runtime.steps import Run, at_once
from nearnet.neighbors.search.duplicates import Duplicates, span, starts_of
from nearnet.neighbors.search.ranking import (
    Found,
    Limit,
    Neighborhoods,
    sort_by_distance,
    tie_window,
)
from nearnet.neighbors.search.searcher import Searcher

NOBODY = np.empty(0, np.int32)


class Ballots(NamedTuple):
    """For each query, how many rows of each class lie at each distance, up to the k-th's ties.

    Entries are sorted by distance and then class, so they do not depend on how the rows were
    ordered, searched or sharded.
    """

    starts: Array
    distances: Array
    codes: Array
    counts: Array


class Voters(NamedTuple):
    """The classes of the rows that each searched row stands for, and how many of each."""

    starts: Array  # empty if each has one entry
    codes: Array
    counts: Array  # empty if all are 1
    classes: int
    most: int = 1  # the most entries that any row has


class Electorate:
    """The class of each row, with the counts that a search's copies of rows need."""

    def __init__(self, codes: Array) -> None:
        self.codes = np.ascontiguousarray(codes, np.int32)
        self._voters: dict[int, Voters] = {}

    def voters(self, duplicates: Duplicates) -> Voters:
        key = len(duplicates.starts)
        if key not in self._voters:
            self._voters[key] = _register(self.codes, duplicates)
        return self._voters[key]

    def ballots(self, batch: Neighborhoods, k: int, leave_out: bool = False) -> Ballots:
        """Count the neighbours; with `leave_out`, less the row that has each query's number."""
        numbers, found, duplicates = batch
        if not leave_out:
            return tally(found, self.voters(duplicates), k)
        own = duplicates.firsts[numbers] if len(duplicates.firsts) else numbers
        return tally(found, self.voters(duplicates), k, own, self.codes[numbers])

    def count(
        self, searcher: Searcher, queries: Data | None, k: int, only: Array | None = None
    ) -> Ballots:
        """Count the neighbours of the queries, or of `only` some distinct ones, by class."""
        places = np.arange(searcher.check_k(k, queries))
        if only is not None:
            places[only] = np.arange(len(only))
        parts = []

        def consume(batch: Neighborhoods) -> None:
            ballots = self.ballots(batch, k, leave_out=queries is None)
            used = (field[: ballots.starts[-1]].copy() for field in ballots[1:])
            parts.append((places[batch.queries], Ballots(ballots.starts, *used)))

        searcher.search(queries, Limit(k), consume, only)
        return join_ballots(parts)


def _register(codes: Array, duplicates: Duplicates) -> Voters:
    classes = int(codes.max()) + 1
    if not len(duplicates.starts):
        return Voters(NOBODY, np.array(codes, np.int32), NOBODY, classes)
    pairs, counts = np.unique(duplicates.firsts.astype(np.int64) << 32 | codes, return_counts=True)
    starts = starts_of(pairs >> 32, len(codes))
    most = int(np.diff(starts).max())
    return Voters(starts, pairs.astype(np.int32), counts.astype(np.int32), classes, most)


def tally(
    found: Found,
    voters: Voters,
    k: int,
    own: Array = NOBODY,
    own_codes: Array = NOBODY,
    run: Run = at_once,
) -> Ballots:
    """Count sorted neighbours, leaving out for each query one row of class `own_codes` at `own`."""
    size = min(len(found.rows) * voters.most, (len(found.starts) - 1) * len(voters.codes))
    starts = np.empty(len(found.starts), np.int64)
    ballots = Ballots(starts, np.empty(size), np.empty(size, np.int32), np.empty(size, np.int32))
    run(_tally, found, voters, k, own, own_codes, np.zeros(voters.classes, np.int32), ballots)
    return ballots


@kernel
def _tally(
    found: Found, voters: Voters, k: int, own: Array, own_codes: Array, counts: Array, out: Ballots
) -> None:
    size = out.starts[0] = 0
    for query in range(len(found.starts) - 1):
        i, end = unsigned(found.starts[query]), unsigned(found.starts[query + 1])
        wanted, farthest = k, np.inf
        while i < end and found.distances[i] <= farthest:
            distance, first = found.distances[i], size
            while i < end and found.distances[i] == distance:
                is_own = len(own) > 0 and found.rows[i] == own[query]
                first_entry, last_entry = span(voters.starts, found.rows[i])
                for entry in range(unsigned(first_entry), unsigned(last_entry)):
                    code = np.uint32(voters.codes[entry])
                    count = voters.counts[entry] if len(voters.counts) else 1
                    count -= is_own and code == own_codes[query]
                    if count and not counts[code]:
                        place = size
                        while place > first and out.codes[place - 1] > code:
                            out.codes[place] = out.codes[place - 1]
                            place -= 1
                        out.codes[place] = code
                        size += 1
                    counts[code] += count
                i += unsigned(1)
            for entry in range(unsigned(first), unsigned(size)):
                code = np.uint32(out.codes[entry])
                out.distances[entry], out.counts[entry], counts[code] = distance, counts[code], 0
                wanted -= out.counts[entry]
            if wanted <= 0:
                farthest = min(farthest, tie_window(distance)[1])
        out.starts[query + 1] = size


def merge_ballots(shards: Sequence[Ballots], k: int) -> Ballots:
    """Combine the ballots that the same queries got from different rows, as one search would."""
    everyone = np.arange(len(shards[0].starts) - 1)
    starts, distances, codes, counts = join_ballots([(everyone, shard) for shard in shards])
    found = sort_by_distance(Found(starts, np.arange(len(codes), dtype=np.int32), distances))
    return tally(found, Voters(NOBODY, codes, counts, int(codes.max()) + 1), k)


def join_ballots(parts: Sequence[tuple[Array, Ballots]]) -> Ballots:
    """Put the entries of several ballots in order of query, given the queries' numbers in each."""
    owners = np.concatenate([queries.repeat(np.diff(part.starts)) for queries, part in parts])
    order = np.argsort(owners, kind="stable")
    fields = (
        np.concatenate([part[field][: part.starts[-1]] for _, part in parts])[order]
        for field in (1, 2, 3)
    )
    return Ballots(np.bincount(owners + 1).cumsum(), *fields)
