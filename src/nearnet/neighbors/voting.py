"""The voting rule, for the classifier, the sweep and merged shards alike.

Rows closer than the k-th keep their weights. Those tied with it, however many, share the rest of
the k weights equally. So no row's vote depends on where it stood in the training data.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.kernels.jit import inline, kernel
from nearnet.kernels.steps import Run, at_once
from nearnet.neighbors.ballots import Ballots
from nearnet.neighbors.ranking import tie_window

# "uniform", "distance", a power p for distance ** -p, or a function of the sorted distances.
Weights: TypeAlias = str | float | Callable[[Array], Array] | None

# Classes within this share of the top vote are level with it.
LEVEL = 1e-12

_POWERS = {None: 0.0, "uniform": 0.0, "distance": 1.0}
_EQUAL_WEIGHTS = np.empty((0, 0))
_NO_PROBABILITIES = np.empty((0, 0, 0))


class _Count(NamedTuple):
    """Scratch space, with a place for each class."""

    kept: Array  # the weight of its rows that are closer than the k-th; -1 until it is met
    tied: Array  # the number of its rows that tie with the k-th
    votes: Array
    met: Array  # the classes met so far, so that a thousand others cost nothing


def vote(ballots: Ballots, k: int, weights: Weights, class_weights: Array) -> Array:
    """Return the probabilities, of shape (queries, classes), for any k up to the searched one."""
    probabilities = np.empty((len(ballots.starts) - 1, 1, len(class_weights)))
    winners(ballots, np.array([k]), weights, class_weights, probabilities)
    return probabilities[:, 0]


def winners(
    ballots: Ballots,
    ks: Array,
    weights: Weights,
    class_weights: Array,
    probabilities: Array = _NO_PROBABILITIES,
    run: Run = at_once,
) -> Array:
    """Return the winning class for each query and each of the ascending `ks`."""
    if callable(weights) and len(ks) > 1:
        return np.hstack([winners(ballots, k, weights, class_weights) for k in ks[:, None]])
    classes = len(class_weights)
    count = _Count(np.empty(classes), np.zeros(classes), np.empty(classes), np.empty(classes, int))
    chosen = np.empty((len(ballots.starts) - 1, len(ks)), np.intp)
    table = _weigh(ballots, ks[-1], weights, run)
    run(_vote, ballots, ks, table, class_weights, count, chosen, probabilities)
    return chosen


def _weigh(ballots: Ballots, k: int, weights: Weights, run: Run) -> Array:
    """Give a weight to each of the k sorted distances of each query."""
    power = -1.0 if callable(weights) else float(_POWERS.get(weights, weights))  # type: ignore[arg-type]
    if power == 0:
        return _EQUAL_WEIGHTS
    table = np.empty((len(ballots.starts) - 1, k))
    run(_spread, ballots, power, table)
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
def _spread(ballots: Ballots, power: float, table: Array) -> None:
    """Write the weight of each of the nearest rows or, for a negative power, its distance."""
    for query in range(len(table)):
        entry, place = ballots.starts[query], 0
        nearest = ballots.distances[entry]
        while place < table.shape[1] and entry < ballots.starts[query + 1]:
            value = ballots.distances[entry]
            if power > 0:
                # Relative to the nearest, nothing overflows, and exact matches take the whole vote.
                value = 1.0 if value == nearest else max(nearest / value, 0.0)
                value = value if power == 1 else value * value if power == 2 else value**power
            for _ in range(min(ballots.counts[entry], table.shape[1] - place)):
                table[query, place] = value
                place += 1
            entry += 1


@kernel
def _vote(
    ballots: Ballots,
    ks: Array,
    weights: Array,
    class_weights: Array,
    count: _Count,
    chosen: Array,
    probabilities: Array,
) -> None:
    """Vote at each k in turn. Rows that are closer at one k are closer at the next, and stay."""
    distances, codes, counts = ballots.distances, ballots.codes, ballots.counts
    for code in range(len(count.kept)):
        count.kept[code] = -1
    for query in range(len(chosen)):
        kth = first_tied = ballots.starts[query]
        end = ballots.starts[query + 1]
        rows_to_kth, rows_closer, met = np.int64(counts[kth]), 0, 0
        for turn, k in enumerate(ks):
            while rows_to_kth < k and kth + 1 < end:
                kth += 1
                rows_to_kth += counts[kth]
            nearest_tied, farthest_tied = tie_window(distances[kth])
            while distances[first_tied] < nearest_tied:
                stop, rows = _rows_within(ballots, first_tied, end, distances[first_tied])
                weight = _sum(weights, query, rows_closer, rows_closer + rows)
                for entry in range(first_tied, stop):
                    met = _meet(count, met, codes[entry])
                    count.kept[codes[entry]] += weight * counts[entry] / rows
                first_tied, rows_closer = stop, rows_closer + rows
            stop, rows = _rows_within(ballots, first_tied, end, farthest_tied)
            for entry in range(first_tied, stop):
                met = _meet(count, met, codes[entry])
                count.tied[codes[entry]] += counts[entry]
            rest = _sum(weights, query, rows_closer, k)
            chosen[query, turn], total = _decide(count, met, rest, rows, class_weights)
            if len(probabilities):
                for code in range(len(class_weights)):
                    probabilities[query, turn, code] = 0
                for i in range(met):
                    probabilities[query, turn, count.met[i]] = count.votes[i] / total
        for i in range(met):
            count.kept[count.met[i]] = -1


@inline
def _rows_within(ballots: Ballots, entry: int, end: int, distance: float) -> tuple[int, int]:
    """From `entry` on, find the first entry beyond `distance`, and count the rows before it."""
    rows = 0
    while entry < end and ballots.distances[entry] <= distance:
        rows += ballots.counts[entry]
        entry += 1
    return entry, rows


@inline
def _sum(weights: Array, query: int, start: int, stop: int) -> float:
    if not len(weights):
        return float(stop - start)
    total = 0.0
    for place in range(start, stop):
        total += weights[query, place]
    return total


@inline
def _meet(count: _Count, met: int, code: int) -> int:
    if count.kept[code] >= 0:
        return met
    count.kept[code], count.met[met] = 0, code
    return met + 1


@inline
def _decide(
    count: _Count, met: int, rest: float, tied_rows: int, class_weights: Array
) -> tuple[int, float]:
    """Fill in the votes, and return the winner and their total."""
    top = 0.0
    for i in range(met):
        code = count.met[i]
        earned = count.kept[code] + rest * count.tied[code] / tied_rows
        # A class of weight zero still wins where no other class has a vote.
        count.votes[i] = earned * max(class_weights[code], 1e-200)
        count.tied[code] = 0
        top = max(top, count.votes[i])
    winner, total = len(class_weights) - 1, 0.0
    for i in range(met):
        if count.votes[i] >= top * (1 - LEVEL):
            count.votes[i] = top
            winner = min(winner, count.met[i])
        total += count.votes[i]
    return winner, total
