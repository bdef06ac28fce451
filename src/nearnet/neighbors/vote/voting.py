"""The voting rule, for the classifier, the sweep and merged shards alike.

Rows closer than the k-th keep their weights. Those tied with it, however many, share the rest of
the k weights equally. So no row's vote depends on where it stood in the training data.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, signed, unsigned
from nearnet.kernels.runtime.steps import Run, at_once
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.ranking import tie_window
from nearnet.neighbors.vote.class_counts import Ballots

# "uniform", "distance", a power p for distance ** -p, or a function of the sorted distances.
Weights: TypeAlias = str | float | Callable[[Array], Array] | None

# Classes within this share of the top vote are level with it.
LEVEL = 1e-12

_POWERS = {None: 0.0, "uniform": 0.0, "distance": 1.0}
_EQUAL_WEIGHTS = np.empty((0, 0))
_NO_PROBABILITIES = np.empty((0, 0, 0))


class _Count(NamedTuple):
    """Scratch space. Only the classes met have a place, so a thousand others cost nothing."""

    places: Array  # for each class, or -1
    codes: Array  # for each place
    # For each place: the weight of its rows that are closer than the k-th, the number that tie
    # with the k-th, its class weight and its votes.
    sums: Array


_KEPT, _TIED, _CLASS_WEIGHT, _VOTES = range(4)
_LANES = 4
# Places that no class has are never level with the top, even where all votes underflow.
_SMALLEST = 5e-324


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
    room = len(class_weights) + _LANES
    count = _Count(np.empty(room, np.int64), np.empty(room, np.int64), np.zeros((4, room)))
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
    for code in range(len(class_weights)):
        count.places[code] = -1
    for query in range(len(chosen)):
        kth = first_tied = ballots.starts[query]
        end = ballots.starts[query + 1]
        rows_to_kth, rows_closer, rows_tied, met = signed(counts[kth]), 0, 0, 0
        distance = np.nan
        for turn, k in enumerate(ks):
            while rows_to_kth < k and kth + 1 < end:
                kth += 1
                rows_to_kth += counts[kth]
            if distances[kth] != distance:
                distance = distances[kth]
                nearest_tied, farthest_tied = tie_window(distance)
                _clear(count, _TIED, met)
                while distances[first_tied] < nearest_tied:
                    stop, rows = _rows_within(ballots, first_tied, end, distances[first_tied])
                    weight = _sum(weights, query, rows_closer, rows_closer + rows)
                    for entry in range(unsigned(first_tied), unsigned(stop)):
                        place, met = _meet(count, met, codes[entry], class_weights)
                        count.sums[_KEPT, place] += weight * counts[entry] / rows
                    first_tied, rows_closer = stop, rows_closer + rows
                stop, rows_tied = _rows_within(ballots, first_tied, end, farthest_tied)
                for entry in range(unsigned(first_tied), unsigned(stop)):
                    place, met = _meet(count, met, codes[entry], class_weights)
                    count.sums[_TIED, place] += counts[entry]
            rest = _sum(weights, query, rows_closer, k)
            chosen[query, turn] = _decide(count, met, rest, rows_tied)
            if len(probabilities):
                _share_out(count, met, probabilities[query, turn])
        _clear(count, _KEPT, met)
        _clear(count, _TIED, met)
        for place in range(met):
            count.places[unsigned(count.codes[place])] = -1


@inline
def _rows_within(ballots: Ballots, entry: int, end: int, distance: float) -> tuple[int, int]:
    """From `entry` on, find the first entry beyond `distance`, and count the rows before it."""
    rows = 0
    while entry < end and ballots.distances[unsigned(entry)] <= distance:
        rows += ballots.counts[unsigned(entry)]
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
def _clear(count: _Count, row: int, met: int) -> None:
    for start in range(0, met, _LANES):
        v.store(count.sums, (row, start), v.splat(0.0, _LANES))


@inline
def _meet(count: _Count, met: int, code: int, class_weights: Array) -> tuple[int, int]:
    """Return the class's place, and how many classes have now been met."""
    known = count.places[np.uint32(code)]
    place = unsigned(met if known < 0 else known)
    count.places[np.uint32(code)], count.codes[place] = place, code
    # A class of weight zero still wins where no other class has a vote.
    count.sums[_CLASS_WEIGHT, place] = max(class_weights[np.uint32(code)], 1e-200)
    return place, met + (known < 0)


@inline
def _decide(count: _Count, met: int, rest: float, rows_tied: int) -> int:
    """Fill in the votes, and return the winner."""
    sums, tops = count.sums, v.splat(0.0, _LANES)
    for start in range(0, met, _LANES):
        votes = v.load(sums, (_TIED, start), _LANES) * rest / rows_tied
        votes += v.load(sums, (_KEPT, start), _LANES)
        votes *= v.load(sums, (_CLASS_WEIGHT, start), _LANES)
        v.store(sums, (_VOTES, start), votes)
        tops = v.maximum(tops, votes)
    top, winners = v.largest(tops), v.splat(signed(len(count.places) - _LANES - 1), _LANES)
    for start in range(0, met, _LANES):
        votes = v.load(sums, (_VOTES, start), _LANES)
        is_level = votes >= max(top * (1 - LEVEL), _SMALLEST)
        v.store(sums, (_VOTES, start), v.where(is_level, top, votes))
        winners = v.minimum(winners, v.where(is_level, v.load(count.codes, start, _LANES), winners))
    return signed(v.smallest(winners))


@inline
def _share_out(count: _Count, met: int, shares: Array) -> None:
    total = 0.0
    for place in range(met):
        total += count.sums[_VOTES, place]
    for code in range(len(shares)):
        shares[code] = 0
    for place in range(met):
        shares[count.codes[place]] = count.sums[_VOTES, place] / total
