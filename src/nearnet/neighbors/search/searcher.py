"""Exact search over one immutable set of rows, by whichever method suits them and the queries."""

from collections.abc import Callable
from copy import copy
from typing import Any, TypeAlias

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.progress import track
from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.steps import Steps
from nearnet.kernels.runtime.threads import blocks, parallel_map, thread_count
from nearnet.neighbors.search.brute.bits import Bits, BitScan
from nearnet.neighbors.search.brute.dense import DenseScan
from nearnet.neighbors.search.brute.library import LibraryScan, Precomputed
from nearnet.neighbors.search.brute.sparse import SparseJaccard, SparseScan
from nearnet.neighbors.search.distances import Dense, Formula, invert_lengths
from nearnet.neighbors.search.duplicates import Duplicates, group_by
from nearnet.neighbors.search.filter.index import Index
from nearnet.neighbors.search.listing import join_found, list_nearest, list_within
from nearnet.neighbors.search.metrics import Metric, stored_dtype
from nearnet.neighbors.search.planner import INDEX_QUERIES, Planner
from nearnet.neighbors.search.ranking import (
    Found,
    Limit,
    Neighborhoods,
    sort_by_distance,
    sort_into,
)
from nearnet.neighbors.search.request import NO_MASK, Mask, Method, Request, Task

Consumer: TypeAlias = Callable[[Neighborhoods], None]

_ONLY_QUERY, _ONLY_PLACE = np.zeros(1, np.int32), np.zeros(1, np.int64)

# Passing over a masked row costs at least as much as it would for so many queries.
_FEWEST_QUERIES = 12
# Narrower booleans have so many duplicates that the index, which meets each once, is quicker.
_FEWEST_PACKED_COLUMNS = 24


