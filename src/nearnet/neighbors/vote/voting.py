"""The voting rule, for the classifier, the sweep and merged shards alike.

Rows closer than the k-th keep their weights. Those tied with it, however many, share the rest of
the k weights equally. So no row's vote depends on where it stood in the training data.
"""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, signed, unsigned
from nearnet.kernels.runtime.steps import Run, at_once
from nearnet.neighbors.search.ranking import tie_window
from nearnet.neighbors.vote.counts import NO_ROWS, NeighborCounts
from nearnet.neighbors.vote.interpreting import run_kernel
from nearnet.neighbors.vote.weighting import Weights, row_weight, rows_within, weigh, weight_of

# Classes within this share of the top vote are level with it.
LEVEL = 1e-12
# A class of weight zero still wins where no other class has a vote.
LEAST_CLASS_WEIGHT = 1e-200

_NO_PROBABILITIES = np.empty((0, 0)), NO_ROWS


class _Scratch(NamedTuple):
    """Only the classes among a query's neighbours have a place, so a thousand others are free."""

    places: Array  # for each class, or -1
    codes: Array  # for each place
    kept: Array  # the weight of its rows that are closer than the k-th
    tied: Array  # the number that tie with the k-th, or the sum of their own weights
    votes: Array


def vote(neighbors: NeighborCounts, k: int, weights: Weights, class_weights: Array) -> Array:
    """Return the probabilities, of shape (queries, classes), for any k up to the searched one."""
    probabilities = np.zeros((len(neighbors.starts) - 1, len(class_weights)))
    rows = np.arange(len(probabilities), dtype=np.int32)
    winners(neighbors, np.array([k]), weights, class_weights, (probabilities, rows))
    return probabilities


def winners(
    neighbors: NeighborCounts,
    ks: Array,
    weights: Weights,
    class_weights: Array,
    out: tuple[Array, Array] = _NO_PROBABILITIES,
    run: Run = at_once,
) -> Array:
    """Return the winning class for each query and each of the ascending `ks`.

    For one k, `out` may give a matrix of zeros for the probabilities, and each query's row in it.
    """
    if callable(weights) and len(ks) > 1:
        return np.hstack([winners(neighbors, k, weights, class_weights) for k in ks[:, None]])
    size = len(class_weights)
    scratch = _Scratch(np.full(size, -1), np.empty(size, np.int32), *np.zeros((3, size)))
    chosen = np.empty((len(neighbors.starts) - 1, len(ks)), np.intp)
    table = weigh(neighbors, ks[-1], weights, run)
    steps = neighbors.starts[-1] + 4 * chosen.size
    run_kernel(run, steps, _vote, neighbors, ks, table, class_weights, scratch, chosen, *out)
    return chosen


@kernel
def _vote(
    neighbors: NeighborCounts,
    ks: Array,
    table: Array,
    class_weights: Array,
    scratch: _Scratch,
    chosen: Array,
    probabilities: Array,
    rows: Array,
) -> None:
    """Vote at each k in turn. Rows that are closer at one k are closer at the next, and stay."""
    distances, counts = neighbors.distances, neighbors.counts
    for query in range(len(chosen)):
        kth = first_tied = neighbors.starts[query]
        end = neighbors.starts[query + 1]
        rows_to_kth, rows_closer, met = signed(counts[kth]), signed(0), signed(0)
        for turn in range(len(ks)):
            while rows_to_kth < ks[turn] and kth + 1 < end:
                kth += 1
                rows_to_kth += counts[unsigned(kth)]
            nearest_tied, farthest_tied = tie_window(distances[unsigned(kth)])
            while distances[first_tied] < nearest_tied:
                stop, count = rows_within(neighbors, first_tied, end, distances[first_tied])
                weight = weight_of(table, query, rows_closer, rows_closer + count)
                for entry in range(unsigned(first_tied), unsigned(stop)):
                    place, met = _meet(scratch, met, neighbors.codes[entry])
                    scratch.kept[place] += weight * row_weight(neighbors, entry) / count
                first_tied, rows_closer = stop, rows_closer + count
            stop, rows_tied = rows_within(neighbors, first_tied, end, farthest_tied)
            for entry in range(unsigned(first_tied), unsigned(stop)):
                place, met = _meet(scratch, met, neighbors.codes[entry])
                scratch.tied[place] += row_weight(neighbors, entry)
            rest = weight_of(table, query, rows_closer, min(ks[turn], rows_to_kth))
            chosen[query, turn] = _decide(scratch, met, rest, rows_tied, class_weights)
        total = 0.0
        for place in range(met):
            total += scratch.votes[place]
        for place in range(met):
            code = np.uint32(scratch.codes[place])
            scratch.places[code], scratch.kept[place] = -1, 0.0
            if len(rows):
                probabilities[rows[query], code] = scratch.votes[place] / total


@inline
def _meet(scratch: _Scratch, met: int, code: int) -> tuple[int, int]:
    """Return the class's place, and how many classes have now been met."""
    known = scratch.places[np.uint32(code)]
    place = unsigned(met if known < 0 else known)
    scratch.places[np.uint32(code)], scratch.codes[place] = place, code
    return place, met + (known < 0)


@inline
def _decide(scratch: _Scratch, met: int, rest: float, rows_tied: int, class_weights: Array) -> int:
    """Fill in the votes, and return the winner: the first of the classes that are level."""
    top, winner = 0.0, len(class_weights) - 1
    for place in range(met):
        votes = scratch.kept[place] + scratch.tied[place] * rest / rows_tied
        votes *= max(class_weights[np.uint32(scratch.codes[place])], LEAST_CLASS_WEIGHT)
        scratch.votes[place], scratch.tied[place], top = votes, 0.0, max(top, votes)
    for place in range(met):
        is_level = scratch.votes[place] >= top * (1 - LEVEL)
        scratch.votes[place] = top if is_level else scratch.votes[place]
        winner = min(winner, scratch.codes[place] if is_level else winner)
    return winner
