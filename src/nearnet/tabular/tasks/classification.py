"""Predicting one of several classes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from nearnet import nn
from nearnet.base.types import Array
from nearnet.evaluation.scores import log_losses, probability_of
from nearnet.kernels.runtime.steps import Run, at_once
from nearnet.neighbors.shards import Shards
from nearnet.neighbors.vote.counts import NeighborCounts
from nearnet.neighbors.vote.voting import winners
from nearnet.nn.losses import Loss
from nearnet.tables.encoders.categories import class_targets
from nearnet.tabular.neighbors.member import Rows
from nearnet.tabular.tasks import class_calibration
from nearnet.tabular.tasks.class_calibration import ClassCalibration
from nearnet.tabular.tasks.task import Calibration, Task, exact_matches


@dataclass(frozen=True)
class Classification(Task):
    """Targets are places in `classes`, and answers are calibrated probabilities.

    The class predicted is the likeliest, after multiplying by any `class_weights`. But with a
    `threshold`, it is the code `positive` from that probability up. Only two classes have those.
    """

    classes: Array
    positive: int | None = None
    threshold: float | None = None
    class_weights: Array = field(default_factory=lambda: np.empty(0))

    name: ClassVar[str] = "classification"

    def __post_init__(self) -> None:
        if (
            self.classes.ndim != 1
            or self.positive not in (None, 0, 1)
            or self.class_weights.shape not in ((0,), self.classes.shape)
        ):
            raise ValueError("the classes and the rule that picks one do not fit together")

    @property
    def outputs(self) -> int:
        return len(self.classes)

    def accepts(self, calibration: Calibration, rows: Rows | Shards | None) -> bool:
        if isinstance(rows, Rows):
            codes = rows.targets
            if codes.dtype.kind not in "iu" or not 0 <= codes.min() <= codes.max() < self.outputs:
                return False
        elif rows is not None and rows.classes != self.outputs:
            return False
        shape = (self.outputs,)
        return isinstance(calibration, ClassCalibration) and calibration.floor.shape == shape

    def as_matrix(self, targets: Array) -> Array:
        return class_targets(targets)

    def strata(self, targets: Array) -> Array:
        return targets

    def similarities(self, targets: Array, others: Array) -> Array:
        return np.asarray(targets[:, np.newaxis] == others)

    def vote(self, neighbors: NeighborCounts, k: int, power: float, run: Run = at_once) -> Array:
        votes = np.empty((len(neighbors.starts) - 1, self.outputs))
        run(votes.fill, 0)
        out = votes, np.arange(len(votes), dtype=np.int32)
        winners(neighbors, np.array([k]), power, np.ones(self.outputs), out, run)
        return votes

    def scores_by_k(
        self, neighbors: NeighborCounts, targets: Array, ks: Array, power: float
    ) -> Array:
        chosen = winners(neighbors, ks, power, np.ones(self.outputs))
        return np.asarray(chosen == targets[:, np.newaxis])

    def duplicate_totals(self, neighbors: NeighborCounts) -> tuple[Array, Array]:
        queries, entries, weights = exact_matches(neighbors)
        totals = np.zeros((len(neighbors.starts) - 1, self.outputs))
        totals[queries, neighbors.codes[entries]] = weights
        return totals, totals.sum(axis=1)

    def loss(self, targets: Array, smoothing: float) -> Loss:
        # Smoothing would drown the small probabilities by which a very rare class is found.
        minority = 1 - np.bincount(targets).max() / len(targets)
        return nn.CrossEntropy(smoothing=float(min(smoothing, 2 * minority)))

    def network_targets(self, targets: Array) -> Array:
        return targets

    def from_outputs(self, outputs: Array) -> Array:
        return nn.softmax(outputs)

    def checkpoint_errors(self, targets: Array, outputs: Array) -> Array:
        # The factor roughly undoes the label smoothing, as the temperature will.
        return self.squared_errors(targets, nn.softmax(1.2 * outputs))

    def fit_output_scale(self, outputs: Array, targets: Array, weights: Array | None) -> float:
        return class_calibration.fit_inverse_temperature(outputs, targets, weights)

    def fit_blend(
        self, members: Sequence[Array], targets: Array, weights: Array | None, prior: Array
    ) -> tuple[Array, ClassCalibration]:
        return class_calibration.fit_blend(members, targets, weights, prior)

    def prior(self, targets: Array, weights: Array | None) -> Array:
        sizes = np.bincount(targets, weights, self.outputs) + 0.5
        return np.asarray(sizes / sizes.sum())

    def fit_duplicate_weight(
        self, duplicates: Array, targets: Array, rows: Array, answers: Array
    ) -> float:
        return class_calibration.fit_duplicate_weight(duplicates, targets, rows, answers)

    def decide(self, answers: Array) -> Array:
        if self.positive is not None and self.threshold is not None:
            is_positive = answers[:, self.positive] >= self.threshold
            return np.where(is_positive, self.positive, 1 - self.positive)
        weighted = answers * self.class_weights if len(self.class_weights) else answers
        return np.asarray(weighted.argmax(axis=1))

    def values(self, targets: Array) -> Array:
        return np.asarray(self.classes[targets])

    def squared_errors(self, targets: Array, answers: Array) -> Array:
        squares = np.einsum("ij,ij->i", answers, answers)
        return np.asarray(squares - 2 * probability_of(targets, answers) + 1)

    def row_losses(self, targets: Array, answers: Array) -> Array:
        return log_losses(targets, answers)

    def row_scores(self, targets: Array, answers: Array) -> Array:
        return np.asarray(answers.argmax(axis=1) == targets)
