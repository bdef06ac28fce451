"""The neighbours of a fitted table model: the training rows, as points of a space."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.ops.matmul import matmul
from nearnet.kernels.runtime.threads import blocks
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.search.searcher import Searcher
from nearnet.neighbors.shards import Shards
from nearnet.neighbors.vote.counts import NeighborCounts
from nearnet.neighbors.vote.targets import Targets
from nearnet.tables.phrases import counted
from nearnet.tabular.networks.network import smooth_clip


@dataclass(frozen=True)
class Space:
    """Where neighbours are sought. A row's point is `features * weights + offsets`.

    The features go through `smooth_clip` first, if `clipped`, and the result is multiplied by
    `projection` unless that is empty. All three arrays are float64; points are float32.
    """

    name: str
    metric: Literal["euclidean", "manhattan", "cosine"]
    clipped: bool
    weights: Array
    offsets: Array
    projection: Array = field(default_factory=lambda: np.empty((0, 0)))

    def __post_init__(self) -> None:
        if self.offsets.shape != self.weights.shape or self.projection.shape[:-1] not in (
            (0,),
            self.weights.shape,
        ):
            raise ValueError("the parts of the neighbours' space do not fit together")

    @property
    def width(self) -> int:
        return self.projection.shape[1] or len(self.weights)

    def place(self, features: Array) -> Array:
        points = np.empty((len(features), self.width), np.float32)
        for part in blocks(len(features), max(64, 2**17 // features.shape[1])):
            values = features[part].astype(np.float64)
            values = (smooth_clip(values) if self.clipped else values) * self.weights + self.offsets
            points[part] = matmul(values, self.projection) if self.projection.size else values
        return points


@dataclass(frozen=True)
class Rows:
    """Training rows in memory, with their targets and their places in the table, from 0."""

    points: Array
    targets: Array
    numbers: Array
    weights: Array  # empty if all are equal

    def __post_init__(self) -> None:
        if not self.points.shape[
            :-1
        ] == self.targets.shape == self.numbers.shape or self.weights.shape not in (
            (0,),
            self.targets.shape,
        ):
            raise ValueError("the training rows and their targets do not fit together")

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def width(self) -> int:
        return int(self.points.shape[1])

    def count(
        self, queries: Array, k: int, metric: Metric, n_jobs: int | None = None
    ) -> NeighborCounts:
        return self._voters.count(self._searcher(metric, n_jobs), queries, k)

    def nearest(
        self, queries: Array, n: int, metric: Metric, n_jobs: int | None = None
    ) -> tuple[Array, Array, Array]:
        """Return the distances, numbers and targets of each query's `n` nearest rows."""
        distances, rows = self._searcher(metric, n_jobs).nearest(queries, n)
        return distances, self.numbers[rows], self.targets[rows]

    @cached_property
    def _voters(self) -> Targets:
        return Targets(self.targets, self.weights if len(self.weights) else None)

    def _searcher(self, metric: Metric, n_jobs: int | None) -> Searcher:
        searchers: dict[object, Searcher] = vars(self).setdefault("_searchers", {})
        if (key := (metric.name, n_jobs)) not in searchers:
            searchers[key] = Searcher(self.points, metric, n_jobs)
        return searchers[key]

    def __getstate__(self) -> dict[str, Any]:
        """Leave what is cached out of pickles and copies."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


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

    def count(self, features: Array, n_jobs: int | None = None) -> tuple[NeighborCounts, int]:
        """Return the nearest rows, counted by distance and target, and how many are to vote."""
        metric = Metric(self.space.metric)
        return self.rows.count(self.space.place(features), self.k, metric, n_jobs), self.k

    def count_others(self, features: Array, n_jobs: int | None) -> tuple[NeighborCounts, int]:
        """Like `count`, but without the rows at distance 0, unless there are no others."""
        metric = Metric(self.space.metric)
        return count_others(self.rows, self.space.place(features), self.k, metric, n_jobs)

    def nearest(self, features: Array, n: int, n_jobs: int | None) -> tuple[Array, Array, Array]:
        return self.rows.nearest(self.space.place(features), n, Metric(self.space.metric), n_jobs)

    def describe(self) -> str:
        how = f"{self.space.metric.capitalize()} distance on {self.space.name}"
        return f"{counted(self.k, 'neighbour')} by {how}"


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
