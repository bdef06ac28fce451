"""The bag of networks, trained in rounds on every row of a sharded table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import ceil, inf, sqrt
from pathlib import Path

import numpy as np

from nearnet.base.errors import notice
from nearnet.base.types import Array
from nearnet.base.workers import Workers
from nearnet.outofcore.local_sgd import RoundPlan, train_in_rounds
from nearnet.outofcore.table import StoredTable
from nearnet.tables.encoders.encoding import Encoding
from nearnet.tabular.dataset import Dataset
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.networks.bagging import Trainers
from nearnet.tabular.networks.network import smooth_clip
from nearnet.tabular.networks.plans import Plan
from nearnet.tabular.networks.training import (
    CHECKS,
    BestCheckpoint,
    OneCycle,
    TrainedNetwork,
    new_model,
)
from nearnet.tabular.tasks.task import Task

# A run over n times this many rows has sqrt(n) replicas, so their number and steps both grow.
ROWS_FOR_ONE_REPLICA = 2**19
_MOST_REPLICAS = 32
# Momentum over replicas needs a few dozen rounds to gather, and to die down.
_ROUNDS_WITH_REPLICAS = 3 * CHECKS
# The rows of one task. Under a time limit tasks are shorter, so that the clock is read often.
_TASK_ROWS, _TIMED_TASK_ROWS = 2**20, 2**14
_BUFFER_CELLS = 2**21


@dataclass(frozen=True)
class WholeTable:
    """The `ranks` of a table to learn from, of which a fit in memory sees only the `sample`."""

    table: StoredTable
    ranks: range
    sample: range
    scratch: Path
    workers: Workers
    threads: int  # of this process

    @property
    def rows(self) -> int:
        return len(self.ranks)

    def folded(self, dataset: Dataset) -> Dataset:
        """Make each fold a stretch of ranks, so that a task can tell which rows to leave out."""
        stops = [fold.stop for fold in self._folds(dataset.folds.max() + 1)]
        return dataset._replace(folds=np.searchsorted(stops, self.sample, "right"))

    def _folds(self, count: int) -> list[range]:
        even = [self.sample[len(self.sample) * fold // count] for fold in range(count)]
        whole = [max(self.table.unit_at(rank).start, even[0]) for rank in even]
        # Only where a unit is larger than a fold are its rows parted.
        is_even = len(set(np.searchsorted(self.sample, whole))) == count
        return [range(*ends) for ends in pairwise([*(whole if is_even else even), self.ranks.stop])]

    def trainers(self, encoding: Encoding, dataset: Dataset) -> Trainers:
        withheld = None
        if not np.array_equal(
            encoding.apply(self.table.read([self.sample]).typed), dataset.features
        ):
            np.save(withheld := self.scratch / f"sample-{self.rows}.npy", dataset.features)
        return partial(
            self._train,
            _Features(self.table, dataset.task, encoding, self.sample, withheld),
            dataset,
        )

    def _train(
        self,
        features: "_Features",
        dataset: Dataset,
        jobs: Sequence[tuple[int, Plan]],
        seeds: Array,
        deadline: Deadline,
        advance: Callable[[float], None],
    ) -> list[TrainedNetwork]:
        """Train each job's network without its fold, and keep the weights that did best there."""
        folds = self._folds(dataset.folds.max() + 1)
        first, last = self.ranks.start, self.ranks.stop
        spans = [(range(first, folds[f].start), range(folds[f].stop, last)) for f, _ in jobs]
        planned, plans = _plan(spans, jobs[0][1], dataset.features.shape[1], deadline)
        models = [
            new_model(dataset, effort, planned * plan.steps_per_round, seed)
            for (_, effort), plan, seed in zip(jobs, plans, seeds, strict=True)
        ]
        checkpoints = [
            BestCheckpoint(model, dataset, fold, np.random.default_rng(seed))
            for model, (fold, _), seed in zip(models, jobs, seeds, strict=True)
        ]
        rounds, before = planned, deadline.left
        training = train_in_rounds(models, plans, features.read, self.workers)
        for done, losses in enumerate(training, 1):
            advance(len(jobs) / planned)
            if before < inf:
                rounds = min(planned, done + int(deadline.left / max(before - deadline.left, 1e-9)))
                before = deadline.left
                for model, plan in zip(models, plans, strict=True):
                    model.optimizer.schedule = OneCycle(rounds * plan.steps_per_round)
            if done * CHECKS % rounds < CHECKS:
                for best, plan, loss in zip(checkpoints, plans, losses, strict=True):
                    best.check(done * plan.epochs_per_round, loss, self.threads)
            if done >= rounds:
                break
        advance(len(jobs) * (1 - rounds / planned))
        if rounds * plans[0].epochs_per_round < 1:
            notice("the time limit ended the networks' training before they had met every row")
        return [best.restore() for best in checkpoints]


def _plan(
    spans: list[tuple[range, range]], effort: Plan, width: int, deadline: Deadline
) -> tuple[int, list[RoundPlan]]:
    """Cut the epochs into rounds, by the table's shape alone: the workers must have no say."""
    total = effort.epochs * sum(map(len, spans[0]))
    replicas = min(max(1, round(sqrt(total / ROWS_FOR_ONE_REPLICA))), _MOST_REPLICAS)
    longest = _TASK_ROWS if deadline.left == inf else _TIMED_TASK_ROWS
    rounds = CHECKS * ceil(total / (replicas * longest * CHECKS))
    rounds = max(rounds, _ROUNDS_WITH_REPLICAS) if replicas > 1 else rounds
    task_rows, most = total / (replicas * rounds), max(4 * effort.batch, _BUFFER_CELLS // width)
    return rounds, [RoundPlan.of(rows, effort.batch, task_rows, most, replicas) for rows in spans]


@dataclass(frozen=True)
class _Features:
    """Encodes rows as they are read.

    An encoding that has seen the labels of the `sample` would give them away, so those rows'
    features then come from the file `withheld`, where each was encoded without its own label.
    """

    table: StoredTable
    task: Task
    encoding: Encoding
    sample: range
    withheld: Path | None

    def read(self, spans: Sequence[range]) -> tuple[Array, Array, Array | None]:
        rows = self.table.read(spans)
        features = self.encoding.apply(rows.typed)
        if self.withheld:
            ranks = np.concatenate([np.arange(span.start, span.stop) for span in spans])
            places, beyond = np.divmod(ranks - self.sample.start, self.sample.step)
            features[beyond == 0] = np.load(self.withheld, "r")[places[beyond == 0]]
        weights = None if rows.weights is None else rows.weights / rows.weights.mean()
        return smooth_clip(features), self.task.network_targets(rows.targets), weights
