"""Searches that give every row a distance, a few queries at a time, and keep the smallest."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from nearnet.base.types import Array, Data
from nearnet.kernels import vectors as v
from nearnet.kernels.jit import inline, kernel
from nearnet.kernels.threads import blocks
from nearnet.neighbors.copies import NO_COPIES, Copies
from nearnet.neighbors.distances import Dense, Formula, measure_all
from nearnet.neighbors.metrics import as_points
from nearnet.neighbors.ranking import TIE, Found
from nearnet.neighbors.smallest import forget, keep, room_for

# Work for one thread. Each step is short, and gives the numbers of some queries, their rows,
# and the copies that those rows stand for.
Task: TypeAlias = Iterator[tuple[Array, Found, Copies]]

NO_SLACK = np.empty(0)


class Scan:
    """The base of these searches. A subclass says how to search one block of queries."""

    pairs_per_block = 2**18

    def __init__(self, row_count: int) -> None:
        self.row_count = row_count

    def tasks(self, queries: Data, numbers: Array, k: int, threads: int) -> list[Task]:
        size = self.block_size(len(numbers), threads)
        if len(numbers) <= size:
            return [self._task(queries, numbers, k)]
        return [self._task(queries, numbers[part], k) for part in blocks(len(numbers), size)]

    def block_size(self, query_count: int, threads: int) -> int:
        return max(1, self.pairs_per_block // self.row_count)

    def search(self, queries: Data, k: int) -> Found:
        raise NotImplementedError

    def _task(self, queries: Data, numbers: Array, k: int) -> Task:
        yield numbers, self.search(take_rows(queries, numbers), k), NO_COPIES


class DenseScan(Scan):
    """Needs no index, so it is the quickest way to answer a few queries."""

    def __init__(self, rows: Dense, formula: Formula) -> None:
        super().__init__(len(rows.values))
        self.rows, self.formula = rows, formula

    def block_size(self, query_count: int, threads: int) -> int:
        # Queries in one block share the cost of bringing the rows from memory.
        sharing = min(-(-query_count // threads), 8, 2**23 // self.row_count)
        return max(super().block_size(query_count, threads), sharing)

    def search(self, queries: Data, k: int) -> Found:
        distances = np.empty((queries.shape[0], self.row_count))
        measure_all(self.rows, 0, dense_queries(queries, self.formula), self.formula, distances)
        return shortlist(distances, k)


def take_rows(matrix: Data, numbers: Array) -> Data:
    if type(matrix) is np.ndarray and matrix.flags.c_contiguous:
        return matrix.take(numbers, axis=0)
    return matrix[numbers]


def dense_queries(block: Data, formula: Formula) -> Dense:
    block = block if isinstance(block, np.ndarray) else block.toarray()
    points: Dense = as_points(np.ascontiguousarray(block, np.float64), formula)
    return points


def shortlist(values: Array, k: int, share: float = 2 * TIE, slack: Array = NO_SLACK) -> Found:
    """Keep, for each query, the values within a `share` of its k-th smallest, plus its `slack`.

    `values` has shape (queries, rows) and holds no NaN. It is overwritten.
    """
    found = Found(
        np.empty(len(values) + 1, np.int64), np.empty(values.size, np.int32), values.ravel()
    )
    _shortlist(values.shape[1], k, share, slack, np.empty((1, room_for(k))), found)
    return found


@kernel
def _shortlist(rows: int, k: int, share: float, slack: Array, kept: Array, found: Found) -> None:
    values = found.distances
    size = found.starts[0] = 0
    for query in range(len(found.starts) - 1):
        first = query * rows
        forget(kept, 0, k)
        for start in range(0, rows, 32):
            hits = _at_most(values, first + start, rows - start, kept[0, 0])
            while hits:
                keep(kept, 0, k, values[first + start + v.lowest_bit(hits)])
                hits &= hits - 1
        limit = kept[0, 0] + abs(kept[0, 0]) * share + (slack[query] if len(slack) else 0.0)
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
        return np.int64(v.bits(v.load(values, start, 32) <= limit))
    return np.int64(v.bits(v.load_first(values, start, 32, left) <= limit) & (1 << left) - 1)
