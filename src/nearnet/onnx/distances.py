"""Exact distances in an ONNX graph, and the float32 filters that spare most of them."""

from typing import Any

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.threads import blocks
from nearnet.neighbors.search.distances import LANES, SMALLEST_COSINE_DISTANCE, Formula
from nearnet.neighbors.search.metrics import Metric, as_points
from nearnet.neighbors.search.norms import Chebyshev, Hamming
from nearnet.onnx.graph import Graph, Value, refusal


class Distances:
    """From queries to the training rows, in float64. One under `negligible` counts as 0."""

    def __init__(self, graph: Graph, rows: Array, metric: Metric, negligible: float) -> None:
        self.width = rows.shape[1]
        if (formula := metric.formula(self.width)) is None:
            name = getattr(metric.name, "__name__", metric.name)
            known = "Euclidean, cosine, Manhattan, Chebyshev, Minkowski and Hamming distances"
            raise refusal(f"the metric {name!r}", f"a graph computes {known}")
        self.formula: Formula = formula
        self.p = {Chebyshev: np.inf, Hamming: 0.0}.get(type(formula.norm), formula.norm.p)
        self.negligible = SMALLEST_COSINE_DISTANCE if formula.cosine else negligible
        # Powers of tiny gaps underflow, so a row may be this much farther than it is measured.
        lost = self.width * np.finfo(float).smallest_subnormal * formula.weights.max(initial=1)
        self.underflow = float(lost ** (1 / self.p)) if 0 < self.p < np.inf else 0.0
        # Under cosine, rows of extreme lengths come back rescaled.
        points = as_points(np.ascontiguousarray(rows), formula)
        self.row_values, self.row_factors = points.as_array(), points.factors[:, np.newaxis]
        self.rows = graph.constant(self.row_values)
        self.factors = graph.constant(self.row_factors) if formula.cosine else None

    def prepared(self, queries: Value) -> Value:
        return _unit(queries, self.width) if self.formula.cosine else queries

    def between(self, query: Value, places: Any) -> Value:
        """Measure a prepared query, or a stack of shape (queries, 1, width), against some rows."""
        p, points = self.p, self.rows.take(places).astype(np.float64)
        if self.factors:
            points = points * (factors := self.factors.take(places))
        terms = points - query
        terms = terms * terms if p == 2 else terms.op("Abs")
        if p not in (1, 2, np.inf):
            terms = terms**p if p else terms.op("Sign")
        terms = terms * self.formula.weights if len(self.formula.weights) else terms
        totals = terms.max(keep=False) if p == np.inf else terms.sum(keep=False)
        if self.factors:
            has_length = (factors.op("Reshape", [-1]) > 0) & (query.op("Abs").max(keep=False) > 0)
            totals = has_length.choose(totals / 2, 1)
        elif p not in (0, 1, np.inf):
            totals = totals.op("Sqrt") if p == 2 else totals ** (1 / p)
        return (totals < self.negligible).choose(0, totals) if self.negligible else totals


