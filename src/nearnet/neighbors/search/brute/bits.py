"""Hamming and Jaccard distances between rows of booleans, by counting the bits that differ."""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.jit import signed
from nearnet.kernels.runtime.memory import aligned_empty
from nearnet.kernels.runtime.threads import blocks
from nearnet.kernels.simd import vectors as v
from nearnet.kernels.simd.lanes import count_ones
from nearnet.neighbors.search.brute.dense import DenseScan, dense_array
from nearnet.neighbors.search.brute.scan import LONGEST_RUN, Scan, Shortlist
from nearnet.neighbors.search.distances import Formula
from nearnet.neighbors.search.metrics import as_points
from nearnet.neighbors.search.ranking import Found
from nearnet.neighbors.search.request import Request


class Bits:
    """A matrix of booleans, packed eight to a byte as `np.packbits(matrix, axis=1)` packs them.

    >>> Bits.pack(np.eye(20, dtype=bool))[[3, 4]].packed
    array([[16,  0,  0],
           [ 8,  0,  0]], dtype=uint8)
    """

    dtype = np.dtype(bool)

    def __init__(self, packed: Array, columns: int) -> None:
        self.packed, self.shape = packed, (len(packed), columns)

    @classmethod
    def pack(cls, matrix: Data) -> "Bits":
        """Set a bit for each value that is not zero."""
        if isinstance(matrix, Bits):
            return matrix
        count, columns = matrix.shape
        packed = np.empty((count, -(-columns // 8)), np.uint8)
        for part in blocks(count, max(1, 2**20 // columns)):
            packed[part] = np.packbits(dense_array(matrix[part]).astype(bool, copy=False), axis=1)
        return cls(packed, columns)

    def __getitem__(self, rows: slice | Array) -> "Bits":
        return Bits(self.packed[rows], self.shape[1])

    def toarray(self) -> Array:
        return np.unpackbits(self.packed, axis=1, count=self.shape[1]).view(bool)


class BitScan(Scan):
    """Under Jaccard's distance, which has no `formula`, any value but zero counts as true."""

    def __init__(self, rows: Bits, formula: Formula | None) -> None:
        super().__init__(rows.shape[0])
        self.rows, self.formula = rows, formula
        runs, width = -(-self.row_count // LONGEST_RUN), -(-rows.shape[1] // 32)
        self.panels = aligned_empty((runs, width, LONGEST_RUN), np.int32)
        self.ones = np.empty((runs if formula is None else 0, LONGEST_RUN), np.int32)
        for part in blocks(runs, 64):
            count = (part.stop - part.start) * LONGEST_RUN
            words = _words(rows.packed[part.start * LONGEST_RUN :][:count], count)
            self.panels[part] = words.reshape(-1, LONGEST_RUN, width).transpose(0, 2, 1)
            if formula is None:
                self.ones[part] = np.bitwise_count(self.panels[part].view(np.uint32)).sum(axis=1)

    def block_size(self, query_count: int, threads: int) -> int:
        # Queries in one block share the cost of bringing the rows from memory.
        return max(super().block_size(query_count, threads), min(-(-query_count // threads), 16))

    def search(self, queries: Data, request: Request) -> Found:
        if self.formula is not None and queries.dtype != bool:
            queries = dense_array(queries)
            if ((queries != 0) & (queries != 1)).any():
                rows = as_points(self.rows.toarray(), self.formula)
                return DenseScan(rows, self.formula).search(queries, request)
        words = _words(Bits.pack(queries).packed, queries.shape[0])
        ones = np.bitwise_count(words.view(np.uint32)).sum(axis=1, dtype=np.int32)
        source = _Differences(self.panels, self.ones, words, ones, self.rows.shape[1])

        def search_part(rows: slice) -> Found:
            shortlist = Shortlist.allocate(request, rows.stop - rows.start, request.limit.radius)
            return shortlist.fill(source, rows)

        size = min(2**22 // len(words), 2**23 // words.shape[1], 2**19)
        return self.in_parts(LONGEST_RUN * (1 + size // LONGEST_RUN), search_part, request)


def _words(packed: Array, count: int) -> Array:
    """Pad packed rows with zeros, to `count` rows of whole int32 words."""
    padded = np.zeros((count, packed.shape[1] + -packed.shape[1] % 4), np.uint8)
    padded[: len(packed), : packed.shape[1]] = packed
    return padded.view(np.int32)


class _Differences(NamedTuple):
    panels: Array  # (runs, words, LONGEST_RUN), so that a vector holds one word of many rows
    row_ones: Array  # for Jaccard, the bits set in each row; otherwise empty
    queries: Array
    query_ones: Array
    columns: int
    run: int = LONGEST_RUN

    def start_run(self, start: int, length: int) -> None:
        pass

    def mark_run(self, start: int, query: int, cutoff: float, out: Array) -> int:
        run, counts = start >> 6, v.splat(np.int32(0), LONGEST_RUN)
        for word in range(self.panels.shape[1]):
            rows = v.load(self.panels, (run, word, 0), LONGEST_RUN)
            counts += count_ones(rows ^ self.queries[query, word])
        # The distance is the share that differ: of all columns, or of those set in either row.
        share = min(cutoff, 1.0) * (1 + 2.0**-20)
        if len(self.row_ones):
            ones = v.load(self.row_ones, (run, 0), LONGEST_RUN) + self.query_ones[query]
            wholes = v.maximum((ones + counts) >> 1, 1)
            marked = v.bits(v.convert(counts, np.float32) <= v.convert(wholes, np.float32) * share)
        else:
            wholes = v.splat(np.int32(self.columns), LONGEST_RUN)
            marked = v.bits(counts <= np.int32(share * self.columns))
        if marked:
            v.store(out, 0, v.convert(counts, np.float64) / v.convert(wholes, np.float64))
        return signed(marked)

    def report(self, total: float) -> float:
        return total
