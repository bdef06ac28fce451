"""What every search gives back, and how it is put in order."""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.duplicates import Duplicates

# Distances within this share of the k-th are tied with it.
TIE = 1e-9

_RUN = 64
_LANES = 8


class Found(NamedTuple):
    """For each query, the rows that its `Limit` asks for, any that tie, and perhaps some more.

    Those of a query lie from `starts[query]` to `starts[query + 1]`, as in a CSR matrix.
    """

    starts: Array
    rows: Array
    distances: Array

    @classmethod
    def allocate(cls, queries: int, size: int) -> "Found":
        return cls(np.zeros(queries + 1, np.int64), np.empty(size, np.int32), np.empty(size))


class Limit(NamedTuple):
    """Which rows a search wants: the k nearest or, if k is 0, all within the radius."""

    k: int = 0
    radius: float = np.inf

    def ranked(self, found: Found) -> Found:
        """Sort what was found for a count. What a radius has found is sorted when it is listed."""
        return sort_by_distance(found) if self.k else found


class Neighborhoods(NamedTuple):
    """The rows found for some of the queries; sorted by distance, if the limit is a count."""

    queries: Array  # their numbers
    found: Found
    duplicates: Duplicates  # the rows that each found row stands for


@inline
def tie_window(distance: float) -> tuple[float, float]:
    shrunk, grown = distance * (1 - TIE), distance * (1 + TIE)
    return min(shrunk, grown), max(shrunk, grown)


def sort_by_distance(found: Found) -> Found:
    """Sort each query's rows, stably. The arrays that come in are used as scratch space."""
    ordered = Found(found.starts, np.empty(found.starts[-1], np.int32), np.empty(found.starts[-1]))
    sort_into(found, ordered)
    return ordered


@kernel
def sort_into(found: Found, ordered: Found) -> None:
    for query in range(len(found.starts) - 1):
        start, end = found.starts[query], found.starts[query + 1]
        for first in range(start, end, _RUN):
            _sort_run(found, ordered, first, min(first + _RUN, end))
        width = _RUN
        while width < end - start:
            for i in range(start, end):
                found.rows[i], found.distances[i] = ordered.rows[i], ordered.distances[i]
            for first in range(start, end, 2 * width):
                _merge(found, ordered, first, min(first + width, end), min(first + 2 * width, end))
            width *= 2


@inline
def _sort_run(source: Found, target: Found, start: int, end: int) -> None:
    """Place each row by counting those that come before it, which takes no branches."""
    whole = end - (end - start) % _LANES
    last = v.load_first(source.distances, whole, _LANES, end - whole)
    taken = 0
    for i in range(start, end):
        distance = source.distances[i]
        # The zeros that fill up the last vector are not rows.
        rank = v.count_true(last < distance) - (distance > 0) * (whole + _LANES - end)
        for first in range(start, whole, _LANES):
            rank += v.count_true(v.load(source.distances, first, _LANES) < distance)
        rank += v.lowest_bit(~taken >> rank)
        taken |= 1 << rank
        target.rows[start + rank], target.distances[start + rank] = source.rows[i], distance


@inline
def _merge(source: Found, target: Found, start: int, middle: int, end: int) -> None:
    left, right = start, middle
    for place in range(start, end):
        from_right = left == middle or (
            right < end and source.distances[right] < source.distances[left]
        )
        i = right if from_right else left
        target.rows[place], target.distances[place] = source.rows[i], source.distances[i]
        right += from_right
        left += not from_right
