"""The filter with no index: leaves are made as the queries come to them, and then discarded.

It costs little to set up and little memory. So it suits small tables, a few queries against many
rows, rows that must stay compact, and the queries that a coarser filter has given up.
"""

from itertools import chain
from math import ceil
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import kernel, signed
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.neighbors.search.brute.dense import DenseScan, dense_queries
from nearnet.neighbors.search.distances import Dense, new_tile
from nearnet.neighbors.search.duplicates import Duplicates, find_duplicates
from nearnet.neighbors.search.filter.candidates import (
    CUTOFF,
    GROUP,
    Candidates,
    Filtered,
    Visit,
    close_some,
    open_all,
)
from nearnet.neighbors.search.filter.float_leaves import FloatLeaves
from nearnet.neighbors.search.filter.integer_leaves import IntegerLeaves
from nearnet.neighbors.search.filter.panels import is_trusted
from nearnet.neighbors.search.filter.refine import refine
from nearnet.neighbors.search.filter.scaling import (
    MARGIN,
    Scaled,
    Scaler,
    scale_queries,
    scale_rows,
)
from nearnet.neighbors.search.filter.tree import LEAF_ROWS
from nearnet.neighbors.search.listing import join_found, take_queries
from nearnet.neighbors.search.norms import Euclidean, Minkowski
from nearnet.neighbors.search.ranking import Found, Neighborhoods
from nearnet.neighbors.search.request import Request, Task
from nearnet.neighbors.search.top_k import first_bits

Leaves: TypeAlias = FloatLeaves | IntegerLeaves

# The most candidates that one thread makes room for.
MOST_CANDIDATES = 2**21
# With fewer columns, int16 and int8 would not repay the quantising, or its errors.
_FEWEST_COLUMNS = {np.int8: 64, np.int16: 17}
# Making the leaves costs about as much as measuring every distance for so many queries.
_FEWEST_QUERIES = 64
# So many bytes of leaves are made at a time, and stay in the cache.
_BYTES_AT_ONCE = 3 * 2**18


class Queries(NamedTuple):
    """A block of queries, in each form that the search needs."""

    exact: Dense
    scaled: Scaled
    facts: Array  # see `scale_queries`
    encoded: Any  # as the leaves want them


