"""Training networks on more rows than one process holds, in rounds.

In a round, each *lane* of a model takes some hundreds of steps from the same weights, on rows of
its own, and the lanes are then averaged. A plain average is less noisy than one lane but gets no
further, so momentum carries it on. Models of a
bag train side by side and share nothing.

A lane learns from one *lot* at a time: blocks of rows from all over the table, shuffled together.
So the order of the rows hardly matters, even if they are sorted by class.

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

# From spans of row numbers, to those rows' features and class codes.
Reader: TypeAlias = Callable[[Sequence[range]], tuple[Array, Array]]
Lot: TypeAlias = tuple[range, ...]

_BLOCKS_IN_LOT = 128
# With more than this, the weights are still swinging after a few dozen rounds.
_MOST_MOMENTUM = 0.8


@dataclass(frozen=True)
class Course:
    """How one model trains: each of its lanes takes `lots` lots in each round."""

    rows: tuple[range, ...]
    batch_size: int
    lot_rows: int
    lots: int = 1
    lanes: int = 1

    @classmethod
    def of(
        cls, rows: Sequence[range], batch_size: int, leg_rows: float, most_rows: int, lanes: int = 1
    ) -> "Course":
        """Plan for a lane to learn from about `leg_rows` a round, holding at most `most_rows`.

        >>> Course.of([range(1000)], 128, leg_rows=3100, most_rows=5000)
        Course(rows=(range(0, 1000),), batch_size=125, lot_rows=1000, lots=3, lanes=1)
        """
        count = sum(map(len, rows))
        if count <= min(leg_rows, most_rows):
            lots, lot_rows = round(leg_rows / count), count
        else:
            lots = ceil(leg_rows / most_rows)
            lot_rows = ceil(leg_rows / lots)
        even = ceil(lot_rows / ceil(lot_rows / batch_size))
        return cls(tuple(filter(None, rows)), even, lot_rows, lots, lanes)

    @property
    def steps_per_round(self) -> int:
        return self.lots * ceil(self.lot_rows / self.batch_size)

    @property
    def epochs_per_round(self) -> float:
        return self.lanes * self.lots * self.lot_rows / sum(map(len, self.rows))

    def deal(self, random: np.random.Generator) -> Iterator[Lot]:
        """Yield lots of one size without end. Every row comes once before any comes again."""
        if sum(map(len, self.rows)) <= self.lot_rows:
            while True:
                yield self.rows
        size = -(-self.lot_rows // _BLOCKS_IN_LOT)
        starts = np.concatenate([np.arange(span.start, span.stop, size) for span in self.rows])
        stops = np.concatenate([np.full(len(span[::size]), span.stop) for span in self.rows])
        lot: list[range] = []
        room = self.lot_rows
        while True:
            for place in random.permutation(len(starts)):
                block = range(starts[place], stops[place])[:size]
                while len(block) >= room:
                    yield tuple(sorted([*lot, block[:room]], key=lambda span: span.start))
                    lot, block, room = [], block[room:], self.lot_rows
                lot.append(block)
                room -= len(block)


class _Leg(NamedTuple):
    """One lane's work in one round."""

    model: Model
    lots: list[Lot]
    batch_size: int
    seed: np.integer


def train_in_rounds(
    models: Sequence[Model], courses: Sequence[Course], read: Reader, workers: Workers
) -> Iterator[list[float]]:
    """Train the models in place, a round for each item taken, which has their training losses."""
    dealers = [course.deal(model.random) for model, course in zip(models, courses, strict=True)]
    velocities = [np.zeros_like(model.weights) for model in models]
    while True:
        legs = [
            _Leg(model, list(islice(lots, one.lots)), one.batch_size, model.random.integers(2**63))
            for model, one, lots in zip(models, courses, dealers, strict=True)
            for _ in range(one.lanes)
        ]
        results = iter(workers.map(partial(_run_leg, read), legs))
        yield [
            _merge(model, velocity, list(islice(results, course.lanes)))
            for model, velocity, course in zip(models, velocities, courses, strict=True)
        ]


class _Outcome(NamedTuple):
    weights: Array
    state: Array
    steps: int
    loss: float


def _run_leg(read: Reader, leg: _Leg) -> _Outcome:
    model = deepcopy(leg.model)
    model.reseed(leg.seed)
    start = partial(Trainer, model, batch_size=leg.batch_size, threads=thread_count(None))
    losses = [start(*read(lot)).run(len(list(times))).mean() for lot, times in groupby(leg.lots)]
    optimizer = model.optimizer
    return _Outcome(model.weights, optimizer.state, optimizer.steps, float(np.mean(losses)))


def _merge(model: Model, velocity: Array, lanes: list[_Outcome]) -> float:
    """Take the lanes' mean change as a step of Nesterov's method, and return their mean loss."""
    # In the long run, this makes n lanes go n times as far as one.
    momentum = min(1 - 1 / len(lanes), _MOST_MOMENTUM)
    mean = np.mean([lane.weights for lane in lanes], axis=0)
    velocity[:] = momentum * velocity + mean - model.weights
    model.weights[:] = mean + momentum * velocity
    model.optimizer.state[:] = np.mean([lane.state for lane in lanes], axis=0)
    model.optimizer.steps = lanes[0].steps
    return float(np.mean([lane.loss for lane in lanes]))
