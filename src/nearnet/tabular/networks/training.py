"""How one network of the bag trains.

The units of the learning rates, and the learned scale of each feature, follow RealMLP (Holzmüller
et al., arXiv 2407.04491).
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np

from nearnet import nn
from nearnet.base.types import Array
from nearnet.tabular.dataset import Dataset
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.networks.network import Network, smooth_clip
from nearnet.tabular.networks.piecewise_linear import PiecewiseLinear
from nearnet.tabular.networks.plans import Plan
from nearnet.tabular.networks.scaled import ScaledLinear

CHECKS = 15  # of the held-out rows

_ROWS_PER_ROUND, _WORK_PER_ROUND = 2**14, 2e9  # the work in multiply-adds of the forward pass
_FINISH = 0.15  # of the epochs, again on all rows
_WARM_UP = 0.1  # of the steps


@dataclass(frozen=True)
class OneCycle:
    """A learning rate that rises quickly from 0, and falls back along a cosine over `steps`."""

    steps: int

    def __call__(self, steps: Array) -> Array:
        rising = (steps + 1) / (_WARM_UP * self.steps)
        return np.asarray(np.minimum(rising, nn.CosineDecay(self.steps)(steps)))


def new_model(dataset: Dataset, plan: Plan, steps: int, seed: int) -> nn.Model:
    """Return an untrained network for clipped features, whose schedule ends after `steps`."""
    random, width = np.random.default_rng(seed), dataset.features.shape[1]
    ones = np.ones((width + dataset.ranked * plan.bins, 1))
    scale = nn.Parameter(ones, lr_factor=plan.scale_rate, decay_factor=plan.scale_decay)
    scale.value[width:] = 0.3
    layers: list[nn.Layer] = [PiecewiseLinear(dataset.ranked, plan.bins)] if plan.bins else []
    for depth, (n_in, n_out) in enumerate(pairwise((len(scale.value), *plan.hidden))):
        linear = _linear(n_in, n_out, 1.0, random)
        layers += [linear if depth else ScaledLinear(scale, *linear.parameters()), nn.SiLU()]
        layers += [nn.Dropout(plan.dropout)] if plan.dropout else []
    layers.append(_linear(plan.hidden[-1], dataset.task.outputs, 0.0, random))
    # Decay adds up over the steps, so a longer and calmer run needs less of both.
    length = max(1, steps / 1500)
    optimizer = nn.Adam(
        plan.rate / length**0.25,
        0.9,
        0.95,
        weight_decay=plan.decay / length**0.5,
        schedule=OneCycle(steps),
    )
    return nn.Model(
        layers, dataset.task.loss(dataset.targets, plan.smoothing), optimizer, random, np.float32
    )


def _linear(n_in: int, n_out: int, spread: float, random: np.random.Generator) -> nn.Linear:
    """Make a layer whose weights start, and move, in units of 1 / sqrt(n_in)."""
    layer, unit = nn.Linear(n_in, n_out), n_in**-0.5
    weights = spread * unit * random.standard_normal((n_in, n_out), np.float32)
    layer.weight = nn.Parameter(weights, lr_factor=unit, decay_factor=1 / unit)
    layer.bias = nn.Parameter(random.normal(0, 0.3 * spread, n_out), lr_factor=0.1)
    return layer


def as_network(model: nn.Model) -> Network:
    """Copy a model's weights out, with the scale folded into the first linear layer."""
    scale, *values = (parameter.value.copy() for parameter in model.parameters)
    values[0] *= scale
    first = model.layers[0]
    bins = (first.ranked, first.bins) if isinstance(first, PiecewiseLinear) else (0, 0)
    return Network(tuple(values[::2]), tuple(values[1::2]), *bins)


class TrainedNetwork(NamedTuple):
    """A `network`, and its best `checkpoint` from before it met the rows of `fold`.

    `curves` has a line for each check, laid out as the last four fields of `Tuning`.
    """

    network: Network
    checkpoint: Network
    fold: int
    curves: Array