class Searcher:
    """Finds neighbours among `rows`, which it does not copy. Many threads may search at once.

    The rows are an array, a sparse matrix or `Bits`. Where a method takes no `queries`, each row
    is one, and is not its own neighbour. `only` picks some distinct queries by their numbers.

    >>> searcher = Searcher(np.array([[0.0], [3.0], [1.0]]), Metric("euclidean"))
    >>> searcher.nearest(np.array([[2.5]]), k=2)
    (array([[0.5, 1.5]]), array([[1, 2]]))
    """

    def __init__(self, rows: Data, metric: Metric, n_jobs: int | None = None) -> None:
        self.rows, self.metric, self.n_jobs = rows, metric, n_jobs
        self.row_count = self.allowed_count = rows.shape[0]
        self._formula = metric.formula(rows.shape[1])
        self._method = _method_for(rows, metric, self._formula)
        self._mask = NO_MASK
        self._subset: _Subset | None = None
        self._spent_on_masked = 0
        self._idle_plans: dict[int, list[SingleQuery]] = {}

    def among(self, allowed: Array) -> "Searcher":
        """Make a searcher that finds only the rows where `allowed` is true, by the same numbers.

        It shares this one's index. The array must not change afterwards.
        """
        if allowed.shape != (self.row_count,) or allowed.dtype != bool:
            raise ValueError(f"a mask needs a boolean for each of {self.row_count} rows")
        if self._mask is not NO_MASK:
            allowed = allowed & self._mask.allowed
        other = copy(self)
        other.allowed_count = int(np.count_nonzero(allowed))
        if other.allowed_count < self.row_count:
            other._mask = Mask(np.ascontiguousarray(allowed))
        other._subset, other._spent_on_masked, other._idle_plans = None, 0, {}
        return other

    def nearest(
        self, queries: Data | None, k: int, only: Array | None = None
    ) -> tuple[Array, Array]:
        """Return the distances and numbers of the k nearest rows, by distance and then number."""
        places, count = _places(self.check_k(k, queries), only)
        distances, rows = np.empty((count, k)), np.empty((count, k), np.intp)
        is_single = len(places) == count == 1 and isinstance(queries, np.ndarray)
        if is_single and self._list_single(queries, distances, rows):
            return distances, rows

        def consume(batch: Neighborhoods) -> None:
            list_nearest(batch, queries is None, places, distances, rows)

        self.search(queries, Limit(k), consume, only)
        return distances, rows

    def _list_single(self, query: Any, distances: Array, rows: Array) -> bool:
        """Answer one query by a plan, which costs too much to make until a second has come."""
        k = rows.shape[1]
        if (idle := self._idle_plans.get(k)) is None:
            self._idle_plans = {k: []}
            return False
        try:
            plan: SingleQuery | None = idle.pop()
        except IndexError:
            plan = self.single_query(k)
        if plan is None:
            return False
        if is_found := plan.find(query):
            plan.list_nearest(distances, rows)
        idle.append(plan)
        return is_found

    def within(
        self,
        queries: Data | None,
        radius: float,
        only: Array | None = None,
        by_distance: bool = True,
    ) -> Found:
        """Return just the rows within `radius` of each query, by number or first by distance."""
        places, count = _places(self.check_k(0, queries), only)
        parts = []

        def consume(batch: Neighborhoods) -> None:
            listed = list_within(batch, float(radius), queries is None)
            parts.append(
                (places[batch.queries], sort_by_distance(listed) if by_distance else listed)
            )

        self.search(queries, Limit(radius=radius), consume, only)
        return join_found(parts, count)

    def check_k(self, k: int, queries: Data | None) -> int:
        """Refuse a k that there are too few rows for, and return the number of queries."""
        count: int = self.row_count if queries is None else queries.shape[0]
        if k and k + (queries is None) > self.allowed_count:
            raise NearnetError(
                f"Expected n_neighbors {'<' if queries is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {self.allowed_count}, n_samples = {count}"
            )
        return count

    def search(
        self, queries: Data | None, limit: Limit, consume: Consumer, only: Array | None = None
    ) -> None:
        """Hand `consume` what is found, in batches, in any order, on any thread.

        With no queries, a row is found among its own neighbours, and so is one more.
        """
        count = self.check_k(limit.k, queries)
        is_all_rows = only is None and (queries is None or _are_equal(queries, self.rows))
        k = int(limit.k) + (queries is None and limit.k > 0)
        queries = self.rows if queries is None else queries
        numbers = np.arange(count, dtype=np.int32) if only is None else only.astype(np.int32)
        # Kernels check no index.
        if queries.shape[1] != self.rows.shape[1] and not isinstance(self._method, Precomputed):
            raise NearnetError(f"expected {self.rows.shape[1]} columns, not {queries.shape[1]}")
        if not len(numbers) or not self.allowed_count:
            return
        limit, threads = Limit(k, np.inf if k else float(limit.radius)), thread_count(self.n_jobs)
        request = Request(queries, numbers, limit, self._mask, threads, is_all_rows)
        stopped = False

        def run(task: Task) -> None:
            nonlocal stopped
            try:
                for batch in task:
                    consume(batch)
                    advance(len(batch.queries))
                    if stopped:
                        return
            except BaseException:
                stopped = True
                raise

        tasks = self._choose(len(numbers)).tasks(request)
        with track("Finding neighbours", len(numbers)) as advance:
            parallel_map(run, tasks, threads)

    def _choose(self, count: int) -> Method:
        """Pass over masked rows until that has cost as much as setting the allowed ones apart."""
        if self._subset is None and self._should_set_apart():
            self._spent_on_masked += max(count, _FEWEST_QUERIES)
            masked = self.row_count - self.allowed_count
            if self._spent_on_masked * masked > INDEX_QUERIES * self.allowed_count:
                self._subset = _Subset(self, np.flatnonzero(self._mask.allowed).astype(np.int32))
        return self._subset or self._method

    def _should_set_apart(self) -> bool:
        is_few = 2 * self.allowed_count <= self.row_count
        return is_few and not isinstance(self._method, Precomputed)

    def single_query(self, k: int) -> "SingleQuery | None":
        """Plan the search for one query at a time; None if `search` will do as well, for now."""
        self.check_k(k, self.rows)
        if not isinstance(self._method, Planner) or self._formula is None:
            return None
        if self._should_set_apart() or not (method := self._method.settled(1)):
            return None
        return SingleQuery(method, self._formula, self.rows.shape[1], k, self._mask)


