"""Exact search over one set of rows, by whichever method suits the rows and the queries."""

import os
import threading
from collections.abc import Callable
from copy import copy
from typing import TypeAlias

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.progress import track
from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.threads import blocks, parallel_map, thread_count
from nearnet.neighbors.search.filter.flat import FlatScreen
from nearnet.neighbors.search.filter.index import Index
from nearnet.neighbors.search.filter.refine import Screen
from nearnet.neighbors.search.library_scan import LibraryScan, Precomputed
from nearnet.neighbors.search.metrics import Metric, as_points
from nearnet.neighbors.search.ranking import (
    Found,
    Limit,
    Neighborhoods,
    list_nearest,
    sort_by_distance,
)
from nearnet.neighbors.search.scan import DenseScan, Scan, Task
from nearnet.neighbors.search.sparse_scan import SparseScan, canonical

# Queries are sorted and shared out this many at a time.
_QUERIES_PER_ROUND = 2**18
# The size of a job is counted in values compared, plus this much for each pair.
_PAIR_SIZE = 24
# A scan of this size is over before a screen has begun; of the second, before one is planned.
_TRIVIAL_SIZE, _SMALL_SIZE = 40_000, 600_000
# Building the index costs about as much as the flat screen of so many queries, plus a fixed part.
_INDEX_QUERIES, _INDEX_SIZE = 300, 60_000_000
# A search costs at least as much as that of so many queries, since the rows must come from memory.
_FEWEST_QUERIES = 48


Consumer: TypeAlias = Callable[[Neighborhoods], None]


