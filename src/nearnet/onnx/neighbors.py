"""The exact search and the voting rule, as an ONNX graph.

It works as the library does. A filter in float32 estimates the distance to every row. Then, a
query at a time, only the rows that the filter cannot rule out are measured in float64, so memory
stays bounded however many queries come.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.search.ranking import TIE
from nearnet.neighbors.vote.voting import LEAST_CLASS_WEIGHT, LEVEL
from nearnet.onnx.distances import Distances, ManhattanFilter, ProductFilter
from nearnet.onnx.graph import Graph, Value

_ESTIMATES_AT_ONCE, _MOST_QUERIES_AT_ONCE = 2**24, 256
# With so few training cells, measuring them all is quicker than a loop over the queries.
_FEW_CELLS = 4096


class VoteSettings(NamedTuple):
    """The `k` nearest rows vote for their `targets`, by distance ** -`power`.

    Targets are class codes or, with no `class_weights`, floats. A distance under `negligible`
    counts as 0. `weights` and `repeats` are as `Targets` takes them.
    """

    rows: Array
    targets: Array
    metric: Metric
    k: int
    power: float
    class_weights: Array | None
    negligible: float = 0.0
    weights: Array | None = None
    repeats: Array | None = None


def vote(queries: Value, settings: VoteSettings) -> tuple[Value, Value]:
    """Return each class's probability, and the number or weight of its rows at distance 0."""
    assert settings.class_weights is not None
    votes, duplicates = _totals(queries, settings)
    votes = votes * np.maximum(settings.class_weights, LEAST_CLASS_WEIGHT)
    top = votes.max()
    votes = (votes >= top * (1 - LEVEL)).choose(top, votes)
    return votes / votes.sum(), duplicates


def average(queries: Value, settings: VoteSettings) -> tuple[Value, Value, Value]:
    """Return each output's mean, its weighted sum over the rows at distance 0, and their weight."""
    (sums, weight), duplicates = (
        (totals.op("Slice", [0], [-1], [1]), totals.take([-1], axis=1))
        for totals in _totals(queries, settings)
    )
    return sums / weight, *duplicates


def _totals(queries: Value, settings: VoteSettings) -> list[Value]:
    """Add up the targets of the voting rows, and of those at distance 0."""
    (rows, width), rule = settings.rows.shape, _VotingRule(queries.graph, settings)
    distances = Distances(queries.graph, settings.rows, settings.metric, settings.negligible)
    search = _measuring_all if settings.rows.size <= _FEW_CELLS else _filtering
    for_block = search(distances, settings, rule)
    size = int(np.clip(_ESTIMATES_AT_ONCE // rows, 1, _MOST_QUERIES_AT_ONCE))
    stacks = queries.graph.scan(
        lambda block: for_block(distances.prepared(block)),
        _in_blocks(queries.astype(np.float64), size, width),
    )
    end = queries.op("Shape", end=1)
    return [stack.op("Reshape", [-1, rule.columns]).op("Slice", [0], end) for stack in stacks]


class _VotingRule:
    """Its totals have a column for each class, or for each output and then the weights."""

    def __init__(self, graph: Graph, settings: VoteSettings) -> None:
        self.settings, targets = settings, settings.targets
        # Rows that count several times may be fewer than k.
        self.most_rows = min(settings.k, len(targets))
        if settings.class_weights is None:
            targets = np.column_stack([targets, np.ones(len(targets))])
            self.columns, self._targets = targets.shape[1], graph.constant(targets)
        else:
            self.columns = len(settings.class_weights)
            self._targets = graph.constant(targets, np.int32)
        self._weights, self._repeats = (
            None if one is None else graph.constant(one, np.float64)
            for one in (settings.weights, settings.repeats)
        )

    def __call__(self, distances: Value, rows: Value) -> list[Value]:
        """Add up the votes and the duplicates, given distances to `rows` along the last axis."""
        k, power = self.settings.k, self.settings.power
        nearest = self._nearest(distances, rows)
        least, kth = (nearest.take([place], axis=-1) for place in (0, k - 1))
        low, high = kth * (1 - TIE), kth * (1 + TIE)

        def weigh(these: Value) -> Any:
            return (these <= least).choose(1, least / these) ** power if power else 1

        def add_up(amounts: Value) -> Value:
            amounts = amounts.astype(np.float64)
            amounts = amounts * self._weights.take(rows) if self._weights else amounts
            if self.settings.class_weights is None:
                return amounts @ self._targets.take(rows)
            codes = self._targets.take(rows).op("Expand", distances.op("Shape"))
            nothing = (least < 0).astype(np.float64) * np.zeros(self.columns)
            return nothing.op("ScatterElements", codes, amounts, axis=-1, reduction="add")

        is_tied = ((distances >= low) & (distances <= high)).astype(np.float64)
        rows_tied = (is_tied * self._repeats.take(rows) if self._repeats else is_tied).sum()
        rest = (nearest >= low).choose(weigh(nearest), 0).sum()
        kept = add_up((distances < low).choose(weigh(distances), 0))
        return [kept + rest * add_up(is_tied) / rows_tied, add_up(distances <= 0)]

    def _nearest(self, distances: Value, rows: Value) -> Value:
        """Return the k smallest distances, each as often as its row counts."""
        nearest, places = distances.smallest(self.most_rows)
        if not self._repeats:
            return nearest
        ends = self._repeats.take(rows.take(places)).op("CumSum", np.array(-1))
        passed = ends.op("Unsqueeze", [-2]) <= np.arange(float(self.settings.k))[:, np.newaxis]
        return nearest.op("GatherElements", passed.astype(np.int64).sum(keep=False), axis=-1)


def _measuring_all(
    distances: Distances, settings: VoteSettings, rule: _VotingRule
) -> Callable[[Value], list[Value]]:
    rows = distances.rows.graph.constant(np.arange(len(settings.rows)))
    return lambda block: rule(distances.between(block.op("Unsqueeze", [1]), rows), rows)


def _filtering(
    distances: Distances, settings: VoteSettings, rule: _VotingRule
) -> Callable[[Value], list[Value]]:
    estimator = (ManhattanFilter if distances.p == 1 else ProductFilter)(distances, settings.rows)

    def for_query(query: Value, *shared: Value) -> list[Value]:
        estimates, own = estimator.for_query(*shared)
        likeliest = estimates.smallest(rule.most_rows)[1]
        radius = distances.between(query, likeliest).max()
        radius += distances.negligible + distances.underflow
        near = (estimates > estimator.limit(radius, own).astype(np.float32)).op("Not")
        near = near.op("NonZero").op("Reshape", [-1])
        return rule(distances.between(query, near), near)

    return lambda block: distances.rows.graph.scan(for_query, block, *estimator.for_block(block))


def _in_blocks(queries: Value, most: int, width: int) -> Value:
    """Reshape to (blocks, size, width), with the few rows of zeros that fill the last block."""
    graph, count = queries.graph, queries.op("Shape", end=1)
    number = count / most + 1
    size = ((count + number - 1) / number).op("Max", 1)
    padded = queries.op("Pad", graph.op("Concat", [0, 0], number * size - count, [0], axis=0))
    return padded.op("Reshape", number.op("Concat", size, [width], axis=0))