class SingleQuery:
    """The usual search with its arrays and kernel calls made ready, for one thread at a time."""

    def __init__(
        self, method: DenseScan | Index, formula: Formula, columns: int, k: int, mask: Mask
    ) -> None:
        self._query = np.zeros((1, columns))
        exact = Dense(self._query, np.empty(int(formula.cosine)))
        self._factors, self._steps = exact.factors, Steps()
        request = Request(self._query, _ONLY_QUERY, Limit(int(k)), mask)
        calls, found, self.duplicates = method.plan(exact, request)
        self.found = Found(found.starts, np.empty_like(found.rows), np.empty_like(found.distances))
        for call in (*calls, (sort_into, found, self.found)):
            self._steps(*call)

    def find(self, query: Array) -> bool:
        """Fill `found`, or return False if this query needs `Searcher.search`."""
        self._query[:] = query
        if len(self._factors) and invert_lengths(self._query, self._factors):
            return False
        self._steps.take()
        return bool(self.found.starts[1])

    def list_nearest(self, distances: Array, rows: Array) -> None:
        batch = Neighborhoods(_ONLY_QUERY, self.found, self.duplicates)
        list_nearest(batch, False, _ONLY_PLACE, distances, rows)


class _Subset:
    """Searches a copy of some rows, and answers with the numbers that they have among all."""

    def __init__(self, whole: Searcher, numbers: Array) -> None:
        self._method = _method_for(whole.rows[numbers], whole.metric, whole._formula)
        self._numbers, self._row_count = numbers, whole.row_count
        self._duplicates: Duplicates | None = None

    def tasks(self, request: Request) -> list[Task]:
        tasks = self._method.tasks(request._replace(mask=NO_MASK, is_all_rows=False))
        return [map(self._renumber, task) for task in tasks]

    def _renumber(self, batch: Neighborhoods) -> Neighborhoods:
        queries, found, duplicates = batch
        if len(duplicates.starts):
            if self._duplicates is None:
                firsts = np.full(self._row_count, -1, np.int32)
                firsts[self._numbers] = self._numbers[duplicates.firsts]
                self._duplicates = group_by(firsts)
            duplicates = self._duplicates
        rows = self._numbers[found.rows[: found.starts[-1]]]
        return Neighborhoods(queries, found._replace(rows=rows), duplicates)


def _method_for(rows: Data, metric: Metric, formula: Formula | None) -> Method:
    if metric.name == "precomputed":
        return Precomputed(rows.shape[0])
    is_dense = isinstance(rows, np.ndarray | Bits)
    is_wide_boolean = rows.dtype == bool and rows.shape[1] >= _FEWEST_PACKED_COLUMNS
    is_packed = metric == Metric("hamming") and is_dense and is_wide_boolean
    if is_packed or metric == Metric("jaccard"):
        return BitScan(Bits.pack(rows), formula) if is_dense else SparseJaccard(rows)
    rows = rows.toarray() if isinstance(rows, Bits) else rows
    if formula is None:
        return LibraryScan(rows, metric)
    if is_dense:
        return Planner(rows.astype(stored_dtype(rows.dtype), copy=False), formula)
    return SparseScan(rows, formula)


def _are_equal(queries: Data, rows: Data) -> bool:
    if not (isinstance(queries, np.ndarray) and isinstance(rows, np.ndarray)):
        return False
    if queries.shape != rows.shape:
        return False
    parts = blocks(len(rows), max(1, 2**16 // rows.shape[1]))
    return all((queries[part] == rows[part]).all() for part in parts)


def _places(count: int, only: Array | None) -> tuple[Array, int]:
    """Say where the answer to each of `count` queries goes, and how many answers there are."""
    places = np.arange(count)
    if only is not None:
        places[only] = np.arange(len(only))
    return places, count if only is None else len(only)