class BestCheckpoint:
    """Checks a training network on rows of its `fold`, and keeps the weights that did best."""

    def __init__(
        self, model: nn.Model, dataset: Dataset, fold: int, random: np.random.Generator
    ) -> None:
        self.model, self.fold = model, fold
        self._unseen = dataset.few(random.permutation(np.flatnonzero(dataset.folds == fold)))
        self._clipped, self._loss = smooth_clip(self._unseen.features), copy(model.loss)
        self._curves: list[tuple[float, ...]] = []
        self._error, self._weights = np.inf, model.weights

    def check(self, epochs: float, loss: float, threads: int) -> None:
        unseen, outputs = self._unseen, self.model.logits(self._clipped, threads)
        task, targets = unseen.task, unseen.task.network_targets(unseen.targets)
        unseen_loss = self._loss.forward(outputs, targets, unseen.weights)
        score = unseen.mean(task.row_scores(unseen.targets, task.from_outputs(outputs)))
        self._curves.append((epochs, loss, unseen_loss, score))
        if (error := unseen.mean(task.checkpoint_errors(unseen.targets, outputs))) <= self._error:
            self._error, self._weights = error, self.model.weights.copy()

    def restore(self) -> TrainedNetwork:
        """Put the best weights back into the model, and return them."""
        self.model.weights[:] = self._weights
        network = as_network(self.model)
        return TrainedNetwork(network, network, self.fold, np.array(self._curves))


def train_network(
    dataset: Dataset,
    clipped: Array,
    fold: int,
    plan: Plan,
    *,
    seed: int,
    deadline: Deadline,
    threads: int,
    advance: Callable[[float], None],
) -> TrainedNetwork:
    """Train without the rows of `fold`, and keep the weights that did best on them."""
    random, task = np.random.default_rng([seed, 1]), dataset.task
    targets = task.network_targets(dataset.targets)
    rows = random.permutation(np.flatnonzero(dataset.folds != fold))
    # A round is an epoch or, in a large table, a part of one. The deadline is read between rounds.
    most = _WORK_PER_ROUND / plan.weights(dataset.features.shape[1], dataset.ranked, task.outputs)
    size = ceil(len(rows) / ceil(len(rows) / np.clip(most, 2 * plan.batch, _ROWS_PER_ROUND)))
    steps = ceil(size / plan.batch)
    planned = rounds = max(1, round(plan.epochs * len(rows) / size))
    model, batch = new_model(dataset, plan, rounds * steps, seed), ceil(size / steps)
    new_trainer = partial(
        nn.Trainer, model, clipped, targets, dataset.weights, batch_size=batch, threads=threads
    )
    trainer = new_trainer(rows=rows[:size])
    is_finished_on_all = len(rows) < 0.9 * len(targets)
    limit = deadline.part(0.8 if is_finished_on_all else 1)
    done, best = 0, BestCheckpoint(model, dataset, fold, random)
    while done < rounds:
        marks = np.rint(np.arange(1, CHECKS + 1) * rounds / CHECKS)
        check = int(marks[marks > done][0])
        count, before = check - done if size == len(rows) else 1, limit.left
        trainer.rows = rows.take(np.arange(size) + done * size, mode="wrap")
        loss = trainer.run(count)[-1]
        done += count
        advance(count / planned)
        if before < np.inf:
            # One slow round must not cut the whole run, so the estimate may rise again.
            rounds = min(planned, done + int(count * limit.left / max(before - limit.left, 1e-9)))
            model.optimizer.schedule = OneCycle(rounds * steps)
        if done >= min(check, rounds):
            best.check(done * size / len(rows), loss, threads)
    trained = best.restore()
    if is_finished_on_all and (epochs := round(_FINISH * done * size / len(rows))):
        _finish(new_trainer(), epochs)
        trained = trained._replace(network=as_network(model))
    advance(1 - done / planned)
    return trained


def _finish(trainer: nn.Trainer, epochs: int) -> None:
    """Train on at a low learning rate, so that the rows that were held out are not wasted."""
    optimizer = trainer.model.optimizer
    optimizer.steps, optimizer.lr = 0, 0.1 * optimizer.lr
    optimizer.schedule = nn.CosineDecay(epochs * trainer.steps_per_epoch)
    trainer.run(epochs)
