"""What a fit leaves behind, as arrays and plain values, and how that predicts."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from nearnet import nn
from nearnet.base.types import Array
from nearnet.kernels.ops.elementwise import elementwise
from nearnet.kernels.ops.matmul import matmul
from nearnet.kernels.runtime.threads import blocks, thread_count
from nearnet.kernels.simd.vectors import Vector, sqrt
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.search.searcher import Searcher
from nearnet.neighbors.shards import Shards
from nearnet.neighbors.vote.class_counts import Ballots, Electorate
from nearnet.neighbors.vote.voting import vote
from nearnet.nn.engine.inference import infer
from nearnet.tabular.networks.piecewise_linear import Ramps

_CELLS_AT_ONCE = 2**22


@elementwise
def squash(x: Vector) -> Vector:
    """Bend large values towards 3 or -3, so that an outlier is only somewhat unusual."""
    return x / sqrt(1 + x * x / 9)


class Record:
    """Leaves what is cached out of pickles and copies."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


@dataclass(frozen=True)
class Network:
    """From squashed features to logits: any `Ramps`, then linear layers with SiLU between them."""

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    ranked: int
    ramps: int

    def __post_init__(self) -> None:
        if (
            [weight.shape[1:] for weight in self.weights] != [bias.shape for bias in self.biases]
            or any(one.shape[1] != len(other) for one, other in pairwise(self.weights))
            or not (self.ramps == self.ranked == 0 or self.ramps > 0 < self.ranked <= self.width)
        ):
            raise ValueError("the network's layers do not fit together")

    @property
    def width(self) -> int:
        """The number of features that it takes."""
        return len(self.weights[0]) - self.ranked * self.ramps

    def layers(self) -> list[nn.Layer]:
        layers: list[nn.Layer] = [Ramps(self.ranked, self.ramps)] if self.ramps else []
        for weight, bias in zip(self.weights, self.biases, strict=True):
            linear = nn.Linear(*weight.shape)
            linear.weight, linear.bias = nn.Parameter(weight), nn.Parameter(bias)
            layers += [linear, nn.SiLU()]
        return layers[:-1]

    def logits(self, squashed: Array, threads: int = 1) -> Array:
        return infer(self.layers(), squashed, np.float32, threads)


@dataclass(frozen=True)
class Space:
    """Where neighbours are sought. A row's point is `features * weights + offsets`.

    The features are `squashed` first, if so marked, and the result is multiplied by `projection`
    unless that is empty. The weights, offsets and projection are float64; points are float32.
    """

    name: str
    metric: Literal["euclidean", "manhattan", "cosine"]
    squashed: bool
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
            values = (squash(values) if self.squashed else values) * self.weights + self.offsets
            points[part] = matmul(values, self.projection) if self.projection.size else values
        return points


@dataclass(frozen=True)
class Rows(Record):
    """Training rows in memory, with their class codes and their places in the table, from 0."""

    points: Array
    codes: Array
    numbers: Array
    classes: int

    def __post_init__(self) -> None:
        if not self.points.shape[:-1] == self.codes.shape == self.numbers.shape or not (
            0 <= self.codes.min() <= self.codes.max() < self.classes
        ):
            raise ValueError("the training rows and their labels do not fit together")

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def width(self) -> int:
        return int(self.points.shape[1])

    def ballots(self, queries: Array, k: int, metric: Metric, n_jobs: int | None = None) -> Ballots:
        electorate: Electorate = vars(self).setdefault("_electorate", Electorate(self.codes))
        return electorate.count(self._searcher(metric, n_jobs), queries, k)

    def nearest(
        self, queries: Array, n: int, metric: Metric, n_jobs: int | None = None
    ) -> tuple[Array, Array, Array]:
        """Return the distances, numbers and codes of each query's `n` nearest rows."""
        distances, rows = self._searcher(metric, n_jobs).nearest(queries, n)
        return distances, self.numbers[rows], self.codes[rows]

    def _searcher(self, metric: Metric, n_jobs: int | None) -> Searcher:
        searchers: dict[object, Searcher] = vars(self).setdefault("_searchers", {})
        if (key := (metric.name, n_jobs)) not in searchers:
            searchers[key] = Searcher(self.points, metric, n_jobs)
        return searchers[key]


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

    def ballots(self, features: Array, n_jobs: int | None = None) -> Ballots:
        metric = Metric(self.space.metric)
        return self.rows.ballots(self.space.place(features), self.k, metric, n_jobs)

    def nearest(self, features: Array, n: int, n_jobs: int | None) -> tuple[Array, Array, Array]:
        return self.rows.nearest(self.space.place(features), n, Metric(self.space.metric), n_jobs)


@dataclass(frozen=True)
class Blend:
    """How the members' probabilities become one answer, in this order:

    1. add up each network's and the neighbours' probabilities times its share, and `floor`;
    2. raise to the power `sharpness`, multiply by `tilt`, and scale to a sum of 1;
    3. add `copy_weight` for each training row of the class that lies at distance 0;
    4. multiply by `class_weights`, and scale to a sum of 1.
    """

    network_shares: Array
    neighbour_share: float
    floor: Array
    sharpness: float
    tilt: Array
    copy_weight: float
    class_weights: Array

    def calibrate(self, mixed: Array) -> Array:
        return normalised((mixed + self.floor) ** self.sharpness * self.tilt)


@dataclass(frozen=True)
class Predictor:
    """From features to probabilities. Either the networks or the neighbours may be absent."""

    networks: tuple[Network, ...]
    neighbours: Neighbours | None
    blend: Blend

    def __post_init__(self) -> None:
        blend, classes = self.blend, self.blend.floor.shape
        shapes = [blend.tilt, blend.class_weights, *(one.biases[-1] for one in self.networks)]
        if (
            blend.network_shares.shape != (len(self.networks),)
            or any(one.shape != classes for one in shapes)
            or (self.neighbours is not None and (self.neighbours.rows.classes,) != classes)
        ):
            raise ValueError("the members of the blend do not fit its classes")

    def probabilities(self, features: Array, n_jobs: int | None = None) -> Array:
        """Return float64 of shape (rows, classes)."""
        out = np.empty((len(features), len(self.blend.floor)))
        near = self.neighbours
        k = 0 if near is None else near.k
        for part in blocks(len(out), max(64, _CELLS_AT_ONCE // max(out.shape[1], k))):
            ballots = None if near is None else near.ballots(features[part], n_jobs)
            out[part] = self.combine(features[part], ballots, n_jobs)
        return out

    def combine(self, features: Array, ballots: Ballots | None, n_jobs: int | None = None) -> Array:
        """Return the probabilities, given the ballots of the neighbours, wherever they are."""
        blend, squashed = self.blend, squash(features)
        mixed = np.zeros((len(features), len(blend.floor)))
        for network, share in zip(self.networks, blend.network_shares, strict=True):
            mixed += share * nn.softmax(network.logits(squashed, thread_count(n_jobs)))
        if self.neighbours is None or ballots is None:
            return normalised(blend.calibrate(mixed) * blend.class_weights)
        votes = vote(ballots, self.neighbours.k, self.neighbours.power, np.ones(mixed.shape[1]))
        chances = blend.calibrate(mixed + blend.neighbour_share * votes)
        exact = np.flatnonzero(ballots.distances[: ballots.starts[-1]] == 0)
        queries = np.searchsorted(ballots.starts, exact, side="right") - 1
        chances[queries, ballots.codes[exact]] += blend.copy_weight * ballots.counts[exact]
        return normalised(chances * blend.class_weights)


def normalised(weights: Array) -> Array:
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
