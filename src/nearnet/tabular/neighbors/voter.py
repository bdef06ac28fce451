"""The neighbours' vote for new rows, by the quickest route for their number."""

from typing import TypeAlias

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.steps import Steps
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.search.ranking import Limit, Neighborhoods
from nearnet.neighbors.search.searcher import SingleQuery
from nearnet.neighbors.vote.counts import NeighborCounts, tally
from nearnet.tabular.neighbors.member import Neighbours, Rows, count_others
from nearnet.tabular.tasks.task import Task

# Each row's vote and, if any row equals training rows, `Task.duplicate_totals`.
Votes: TypeAlias = tuple[Array, tuple[Array, Array] | None]
# A search, and the steps that turn what it finds into the counts and the vote.
_Plan: TypeAlias = tuple[SingleQuery, Steps, NeighborCounts, Array]


class Voter:
    """Many threads may use it at once."""

    def __init__(self, task: Task, neighbours: Neighbours) -> None:
        self._task, self._near, self._metric = task, neighbours, Metric(neighbours.space.metric)
        self._idle: list[_Plan] = []

    def vote(self, features: Array, n_jobs: int | None, leave_out: bool = False) -> Votes:
        """With `leave_out`, the training rows at distance 0 have no say."""
        near, rows, points = self._near, self._near.rows, self._near.space.place(features)
        if leave_out:
            return self._votes(*count_others(rows, points, near.k, self._metric, n_jobs))
        if not isinstance(rows, Rows):
            return self._votes(rows.count(points, near.k, self._metric, n_jobs), near.k)
        votes = self._one(rows, points, n_jobs) if len(points) == 1 else None
        return votes or self._many(rows, points, n_jobs)

    def _votes(self, counts: NeighborCounts, k: int) -> Votes:
        return self._task.vote(counts, k, self._near.power), self._duplicates(counts)

    def _duplicates(self, counts: NeighborCounts) -> tuple[Array, Array] | None:
        nearest = counts.distances[counts.starts[:-1]]
        has_match = np.count_nonzero(nearest) < len(nearest)
        return self._task.duplicate_totals(counts) if has_match else None

    def _many(self, rows: Rows, points: Array, n_jobs: int | None) -> Votes:
        """Vote on each batch as it is found, on the thread that found it."""
        votes, totals = np.zeros((2, len(points), self._task.outputs))
        weights, k = np.zeros(len(points)), self._near.k

        def consume(batch: Neighborhoods) -> None:
            votes[batch.queries], duplicates = self._votes(rows.voters.tally(batch, k), k)
            if duplicates is not None:
                totals[batch.queries], weights[batch.queries] = duplicates

        rows.searcher(self._metric, n_jobs).search(points, Limit(k), consume)
        return votes, (totals, weights) if weights.any() else None

    def _one(self, rows: Rows, point: Array, n_jobs: int | None) -> Votes | None:
        """Borrow a plan for one row, or make another if all are in use. None asks for a search."""
        try:
            plan = self._idle.pop()
        except IndexError:
            near, steps = self._near, Steps()
            if (search := rows.searcher(self._metric, n_jobs).single_query(near.k)) is None:
                return None
            row_counts = rows.voters.row_counts(search.duplicates)
            counts = tally(search.found, row_counts, near.k, run=steps)
            plan = search, steps, counts, self._task.vote(counts, near.k, near.power, steps)
        search, steps, counts, vote = plan
        votes = None
        if search.find(point):
            steps.take()
            votes = vote.copy(), self._duplicates(counts)
        self._idle.append(plan)
        return votes
