"""What all scans share: cutting the queries into blocks, and shortlisting the nearest rows.

The shortlisting kernel reads its totals from a *source*: a named tuple with the members of
`Matrix`. Other sources compute theirs as they are read, so that they are never all in memory.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.jit import kernel, method, signed, unsigned
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.duplicates import NO_DUPLICATES
from nearnet.neighbors.search.listing import join_found, take_queries
from nearnet.neighbors.search.ranking import TIE, Found, Neighborhoods
from nearnet.neighbors.search.request import Request, Task
from nearnet.neighbors.search.top_k import TopK, finish, first_bits, push, reset

# The most rows that a source gives at a time: one for each bit of an integer.
LONGEST_RUN = 64


class Scan:
    """The base of these searches. A subclass says how to search one block of queries."""

    pairs_per_block = 2**18

    def __init__(self, row_count: int) -> None:
        self.row_count = row_count

    def tasks(self, request: Request) -> list[Task]:
        size = self.block_size(len(request.numbers), request.threads)
        if len(request.numbers) <= size:
            return [self.task(request)]
        return [self.task(request.part(part)) for part in blocks(len(request.numbers), size)]

    def block_size(self, query_count: int, threads: int) -> int:
        return max(1, self.pairs_per_block // self.row_count)

    def search(self, queries: Data, request: Request) -> Found:
        raise NotImplementedError

    def task(self, request: Request) -> Task:
        found = request.limit.ranked(self.search(request.block(), request))
        yield Neighborhoods(request.numbers, found, NO_DUPLICATES)

    def in_parts(self, size: int, search: Callable[[slice], Found], request: Request) -> Found:
        """Search `size` rows at a time, on several threads, and join what is found."""
        # Each part keeps its own k nearest, which must be few of its rows.
        size = max(size, request.limit.k * LONGEST_RUN)
        if size >= self.row_count:
            return search(slice(0, self.row_count))
        places = np.arange(len(request.numbers))
        parts = parallel_map(
            lambda rows: take_queries(search(rows), places),  # The copy has no room to spare.
            blocks(self.row_count, size),
            request.threads,
        )
        return join_found([(places, part) for part in parts], len(places))


class Matrix(NamedTuple):
    """A source whose totals are computed already. None may be NaN."""

    totals: Array  # (queries, rows)
    run: int = LONGEST_RUN  # how many rows it gives at a time

    @method
    def start_run(self, start: int, length: int) -> None:
        """Get ready to give the rows from `start` on, for one query after another."""

    @method
    def mark_run(self, start: int, query: int, cutoff: float, out: Array) -> int:
        """Set a bit for each row that may be within `cutoff`, and write its total to `out`."""
        left = self.totals.shape[1] - start
        if left >= LONGEST_RUN:
            totals = v.load(self.totals, (query, start), LONGEST_RUN)
        else:
            totals = v.load_first(self.totals, (query, start), LONGEST_RUN, left)
        marked = v.bits(totals <= cutoff)
        if marked:
            v.store(out, 0, totals)
        return signed(marked)

    def report(self, total: float) -> float:
        return total


class Shortlist(NamedTuple):
    """The settings and the memory of `fill_shortlist`.

    A row is kept if its total is within a `share` of the k-th smallest, plus its query's slack.
    A radius search has `largest_total` in place of the k-th.
    """

    largest_total: float
    share: float
    slacks: Array
    allowed: Array
    smallest: TopK
    cutoffs: Array
    run_totals: Array
    log: Array  # (entries, 2): the query and row of each total that was within the cutoff
    log_totals: Array
    found: Found

    @classmethod
    def allocate(
        cls,
        request: Request,
        rows: int,
        largest_total: float,
        share: float = 2 * TIE,
        slack: float | Array = 0.0,
    ) -> "Shortlist":
        # There is room for every pair, but memory that is never touched costs nothing.
        count, size = len(request.numbers), len(request.numbers) * rows
        return cls(
            largest_total,
            share,
            np.full(count, slack),
            request.mask.allowed,
            TopK.allocate(count, request.limit.k, np.float64),
            np.empty(count),
            np.empty(LONGEST_RUN),
            np.empty((size, 2), np.uint32),
            np.empty(size),
            Found.allocate(count, size),
        )

    def fill(self, source: Any, rows: slice) -> Found:
        fill_shortlist(self, source, rows.start, rows.stop)
        return self.found

    @method
    def set_cutoff(self, query: int, total: float) -> None:
        is_finite = abs(total) < np.inf
        allowance = abs(total) * self.share + self.slacks[query] if is_finite else 0.0
        self.cutoffs[query] = total + allowance


def shortlist_matrix(totals: Array, request: Request, *settings: Any) -> Found:
    """Shortlist from totals of shape (queries, rows), with the `settings` of a `Shortlist`."""
    rows = totals.shape[1]
    return Shortlist.allocate(request, rows, *settings).fill(Matrix(totals), slice(0, rows))


@kernel
def fill_shortlist(work: Shortlist, source: Any, first: int, end: int) -> None:
    """Log the rows within each query's shrinking cutoff, and then keep those within the last."""
    count, size, found = len(work.cutoffs), unsigned(0), work.found
    for query in range(count):
        reset(work.smallest, query)
        work.set_cutoff(query, work.largest_total)
    for start in range(first, end, source.run):
        length = min(source.run, end - start)
        source.start_run(start, length)
        for query in range(count):
            marked = source.mark_run(start, query, work.cutoffs[query], work.run_totals)
            marked &= first_bits(length)
            while marked:
                place = v.lowest_bit(marked)
                marked &= marked - 1
                total = work.run_totals[place]
                if len(work.allowed) and not work.allowed[start + place]:
                    continue
                work.log[size, 0], work.log[size, 1] = query, start + place
                work.log_totals[size] = total
                size += unsigned(total <= work.cutoffs[query])
                if total < work.smallest.values[query, 0]:
                    push(work.smallest, query, total)
                    work.set_cutoff(query, work.smallest.values[query, 0])
    for query in range(count):
        found.starts[query] = 0
        if work.smallest.k:
            finish(work.smallest, query)
            work.set_cutoff(query, work.smallest.values[query, 0])
    # A counting sort by query, which fills each query's range from its end.
    found.starts[count] = 0
    for entry in range(size):
        owner = work.log[entry, 0]
        found.starts[owner] += work.log_totals[entry] <= work.cutoffs[owner]
    for query in range(count):
        found.starts[query + 1] += found.starts[query]
    for entry in range(size):
        owner, total = work.log[entry, 0], work.log_totals[entry]
        if total <= work.cutoffs[owner]:
            found.starts[owner] -= 1
            found.rows[found.starts[owner]] = work.log[entry, 1]
            found.distances[found.starts[owner]] = source.report(total)
