"""Local SGD: training networks on more rows than one process holds, in rounds.

In a round, each replica of a model takes some hundreds of local steps from the same weights, on
rows of its own, and the replicas are then averaged. A plain average is less noisy than one replica
but gets no further, so an outer momentum carries it on. The models of a bag share nothing.

A replica learns from one shuffle buffer at a time: blocks of rows from all over the table,
shuffled together. So the order of the rows hardly matters, even if they are sorted by class.

Every choice is seeded, so the weights do not depend on the workers, or on a task running twice.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from math import ceil
from typing import NamedTuple, TypeAlias

import numpy as np

from nearnet.base.types import Array
from nearnet.base.workers import Workers
from nearnet.kernels.runtime.threads import thread_count
from nearnet.nn.engine.trainer import Trainer
from nearnet.nn.model import Model

# From spans of row numbers, to those rows' features, targets and any weights.
Reader: TypeAlias = Callable[[Sequence[range]], tuple[Array, Array, Array | None]]
Buffer: TypeAlias = tuple[range, ...]

_BLOCKS_IN_BUFFER = 128
# With more than this, the weights are still swinging after a few dozen rounds.
_MOST_MOMENTUM = 0.8


@dataclass(frozen=True)
class RoundPlan:
    """How one model trains: each of its replicas takes `buffers` buffers in each round."""

    rows: tuple[range, ...]
    batch_size: int
    buffer_rows: int
    buffers: int = 1
    replicas: int = 1

    @classmethod
    def of(
        cls,
        rows: Sequence[range],
        batch_size: int,
        task_rows: float,
        most_rows: int,
        replicas: int = 1,
    ) -> "RoundPlan":
        """Plan for a replica to learn from about `task_rows` a round, holding at most `most_rows`.

        >>> RoundPlan.of([range(1000)], 128, task_rows=3100, most_rows=5000)
        RoundPlan(rows=(range(0, 1000),), batch_size=125, buffer_rows=1000, buffers=3, replicas=1)
        """
        count = sum(map(len, rows))
        if count <= min(task_rows, most_rows):
            buffers, buffer_rows = round(task_rows / count), count
        else:
            buffers = ceil(task_rows / most_rows)
            buffer_rows = ceil(task_rows / buffers)
        even = ceil(buffer_rows / ceil(buffer_rows / batch_size))
        return cls(tuple(filter(None, rows)), even, buffer_rows, buffers, replicas)

    @property
    def steps_per_round(self) -> int:
        return self.buffers * ceil(self.buffer_rows / self.batch_size)

    @property
    def epochs_per_round(self) -> float:
        return self.replicas * self.buffers * self.buffer_rows / sum(map(len, self.rows))

    def shuffled_buffers(self, random: np.random.Generator) -> Iterator[Buffer]:
        """Yield buffers of one size without end. Every row comes once before any comes again."""
        if sum(map(len, self.rows)) <= self.buffer_rows:
            while True:
                yield self.rows
        size = -(-self.buffer_rows // _BLOCKS_IN_BUFFER)
        starts = np.concatenate([np.arange(span.start, span.stop, size) for span in self.rows])
        stops = np.concatenate([np.full(len(span[::size]), span.stop) for span in self.rows])
        buffer: list[range] = []
        room = self.buffer_rows
        while True:
            for place in random.permutation(len(starts)):
                block = range(starts[place], stops[place])[:size]
                while len(block) >= room:
                    yield tuple(sorted([*buffer, block[:room]], key=lambda span: span.start))
                    buffer, block, room = [], block[room:], self.buffer_rows
                buffer.append(block)
                room -= len(block)


class _LocalSteps(NamedTuple):
    """One replica's work in one round."""

    model: Model
    buffers: list[Buffer]
    batch_size: int
    seed: np.integer


def train_in_rounds(
    models: Sequence[Model], plans: Sequence[RoundPlan], read: Reader, workers: Workers
) -> Iterator[list[float]]:
    """Train the models in place, yielding their training losses after each round."""
    streams = [
        plan.shuffled_buffers(model.random) for model, plan in zip(models, plans, strict=True)
    ]
    velocities = [np.zeros_like(model.weights) for model in models]
    while True:
        tasks = [
            _LocalSteps(
                model,
                list(islice(buffers, one.buffers)),
                one.batch_size,
                model.random.integers(2**63),
            )
            for model, one, buffers in zip(models, plans, streams, strict=True)
            for _ in range(one.replicas)
        ]
        results = iter(workers.map(partial(_take_local_steps, read), tasks))
        yield [
            _merge(model, velocity, list(islice(results, plan.replicas)))
            for model, velocity, plan in zip(models, velocities, plans, strict=True)
        ]


class _Outcome(NamedTuple):
    weights: Array
    state: Array
    steps: int
    loss: float


def _take_local_steps(read: Reader, task: _LocalSteps) -> _Outcome:
    model = deepcopy(task.model)
    model.reseed(task.seed)
    start = partial(Trainer, model, batch_size=task.batch_size, threads=thread_count(None))
    losses = [
        start(*read(buffer)).run(len(list(times))).mean() for buffer, times in groupby(task.buffers)
    ]
    optimizer = model.optimizer
    return _Outcome(model.weights, optimizer.state, optimizer.steps, float(np.mean(losses)))


def _merge(model: Model, velocity: Array, replicas: list[_Outcome]) -> float:
    """Take the replicas' mean change as a step of Nesterov's method, and return their mean loss."""
    # In the long run, this makes n replicas go n times as far as one.
    momentum = min(1 - 1 / len(replicas), _MOST_MOMENTUM)
    mean = np.mean([replica.weights for replica in replicas], axis=0)
    velocity[:] = momentum * velocity + mean - model.weights
    model.weights[:] = mean + momentum * velocity
    model.optimizer.state[:] = np.mean([replica.state for replica in replicas], axis=0)
    model.optimizer.steps = replicas[0].steps
    return float(np.mean([replica.loss for replica in replicas]))
