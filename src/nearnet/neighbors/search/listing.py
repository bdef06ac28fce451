"""Rearranging what searches have found, and listing it row by row for users."""

from collections.abc import Iterator, Sequence

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, signed, unsigned
from nearnet.kernels.runtime.threads import blocks
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.duplicates import Duplicates, span
from nearnet.neighbors.search.ranking import Found, Neighborhoods

_ENTRIES_PER_BATCH = 2**20
_BUCKET_ROWS, _LANES = 8, 16


def take_queries(found: Found, queries: Array) -> Found:
    """Copy the entries of some queries, in the order given."""
    taken = _sized(np.diff(found.starts).take(queries))
    _copy_entries(found, queries.astype(np.int64, copy=False), taken, taken.starts)
    return taken


def join_found(parts: Sequence[tuple[Array, Found]], count: int) -> Found:
    """Merge parts, each with the places of its queries among `count`. A query may be in several."""
    sizes = np.zeros(count, np.int64)
    for places, part in parts:
        sizes[places] += np.diff(part.starts)
    joined = _sized(sizes)
    ends = joined.starts.copy()
    for places, part in parts:
        _copy_entries(part, np.arange(len(places)), joined, ends[places])
        ends[places] += np.diff(part.starts)
    return joined


def repeat_for_duplicates(batch: Neighborhoods, equal: Duplicates) -> Iterator[Neighborhoods]:
    """Give each query's answer to all the `equal` queries that it stands for."""
    firsts = equal.starts.take(batch.queries)
    counts = equal.starts.take(batch.queries + 1) - firsts
    sources = np.arange(len(counts)).repeat(counts)
    members = np.arange(len(sources)) + (firsts + counts - counts.cumsum()).repeat(counts)
    longest = max(1, int(np.diff(batch.found.starts).max()))
    for part in blocks(len(sources), max(1, _ENTRIES_PER_BATCH // longest)):
        found = take_queries(batch.found, sources[part])
        yield Neighborhoods(equal.members.take(members[part]), found, batch.duplicates)


def _sized(sizes: Array) -> Found:
    found = Found.allocate(len(sizes), sizes.sum())
    np.cumsum(sizes, out=found.starts[1:])
    return found


@kernel
def _copy_entries(source: Found, queries: Array, target: Found, places: Array) -> None:
    for i, query in enumerate(queries):
        start, place = unsigned(source.starts[query]), unsigned(places[i])
        for entry in range(unsigned(source.starts[query + 1]) - start):
            target.rows[place + entry] = source.rows[start + entry]
            target.distances[place + entry] = source.distances[start + entry]


@kernel
def list_nearest(
    batch: Neighborhoods, skips_own: bool, places: Array, distances: Array, rows: Array
) -> None:
    """Write each query's k nearest, by distance and then number, in the line that `places` says."""
    found, duplicates, k = batch.found, batch.duplicates, rows.shape[1]
    for query, number in enumerate(batch.queries):
        line, filled = unsigned(places[number]), signed(0)
        for i in range(found.starts[query], found.starts[query + 1]):
            distance = found.distances[i]
            first, end = span(duplicates.starts, found.rows[i])
            for member in range(first, end):
                row = duplicates.members[member] if len(duplicates.starts) else member
                if skips_own and row == number:
                    continue
                place = filled
                while place and distances[line, place - 1] == distance:
                    if rows[line, place - 1] < row:
                        break
                    if place < k:
                        rows[line, place] = rows[line, place - 1]
                    place -= 1
                if place == k:
                    break
                if filled < k:
                    distances[line, filled] = distance
                    filled += 1
                rows[line, place] = row


def list_within(batch: Neighborhoods, radius: float, skips_own: bool) -> Found:
    """List just the rows within `radius` of each query, in order of number."""
    groups, size = batch.duplicates.starts, batch.found.starts[-1]
    if len(groups):
        rows = batch.found.rows[:size]
        size = (groups[rows + 1] - groups[rows]).sum()
    listed, scratch = (Found.allocate(len(batch.queries), size + _LANES) for _ in range(2))
    buckets = np.empty(size // _BUCKET_ROWS + 3, np.int64)
    _list_within(batch, radius, skips_own, buckets, scratch, listed)
    if (used := listed.starts[-1]) < size // 2:
        return Found(listed.starts, listed.rows[:used].copy(), listed.distances[:used].copy())
    return listed


@kernel
def _list_within(
    batch: Neighborhoods, radius: float, skips_own: bool, buckets: Array, scratch: Found, out: Found
) -> None:
    found, duplicates, size = batch.found, batch.duplicates, unsigned(0)
    for query, number in enumerate(batch.queries):
        start, own = size, number if skips_own else -1
        for i in range(unsigned(found.starts[query]), unsigned(found.starts[query + 1])):
            first, end = span(duplicates.starts, found.rows[i])
            for member in range(first, end):
                row = duplicates.members[member] if len(duplicates.starts) else member
                out.rows[size], out.distances[size] = row, found.distances[i]
                size += unsigned((row != own) & (found.distances[i] <= radius))
        out.starts[query + 1] = size
        if size > start:
            _sort_by_number(out.rows[start:size], out.distances[start:size], buckets, scratch)


@inline
def _sort_by_number(rows: Array, distances: Array, buckets: Array, scratch: Found) -> None:
    """Share distinct rows out among buckets, and place each by counting the smaller ones nearby."""
    count, lowest, highest = len(rows) // _BUCKET_ROWS + 1, rows[0], rows[0]
    for i in range(len(rows)):
        lowest, highest = min(lowest, rows[i]), max(highest, rows[i])
    gain = (count << 32) // (highest - lowest + 1)
    for bucket in range(count + 2):
        buckets[bucket] = 0
    for i in range(len(rows) * (count > 1)):
        buckets[unsigned(((rows[i] - lowest) * gain >> 32) + 2)] += 1
    for bucket in range(count):
        buckets[bucket + 2] += buckets[bucket + 1]
    for i in range(len(rows)):
        bucket = unsigned(((rows[i] - lowest) * gain >> 32) + 1)
        place = unsigned(buckets[bucket])
        scratch.rows[place], scratch.distances[place] = rows[i], distances[i]
        buckets[bucket] += 1
    # Any rows of other buckets that share a vector are ranked along with its own.
    first_bucket = last_bucket = unsigned(0)
    for start in range(0, len(rows), _LANES):
        end = min(start + _LANES, len(rows))
        while buckets[first_bucket + unsigned(1)] <= start:
            first_bucket += unsigned(1)
        while buckets[last_bucket] < end:
            last_bucket += unsigned(1)
        some = v.load(scratch.rows, start, _LANES)
        places = v.splat(np.int32(buckets[first_bucket]), _LANES)
        for other in range(unsigned(buckets[first_bucket]), unsigned(buckets[last_bucket])):
            places = v.where(some > scratch.rows[other], places + 1, places)
        v.store(scratch.rows, len(rows), places)
        for i in range(unsigned(start), unsigned(end)):
            place = unsigned(scratch.rows[i + unsigned(len(rows) - start)])
            rows[place], distances[place] = scratch.rows[i], scratch.distances[i]
