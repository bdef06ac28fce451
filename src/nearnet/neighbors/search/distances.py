"""The exact distances that nearnet reports.

They are summed in float64 with no fused operations. Column j goes to running total j % 8, and the
eight are folded in a fixed order, so every instruction set gives the same bits. Adding a zero
changes nothing, so sparse rows give those bits too.
"""

from typing import Any, NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, method
from nearnet.kernels.simd import vectors as v
from nearnet.kernels.simd.lanes import deinterleave, repeat, to_float64
from nearnet.kernels.simd.vectors import Vector
from nearnet.neighbors.search.norms import Norm
from nearnet.neighbors.search.ranking import TIE

LANES = 8
# Dense rows are measured this many at a time, so that no sum waits for the one before it.
TILE_ROWS = 8
SMALLEST_COSINE_DISTANCE = 1e-24

_TILE_LANES = TILE_ROWS * LANES
_PLACES = np.arange(LANES, dtype=np.float64)


class Formula(NamedTuple):
    """A metric, as the kernels take it."""

    norm: Norm
    weights: Array  # one for each column, or empty
    divisor: float
    cosine: bool

    @method
    def report_each(self, totals: Vector) -> Vector:
        """Turn totals into the distances that users see."""
        if self.cosine:
            return v.where(totals / 2 >= SMALLEST_COSINE_DISTANCE, totals / 2, 0)
        return self.norm.root(totals) if self.divisor == 1 else totals / self.divisor

    @method
    def report(self, total: float) -> float:
        return np.float64(v.total(self.report_each(v.splat(total, 1))))

    def total_at(self, distance: float) -> float:
        """A total beyond which every row is farther than `distance`."""
        if distance == np.inf:
            return distance
        if self.cosine:
            return 2 * max(distance, SMALLEST_COSINE_DISTANCE)
        with np.errstate(over="ignore", under="ignore"):
            longer = np.float64(distance * self.divisor * (1 + np.copysign(TIE, distance)))
            return float(self.norm.unroot(longer) + 1e-320)

    def tie_allowance(self) -> tuple[float, float]:
        """By what share, plus what amount, a total may exceed another that it ties with."""
        # A power under 1 can take different totals to the same overflowed distance.
        amount = np.inf if self.norm.p < 1 else 2 * SMALLEST_COSINE_DISTANCE * self.cosine
        return 2 * TIE * max(self.norm.p, 1), amount


class Dense(NamedTuple):
    values: Array  # (rows, columns); float16 is viewed as uint16, and booleans as uint8
    factors: Array  # for cosine, 1 / length of each row, or 0 for a row of zeros; otherwise empty

    def as_array(self) -> Array:
        return self.values.view(np.float16) if self.values.dtype == np.uint16 else self.values


class Sparse(NamedTuple):
    starts: Array  # CSR, with each row's columns in order
    columns: Array
    values: Array
    factors: Array


@inline
def factor_of(factors: Array, row: int) -> float:
    return np.float64(factors[row]) if len(factors) else 1.0


@inline
def load_columns(values: Array, index: Any, left: int) -> Vector:
    """Load eight values as float64, or the `left` that remain and then zeros."""
    if left >= LANES:
        return to_float64(v.load(values, index, LANES))
    return to_float64(v.load_first(values, index, LANES, left))


