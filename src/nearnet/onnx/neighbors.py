"""The exact search and the voting rule, as an ONNX graph.

It works as the library does. A screen in float32 estimates the distance to every row. Then, a
query at a time, only the rows that the screen cannot rule out are measured in float64, so memory
stays bounded however many queries come.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.search.ranking import TIE
from nearnet.neighbors.vote.voting import LEVEL
from nearnet.onnx.distances import Distances, ManhattanScreen, ProductScreen
from nearnet.onnx.graph import Value

_ESTIMATES_AT_ONCE, _MOST_QUERIES_AT_ONCE = 2**24, 256
# With so few training cells, measuring them all is quicker than a loop over the queries.
_FEW_CELLS = 4096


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
    (rows, width), classes = poll.rows.shape, len(poll.class_weights)
    distances = Distances(queries.graph, poll.rows, poll.metric, poll.negligible)
    search = _measuring_all if poll.rows.size <= _FEW_CELLS else _screening
    for_block = search(distances, poll)
    size = int(np.clip(_ESTIMATES_AT_ONCE // rows, 1, _MOST_QUERIES_AT_ONCE))
    stacks = queries.graph.scan(
        lambda block: for_block(distances.prepared(block)),
        _in_blocks(queries.astype(np.float64), size, width),
    )
    count = queries.op("Shape", end=1)
    votes, copies = (stack.op("Reshape", [-1, classes]).op("Slice", [0], count) for stack in stacks)
    votes = votes * np.maximum(poll.class_weights, 1e-200)
    top = votes.max()
    votes = (votes >= top * (1 - LEVEL)).choose(top, votes)
    return votes / votes.sum(), copies


def _measuring_all(distances: Distances, poll: Poll) -> Callable[[Value], list[Value]]:
    def for_block(block: Value) -> list[Value]:
        measured = distances.between(block.op("Unsqueeze", [1]), np.arange(len(poll.rows)))
        codes = block.graph.constant(poll.codes).op("Expand", measured.op("Shape"))
        return _count(measured, codes, poll)

    return for_block


def _screening(distances: Distances, poll: Poll) -> Callable[[Value], list[Value]]:
    screen = (ManhattanScreen if distances.p == 1 else ProductScreen)(distances, poll.rows)
    graph = distances.rows.graph
    codes = graph.constant(poll.codes, np.int32)

    def for_query(query: Value, *shared: Value) -> list[Value]:
        estimates, own = screen.for_query(*shared)
        reach = distances.between(query, estimates.smallest(poll.k)[1]).max() + distances.negligible
        near = (estimates > screen.limit(reach, own).astype(np.float32)).op("Not")
        near = near.op("NonZero").op("Reshape", [-1])
        return _count(distances.between(query, near), codes.take(near), poll)

    return lambda block: graph.scan(for_query, block, *screen.for_block(block))


def _count(distances: Value, codes: Value, poll: Poll) -> list[Value]:
    """Return each class's votes, and its number of exact matches, along the last axis."""
    nearest = distances.smallest(poll.k)[0]
    least, kth = (nearest.take([place], axis=-1) for place in (0, poll.k - 1))
    low, high = kth * (1 - TIE), kth * (1 + TIE)
    nothing = (least < 0).astype(np.float64) * np.zeros(len(poll.class_weights))

    def weigh(these: Value) -> Any:
        return (these <= least).choose(1, least / these) ** poll.power if poll.power else 1

    def by_class(amounts: Value) -> Value:
        amounts = amounts.astype(np.float64)
        return nothing.op("ScatterElements", codes, amounts, axis=-1, reduction="add")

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
