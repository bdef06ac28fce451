"""Search among sparse rows, through an inverted index: for each column, the rows that use it.

A total is what the two rows would give against the origin, corrected in the columns that they
share. That sum can cancel, so it only picks the rows whose distances are then measured.
"""

import numpy as np
from scipy import sparse

from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.jit import kernel, signed, unsigned
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.brute.dense import dense_array
from nearnet.neighbors.search.brute.scan import Scan, shortlist_matrix
from nearnet.neighbors.search.distances import Formula, Sparse, factor_of, single_term, sparse_total
from nearnet.neighbors.search.metrics import as_points
from nearnet.neighbors.search.norms import Chebyshev, InnerProduct
from nearnet.neighbors.search.ranking import Found
from nearnet.neighbors.search.request import Request


class SparseScan(Scan):
    def __init__(self, rows: Data, formula: Formula) -> None:
        super().__init__(rows.shape[0])
        rows, self.formula = _canonical(rows), formula
        self.rows: Sparse = as_points(rows, formula)
        self.sizes = self._sizes(self.rows)
        values = self.rows.values
        if formula.cosine:
            values = values * self.rows.factors.repeat(np.diff(rows.indptr))
        lists = sparse.csr_array((values, rows.indices, rows.indptr), rows.shape).tocsc()
        starts, numbers = lists.indptr.astype(np.int64), lists.indices.astype(np.uint32)
        self.inverted = Sparse(starts, numbers, lists.data, np.empty(0))
        self.longest = int(np.diff(rows.indptr).max())
        self.largest_size = float(self.sizes.max())
        self.largest_value = float(np.abs(values).max(initial=0))

    def search(self, queries: Data, request: Request) -> Found:
        points = as_points(_canonical(queries), self.formula)
        norm, sizes = self.formula.norm, self._sizes(points)
        share, amount = self.formula.tie_allowance()
        largest = self.formula.total_at(request.limit.radius)
        # Rounding errs by a share of the two sizes. By the triangle inequality, a row's size is
        # at most 2 ** p times the sum of the query's size and their total.
        magnitudes, slacks = sizes, np.full(len(sizes), amount)
        if isinstance(norm, InnerProduct):
            with np.errstate(over="ignore", invalid="ignore"):
                magnitudes = abs(_canonical(queries)).sum(axis=1) * self.largest_value
        if (
            isinstance(norm, Chebyshev)
            or norm.p > 16
            or not float(magnitudes.max()) + self.largest_size < 1e290
        ):
            totals = self._measure_all(points)
        else:
            totals = np.empty((len(sizes), self.row_count))
            _estimate(self.inverted, self.sizes, points, sizes, self.formula, totals)
            terms = self.longest + int(np.diff(points.starts).max()) + 8
            share += terms * 2 ** (2 * norm.p - 47)
            slacks += share * magnitudes + 1e-300
        found = shortlist_matrix(totals, request, largest, share, slacks)
        _measure(self.rows, points, self.formula, found, True)
        return found

    def _measure_all(self, queries: Sparse) -> Array:
        count = len(queries.starts) - 1
        every_row = np.tile(np.arange(self.row_count, dtype=np.int32), count)
        found = Found(np.arange(count + 1) * self.row_count, every_row, np.empty(len(every_row)))
        _measure(self.rows, queries, self.formula, found, False)
        return found.distances.reshape(count, -1)

    def _sizes(self, points: Sparse) -> Array:
        """Each row's total against the origin. For cosine, 1 suits rows of zeros too."""
        sizes = np.ones(len(points.starts) - 1)
        if not self.formula.cosine:
            _sum_sizes(points, self.formula, sizes)
        return sizes


class SparseJaccard(Scan):
    """Jaccard's distance between sets that are too sparse to pack into bits."""

    def __init__(self, rows: Data) -> None:
        super().__init__(rows.shape[0])
        members = _members(rows)
        self.sizes, self.inverted = np.diff(members.indptr), members.T.tocsr()

    def search(self, queries: Data, request: Request) -> Found:
        members = _members(queries)
        shared = (members @ self.inverted).toarray(order="C")
        unions = np.diff(members.indptr)[:, np.newaxis] + self.sizes - shared
        distances = (unions - shared) / np.maximum(unions, 1)
        return shortlist_matrix(distances, request, request.limit.radius)


def _members(rows: Data) -> Data:
    return (_canonical(rows) != 0).astype(np.int32)


def _canonical(rows: Data) -> Data:
    """Copy rows to a CSR matrix of floats with sorted columns, none of them repeated."""
    if not sparse.issparse(rows):
        rows = dense_array(rows).astype(np.float64, copy=False)
    matrix = sparse.csr_array(rows, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    return matrix


@kernel
def _sum_sizes(points: Sparse, formula: Formula, sizes: Array) -> None:
    for row in range(len(sizes)):
        sizes[row] = 0
        for entry in range(points.starts[row], points.starts[row + 1]):
            sizes[row] += single_term(formula, points.columns[entry], points.values[entry], 0.0)


@kernel
def _estimate(
    inverted: Sparse,
    sizes: Array,
    queries: Sparse,
    query_sizes: Array,
    formula: Formula,
    out: Array,
) -> None:
    for query in range(len(out)):
        totals, query_size = out[query], query_sizes[query]
        for row in range(len(sizes)):
            totals[row] = sizes[row] + query_size
        for entry in range(queries.starts[query], queries.starts[query + 1]):
            column = queries.columns[entry]
            mine = queries.values[entry] * factor_of(queries.factors, query)
            weight = formula.weights[column] if len(formula.weights) else 1.0
            first, end = inverted.starts[column], inverted.starts[column + 1]
            for i in range(unsigned(first), unsigned(end)):
                overlap = formula.norm.overlap(v.splat(mine, 1), v.splat(inverted.values[i], 1))
                totals[inverted.columns[i]] -= weight * v.total(overlap)


@kernel
def _measure(rows: Sparse, queries: Sparse, formula: Formula, found: Found, reports: bool) -> None:
    for query in range(len(found.starts) - 1):
        for i in range(found.starts[query], found.starts[query + 1]):
            total = sparse_total(rows, signed(found.rows[i]), queries, query, formula)
            found.distances[i] = formula.report(total) if reports else total
