"""Search among sparse rows, through a list for each column of the rows that use it.

A total is what the two rows would give against the origin, corrected in the columns that they
share. That sum can cancel, so it only picks the rows whose distances are then measured.
"""

import numpy as np
from scipy import sparse

from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.jit import kernel, unsigned
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.distances import (
    Formula,
    Sparse,
    factor_of,
    measure_all,
    single_term,
    total_between,
)
from nearnet.neighbors.search.metrics import as_points
from nearnet.neighbors.search.norms import Chebyshev
from nearnet.neighbors.search.ranking import TIE, Found
from nearnet.neighbors.search.scan import Scan, shortlist


class SparseScan(Scan):
    def __init__(self, rows: Data, formula: Formula) -> None:
        super().__init__(rows.shape[0])
        self.formula = formula
        self.rows: Sparse = as_points(rows, formula)
        self.sizes = self._sizes(self.rows)
        values = self.rows.values
        if formula.cosine:
            values = values * self.rows.factors.repeat(np.diff(rows.indptr))
        lists = sparse.csr_array((values, rows.indices, rows.indptr), rows.shape).tocsc()
        self.users = Sparse(lists.indptr, lists.indices.astype(np.uint32), lists.data, np.empty(0))
        self.longest = int(np.diff(rows.indptr).max())

    def search(self, queries: Data, k: int, threads: int) -> Found:
        points = as_points(canonical(queries), self.formula)
        sizes = self._sizes(points)
        values = np.empty((len(sizes), self.row_count))
        norm = self.formula.norm
        if isinstance(norm, Chebyshev) or norm.p > 16 or not sizes.max() + self.sizes.max() < 1e290:
            measure_all(self.rows, 0, self.row_count, points, self.formula, values)
            return shortlist(values, k)
        _estimate(self.users, self.sizes, points, sizes, self.formula, values)
        # Rounding errs by a share of the two sizes. By the triangle inequality, a row's size is
        # at most 2 ** p times the sum of the query's size and their total.
        terms = self.longest + int(np.diff(points.starts).max()) + 8
        share = 2 * TIE * max(norm.p, 1) + terms * 2 ** (2 * norm.p - 47)
        found = shortlist(values, k, share, share * sizes + 1e-300)
        _measure(self.rows, points, self.formula, found)
        return found

    def _sizes(self, points: Sparse) -> Array:
        """Each row's total against the origin. For cosine, 1 suits rows of zeros too."""
        sizes = np.ones(len(points.starts) - 1)
        if not self.formula.cosine:
            _sum_sizes(points, self.formula, sizes)
        return sizes


def canonical(rows: Data) -> Data:
    """Copy rows to a CSR matrix of floats with sorted columns, none of them repeated."""
    matrix = sparse.csr_array(rows, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    return matrix


@kernel
def _sum_sizes(points: Sparse, formula: Formula, sizes: Array) -> None:
    for row in range(len(sizes)):
        sizes[row] = 0
        for entry in range(points.starts[row], points.starts[row + 1]):
            sizes[row] += single_term(formula, points.columns[entry], points.values[entry])


@kernel
def _estimate(
    users: Sparse, sizes: Array, queries: Sparse, query_sizes: Array, formula: Formula, out: Array
) -> None:
    for query in range(len(out)):
        totals, query_size = out[query], query_sizes[query]
        for row in range(len(sizes)):
            totals[row] = sizes[row] + query_size
        for entry in range(queries.starts[query], queries.starts[query + 1]):
            column = queries.columns[entry]
            mine = queries.values[entry] * factor_of(queries, query)
            weight = formula.weights[column] if len(formula.weights) else 1.0
            for user in range(unsigned(users.starts[column]), unsigned(users.starts[column + 1])):
                overlap = formula.norm.overlap(v.splat(mine, 1), v.splat(users.values[user], 1))
                totals[users.columns[user]] -= weight * v.total(overlap)


@kernel
def _measure(rows: Sparse, queries: Sparse, formula: Formula, found: Found) -> None:
    for query in range(len(found.starts) - 1):
        for i in range(found.starts[query], found.starts[query + 1]):
            total = total_between(rows, found.rows[i], queries, query, formula)
            found.distances[i] = formula.report(total)
