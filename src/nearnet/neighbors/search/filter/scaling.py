"""Rows as the filter sees them: centred, scaled to about 1, and rounded to float32.

`Tolerance` says how far that, and the filter's own arithmetic, can move a distance.
"""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, method, signed, subroutine
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.distances import (
    LANES,
    SMALLEST_COSINE_DISTANCE,
    Dense,
    Formula,
    factor_of,
    invert_lengths,
    load_columns,
)
from nearnet.neighbors.search.duplicates import sample_numbers
from nearnet.neighbors.search.filter.pca import project
from nearnet.neighbors.search.norms import (
    ROUGH_POWER_ERROR,
    Euclidean,
    Hamming,
    InnerProduct,
    Minkowski,
    Norm,
)
from nearnet.neighbors.search.ranking import TIE

# Values are clipped here, so that their squares fit float32. That can only shorten a distance.
_CLIP = 2.0**40
# A row that was clipped is at least this far from a query that is nearer than this to the centre.
_LARGEST_QUERY = _CLIP / 4
_ROUNDING = 2.0**-23
_NOTHING = np.empty(0)

# What is known of each query: the error that does not grow with distance, or infinity if nothing
# can be ruled out; its squared length if it lies far outside the rows, or else 0; and the gain that
# takes an exact total to a scaled one.
MARGIN, FAR_SQUARE, GAIN = range(3)


class Tolerance(NamedTuple):
    norm: Norm
    stretch: float
    floor: float  # the part of every margin that covers underflow
    slack: float  # scaled totals this close may tie
    ceiling: float  # totals from here on may have been clipped
    offset: float  # a scaled total is the exact one times the query's gain, plus this

    @method
    def pruning_radius(self, kth_total: float, margin: float) -> float:
        """How far away a row that matters can seem, if k rows seem to be within `kth_total`."""
        if not kth_total < self.ceiling:
            return np.inf
        distance = v.total(self.norm.root(v.splat(max(kth_total, 0.0) + self.slack, 1)))
        return float(self.stretch * (distance + margin) + margin)


