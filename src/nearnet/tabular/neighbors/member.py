"""The neighbours of a fitted table model: the training rows, as points of a space."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from nearnet.base.state import cached
from nearnet.base.types import Array
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.search.searcher import Searcher
from nearnet.neighbors.shards import Shards
from nearnet.neighbors.vote.counts import NeighborCounts
from nearnet.neighbors.vote.targets import Targets
from nearnet.tables.phrases import counted
from nearnet.tabular.neighbors.space import Space


@dataclass(frozen=True)
class Rows:
    """Training rows in memory, with their targets and their places in the table, from 0."""

    points: Array
    targets: Array
    numbers: Array
    weights: Array  # empty if all are equal

    def __post_init__(self) -> None:
        shape = self.targets.shape
        has_weights_or_none = self.weights.shape in (shape, (0,))
        if not (self.points.shape[:-1] == self.numbers.shape == shape and has_weights_or_none):
            raise ValueError("the training rows and their targets do not fit together")

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def width(self) -> int:
        return int(self.points.shape[1])

    def count(
        self, queries: Array, k: int, metric: Metric, n_jobs: int | None = None
    ) -> NeighborCounts:
        return self.voters.count(self.searcher(metric, n_jobs), queries, k)

    def nearest(
        self, queries: Array, n: int, metric: Metric, n_jobs: int | None = None
    ) -> tuple[Array, Array, Array]:
        """Return the distances, numbers and targets of each query's `n` nearest rows."""
        distances, rows = self.searcher(metric, n_jobs).nearest(queries, n)
        return distances, self.numbers[rows], self.targets[rows]

    @cached
    def voters(self) -> Targets:
        return Targets(self.targets, self.weights if len(self.weights) else None)

    def searcher(self, metric: Metric, n_jobs: int | None) -> Searcher:
        searchers: dict[object, Searcher] = vars(self).setdefault("_searchers", {})
        if (key := (metric.name, n_jobs)) not in searchers:
            searchers[key] = Searcher(self.points, metric, n_jobs)
        return searchers[key]

    def __getstate__(self) -> dict[str, Any]:
        """Leave what is cached out of pickles and copies."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True)
class Neighbours:
    """The training rows as points of `space`. The `k` nearest vote, by distance ** -`power`."""

    space: Space
    k: int
    power: float
    rows: Rows | Shards

    def __post_init__(self) -> None:
        if self.rows.width != self.space.width or self.k < 1 or self.power < 0:
            raise ValueError("the neighbours' rows, space and vote do not fit together")

    def nearest(self, features: Array, n: int, n_jobs: int | None) -> tuple[Array, Array, Array]:
        return self.rows.nearest(self.space.place(features), n, Metric(self.space.metric), n_jobs)

    def describe(self) -> str:
        how = f"{self.space.metric.capitalize()} distance on {self.space.name}"
        return f"{counted(self.k, 'neighbour')} ({how})"


def count_others(
    rows: Rows | Shards, points: Array, k: int, metric: Metric, n_jobs: int | None
) -> tuple[NeighborCounts, int]:
    """Count the `k` nearest rows beyond distance 0, and say how many are left to vote."""
    most = len(rows)
    found = rows.count(points, min(k + 1, most), metric, n_jobs)
    if (equal := _most_equal(found)) > 1:
        found = rows.count(points, min(k + equal, most), metric, n_jobs)
    if equal == most:
        return found, k
    starts, distances, codes, counts, sums, weighted = found.trimmed()
    kept = np.flatnonzero(distances > 0)
    sums = sums._replace(digits=sums.digits[kept]) if len(sums.digits) else sums
    entries = distances[kept], codes[kept], counts[kept], sums, weighted
    return NeighborCounts(np.searchsorted(kept, starts), *entries), min(k, most - equal)


def _most_equal(found: NeighborCounts) -> int:
    """Return the largest number of rows at distance 0 from any one query."""
    used = slice(found.starts[-1])
    equal = found.counts[used] * (found.distances[used] == 0)
    return int(np.add.reduceat(equal, found.starts[:-1]).max())
