"""The weight of each of the k nearest rows, from its distance."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, unsigned
from nearnet.kernels.runtime.steps import Run
from nearnet.neighbors.vote.counts import NeighborCounts
from nearnet.neighbors.vote.interpreting import run_kernel
from nearnet.neighbors.vote.sums import total

# "uniform", "distance", a power p for distance ** -p, or a function of the sorted distances.
Weights: TypeAlias = str | float | Callable[[Array], Array] | None

_POWERS: dict[object, float] = {None: 0.0, "uniform": 0.0, "distance": 1.0}
_EQUAL_WEIGHTS = np.empty((0, 0))


def power_of(weights: str | float | None) -> float:
    """Return the p of distance ** -p."""
    return _POWERS[weights] if weights is None or isinstance(weights, str) else float(weights)


def weigh(neighbors: NeighborCounts, k: int, weights: Weights, run: Run) -> Array:
    """Give a weight to each of the k sorted distances of each query. Empty means all are 1."""
    power = -1.0 if callable(weights) else power_of(weights)
    if power == 0:
        return _EQUAL_WEIGHTS
    table = np.empty((len(neighbors.starts) - 1, k))
    run_kernel(run, table.size // 2, _spread, neighbors, power, table)
    if not callable(weights):
        return table
    table[:] = weights(table.copy())
    if not (table >= 0).all():
        raise NearnetError("the weights function gave a negative weight or NaN")
    if not table.any(axis=1).all():
        raise NearnetError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
            "avoid this case if you are using a user-defined function."
        )
    infinite = np.isinf(table)
    return np.where(infinite.any(axis=1, keepdims=True), infinite, table)


@kernel
def _spread(neighbors: NeighborCounts, power: float, table: Array) -> None:
    """Write the weight of each of the nearest rows or, for a negative power, its distance."""
    for query in range(len(table)):
        entry, place = neighbors.starts[query], 0
        nearest = neighbors.distances[entry]
        while place < table.shape[1] and entry < neighbors.starts[query + 1]:
            value = neighbors.distances[entry]
            if power > 0:
                # Relative to the nearest, nothing overflows, and exact matches take the whole vote.
                value = 1.0 if value == nearest else max(nearest / value, 0.0)
                value = value if power == 1 else value * value if power == 2 else value**power
            for _ in range(min(neighbors.counts[entry], table.shape[1] - place)):
                table[query, place] = value
                place += 1
            entry += 1
        # With too few rows for k, the rest have no vote, but a weights function still sees them.
        for spare in range(place, table.shape[1]):
            table[query, spare] = table[query, place - 1]


@inline
def weight_of(table: Array, query: int, start: int, stop: int) -> float:
    """Add up the weights of a query's nearest rows from place `start` to `stop`."""
    if not len(table):
        return float(stop - start)
    weight = 0.0
    for place in range(start, stop):
        weight += table[query, place]
    return weight


@inline
def rows_within(
    neighbors: NeighborCounts, entry: int, end: int, distance: float
) -> tuple[int, int]:
    """From `entry` on, find the first entry beyond `distance`, and count the rows before it."""
    rows = 0
    while entry < end and neighbors.distances[unsigned(entry)] <= distance:
        rows += neighbors.counts[unsigned(entry)]
        entry += 1
    return entry, rows


@inline
def row_weight(neighbors: NeighborCounts, entry: int) -> float:
    """Return the sum of the weights that an entry's rows have of their own."""
    if not neighbors.weighted:
        return float(neighbors.counts[entry])
    return total(neighbors.sums.digits, entry, neighbors.sums.digits.shape[1] - 1)