def new_tile(columns: int) -> Array:
    """Make room for TILE_ROWS rows in float64: a line for every eight columns, and the factors."""
    return np.zeros((-(-columns // LANES) + 1, _TILE_LANES))


@inline
def copy_to_tile(tile: Array, place: int, rows: Dense, row: int, upcoming: int) -> None:
    """Put a row at a `place` of the tile, and start to fetch an `upcoming` one from memory."""
    factor = tile[len(tile) - 1, place] = factor_of(rows.factors, row)
    for line in range(len(tile) - 1):
        start = line * LANES
        v.prefetch(rows.values, (upcoming, start))
        values = load_columns(rows.values, (row, start), rows.values.shape[1] - start)
        v.store(tile, (line, place * LANES), values * factor)


@inline
def tile_totals(tile: Array, queries: Dense, query: int, formula: Formula) -> Vector:
    """The totals between a query and each row of the tile."""
    norm, factor = formula.norm, factor_of(queries.factors, query)
    sums = v.splat(0.0, _TILE_LANES)
    for line in range(len(tile) - 1):
        start = line * LANES
        left = queries.values.shape[1] - start
        values = repeat(load_columns(queries.values, (query, start), left) * factor, TILE_ROWS)
        terms = norm.term_between(v.load(tile, (line, 0), _TILE_LANES), values)
        if len(formula.weights):
            terms *= repeat(load_columns(formula.weights, start, left), TILE_ROWS)
        sums = norm.join(sums, terms)
    fours = norm.join(*deinterleave(sums, 4))
    twos = norm.join(*deinterleave(fours, 2))
    totals = norm.join(*deinterleave(twos, 1))
    if formula.cosine:
        has_no_direction = v.minimum(v.load(tile, (len(tile) - 1, 0), TILE_ROWS), factor) == 0
        return v.where(has_no_direction, 2, totals)
    # Terms that overflowed can give NaN, which cannot be ranked.
    return v.minimum(totals, np.inf)


@inline
def sparse_total(rows: Sparse, row: int, queries: Sparse, query: int, formula: Formula) -> float:
    row_factor, query_factor = factor_of(rows.factors, row), factor_of(queries.factors, query)
    if row_factor == 0 or query_factor == 0:
        return 2.0
    mine, my_end = rows.starts[row], rows.starts[row + 1]
    theirs, their_end = queries.starts[query], queries.starts[query + 1]
    sums = v.splat(0.0, LANES)
    while mine < my_end or theirs < their_end:
        my_column = rows.columns[mine] if mine < my_end else 2**62
        their_column = queries.columns[theirs] if theirs < their_end else 2**62
        column = min(my_column, their_column)
        left = right = 0.0
        if my_column == column:
            left = rows.values[mine] * row_factor
            mine += 1
        if their_column == column:
            right = queries.values[theirs] * query_factor
            theirs += 1
        term = v.splat(single_term(formula, column, left, right), LANES)
        in_lane = v.load(_PLACES, 0, LANES) == column % LANES
        sums = formula.norm.join(sums, v.where(in_lane, term, 0))
    total = formula.norm.fold(sums)
    return np.inf if np.isnan(total) else total


@inline
def single_term(formula: Formula, column: int, left: float, right: float) -> float:
    term = np.float64(v.total(formula.norm.term_between(v.splat(left, 1), v.splat(right, 1))))
    return np.float64(term * formula.weights[column]) if len(formula.weights) else term


@kernel
def invert_lengths(values: Array, factors: Array) -> int:
    """Write 1 / length of each dense row, and count the rows that `inverse_length` gave NaN."""
    columns, failures = values.shape[1], 0
    for row in range(len(values)):
        squares = peaks = v.splat(0.0, LANES)
        for start in range(0, columns, LANES):
            part = load_columns(values, (row, start), columns - start)
            squares, peaks = squares + part * part, v.maximum(peaks, v.absolute(part))
        factors[row] = inverse_length(v.total(squares), v.largest(peaks))
        failures += np.isnan(factors[row])
    return failures


@kernel
def invert_sparse_lengths(rows: Sparse) -> None:
    for row in range(len(rows.factors)):
        squares, peak = v.splat(0.0, LANES), 0.0
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            in_lane = v.load(_PLACES, 0, LANES) == rows.columns[entry] % LANES
            squares += v.where(in_lane, v.splat(rows.values[entry] ** 2, LANES), 0)
            peak = max(peak, abs(rows.values[entry]))
        rows.factors[row] = inverse_length(v.total(squares), peak)


@inline
def inverse_length(square: float, peak: float) -> float:
    """Give 0 for a row of zeros, and NaN for one whose squares may have left float64's range."""
    length = np.sqrt(square)
    return 1 / length if 1e-140 < length < np.inf else np.nan if peak else 0.0
