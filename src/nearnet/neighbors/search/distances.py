"""The one routine behind every distance that nearnet reports.

It works in float64 with no fused operations. Column j goes to running total j % 8, and the eight
are folded in a fixed order, so every instruction set gives the same bits. Adding a zero changes
nothing, so sparse rows give those bits too.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, method
from nearnet.kernels.simd import vectors as v
from nearnet.kernels.simd.vectors import Vector
from nearnet.neighbors.search.norms import Norm

LANES = 8
SMALLEST_COSINE_DISTANCE = 1e-24
_PLACES = np.arange(LANES, dtype=np.float64)


class Formula(NamedTuple):
    norm: Norm
    weights: Array  # one for each column, or empty
    divisor: float
    cosine: bool

    @method
    def report(self, total: float) -> float:
        """Turn a total into the distance that users see."""
        if self.cosine:
            return total / 2 if total / 2 >= SMALLEST_COSINE_DISTANCE else 0.0
        # A weight of zero on a term that overflowed gives NaN, which cannot be ranked.
        return np.inf if np.isnan(total) else self.norm.root(total) / self.divisor


class Dense(NamedTuple):
    values: Array  # (rows, columns)
    factors: Array  # for cosine, 1 / length of each row, or 0 for a row of zeros; otherwise empty

    @method
    def sum_terms(self, row: int, queries: "Dense", query: int, formula: Formula) -> float:
        row_factor, query_factor = factor_of(self, row), factor_of(queries, query)
        columns = self.values.shape[1]
        totals = v.splat(0.0, LANES)
        for start in range(0, columns, LANES):
            left = columns - start
            gaps = load_columns(self.values, (row, start), left) * row_factor
            gaps -= load_columns(queries.values, (query, start), left) * query_factor
            terms = formula.norm.term(gaps)
            if len(formula.weights):
                terms *= load_columns(formula.weights, start, left)
            totals = formula.norm.join(totals, terms)
        return formula.norm.fold(totals)


class Sparse(NamedTuple):
    starts: Array  # CSR, with each row's columns in order
    columns: Array
    values: Array
    factors: Array

    def sum_terms(self, row: int, queries: "Sparse", query: int, formula: Formula) -> float:
        row_factor, query_factor = factor_of(self, row), factor_of(queries, query)
        mine, my_end = self.starts[row], self.starts[row + 1]
        theirs, their_end = queries.starts[query], queries.starts[query + 1]
        totals = v.splat(0.0, LANES)
        while mine < my_end or theirs < their_end:
            my_column = self.columns[mine] if mine < my_end else 2**62
            their_column = queries.columns[theirs] if theirs < their_end else 2**62
            column = min(my_column, their_column)
            gap = 0.0
            if my_column == column:
                gap = self.values[mine] * row_factor
                mine += 1
            if their_column == column:
                gap -= queries.values[theirs] * query_factor
                theirs += 1
            term = v.splat(single_term(formula, column, gap), LANES)
            in_lane = v.load(_PLACES, 0, LANES) == column % LANES
            totals = formula.norm.join(totals, v.where(in_lane, term, 0))
        return formula.norm.fold(totals)


Points: TypeAlias = Dense | Sparse


@inline
def factor_of(points: Points, row: int) -> float:
    return np.float64(points.factors[row]) if len(points.factors) else 1.0


@inline
def load_columns(values: Array, index: Any, left: int) -> Vector:
    """Load eight values as float64, or the `left` that remain and then zeros."""
    if left >= LANES:
        return v.convert(v.load(values, index, LANES), np.float64)
    return v.convert(v.load_first(values, index, LANES, left), np.float64)


@inline
def single_term(formula: Formula, column: int, gap: float) -> float:
    term = np.float64(v.total(formula.norm.term(v.splat(gap, 1))))
    return np.float64(term * formula.weights[column]) if len(formula.weights) else term


@inline
def total_between(rows: Any, row: int, queries: Any, query: int, formula: Formula) -> float:
    if factor_of(rows, row) == 0 or factor_of(queries, query) == 0:
        return 2.0
    return np.float64(rows.sum_terms(row, queries, query, formula))


@kernel
def measure_all(
    rows: Points, first: int, end: int, queries: Points, formula: Formula, out: Array
) -> None:
    """Fill `out[query, row]` with distances, for the rows from `first` up to `end`."""
    # Rows come in runs that stay in the cache while every query visits them.
    for run in range(first, end, 64):
        for query in range(len(out)):
            for row in range(run, min(run + 64, end)):
                out[query, row] = formula.report(total_between(rows, row, queries, query, formula))