class Searcher:
    """Finds neighbours among `rows`, which it does not copy. Many threads may search at once.

    >>> searcher = Searcher(np.array([[0.0], [3.0], [1.0]]), Metric("euclidean"))
    >>> searcher.nearest(np.array([[2.5]]), k=2)
    (array([[0.5, 1.5]]), array([[1, 2]]))
    """

    def __init__(self, rows: Data, metric: Metric, n_jobs: int | None = None) -> None:
        self.rows, self.n_jobs = rows, n_jobs
        self.row_count, columns = rows.shape
        formula = metric.formula(columns)
        self._scan: Scan
        if metric.name == "precomputed":
            self._scan = Precomputed(self.row_count)
        elif formula is None:
            self._scan = LibraryScan(rows, metric)
        elif isinstance(rows, np.ndarray):
            values = np.ascontiguousarray(rows, np.float32 if rows.dtype == np.float32 else float)
            self._scan = DenseScan(as_points(values, formula, thread_count(n_jobs)), formula)
        else:
            self._scan = SparseScan(canonical(rows), formula)
        self._query_size = self.row_count * (columns + _PAIR_SIZE)
        self._spent = 0
        self._allowed: Array | None = None
        self.allowed_count = self.row_count
        self._flat: FlatScreen | None = None
        self._best: Scan | Screen | None = None if type(self._scan) is DenseScan else self._scan
        self._locks: dict[int, threading.Lock] = {}

    def nearest(self, queries: Data | None, k: int) -> tuple[Array, Array]:
        """Return the distances and numbers of the k nearest rows, by distance and then number.

        With no queries, each row is a query, and is not its own neighbour.
        """
        shape = self.check_k(k, queries), k
        distances, rows = np.empty(shape), np.empty(shape, np.intp)

        def consume(batch: Neighborhoods) -> None:
            shape = len(batch.queries), k
            listed = np.empty(shape), np.empty(shape, np.intp)
            own = batch.queries if queries is None else np.empty(0, np.int32)
            list_nearest(batch.found, batch.duplicates, own, *listed)
            distances[batch.queries], rows[batch.queries] = listed

        self.search(queries, Limit(k), consume)
        return distances, rows

    def within(self, queries: Data | None, radius: float) -> Found:
        """Return the rows within `radius` of each query, by distance and then number."""
        parts = []

        def consume(batch: Neighborhoods) -> None:
            starts, rows, distances = batch.found
            parts.append((batch.queries.repeat(np.diff(starts)), rows, distances))

        self.search(queries, Limit(radius=radius), consume)
        owners, rows, distances = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort((rows, distances, owners))
        if queries is None:
            order = order[(rows != owners)[order]]
        count = self.row_count if queries is None else queries.shape[0]
        starts = np.searchsorted(owners[order], np.arange(count + 1))
        return Found(starts, rows[order], distances[order])

    def among(self, allowed: Array) -> "Searcher":
        """Make a searcher that finds only the rows where `allowed` is true, by the same numbers."""
        other = copy(self)
        other._allowed, other.allowed_count = allowed, np.count_nonzero(allowed)
        return other

    def check_k(self, k: int, queries: Data | None) -> int:
        """Refuse a k that there are too few rows for, and return the number of queries."""
        count: int = self.row_count if queries is None else queries.shape[0]
        if k + (queries is None) > self.allowed_count:
            raise NearnetError(
                f"Expected n_neighbors {'<' if queries is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {self.allowed_count}, n_samples = {count}"
            )
        return count

    def search(
        self, queries: Data | None, limit: Limit, consume: Consumer, only: Array | None = None
    ) -> None:
        """Hand `consume` the neighbours of the queries, in batches, in any order, on any thread.

        With no queries the rows are searched for, and k + 1 neighbours found.
        """
        k = limit.k
        if queries is None:
            queries, k = self.rows, k + 1
        count = queries.shape[0] if only is None else len(only)
        threads = thread_count(self.n_jobs)
        method = self._choose(count, threads)
        if not limit.k or self._allowed is not None:
            method, k = self._scan, self.row_count
        stopped = False

        def run(task: Task) -> None:
            nonlocal stopped
            try:
                for numbers, found, duplicates in task:
                    ordered = self._cut(sort_by_distance(found), limit)
                    consume(Neighborhoods(numbers, ordered, duplicates))
                    advance(len(numbers))
                    if stopped:
                        return
            except BaseException:
                stopped = True
                raise

        with track("Finding neighbours", count) as advance:
            for part in blocks(count, _QUERIES_PER_ROUND):
                numbers = np.arange(part.start, part.stop, dtype=np.int32)
                numbers = numbers if only is None else only[part].astype(np.int32)
                parallel_map(run, method.tasks(queries, numbers, int(k), threads), threads)

    def _cut(self, found: Found, limit: Limit) -> Found:
        if limit.k and self._allowed is None:
            return found
        kept = found.distances <= limit.radius
        if self._allowed is not None:
            kept &= self._allowed[found.rows]
        starts = np.append(0, kept.cumsum())[found.starts]
        return Found(starts, found.rows[kept], found.distances[kept])

    def settled_method(self, count: int) -> Scan | Screen | None:
        """The way to search for `count` queries, once no later search will change that choice."""
        if self._allowed is not None:
            return None
        return self._scan if count * self._query_size <= _TRIVIAL_SIZE else self._best

    def _choose(self, count: int, threads: int) -> Scan | Screen:
        """Do without an index until that has cost as much as building one would."""
        if settled := self.settled_method(count):
            return settled
        self._spent += max(count, _FEWEST_QUERIES) * self._query_size
        is_time = self._spent > _INDEX_QUERIES * self._query_size + _INDEX_SIZE
        if not is_time and (count <= 2 or count * self._query_size <= _SMALL_SIZE):
            return self._scan
        # A lock for each process, since a fork copies a held lock but not its holder.
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if self._best is None and isinstance(self._scan, DenseScan):
                self._flat = self._flat or FlatScreen.plan(self._scan.rows, self._scan.formula)
                if self._flat is None:
                    self._best = self._scan
                elif is_time:
                    self._best = Index(self._flat, threads)
        return self._best or self._flat or self._scan
