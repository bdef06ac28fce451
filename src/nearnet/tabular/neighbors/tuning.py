"""Choosing the neighbours' space, k and weighting, by leaving rows out."""

from typing import NamedTuple

import numpy as np

from nearnet.base.progress import track
from nearnet.base.types import Array
from nearnet.kernels.runtime.threads import parallel_map
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.search.searcher import Searcher
from nearnet.neighbors.vote.counts import NeighborCounts, join_counts
from nearnet.neighbors.vote.targets import Targets
from nearnet.tables.encoders.encoding import Encoding
from nearnet.tabular.dataset import Dataset
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.neighbors.candidates import Candidate, candidates
from nearnet.tabular.neighbors.space import Space

KS = 1, 2, 3, 5, 8, 12, 18, 27, 40, 64
POWERS = 1.0, 3.0, 6.0

# More neighbours would cost time, and only average out noise that a blend averages out anyway.
_MOST_IN_A_BLEND = 27
_ROWS_TRIED = 1500
_MOST_ROWS = 100_000  # to search among while tuning
# The factor on a learned space's error, since it is tried with half the rows that it will have.
_LEARNED_DISCOUNT = 0.95


class Choice(NamedTuple):
    """The best settings, their `votes` for rows left out, and the score at each of `ks`."""

    space: Space
    k: int
    power: float
    votes: Array
    ks: Array
    scores: Array


def tune_neighbours(
    dataset: Dataset,
    encoding: Encoding,
    rows: Array,
    *,
    k: int | None,
    is_alone: bool,
    deadline: Deadline,
    random: np.random.Generator,
    threads: int,
) -> Choice:
    """Tune on distinct rows, so that none is helped by its duplicate, and vote on `rows`."""
    task = dataset.task
    _, firsts, repeats = np.unique(dataset.duplicates, return_index=True, return_counts=True)
    asked, places = np.unique(dataset.duplicates[rows], return_inverse=True)
    others = random.permutation(np.setdiff1d(np.arange(len(firsts)), asked, assume_unique=True))
    most = _MOST_ROWS if deadline.left > 30 else max(2000, int(deadline.left * _MOST_ROWS / 30))
    distinct = dataset.take(firsts[np.concatenate([asked, others[: max(0, most - len(asked))]])])
    # If each row comes three times, then three neighbours in the model are one here.
    times = int(np.median(repeats))
    available = _most_neighbours(distinct)
    if available == 0:
        votes = np.tile(task.prior(dataset.targets, dataset.weights), (len(rows), 1))
        space = candidates(distinct, encoding, deadline, random, threads)[0].space
        return Choice(space, k or 1, 1.0, votes, np.empty(0), np.empty(0))
    most = available if is_alone else min(available, _MOST_IN_A_BLEND)
    ks = [min(-(-k // times), available)] if k else [one for one in KS if one <= most]
    largest = min(available, max(KS[-1], ks[-1]))
    tried = np.sort(random.permutation(len(asked))[:_ROWS_TRIED])
    unseen = distinct.take(tried)

    best: tuple[float, Candidate, NeighborCounts, int, float] | None = None
    with track("Tuning the neighbours", None):
        for candidate in candidates(distinct, encoding, deadline.part(0.5), random, threads):
            neighbors = _left_out(candidate, distinct, tried, largest, threads)
            factor = _LEARNED_DISCOUNT if len(candidate.trials) > 1 else 1
            for power in POWERS:
                for one in reversed(ks):
                    error = factor * unseen.error(task.vote(neighbors, one, power))
                    if best is None or error < best[0]:
                        best = error, candidate, neighbors, one, power
            if not deadline.left:
                break
        assert best is not None
        _, candidate, neighbors, chosen, power = best
        every_k = np.arange(1, largest + 1)
        by_row = task.scores_by_k(neighbors, unseen.targets, every_k, power)
        if len(tried) < len(asked):
            neighbors = _left_out(candidate, distinct, np.arange(len(asked)), chosen, threads)
    votes = task.vote(neighbors, chosen, power)[places]
    k = k or min(chosen * times, len(dataset.targets))
    return Choice(
        candidate.space, k, power, votes, every_k * times, np.average(by_row, 0, unseen.weights)
    )


def _most_neighbours(dataset: Dataset) -> int:
    """Return how many neighbours every row has, once it or its fold is left out."""
    left_out = 1 if dataset.groups is None else int(np.bincount(dataset.folds).max())
    return len(dataset.targets) - left_out


def _left_out(
    candidate: Candidate, dataset: Dataset, rows: Array, k: int, threads: int
) -> NeighborCounts:
    """Count the neighbours of the `rows`, each without itself or, given groups, its fold."""
    trials, folds = candidate.trials, dataset.folds
    targets, weights = dataset.targets, dataset.weights
    turns = folds[rows] % len(trials) if dataset.groups is None else folds[rows]

    def search(turn: int) -> tuple[Array, NeighborCounts]:
        space, own = trials[turn % len(trials)], np.flatnonzero(turns == turn)
        points, metric = space.place(dataset.features), Metric(space.metric)
        if dataset.groups is None:
            searcher = Searcher(points, metric, threads)
            return own, Targets(targets, weights).count(searcher, None, k, rows[own])
        known = folds != turn
        voters = Targets(targets[known], None if weights is None else weights[known])
        return own, voters.count(Searcher(points[known], metric, threads), points[rows[own]], k)

    return join_counts(parallel_map(search, np.unique(turns).tolist(), min(threads, 2)))
