"""Choosing how to search dense rows, and setting up each method only once it will pay."""

import os
import threading

import numpy as np

from nearnet.base.types import Array
from nearnet.neighbors.search.brute.dense import DenseScan
from nearnet.neighbors.search.brute.scan import fill_shortlist
from nearnet.neighbors.search.brute.uncompiled import UncompiledScan, is_compiled
from nearnet.neighbors.search.distances import Formula
from nearnet.neighbors.search.filter.flat import FlatFilter
from nearnet.neighbors.search.filter.index import Index
from nearnet.neighbors.search.filter.refine import refine
from nearnet.neighbors.search.metrics import as_points
from nearnet.neighbors.search.request import Method, Request, Task

# The size of a job is counted in values compared, plus this much for each pair.
_PAIR_SIZE = 24
# A scan of this size is over before a filter has begun, for one query and for several.
_TRIVIAL_SIZE, _TRIVIAL_BATCH_SIZE = 40_000, 400_000
# A scan of this size is over before a filter has been planned.
_SMALL_SIZE = 2_000_000
# A scan of so few queries is over before the flat filter has made its leaves.
_FEW_QUERIES = 4
# Building the index costs about as much as the flat filter of so many queries, plus a fixed part.
INDEX_QUERIES, _INDEX_SIZE = 300, 60_000_000
# A search costs at least as much as that of so many queries, since the rows must come from memory.
_FEWEST_QUERIES = 48
# An index would double the memory of wide rows of bytes, so those over this size get none.
_LARGEST_INDEXED_BYTES = 2**25


class Planner:
    # The size of all the searches that a process may run in NumPy, where they take about a second,
    # before it compiles their kernels. Each counts for at least 1/64 of it.
    uncompiled_allowance = _ALLOWANCE = 2**29

    def __init__(self, rows: Array, formula: Formula) -> None:
        self._rows, self._formula = rows, formula
        self._query_size = len(rows) * (rows.shape[1] + _PAIR_SIZE)
        is_compact = rows.itemsize == 1 and rows.shape[1] > 32
        self._may_index = not is_compact or rows.nbytes <= _LARGEST_INDEXED_BYTES
        self._spent = 0
        self._scan: DenseScan | None = None
        self._flat: FlatFilter | None = None
        self._best: DenseScan | Index | None = None
        self._locks: dict[int, threading.Lock] = {}

    def tasks(self, request: Request) -> list[Task]:
        return self.choose(len(request.numbers), request.threads).tasks(request)

    def settled(self, count: int) -> DenseScan | Index | None:
        """The method for `count` queries, once no later search will change that choice."""
        trivial = _TRIVIAL_SIZE if count == 1 else _TRIVIAL_BATCH_SIZE
        return self._scan if count * self._query_size <= trivial else self._best

    def choose(self, count: int, threads: int) -> Method:
        """Do without kernels, and then an index, until that has cost as much as making them."""
        if settled := self.settled(count):
            return settled
        size = count * self._query_size
        self._spent += max(count, _FEWEST_QUERIES) * self._query_size
        is_time = self._may_index and self._spent > INDEX_QUERIES * self._query_size + _INDEX_SIZE
        wants_scan = not is_time and (count <= _FEW_QUERIES or size <= _SMALL_SIZE)
        if self._stays_uncompiled(size, wants_scan):
            return UncompiledScan(self._rows, self._formula)
        if wants_scan and self._scan:
            return self._scan
        # A lock for each process, since a fork copies a held lock but not its holder.
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if self._scan is None:
                values = np.ascontiguousarray(self._rows)
                self._scan = DenseScan(as_points(values, self._formula, threads), self._formula)
            if wants_scan:
                return self._scan
            if self._best is None:
                self._flat = self._flat or FlatFilter.plan(self._scan)
                if self._flat is None:
                    self._best = self._scan
                elif is_time:
                    self._best = Index(self._flat, threads)
        return self._best or self._flat or self._scan

    def _stays_uncompiled(self, size: int, wants_scan: bool) -> bool:
        # NumPy must first transpose the rows, which costs as much as a few queries.
        cost = max(size + 8 * self._query_size, self._ALLOWANCE // 64)
        if cost > Planner.uncompiled_allowance or not UncompiledScan.suits(self._formula):
            return False
        if is_compiled(fill_shortlist if wants_scan else refine):
            return False
        Planner.uncompiled_allowance -= cost
        return True
