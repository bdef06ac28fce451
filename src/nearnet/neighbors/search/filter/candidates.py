"""The rows that the screen cannot rule out, for each query of a group.

A row comes with a lower and an upper bound on its total. The k-th smallest upper bound sets the
query's limit, and a row whose lower bound is over the limit cannot matter.
"""

from typing import Any, NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, signed, unsigned
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.distances import Dense, Formula, total_between
from nearnet.neighbors.search.filter.scaling import Tolerance
from nearnet.neighbors.search.filter.tree import LEAF_ROWS
from nearnet.neighbors.search.ranking import Found
from nearnet.neighbors.search.top_k import Smallest, forget, keep, settle


class Candidates(NamedTuple):
    """Each array has an entry for each query's *slot* in the group."""

    tolerance: Tolerance
    uppers: Smallest  # of the upper bounds
    margins: Array
    limits: Array  # NaN, which nothing is within, once a query has run out of room
    reaches: Array  # the limit as a distance
    counts: Array
    rows: Array  # (slots, room)
    bounds: Array  # (slots, room, 2)
    totals: Array  # scratch space for one leaf

    @classmethod
    def allocate(cls, slots: int, room: int, k: int, tolerance: Tolerance) -> "Candidates":
        return cls(
            tolerance,
            Smallest.allocate(slots, k, np.float32),
            np.empty(slots),
            np.empty(slots + 16, np.float32),
            np.empty(slots, np.float32),
            np.empty(slots, np.int64),
            np.empty((slots, room), np.int32),
            np.empty((slots, room, 2), np.float32),
            np.empty(LEAF_ROWS, np.float32),
        )


class Screened(NamedTuple):
    found: Found
    margins: Array  # for each query, the error that does not grow with distance
    progress: Array  # the queries done, their visits to leaves, and those made in full


@kernel
def screen_queries(route: Any, candidates: Candidates, out: Screened, most_pairs: int) -> None:
    """Find candidates for one group after another, until `out` is full or time is up.

    A query that had no room for its candidates gets none, as do those that were not done.
    """
    found, count = out.found, len(out.margins)
    done = visits = full_visits = found.starts[0] = 0
    while done < count and full_visits * LEAF_ROWS < most_pairs:
        if found.starts[done] + candidates.rows.size > len(found.rows):
            break
        size = min(len(candidates.rows), count - done)
        for slot in range(size):
            _open_slot(candidates, slot, out.margins[done + slot])
        more, more_in_full = route.travel(candidates, done, size)
        visits, full_visits = visits + more, full_visits + more_in_full
        for slot in range(size):
            _close_slot(candidates, slot, found, done + slot)
        done += size
    for query in range(done, count):
        found.starts[query + 1] = found.starts[done]
    out.progress[0], out.progress[1], out.progress[2] = done, visits, full_visits


@inline
def _open_slot(candidates: Candidates, slot: int, margin: float) -> None:
    forget(candidates.uppers, slot)
    candidates.margins[slot] = margin
    candidates.reaches[slot] = candidates.limits[slot] = np.inf
    candidates.counts[slot] = 0