class FlatFilter(NamedTuple):
    """It is also the part of the index that does not depend on the tree."""

    scan: DenseScan
    scaler: Scaler
    duplicates: Duplicates
    distinct: Array
    dtype: type  # of the leaves

    @classmethod
    def plan(cls, scan: DenseScan) -> "FlatFilter | None":
        """Return None if the distances among these rows cannot be bounded."""
        if (scaler := Scaler.plan(scan.rows, scan.formula)) is None:
            return None
        duplicates = find_duplicates(scan.rows.values)
        flat = cls(scan, scaler, duplicates, duplicates.distinct(scan.row_count), np.float32)
        coarsest = np.int8 if scaler.width >= _FEWEST_COLUMNS[np.int8] else np.int16
        return flat.at_least(coarsest)

    def at_least(self, dtype: type) -> "FlatFilter":
        """The same filter with leaves of this precision or, if that will not do, the next finer."""
        is_wide = self.scaler.width >= _FEWEST_COLUMNS[np.int16]
        suits_integers = is_wide and isinstance(self.scaler.tolerance.norm, Euclidean)
        if dtype is np.float32 or (suits_integers and is_trusted(dtype, amx=False)):
            return self._replace(dtype=dtype)
        return self.at_least(np.int16 if dtype is np.int8 else np.float32)

    def finer(self) -> "FlatFilter | None":
        if self.dtype is np.float32:
            return None
        return self.at_least(np.int16 if self.dtype is np.int8 else np.float32)

    def most_pairs(self) -> int:
        """Roughly the pairs that are filtered in a tenth of a second."""
        cost = 6 if self.dtype is np.float32 else np.dtype(self.dtype).itemsize
        cost *= 8 if isinstance(self.scan.formula.norm, Minkowski) else 1
        return 2**34 // (self.scaler.width + 16) // cost

    def capacity(self, k: int, spare: int) -> int:
        """The candidates that a query may hold. Measuring one costs as much as filtering dozens."""
        count = len(self.distinct)
        return min(192 + 8 * k + min(count // 32, spare) + 2048 * (not k), 2 * count + 4)

    def new_leaves(self, count: int, axes: int = 0) -> Leaves:
        if self.dtype is np.float32:
            return FloatLeaves.allocate(count, self.scaler.width)
        return IntegerLeaves.allocate(count, self.scaler.width, self.dtype, axes)

    def fill(self, leaves: Leaves, first: int, numbers: Array) -> None:
        """Put the rows with these numbers, LEAF_ROWS at a time, in the leaves from `first` on."""
        scaler = self.scaler._replace(box_columns=self.scaler.box_columns[:0])
        scaled = scaler.allocate(LEAF_ROWS)
        encoded = leaves.new_encoded(scaled)
        _fill(scaler, self.scan.rows, numbers, leaves, first, scaled, encoded)

    def new_queries(self, exact: Dense, leaves: Leaves) -> Queries:
        """Make room for the forms of these queries that `prepare` fills in."""
        scaled = self.scaler.allocate(len(exact.values))
        return Queries(exact, scaled, np.empty((len(exact.values), 3)), leaves.new_encoded(scaled))

    def prepared(self, request: Request, leaves: Leaves) -> Queries:
        queries = self.new_queries(dense_queries(request.block(), self.scan.formula), leaves)
        prepare(self.scaler, leaves, queries)
        return queries

    def new_candidates(
        self, request: Request, numbers: Array, slots: int, capacity: int
    ) -> Candidates:
        k, largest = request.limit.k, self.scan.formula.total_at(request.limit.radius)
        allowed, _ = request.mask.restrict(self.duplicates)
        serves_far = k > 0 and self.dtype is not np.float32
        settings = self.scaler.tolerance, largest, numbers, allowed, serves_far
        return Candidates.allocate(settings, slots, capacity, k)

    def refining(self, exact: Dense, facts: Array, filtered: Filtered) -> tuple[Any, ...]:
        """The arguments of `refine`."""
        scan, tile = self.scan, new_tile(exact.values.shape[1])
        return scan.rows, exact, scan.formula, self.scaler.tolerance, facts, filtered, tile

    def answer(self, request: Request, found: Found, is_given_up: Array) -> Task:
        """Sort and yield the refined candidates of the queries that were not given up."""
        numbers, (_, duplicates) = request.numbers, request.mask.restrict(self.duplicates)
        if is_given_up.any():
            answered = np.flatnonzero(~is_given_up)
            numbers, found = numbers[answered], take_queries(found, answered)
        if len(numbers):
            yield Neighborhoods(numbers, request.limit.ranked(found), duplicates)

    def fall_back(self, request: Request, margins: Array, threads: int = 1) -> Task:
        """Search for queries that this filter gave up, with a finer one or else with none."""
        finer, can_filter = self.finer(), margins < np.inf
        if finer and np.count_nonzero(can_filter) >= _FEWEST_QUERIES:
            for task in finer.tasks(request.part(can_filter), spare=len(self.distinct)):
                yield from task
            request = request.part(~can_filter)
        for part in blocks(len(request.numbers), _FEWEST_QUERIES):
            yield from self.scan.task(request.part(part)._replace(threads=threads))

    def tasks(self, request: Request, spare: int = 300) -> list[Task]:
        count, rows, threads = len(request.numbers), len(self.distinct), request.threads
        capacity = self.capacity(request.limit.k, spare)
        in_time = max(20 * self.most_pairs() // rows, _FEWEST_QUERIES)
        size = max(1, min(MOST_CANDIDATES // capacity, in_time, 2**20 // self.scaler.width, 2048))
        if rows * self.scaler.width >= 2**21 and count < size * threads:
            # Making the leaves is much of the work, so threads share out the rows.
            parts = blocks(count, ceil(count / ceil(count / size)))
            steps = (self._task(request.part(part), capacity, threads) for part in parts)
            return [chain.from_iterable(steps)]
        if count * (rows * self.scaler.width + 2**12 * request.limit.k) >= 2**24:
            size = ceil(count / (threads * ceil(count / (size * threads))))
        return [self._task(request.part(part), capacity, 1) for part in blocks(count, size)]

    def _task(self, request: Request, capacity: int, threads: int) -> Task:
        count = len(request.numbers)
        shares = np.array_split(self.distinct, threads) if threads > 1 else [self.distinct]
        results = parallel_map(lambda rows: self._search(request, rows, capacity), shares, threads)
        found, is_given_up, margins = results[0]
        if threads > 1:
            found = join_found([(np.arange(count), result[0]) for result in results], count)
            is_given_up = np.any([result[1] for result in results], axis=0)
        yield from self.answer(request, found, is_given_up)
        if is_given_up.any():
            yield from self.fall_back(request.part(is_given_up), margins[is_given_up], threads)

    def _search(self, request: Request, rows: Array, capacity: int) -> tuple[Found, Array, Array]:
        """Search some rows; return what is found, which queries were given up, and the margins."""
        count, row_bytes = len(request.numbers), self.scaler.width * np.dtype(self.dtype).itemsize
        size = LEAF_ROWS * max(1, _BYTES_AT_ONCE // row_bytes // LEAF_ROWS)
        leaves = self.new_leaves(-(-min(size, len(rows)) // LEAF_ROWS))
        queries = self.prepared(request, leaves)
        candidates = self.new_candidates(request, rows, count, capacity)
        open_all(candidates, queries.facts)
        for part in blocks(len(rows), size):
            slots = np.flatnonzero(~np.isnan(candidates.cutoffs[CUTOFF, :count])).astype(np.uint32)
            if not len(slots):
                break
            numbers = rows[part]
            self.fill(leaves, 0, numbers)
            sizes = np.minimum(len(numbers) - np.arange(0, len(numbers), LEAF_ROWS), LEAF_ROWS)
            visit_leaves(leaves, 0, part.start, sizes, queries.encoded, slots, candidates, False)
        filtered = close_some(candidates, slice(0, count), self.dtype is np.float32)
        refine(*self.refining(queries.exact, queries.facts, filtered))
        return filtered.found, filtered.likeliest < 0, queries.facts[:, MARGIN]


@kernel
def prepare(scaler: Scaler, leaves: Any, queries: Queries) -> None:
    scale_queries(scaler, queries.exact, queries.scaled, queries.facts)
    leaves.encode_queries(queries.scaled, queries.encoded)


@kernel
def _fill(
    scaler: Scaler,
    rows: Dense,
    numbers: Array,
    leaves: Any,
    first: int,
    scaled: Scaled,
    encoded: Any,
) -> None:
    for start in range(0, len(numbers), LEAF_ROWS):
        scale_rows(scaler, rows, numbers[start:], scaled)
        leaves.fill_leaf(first + start // LEAF_ROWS, scaled, encoded)


@kernel
def visit_leaves(
    leaves: Any,
    first: int,
    position: int,
    sizes: Array,
    queries: Any,
    slots: Array,
    candidates: Candidates,
    is_mutual: bool,
) -> None:
    """Take the queries in `slots` past the leaves from `first` on, which start at `position`."""
    for start in range(0, len(slots), GROUP):
        for i, size in enumerate(sizes):
            group = slots[start : start + GROUP]
            visit = Visit(
                first + i, position + i * LEAF_ROWS, first_bits(size), signed(0), group, is_mutual
            )
            leaves.fetch_leaf(first + i + 1)
            leaves.filter_leaf(visit, queries, candidates)
