"""Rows as the screen sees them: centred, scaled to about 1, and rounded to float32.

`Tolerance` says how far that, and the screen's own arithmetic, can move a distance.
docs/exactness.md derives it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels import vectors as v
from nearnet.kernels.jit import kernel, method
from nearnet.neighbors.distances import (
    LANES,
    SMALLEST_COSINE_DISTANCE,
    Dense,
    Formula,
    factor_of,
    load_columns,
)
from nearnet.neighbors.norms import ROUGH_POWER_ERROR, Hamming, Minkowski, Norm
from nearnet.neighbors.ranking import TIE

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

    @method
    def margin(self, query_size: float) -> float:
        """The error that does not grow with distance, for a query with this sum of magnitudes."""
        return 3 * _ROUNDING * query_size + self.floor if query_size < _FAR else np.inf

    @method
    def reach(self, kth_total: float, margin: float) -> float:
        """How far away a row that matters can seem, if k rows seem to be within `kth_total`."""
        if kth_total >= self.ceiling:
            return np.inf
        return self.stretch * (self.norm.root(kth_total) + margin) + margin


@dataclass(frozen=True)
class Sketcher:
    centre: Array
    gains: Array
    tolerance: Tolerance
    width: int

    @classmethod
    def plan(cls, rows: Dense, sample: Array, formula: Formula) -> "Sketcher | None":
        """Choose a centre and scale that outliers cannot move; None if no bound would hold."""
        norm, columns = formula.norm, rows.values.shape[1]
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
            typical = np.median(sizes[sizes > 0]) if (sizes > 0).any() else 1.0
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

    def rows(self, rows: Dense, numbers: Array) -> Array:
        sketches = np.empty((len(numbers), self.width), np.float32)
        _sketch(rows, numbers, self.centre, self.gains, sketches)
        if self.width > len(self.centre):
            # A column of their own puts rows of zeros at right angles to every query.
            sketches[:, -1] = (rows.factors[numbers] == 0) * self.tolerance.scale
        return sketches

    def queries(self, queries: Dense) -> Array:
        sketches = self.rows(queries, np.arange(len(queries.values), dtype=np.int32))
        if len(queries.factors):
            # Every row ties for a query of zeros, and none is screened out for one this far away.
            sketches[queries.factors == 0, 0] = _CLAMP
        return sketches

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
def _sketch(rows: Dense, numbers: Array, centre: Array, gains: Array, out: Array) -> None:
    columns = len(centre)
    for i, row in enumerate(numbers):
        v.prefetch(rows.values, (numbers[min(i + 8, len(numbers) - 1)], 0))
        factor = factor_of(rows, row)
        for start in range(0, columns, LANES):
            left = columns - start
            values = load_columns(rows.values, (row, start), left) * factor
            values = (values - load_columns(centre, start, left)) * load_columns(gains, start, left)
            rounded = v.convert(v.maximum(v.minimum(values, _CLAMP), -_CLAMP), np.float32)
            if left >= LANES:
                v.store(out, (i, start), rounded)
            else:
                v.store_first(out, (i, start), rounded, left)
