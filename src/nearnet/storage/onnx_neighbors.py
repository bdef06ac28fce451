"""The exact search and the voting rule, as an ONNX graph.

It works as the library does. A float32 matrix product gives a block of queries a lower bound on
the distance to every row. Then, a query at a time, only the rows that the bound cannot rule out
are measured in float64, so memory stays bounded however many queries come.
"""

from typing import Any, NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.threads import blocks
from nearnet.neighbors.distances import LANES, SMALLEST_COSINE_DISTANCE, Formula
from nearnet.neighbors.metrics import Metric, as_points
from nearnet.neighbors.norms import Chebyshev, Hamming
from nearnet.neighbors.ranking import TIE
from nearnet.neighbors.voting import LEVEL
from nearnet.storage.onnx_graph import Graph, Value, refusal

_BOUNDS_AT_ONCE, _MOST_QUERIES_AT_ONCE = 2**24, 256


class Poll(NamedTuple):
    """The `k` nearest rows vote for their `codes`, by distance ** -`power`.

    A distance under `negligible` counts as 0.
    """

    rows: Array
    codes: Array
    metric: Metric
    k: int
    power: float
    class_weights: Array
    negligible: float = 0.0


def vote(queries: Value, poll: Poll) -> tuple[Value, Value]:
    """Return each class's probability, and how many of its rows lie at distance 0."""
    graph, classes = queries.graph, len(poll.class_weights)
    distances = _Distances(graph, poll)
    codes = graph.constant(poll.codes, np.int32)

    def for_query(query: Value, bounds: Value, own_part: Value) -> list[Value]:
        reach = distances.between(query, bounds.smallest(poll.k)[1]).max()
        near = (bounds > distances.limit(reach, own_part)).op("Not").op("NonZero")
        near = near.op("Reshape", [-1])
        return _count(distances.between(query, near), codes.take(near), poll)

    def for_block(block: Value) -> list[Value]:
        block = _unit(block, width) if distances.formula.cosine else block
        return graph.scan(for_query, block, *distances.bounds(block))

    count, (rows, width) = queries.op("Shape", end=1), poll.rows.shape
    size = int(np.clip(_BOUNDS_AT_ONCE // rows, 1, _MOST_QUERIES_AT_ONCE))
    stacks = graph.scan(for_block, _in_blocks(queries.astype(np.float64), size, width))
    votes, copies = (stack.op("Reshape", [-1, classes]).op("Slice", [0], count) for stack in stacks)
    votes = votes * np.maximum(poll.class_weights, 1e-200)
    top = votes.max()
    votes = (votes >= top * (1 - LEVEL)).choose(top, votes)
    return votes / votes.sum(), copies


def _count(distances: Value, codes: Value, poll: Poll) -> list[Value]:
    """Return each class's votes, and its number of exact matches."""
    nearest = distances.smallest(poll.k)[0]
    least, kth = nearest.take([0]), nearest.take([poll.k - 1])
    low, high = kth * (1 - TIE), kth * (1 + TIE)
    nothing = codes.graph.constant(np.zeros(len(poll.class_weights)))

    def weigh(these: Value) -> Any:
        return (these <= least).choose(1, least / these) ** poll.power if poll.power else 1

    def by_class(amounts: Value) -> Value:
        return nothing.op("ScatterElements", codes, amounts.astype(np.float64), reduction="add")

    kept = by_class((distances < low).choose(weigh(distances), 0))
    tied = by_class((distances >= low) & (distances <= high))
    rest = (nearest >= low).choose(weigh(nearest), 0).sum()
    return [kept + rest * tied / tied.sum(), by_class(distances <= 0)]


def _in_blocks(queries: Value, most: int, width: int) -> Value:
    """Reshape to (blocks, size, width), with the few rows of zeros that fill the last block."""
    graph, count = queries.graph, queries.op("Shape", end=1)
    number = count / most + 1
    size = ((count + number - 1) / number).op("Max", 1)
    padded = queries.op("Pad", graph.op("Concat", [0, 0], number * size - count, [0], axis=0))
    return padded.op("Reshape", number.op("Concat", size, [width], axis=0))


def _unit(queries: Value, width: int) -> Value:
    """Normalise to the very bits that the library gets, for a gap magnifies any difference."""
    largest = queries.op("Abs").max()
    shifts = (largest > 1e140).choose(2.0**-600, (largest < 1e-140).choose(2.0**600, 1))
    queries = queries * shifts
    squares = (queries * queries).op("Pad", [0, 0, 0, -width % LANES])
    totals = squares.op("Reshape", [-1, -(-width // LANES), LANES])
    totals = totals.op("CumSum", np.array(1)).take(np.array(-1), axis=1)
    for half in (4, 2, 1):
        totals = totals.op("Slice", [0], [half], [1]) + totals.op("Slice", [half], [LANES], [1])
    return queries * totals.op("Sqrt").op("Max", 1e-300).op("Reciprocal")


class _Distances:
    """Exact distances, and lower bounds on them from Euclidean distances in float32."""

    def __init__(self, graph: Graph, poll: Poll) -> None:
        rows, width = poll.rows, poll.rows.shape[1]
        formula = poll.metric.formula(width)
        if formula is None:
            name = getattr(poll.metric.name, "__name__", poll.metric.name)
            known = "Euclidean, cosine, Manhattan, Chebyshev, Minkowski and Hamming distances"
            raise refusal(f"the metric {name!r}", f"a graph computes {known}")
        self.formula: Formula = formula
        self.p = np.inf if isinstance(formula.norm, Chebyshev) else formula.norm.p
        self.negligible = SMALLEST_COSINE_DISTANCE if formula.cosine else poll.negligible
        self.rows = graph.constant(rows)
        factors = as_points(rows, formula).factors[:, np.newaxis]
        self.factors = graph.constant(factors) if formula.cosine else None

        stretch = np.ones(width)
        if len(formula.weights):
            stretch = formula.weights ** (1 / self.p) * (formula.weights > 0)
        if formula.cosine:
            self.centre, self.scale = np.zeros(width), 1.0
        else:
            sample = rows[:: max(1, len(rows) // 500)].astype(np.float64)
            self.centre = np.quantile(sample, 0.5, axis=0, method="lower")
            extent = np.maximum(rows.max(axis=0) - self.centre, self.centre - rows.min(axis=0))
            self.scale = 1 / max(float((extent * stretch).max()), 1e-300)
        self.stretch = stretch * self.scale
        # Twice what float32 can lose in a product, as a share of the two rows' squared lengths.
        self.trust = 1 - (width + 8) * 2.0**-23
        # No norm is less than this share of the Euclidean one.
        self.least_share = width ** min(0.0, 1 / self.p - 0.5)

        lengths = np.empty(len(rows), np.float32)
        for part in blocks(len(rows), max(1, 2**17 // width)):
            points = rows[part] * factors[part] if formula.cosine else rows[part] - self.centre
            lengths[part] = ((points * self.stretch) ** 2).sum(axis=1) * self.trust
        self.lengths = graph.constant(lengths)
        # A runtime works this out once, on opening the file, which so holds the rows only once.
        points = self.rows.astype(np.float64)
        points = points * self.factors if self.factors else points - self.centre
        self.screen = (points * self.stretch).astype(np.float32)

    def bounds(self, queries: Value) -> tuple[Value, Value]:
        """Return two parts whose sum is at most the squared distance on the screen."""
        # Moving a far query closer keeps float32 finite, and a lower bound still.
        points = ((queries - self.centre) * self.stretch).op("Clip", -1e15, 1e15)
        products = points.astype(np.float32).op(
            "Gemm", self.screen, self.lengths, alpha=-2.0, transB=1
        )
        return products, (points * points).sum() * self.trust

    def limit(self, reach: Value, own_part: Value) -> Value:
        """Return the most that a row's part can be, if it lies within `reach` or ties with it."""
        if isinstance(self.formula.norm, Hamming):
            return reach.graph.constant(np.inf, np.float32)
        reach = reach + self.negligible
        reach = (reach * 2).op("Sqrt") if self.formula.cosine else reach
        reach = reach * (self.scale / self.least_share * (1 + 1e-6))
        return (reach * reach - own_part + 1e-30).astype(np.float32)

    def between(self, query: Value, places: Value) -> Value:
        formula, points = self.formula, self.rows.take(places).astype(np.float64)
        if self.factors:
            points = points * (factors := self.factors.take(places))
        terms = points - query
        terms = terms * terms if self.p == 2 else terms.op("Abs")
        if isinstance(formula.norm, Hamming):
            terms = terms.op("Sign")
        elif self.p not in (1, 2, np.inf):
            terms = terms**self.p
        terms = terms * formula.weights if len(formula.weights) else terms
        totals = terms.max(keep=False) if self.p == np.inf else terms.sum(keep=False)
        if self.factors:
            has_length = (factors.op("Reshape", [-1]) > 0) & (query.op("Abs").max() > 0)
            totals = has_length.choose(totals / 2, 1)
        elif self.p not in (1, np.inf):
            totals = totals.op("Sqrt") if self.p == 2 else totals ** (1 / self.p)
        return (totals < self.negligible).choose(0, totals) if self.negligible else totals