def _unit(queries: Value, width: int) -> Value:
    """Normalise bit for bit as nearnet does, since subtracting would magnify any difference."""
    largest = queries.op("Abs").max()
    shifts = (largest > 1e140).choose(2.0**-640, (largest < 1e-140).choose(2.0**640, 1))
    queries = queries * shifts
    squares = (queries * queries).op("Pad", [0, 0, 0, -width % LANES])
    totals = squares.op("Reshape", [-1, -(-width // LANES), LANES])
    totals = totals.op("CumSum", np.array(1)).take(np.array(-1), axis=1)
    for half in (4, 2, 1):
        totals = totals.op("Slice", [0], [half], [1]) + totals.op("Slice", [half], [LANES], [1])
    return queries * totals.op("Sqrt").op("Max", 1e-300).op("Reciprocal")


class _Filter:
    """The rows in float32: centred, stretched by their columns' weights, and scaled to 1 at most.

    `for_block` and then `for_query` give an estimate for each row. `limit` is the most that it can
    be, whatever the rounding, for a row that lies within `radius` or ties with one that does.
    """

    def __init__(self, distances: Distances, rows: Array) -> None:
        self.distances, weights, width = distances, distances.formula.weights, distances.width
        stretch = weights ** (1 / distances.p) * (weights > 0) if len(weights) else np.ones(width)
        self.centre, self.scale = np.zeros(width), 1.0
        if not distances.factors:
            sample = rows[:: max(1, len(rows) // 500)].astype(np.float64)
            self.centre = np.quantile(sample, 0.5, axis=0, method="lower")
            extent = np.maximum(rows.max(axis=0) - self.centre, self.centre - rows.min(axis=0))
            self.scale = 1 / max(float((extent * stretch).max()), 1e-300)
        self.stretch = stretch * self.scale
        # Twice what float32 can lose in a sum along a row, as a share of its terms.
        self.rounding: float = (width + 8) * 2.0**-23
        # A runtime folds these constants when it opens the file, so the file holds one copy.
        points = distances.rows.astype(np.float64)
        points = points * distances.factors if distances.factors else points - self.centre
        self.points = (points * self.stretch).astype(np.float32).op("Transpose")

    def _place(self, queries: Value) -> Value:
        # Moving a far query closer keeps float32 finite, and only lowers the estimates.
        return ((queries - self.centre) * self.stretch).op("Clip", -1e15, 1e15)


class ManhattanFilter(_Filter):
    """Manhattan distance plus the query's sum, in two passes: |r - q| = 2 max(r, q) - r - q."""

    def __init__(self, distances: Distances, rows: Array) -> None:
        super().__init__(distances, rows)
        self.sums = self.points.sum(0, keep=False)
        self.twos = self.points.graph.constant(np.full(distances.width, 2, np.float32))

    def for_block(self, queries: Value) -> list[Value]:
        points = self._place(queries)
        margins = (points + points.op("Abs") * (4 * self.rounding)).sum()
        return [points.astype(np.float32).op("Unsqueeze", [2]), margins]

    def for_query(self, point: Value, margin: Value) -> tuple[Value, Value]:
        return self.twos @ self.points.op("Max", point) - self.sums, margin

    def limit(self, radius: Value, margin: Value) -> Value:
        return margin + radius * (self.scale * (1 + 3 * self.rounding)) + 1e-30


class ProductFilter(_Filter):
    """Squared Euclidean distance less the query's squared length, from one matrix product."""

    def __init__(self, distances: Distances, rows: Array) -> None:
        super().__init__(distances, rows)
        rows = distances.row_values
        self.lengths, factors = np.empty(len(rows), np.float32), distances.row_factors
        for part in blocks(len(rows), max(1, 2**16 // distances.width)):
            points = rows[part] * factors[part] if distances.factors else rows[part] - self.centre
            points *= self.stretch
            self.lengths[part] = np.vecdot(points, points) * (1 - self.rounding)

    def for_block(self, queries: Value) -> list[Value]:
        points = self._place(queries)
        estimates = points.astype(np.float32).op("Gemm", self.points, self.lengths, alpha=-2.0)
        return [estimates, (points * points).sum() * (1 - self.rounding)]

    def for_query(self, estimates: Value, squared_length: Value) -> tuple[Value, Value]:
        return estimates, squared_length

    def limit(self, radius: Value, squared_length: Value) -> Value:
        if (p := self.distances.p) == 0:
            # A count of the columns that differ puts no limit on the size of the gaps.
            return radius + np.inf
        radius = (radius * 2).op("Sqrt") if self.distances.factors else radius
        # The Euclidean distance is at most this many times another.
        most: float = self.distances.width ** max(0.0, 0.5 - 1 / p)
        radius = radius * (self.scale * most * (1 + 1e-6))
        return radius * radius - squared_length + 1e-30
