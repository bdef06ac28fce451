"""Rows as the screen sees them: centred, scaled to about 1, and rounded to float32.

`Tolerance` says how far that, and the screen's own arithmetic, can move a distance.
docs/exactness.md derives it.
"""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, method, subroutine
from nearnet.kernels.runtime.steps import Run, at_once
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.distances import (
    LANES,
    SMALLEST_COSINE_DISTANCE,
    Dense,
    Formula,
    factor_of,
    load_columns,
)
from nearnet.neighbors.search.duplicates import spread_sample
from nearnet.neighbors.search.norms import ROUGH_POWER_ERROR, Hamming, Minkowski, Norm
from nearnet.neighbors.search.ranking import TIE

# Values are cut off here, so that their squares fit float32. That can only shorten a distance.
_CLAMP = 2.0**40
# A row that was cut off is at least this far from a query that is nearer than this to the centre.
_FAR = _CLAMP / 4
_ROUNDING = 2.0**-23


class Tolerance(NamedTuple):
    norm: Norm
    scale: float  # from true distances to the sketch's
    stretch: float
    floor: float
    ceiling: float  # totals from here on may have been cut off
    blur: float = 0.0  # the share of a query's length by which projecting can move a distance

    @method
    def reach(self, kth_total: float, margin: float) -> float:
        """How far away a row that matters can seem, if k rows seem to be within `kth_total`."""
        if kth_total >= self.ceiling:
            return np.inf
        return self.stretch * (self.norm.root(kth_total) + margin) + margin


class Sketcher(NamedTuple):
    centre: Array
    gains: Array
    tolerance: Tolerance
    width: int

    @classmethod
    def plan(cls, rows: Dense, formula: Formula) -> "Sketcher | None":
        """Choose a centre and scale that outliers cannot move; None if no bound would hold."""
        norm, columns = formula.norm, rows.values.shape[1]
        sample = spread_sample(len(rows.values), min(128, 16 + len(rows.values) // 32))
        values = rows.values[sample].astype(np.float64)
        if formula.cosine:
            values *= rows.factors[sample, None]
        weights = formula.weights if len(formula.weights) else np.ones(columns)
        if norm.p < 1 or columns > 2**20 or np.abs(np.frexp(weights)[1]).max() > 100:
            return None
        gains = weights ** (1 / norm.p)
        with np.errstate(over="ignore", invalid="ignore"):
            # The mean of the middle half: near the mean of tame data, which keeps rows short.
            centre = np.sort(values, axis=0)[len(values) // 4 : -(len(values) // 4) or None].mean(0)
            sizes = np.abs((values - centre) * gains).max(axis=1)
            positive = np.sort(sizes[sizes > 0])
        typical = positive[len(positive) // 2] if len(positive) else 1.0
        exponent = int(np.frexp(typical)[1])
        if isinstance(norm, Hamming):
            centre, exponent = np.zeros(columns), 0
        # Beyond this, float64 itself may overflow or underflow where the sketch does not.
        if not np.isfinite(sizes).all() or abs(exponent) * norm.p > 700:
            return None
        scale = 2.0**-exponent
        error = (columns + 32) * _ROUNDING + ROUGH_POWER_ERROR * isinstance(norm, Minkowski)
        floor = max(2.0**-50, (columns * 2.0**-125) ** (1 / norm.p))
        floor += formula.cosine * scale * (2 * SMALLEST_COSINE_DISTANCE) ** 0.5
        stretch = (1 + error) / (1 - error) * (1 + 2 * TIE)
        tolerance = Tolerance(norm, scale, stretch, floor, 2.0 ** min(np.log2(_FAR) * norm.p, 100))
        return cls(centre, gains * scale, tolerance, columns + int(not rows.factors.all()))

    def allowing_for(self, projection_error: float) -> "Sketcher":
        return self._replace(tolerance=self.tolerance._replace(blur=2 * projection_error))

    def rows(self, rows: Dense, numbers: Array, run: Run = at_once) -> Array:
        sketches = np.empty((len(numbers), self.width), np.float32)
        run(_sketch, self, rows, numbers, sketches)
        return sketches

    def queries(self, queries: Dense, run: Run) -> tuple[Array, Array]:
        """Return their sketches, and for each the error that does not grow with distance."""
        sketches = self.rows(queries, np.arange(len(queries.values), dtype=np.int32), run)
        margins = np.empty(len(sketches))
        run(_find_margins, self.tolerance, queries, sketches, margins)
        return sketches, margins

    def columns(self, rows: Dense, numbers: Array, columns: Array) -> Array:
        """Sketch only some columns."""
        if len(columns) == self.width:
            return self.rows(rows, numbers)
        narrow = rows.values[numbers[0] : numbers[-1] + 1].take(columns, axis=1)
        narrow.setflags(write=False)
        points = Dense(narrow, rows.factors[numbers[0] :])
        part = Sketcher(self.centre[columns], self.gains[columns], self.tolerance, len(columns))
        return part.rows(points, numbers - numbers[0])

    def can_screen(self, rows: Array) -> bool:
        """Hamming distance jumps at the least change, so it needs values that survive sketching."""
        if not isinstance(self.tolerance.norm, Hamming):
            return True
        return bool(np.abs(rows).max() < _FAR and (rows.astype(np.float32) == rows).all())


@kernel
def _sketch(sketcher: Sketcher, rows: Dense, numbers: Array, out: Array) -> None:
    sketch_rows(sketcher, rows, numbers, out)


@subroutine
def sketch_rows(sketcher: Sketcher, rows: Dense, numbers: Array, out: Array) -> None:
    columns = len(sketcher.centre)
    whole = columns - columns % LANES
    ahead = min(8, 1 + 256 // columns)
    for i, row in enumerate(numbers):
        factor, coming = factor_of(rows, row), numbers[min(i + ahead, len(numbers) - 1)]
        for start in range(0, whole, LANES):
            v.prefetch(rows.values, (coming, start))
            v.store(out, (i, start), _sketch_columns(sketcher, rows, row, factor, start, LANES))
        if whole < columns:
            v.prefetch(rows.values, (coming, whole))
            last = _sketch_columns(sketcher, rows, row, factor, whole, columns - whole)
            v.store_first(out, (i, whole), last, columns - whole)
        if sketcher.width > columns:
            # A column of their own puts rows of zeros at right angles to every query.
            out[i, columns] = sketcher.tolerance.scale * (factor == 0)


@inline
def _sketch_columns(
    sketcher: Sketcher, rows: Dense, row: int, factor: float, start: int, left: int
) -> v.Vector:
    values = load_columns(rows.values, (row, start), left) * factor
    values -= load_columns(sketcher.centre, start, left)
    rounded = v.convert(values * load_columns(sketcher.gains, start, left), np.float32)
    return v.maximum(v.minimum(rounded, _CLAMP), -_CLAMP)


@kernel
def _find_margins(tolerance: Tolerance, queries: Dense, sketches: Array, margins: Array) -> None:
    for query in range(len(margins)):
        magnitudes = squares = v.splat(np.float32(0), LANES)
        for start in range(0, sketches.shape[1], LANES):
            values = v.load_first(sketches, (query, start), LANES, sketches.shape[1] - start)
            magnitudes, squares = magnitudes + v.absolute(values), v.fma(values, values, squares)
        size, length = v.total(magnitudes), np.sqrt(v.total(squares))
        margins[query] = 3 * _ROUNDING * size + tolerance.blur * length + tolerance.floor
        # Nothing is ruled out for a query that was cut off, or for one of zeros under cosine.
        if size >= _FAR or factor_of(queries, query) == 0:
            margins[query] = np.inf
