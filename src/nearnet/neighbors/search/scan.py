"""Searches that give every row a distance, a few queries at a time, and keep the smallest."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.jit import inline, kernel, signed
from nearnet.kernels.runtime.steps import Run, at_once
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.distances import Dense, Formula, measure_all
from nearnet.neighbors.search.duplicates import NO_DUPLICATES, Duplicates
from nearnet.neighbors.search.metrics import as_points
from nearnet.neighbors.search.ranking import TIE, Found
from nearnet.neighbors.search.top_k import Smallest, forget, keep, settle

# Work for one thread. Each step is short, and gives the numbers of some queries, their rows,
# and the copies that those rows stand for.
Task: TypeAlias = Iterator[tuple[Array, Found, Duplicates]]

NO_SLACK = np.empty(0)


class Scan:
    """The base of these searches. A subclass says how to search one block of queries."""

    pairs_per_block = 2**18

    def __init__(self, row_count: int) -> None:
        self.row_count = row_count

    def tasks(self, queries: Data, numbers: Array, k: int, threads: int) -> list[Task]:
        size = self.block_size(len(numbers), threads)
        if len(numbers) <= size:
            return [self._task(queries, numbers, k, threads)]
        return [self._task(queries, numbers[part], k, 1) for part in blocks(len(numbers), size)]

    def block_size(self, query_count: int, threads: int) -> int:
        return max(1, self.pairs_per_block // self.row_count)

    def search(self, queries: Data, k: int, threads: int) -> Found:
        raise NotImplementedError

    def _task(self, queries: Data, numbers: Array, k: int, threads: int) -> Task:
        yield numbers, self.search(take_rows(queries, numbers), k, threads), NO_DUPLICATES


class DenseScan(Scan):
    """Needs nothing set up, so it is the quickest way to answer one query or a tiny job."""

    duplicates = NO_DUPLICATES

    def __init__(self, rows: Dense, formula: Formula) -> None:
        super().__init__(len(rows.values))
        self.rows, self.formula = rows, formula

    def block_size(self, query_count: int, threads: int) -> int:
        # Queries in one block share the cost of bringing the rows from memory.
        sharing = min(-(-query_count // threads), 8, 2**23 // self.row_count)
        return max(super().block_size(query_count, threads), sharing)

    def search(self, queries: Data, k: int, threads: int) -> Found:
        return self.find(dense_queries(queries, self.formula), k, at_once, threads)

    def can_find(self, queries: Array) -> bool:
        return True

    def find(self, queries: Dense, k: int, run: Run, threads: int = 1) -> Found:
        out = np.empty((len(queries.values), self.row_count))
        parallel_map(
            lambda part: run(
                measure_all, self.rows, part.start, part.stop, queries, self.formula, out
            ),
            blocks(self.row_count, max(64, 2**21 // queries.values.size)),
            threads,
        )
        return shortlist(out, k, run=run)


def take_rows(matrix: Data, numbers: Array) -> Data:
    if type(matrix) is np.ndarray and matrix.flags.c_contiguous:
        return matrix.take(numbers, axis=0)
    return matrix[numbers]


def dense_queries(block: Data, formula: Formula) -> Dense:
    block = block if isinstance(block, np.ndarray) else block.toarray()
    points: Dense = as_points(np.ascontiguousarray(block, np.float64), formula)
    return points


def shortlist(
    values: Array, k: int, share: float = 2 * TIE, slack: Array = NO_SLACK, run: Run = at_once
) -> Found:
    """Keep, for each query, the values within a `share` of its k-th smallest, plus its `slack`.

    `values` has shape (queries, rows) and holds no NaN. It is overwritten.
    """
    found = Found(
        np.empty(len(values) + 1, np.int64), np.empty(values.size, np.int32), values.ravel()
    )
    run(_shortlist, values.shape[1], share, slack, Smallest.allocate(1, k, np.float64), found)
    return found


@kernel
def _shortlist(rows: int, share: float, slack: Array, kept: Smallest, found: Found) -> None:
    values = found.distances
    size = found.starts[0] = 0
    for query in range(len(found.starts) - 1):
        first = query * rows
        forget(kept, 0)
        for start in range(0, rows, 32):
            hits = _at_most(values, first + start, rows - start, kept.values[0, 0])
            while hits:
                keep(kept, 0, values[first + start + v.lowest_bit(hits)])
                hits &= hits - 1
        settle(kept, 0)
        kth = kept.values[0, 0]
        limit = kth + abs(kth) * share + (slack[query] if len(slack) else 0.0)
        for start in range(0, rows, 32):
            hits = _at_most(values, first + start, rows - start, limit)
            while hits:
                row = start + v.lowest_bit(hits)
                found.rows[size], values[size] = row, values[first + row]
                size += 1
                hits &= hits - 1
        found.starts[query + 1] = size


@inline
def _at_most(values: Array, start: int, left: int, limit: float) -> int:
    """Mark, a bit for each, which of the next 32 values are no larger than `limit`."""
    if left >= 32:
        return signed(v.bits(v.load(values, start, 32) <= limit))
    return signed(v.bits(v.load_first(values, start, 32, left) <= limit) & (1 << left) - 1)