class Scaler(NamedTuple):
    """Makes the scaled copies of rows and queries.

    Some metrics become Euclidean distance with one more column, in which queries have 0. It puts
    rows of zeros at right angles to every query under cosine, and makes all rows equally long
    under the inner product.
    """

    centre: Array
    gains: Array
    extra_column: Array  # a value for each row, or empty
    width: int
    tolerance: Tolerance
    total_gain: float
    query_length: float  # for the inner product, the length that queries are given; otherwise 0
    far_square: float  # a query lies far outside the rows if its squared length is over this
    needs_exact: bool  # whether the metric jumps at the least change, as Hamming distance does
    axes: Array = np.empty((0, 0), np.float32)  # of the PCA projection, if there is one
    axis_error: float = 0.0  # the share of a query's length by which that can move a distance
    box_columns: Array = np.empty(0, np.uint32)  # for the tree, of the projection if there is one

    @classmethod
    def plan(cls, rows: Dense, formula: Formula) -> "Scaler | None":
        """Choose a centre and scale that outliers cannot move; None if no bound would hold."""
        (count, columns), norm = rows.values.shape, formula.norm
        weights = formula.weights if len(formula.weights) else np.ones(columns)
        if norm.p < 1 or columns > 2**20 or np.abs(np.frexp(weights)[1]).max() > 100:
            return None
        extra_column, longest = _NOTHING, 0.0
        if isinstance(norm, InnerProduct):
            norm, lengths = Euclidean(2.0), _lengths(rows.values)
            if not 1e-100 < (longest := float(lengths.max())) < 1e100:
                return None
            extra_column = np.sqrt(longest**2 - lengths**2)
        elif not rows.factors.all():
            extra_column = (rows.factors == 0).astype(np.float64)
        numbers = sample_numbers(count, min(128, 16 + count // 32))
        sample = rows.as_array()[numbers].astype(np.float64)
        if formula.cosine:
            sample *= rows.factors[numbers, None]
        if len(extra_column):
            sample, weights = np.column_stack([sample, extra_column[numbers]]), np.ones(columns + 1)
        gains, width = weights ** (1 / norm.p), len(weights)
        with np.errstate(over="ignore", invalid="ignore"):
            # The mean of the middle half: near the mean of tame data, which keeps rows short.
            centre = np.sort(sample, axis=0)[len(sample) // 4 : -(len(sample) // 4) or None].mean(0)
            sample = (sample - centre) * gains
            sizes = np.abs(sample).max(axis=1)
            positive = np.sort(sizes[sizes > 0])
            exponent = int(np.frexp(positive[len(positive) // 2] if len(positive) else 1.0)[1])
            if needs_exact := isinstance(norm, Hamming):
                centre, exponent = np.zeros(width), 0
            # Beyond this, float64 itself may overflow or underflow where the scaled copy does not.
            if not np.isfinite(sizes).all() or abs(exponent) * norm.p > 700:
                return None
            scale = 2.0**-exponent
            squares = np.sort(np.square(sample * scale).sum(axis=1))
        if needs_exact and rows.values.dtype.kind == "f" and not _survive_scaling(rows.values):
            return None
        error = (columns + 32) * _ROUNDING + ROUGH_POWER_ERROR * isinstance(norm, Minkowski)
        offset = 2 * (longest * scale) ** 2
        tolerance = Tolerance(
            norm,
            stretch=(1 + error) / (1 - error) * (1 + 2 * TIE),
            floor=max(2.0**-50, (columns * 2.0**-125) ** (1 / norm.p)),
            slack=2 * SMALLEST_COSINE_DISTANCE * scale**2 if formula.cosine else 2 * TIE * offset,
            ceiling=2.0 ** min(np.log2(_LARGEST_QUERY) * norm.p, 100),
            offset=offset,
        )
        padded = np.zeros((2, width + -width % LANES))
        padded[:, :width] = centre, gains * scale
        far_square = 4 * float(squares[len(squares) * 31 // 32])
        return cls(
            padded[0],
            padded[1],
            extra_column,
            width,
            tolerance,
            scale**norm.p,
            longest,
            far_square,
            needs_exact,
        )

    def keeping_axes(self, count: int) -> "Scaler":
        return self._replace(axes=np.ascontiguousarray(self.axes[:, :count]))

    def allocate(self, count: int) -> "Scaled":
        widths = self.width, self.axes.shape[1], len(self.box_columns)
        return Scaled(*(np.zeros((count, width), np.float32) for width in widths))

    def rows(self, rows: Dense, numbers: Array) -> "Scaled":
        scaled = self.allocate(len(numbers))
        _scale(self, rows, numbers, scaled)
        return scaled


class Scaled(NamedTuple):
    values: Array
    projected: Array  # on the scaler's axes, if it has any
    points: Array  # in the tree's columns, if there is a tree


def _lengths(values: Array) -> Array:
    inverses = np.empty(len(values))
    invert_lengths(values, inverses)
    return np.divide(1, inverses, out=inverses, where=inverses != 0)


def _survive_scaling(values: Array) -> bool:
    parts = np.array_split(values, 1 + values.size // 2**17)
    return all(
        np.abs(part).max(initial=0) < _LARGEST_QUERY and (part.astype(np.float32) == part).all()
        for part in parts
    )


@kernel
def _scale(scaler: Scaler, rows: Dense, numbers: Array, out: Scaled) -> None:
    scale_rows(scaler, rows, numbers, out)


@subroutine
def scale_rows(scaler: Scaler, rows: Dense, numbers: Array, out: Scaled) -> None:
    """Scale as many of these rows as `out` holds. Any after those are fetched ahead."""
    ahead = min(16, 1 + 256 // scaler.width)
    for i, row in enumerate(numbers[: len(out.values)]):
        upcoming = numbers[min(i + ahead, len(numbers) - 1)]
        extra = scaler.extra_column[row] if len(scaler.extra_column) else 0.0
        factor = factor_of(rows.factors, row)
        _scale_row(scaler, rows.values, signed(row), signed(upcoming), factor, extra, out, i)
    _derive(scaler, out)


@inline
def _scale_row(
    scaler: Scaler,
    values: Array,
    row: int,
    upcoming: int,
    factor: float,
    extra: float,
    out: Scaled,
    place: int,
) -> None:
    columns = values.shape[1]
    for start in range(0, columns, LANES):
        v.prefetch(values, (upcoming, start))
        part = load_columns(values, (row, start), columns - start) * factor
        part = (part - v.load(scaler.centre, start, LANES)) * v.load(scaler.gains, start, LANES)
        part = v.maximum(v.minimum(v.convert(part, np.float32), _CLIP), -_CLIP)
        if columns - start >= LANES:
            v.store(out.values, (place, start), part)
        else:
            v.store_first(out.values, (place, start), part, columns - start)
    if scaler.width > columns:
        last = (extra - scaler.centre[columns]) * scaler.gains[columns]
        out.values[place, columns] = max(min(last, _CLIP), -_CLIP)


@subroutine
def scale_queries(scaler: Scaler, queries: Dense, out: Scaled, facts: Array) -> None:
    """Also fill in each query's MARGIN, FAR_SQUARE and GAIN."""
    columns = queries.values.shape[1]
    for query in range(len(facts)):
        factor, gain, is_usable = factor_of(queries.factors, query), scaler.total_gain, True
        if scaler.query_length or scaler.needs_exact:
            square = 0.0
            for value in queries.values[query]:
                square += value * value
                is_usable &= not scaler.needs_exact or np.float32(value) == value
            if scaler.query_length:
                factor = scaler.query_length / np.sqrt(square) if 1e-200 < square < 1e200 else 0.0
                gain *= 2 * factor
        _scale_row(scaler, queries.values, query, query + 1, factor, 0.0, out, query)
        magnitudes = squares = v.splat(np.float32(0), LANES)
        for start in range(0, columns, LANES):
            part = v.load_first(out.values, (query, start), LANES, columns - start)
            magnitudes, squares = magnitudes + v.absolute(part), v.fma(part, part, squares)
        extra = out.values[query, columns] if scaler.width > columns else np.float32(0)
        size, square = v.total(magnitudes) + abs(extra), v.total(squares) + extra * extra
        margin = 3 * _ROUNDING * size + scaler.axis_error * np.sqrt(square) + scaler.tolerance.floor
        is_usable &= size < _LARGEST_QUERY and factor != 0
        facts[query, MARGIN] = margin if is_usable else np.inf
        facts[query, FAR_SQUARE] = square if square > scaler.far_square else 0.0
        facts[query, GAIN] = gain
    _derive(scaler, out)


@subroutine
def _derive(scaler: Scaler, out: Scaled) -> None:
    """Fill in the projection and the tree's points."""
    project(out.values, scaler.axes, out.projected)
    source = out.projected if scaler.axes.size else out.values
    for row in range(len(out.points)):
        for i in range(len(scaler.box_columns)):
            # A vector of one lane keeps LLVM from using gather instructions, which are slow.
            v.store(out.points, (row, i), v.load(source, (row, scaler.box_columns[i]), 1))