@inline
def likeliest(candidates: Candidates, slot: int, totals: v.Vector, hits: int) -> int:
    """Put a leaf's totals in the scratch space, and choose which of its hits to offer first.

    In a query's first leaf every row is a hit, and a few of the nearest rule most others out.
    """
    v.store(candidates.totals, 0, totals)
    if candidates.counts[slot] or candidates.uppers.k > 16:
        return hits
    least = v.load(candidates.totals, 0, 16)
    for start in range(16, LEAF_ROWS, 16):
        least = v.minimum(least, v.load(candidates.totals, start, 16))
    v.store(candidates.totals, 0, least)
    ranks = v.splat(np.int32(0), 16)
    for lane in range(len(candidates.totals) // 4):
        ranks = v.where(least >= candidates.totals[lane], ranks + 1, ranks)
    v.store(candidates.totals, 0, totals)
    kth = v.smallest(v.where(ranks >= candidates.uppers.k, least, np.inf))
    return (hits & v.bits(totals <= kth)) or hits


@inline
def offer(candidates: Candidates, slot: int, row: int, lower: float, upper: float) -> None:
    count = unsigned(candidates.counts[slot])
    candidates.rows[slot, count] = row
    candidates.bounds[slot, count, 0], candidates.bounds[slot, count, 1] = lower, upper
    candidates.counts[slot] += 1
    keep(candidates.uppers, slot, upper)


@inline
def tighten(candidates: Candidates, slot: int) -> None:
    """After some offers, lower the limit, and make room for those of another leaf."""
    _set_limit(candidates, slot)
    room = candidates.rows.shape[1] - LEAF_ROWS
    if candidates.counts[slot] > room and _weed(candidates, slot) > room * 3 // 4:
        candidates.reaches[slot] = candidates.limits[slot] = np.nan


@inline
def _set_limit(candidates: Candidates, slot: int) -> None:
    reach = candidates.tolerance.reach(candidates.uppers.values[slot, 0], candidates.margins[slot])
    candidates.reaches[slot] = reach
    candidates.limits[slot] = candidates.tolerance.norm.unroot(reach)


@inline
def _weed(candidates: Candidates, slot: int) -> int:
    rows, bounds, limit = candidates.rows[slot], candidates.bounds[slot], candidates.limits[slot]
    count = unsigned(0)
    for i in range(candidates.counts[slot]):
        lower = bounds[i, 0]
        rows[count], bounds[count, 0], bounds[count, 1] = rows[i], lower, bounds[i, 1]
        count += unsigned(lower <= limit)
    candidates.counts[slot] = count
    return signed(count)


@inline
def _close_slot(candidates: Candidates, slot: int, found: Found, query: int) -> None:
    """Append a query's candidates to `found`, with their lower bounds and the likeliest first."""
    if candidates.uppers.ends[slot] > 1 and candidates.limits[slot] >= 0:
        settle(candidates.uppers, slot)
        _set_limit(candidates, slot)
    front = found.starts[query]
    back = found.starts[query + 1] = front + _weed(candidates, slot)
    for i in range(candidates.counts[slot]):
        is_likely = candidates.bounds[slot, i, 1] <= candidates.uppers.values[slot, 0]
        back -= not is_likely
        place = unsigned(front if is_likely else back)
        front += is_likely
        found.rows[place] = candidates.rows[slot, i]
        found.distances[place] = candidates.bounds[slot, i, 0]


@kernel
def measure_candidates(
    rows: Dense,
    queries: Dense,
    formula: Formula,
    k: int,
    tolerance: Tolerance,
    screened: Screened,
) -> None:
    """Replace lower bounds by distances. The first k of a query rule out most of the others."""
    found, margins = screened.found, screened.margins
    size = start = 0
    for query in range(len(found.starts) - 1):
        end = found.starts[query + 1]
        limit, stop = np.inf, min(start + k, end)
        while start < end:
            first = size
            for i in range(start, stop):
                if found.distances[i] <= limit:
                    found.rows[size] = found.rows[i]
                    v.prefetch(rows.values, (found.rows[i], 0))
                    size += 1
            farthest = 0.0
            for i in range(first, size):
                for column in range(16, min(rows.values.shape[1], 256), 16):
                    v.prefetch(rows.values, (found.rows[min(i + 2, size - 1)], column))
                total = total_between(rows, found.rows[i], queries, query, formula)
                found.distances[i] = formula.report(total)
                farthest = max(farthest, total)
            if stop < end:
                scaled = formula.norm.unroot(formula.norm.root(farthest) * tolerance.scale)
                limit = formula.norm.unroot(tolerance.reach(scaled, margins[query]))
            start, stop = stop, end
        found.starts[query + 1] = size
