"""Measuring every distance to dense rows.

It needs nothing set up, so it is the quickest way to answer one query or a tiny job. It is also
where queries end up that no filter can help, as when every row ties.
"""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.jit import signed
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.brute.scan import Scan, Shortlist, fill_shortlist
from nearnet.neighbors.search.distances import (
    TILE_ROWS,
    Dense,
    Formula,
    copy_to_tile,
    new_tile,
    tile_totals,
)
from nearnet.neighbors.search.duplicates import NO_DUPLICATES
from nearnet.neighbors.search.metrics import as_points
from nearnet.neighbors.search.ranking import Found
from nearnet.neighbors.search.request import Plan, Request


class DenseScan(Scan):
    def __init__(self, rows: Dense, formula: Formula) -> None:
        super().__init__(len(rows.values))
        self.rows, self.formula = rows, formula

    def block_size(self, query_count: int, threads: int) -> int:
        # Queries in one block share the cost of bringing the rows from memory.
        sharing = min(-(-query_count // threads), 32, 2**27 // self.row_count + 1)
        return max(min(super().block_size(query_count, threads), 256), sharing)

    def search(self, queries: Data, request: Request) -> Found:
        points = dense_queries(queries, self.formula)
        count, columns = points.values.shape

        def search_part(rows: slice) -> Found:
            shortlist = self._shortlist(request, rows.stop - rows.start)
            return shortlist.fill(self._source(points), rows)

        size = max(min(2**18 // count, 2**22 // columns, 2**25 // points.values.size), 2**8)
        return self.in_parts(size, search_part, request)

    def plan(self, queries: Dense, request: Request) -> Plan:
        shortlist = self._shortlist(request, self.row_count)
        call = fill_shortlist, shortlist, self._source(queries), 0, self.row_count
        return Plan([call], shortlist.found, NO_DUPLICATES)

    def _shortlist(self, request: Request, rows: int) -> Shortlist:
        largest = self.formula.total_at(request.limit.radius)
        return Shortlist.allocate(request, rows, largest, *self.formula.tie_allowance())

    def _source(self, queries: Dense) -> "_Exact":
        return _Exact(self.rows, queries, self.formula, new_tile(queries.values.shape[1]))


class _Exact(NamedTuple):
    rows: Dense
    queries: Dense
    formula: Formula
    tile: Array
    run: int = TILE_ROWS

    def start_run(self, start: int, length: int) -> None:
        for place in range(length):
            copy_to_tile(self.tile, place, self.rows, start + place, start + place + 2)

    def mark_run(self, start: int, query: int, cutoff: float, out: Array) -> int:
        totals = tile_totals(self.tile, self.queries, query, self.formula)
        v.store(out, 0, totals)
        return signed(v.bits(totals <= cutoff))

    def report(self, total: float) -> float:
        return self.formula.report(total)


def dense_array(block: Data) -> Array:
    return block if isinstance(block, np.ndarray) else block.toarray()


def dense_queries(block: Data, formula: Formula) -> Dense:
    points: Dense = as_points(np.ascontiguousarray(dense_array(block), np.float64), formula)
    return points
