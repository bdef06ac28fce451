"""The interface through which the rest of a table model meets its targets.

*Targets* have one entry for each row: an int32 class code, or a float64 number. *Answers* are
float64 of shape (rows, outputs): each class's probability, or the mean. Either way an answer
is an expected value, so members are compared and mixed by the same rules.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Protocol

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.steps import Run, at_once
from nearnet.neighbors.shards import Shards
from nearnet.neighbors.vote.counts import NeighborCounts
from nearnet.nn.losses import Loss
from nearnet.tabular.neighbors.member import Rows


class Calibration(Protocol):
    """The last correction to a mixture of the members' answers."""

    def apply(self, mixed: Array) -> Array: ...

    def finish(self, answers: Array) -> Array:
        """Return the answers as the model gives them out."""


class Task(ABC):
    """How targets are encoded, split, learned, blended and scored."""

    name: ClassVar[str]

    @property
    @abstractmethod
    def outputs(self) -> int:
        """The number of columns in a member's answers."""

    @abstractmethod
    def accepts(self, calibration: Calibration, rows: Rows | Shards | None) -> bool:
        """Tell whether these parts of a model suit the task, so that kernels may trust them."""

    @abstractmethod
    def as_matrix(self, targets: Array) -> Array:
        """Return a few standardised columns that stand for the targets, for target encoding."""

    @abstractmethod
    def strata(self, targets: Array) -> Array:
        """Return a small whole number for each row. Folds get an even share of each."""

    @abstractmethod
    def similarities(self, targets: Array, others: Array) -> Array:
        """Return how well each of the `targets` agrees with each of the `others`, from 0 to 1."""

    @abstractmethod
    def vote(self, neighbors: NeighborCounts, k: int, power: float, run: Run = at_once) -> Array:
        """Return the answers of the k nearest rows, each weighted by distance ** -`power`."""

    @abstractmethod
    def scores_by_k(
        self, neighbors: NeighborCounts, targets: Array, ks: Array, power: float
    ) -> Array:
        """Return what `row_scores` would give the vote at each k, as (rows, ks)."""

    @abstractmethod
    def duplicate_totals(self, neighbors: NeighborCounts) -> tuple[Array, Array]:
        """Return the sum of the answers that the rows at distance 0 stand for, and their weight."""

    @abstractmethod
    def loss(self, targets: Array, smoothing: float) -> Loss:
        """Return a new loss for a network that learns these targets. Only labels are smoothed."""

    @abstractmethod
    def network_targets(self, targets: Array) -> Array:
        """Return the targets as that loss takes them."""

    @abstractmethod
    def from_outputs(self, outputs: Array) -> Array:
        """Turn a network's outputs into answers."""

    @abstractmethod
    def checkpoint_errors(self, targets: Array, outputs: Array) -> Array:
        """Return each row's error for a network's outputs, by which a checkpoint is kept."""

    @abstractmethod
    def fit_output_scale(self, outputs: Array, targets: Array, weights: Array | None) -> float:
        """Return the factor on networks' outputs that suits these held-out rows best."""

    @abstractmethod
    def fit_blend(
        self, members: Sequence[Array], targets: Array, weights: Array | None, prior: Array
    ) -> tuple[Array, Calibration]:
        """Return each member's share, and a calibration, given their held-out answers."""

    @abstractmethod
    def prior(self, targets: Array, weights: Array | None) -> Array:
        """Return the one answer that suits all these rows best."""

    @abstractmethod
    def fit_duplicate_weight(
        self, duplicates: Array, targets: Array, rows: Array, answers: Array
    ) -> float:
        """Return how much a training row's target should count for a new row that equals it.

        Each of the `rows` that has duplicates is predicted from their targets and its held-out
        `answers`. The weight is large where duplicates agree, and small where near rows do as well.
        """

    @abstractmethod
    def decide(self, answers: Array) -> Array:
        """Return the target that is predicted for each row."""

    @abstractmethod
    def values(self, targets: Array) -> Array:
        """Return targets as the user gave them."""

    @abstractmethod
    def squared_errors(self, targets: Array, answers: Array) -> Array:
        """Return each row's squared error, on a scale where a useless model has about 1."""

    @abstractmethod
    def row_losses(self, targets: Array, answers: Array) -> Array:
        """Return each row's log loss, or squared error in the target's units."""

    @abstractmethod
    def row_scores(self, targets: Array, answers: Array) -> Array:
        """Return a value for each row whose mean is the accuracy, or R²."""


def exact_matches(neighbors: NeighborCounts) -> tuple[Array, Array, Array]:
    """Return the query, the entry and the rows' total weight for each entry at distance 0."""
    entries = np.flatnonzero(neighbors.distances[: neighbors.starts[-1]] == 0)
    queries = np.searchsorted(neighbors.starts, entries, side="right") - 1
    if neighbors.weighted:
        return queries, entries, neighbors.sums.totals()[entries, -1]
    return queries, entries, neighbors.counts[entries]
