"""The scan in plain NumPy, for a first small job that would be over before a kernel had compiled.

It adds in the same order as `distances.py`, and so gives the same bits.
"""

from functools import cache
from typing import Any

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.cache import cache_folder
from nearnet.kernels.runtime.threads import blocks
from nearnet.neighbors.search.brute.dense import dense_array
from nearnet.neighbors.search.distances import LANES, SMALLEST_COSINE_DISTANCE, Formula
from nearnet.neighbors.search.duplicates import NO_DUPLICATES
from nearnet.neighbors.search.norms import Euclidean, Norm
from nearnet.neighbors.search.ranking import TIE, Found, Neighborhoods
from nearnet.neighbors.search.request import Request, Task


def is_compiled(kernel: Any) -> bool:
    """Whether this process or an earlier one has compiled the kernel, for any types."""
    return _was_compiled(kernel) or bool(kernel.signatures)


@cache
def _was_compiled(kernel: Any) -> bool:
    """The first answer is kept, since even listing a kernel's signatures takes microseconds."""
    name = f"{kernel.__module__}.{kernel.__qualname__}"
    return bool(kernel.signatures) or any(cache_folder().glob(f"{name}-*"))


class UncompiledScan:
    def __init__(self, rows: Array, formula: Formula) -> None:
        self.rows, self.formula = rows, formula

    @staticmethod
    def suits(formula: Formula) -> bool:
        return type(formula.norm) in (Euclidean, Norm) and not len(formula.weights)

    def tasks(self, request: Request) -> list[Task]:
        return [self._task(request)]

    def _task(self, request: Request) -> Task:
        allowed, (k, radius) = request.mask.allowed, request.limit
        numbers = np.flatnonzero(allowed) if len(allowed) else np.arange(len(self.rows))
        rows = self._columns(self.rows[numbers])
        for part in blocks(len(request.numbers), max(1, 2**14 // len(numbers))):
            some = request.part(part)
            distances = self._distances(self._columns(dense_array(some.block())), rows)
            cutoffs = np.partition(distances, k - 1)[:, k - 1 : k] if k else radius
            owners, places = np.nonzero(distances * (1 - 2 * TIE) <= cutoffs)
            order = np.lexsort((distances[owners, places], owners))
            owners, places = owners[order], places[order]
            starts = np.searchsorted(owners, np.arange(len(distances) + 1))
            found = Found(starts, numbers[places].astype(np.int32), distances[owners, places])
            yield Neighborhoods(some.numbers, found, NO_DUPLICATES)

    def _columns(self, rows: Array) -> Array:
        """Transpose rows to float64 and, for cosine, give them length 1."""
        columns = np.array(rows.T, np.float64, order="C")
        if self.formula.cosine:
            # A power of two keeps the squares in range, and changes no other bit.
            columns = np.ldexp(columns, -np.frexp(np.abs(columns).max(axis=0))[1])
            lengths = np.sqrt(self._totals(columns, np.zeros((len(columns), 1))))
            columns *= 1 / np.where(lengths > 0, lengths, 1)
        return columns

    def _distances(self, queries: Array, rows: Array) -> Array:
        totals = self._totals(queries[:, :, None], rows)
        if not self.formula.cosine:
            return np.sqrt(totals) if self.formula.norm.p == 2 else totals
        distances = np.where(totals / 2 >= SMALLEST_COSINE_DISTANCE, totals / 2, 0)
        return np.where(np.outer(queries.any(axis=0), rows.any(axis=0)), distances, 1)

    def _totals(self, left: Array, right: Array) -> Array:
        term = np.square if self.formula.norm.p == 2 else np.abs
        sums = np.zeros((LANES, *np.broadcast_shapes(left.shape[1:], right.shape[1:])))
        with np.errstate(over="ignore", under="ignore"):
            for column in range(len(left)):
                sums[column % LANES] += term(left[column] - right[column])
            while half := len(sums) // 2:
                sums = sums[:half] + sums[half:]
        return np.asarray(sums[0])
