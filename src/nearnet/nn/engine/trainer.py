"""Epochs of `Model.step`, without the Python.

The calls that one step makes are traced once into a captured graph, which is replayed for every
batch. What changes from step to step is written beforehand into the graph's feeds. A model with a
part that is not `replayable` takes the same batches through `Model.step` itself.
"""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from nearnet.base.errors import NearnetError
from nearnet.base.inputs import check_row_weights
from nearnet.base.types import Array, Data
from nearnet.kernels.graph.captured import CapturedGraph, Step
from nearnet.kernels.graph.operations import tracing
from nearnet.kernels.graph.pacing import Pacer
from nearnet.kernels.ops.matmul import PRECISIONS, matmul_options
from nearnet.kernels.ops.random import draw_keys, shuffle_into
from nearnet.kernels.ops.rows import gather_rows, is_sparse
from nearnet.kernels.runtime.threads import blocks
from nearnet.nn.engine.inference import are_replayable, repays_skipping
from nearnet.nn.engine.loss_kernels import as_outputs, shares_of
from nearnet.nn.engine.micro_batches import count_micro_batches, step_work, trace_micro_batches
from nearnet.nn.engine.updates import Optimizer
from nearnet.nn.parameters import Parameter, parameters_of

# Work is counted in multiply-adds. One replay is short enough for Ctrl-C to be felt at once.
_WORK_PER_REPLAY = 4e9
_ROWS_PER_REPLAY, _STEPS_PER_REPLAY, _PENALTIES_PER_REPLAY = 2**17, 2**12, 2**20
# With less than this to do in a step, a thread would spend its time handing results over.
_WORK_PER_THREAD = 5e5
_WORK_TO_WAKE_THREADS = 1e7
# Longer steps always gain from threads.
_SHORT_STEP_WORK = 3e7
_ROWS_PER_THREAD = 12
_LARGEST_WEIGHT = 1e7


class Trainable(Protocol):
    """What a trainer needs of `nn.Model`."""

    layers: list[Any]
    loss: Any
    optimizer: Optimizer
    parameters: list[Parameter]
    weights: Array
    random: np.random.Generator

    def prepare(self, X: Data, is_checked: bool = False) -> Data: ...
    def forward(self, X: Data, training: bool = False) -> Array: ...
    def backward(self, grad: Array) -> None: ...
    def step(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float: ...


class DivergenceError(NearnetError):
    """The weights have grown without bound."""


def check_divergence(loss: float, weights: Array) -> None:
    """Check the weights too, since Adam's steps are bounded and its loss can stay finite."""
    largest = np.abs(weights).max(initial=0)
    if not (abs(loss) < np.inf and largest < _LARGEST_WEIGHT):
        message = "Training diverged. Lower the learning rate (lr, or learning_rate_init)"
        if largest < np.inf:
            raise DivergenceError(f"{message}, and scale X, or a numeric y, if it is large.")
        # These are scikit-learn's words for the same failure.
        raise DivergenceError(
            f"{message}. Solver produced non-finite parameter weights. The input data may contain "
            "large values and need to be preprocessed."
        )


class Trainer:
    """Runs epochs of a model over some `rows` of X (all, by default), in batches.

    X is not copied if it has contiguous rows of the model's float type. The weights come out the
    same for any number of `threads`. `replay=False` saves capturing a graph for only a few steps,
    and `is_checked=True` saves checking X again. With `precision="bfloat16"`, a float32 model's
    large matrix products round their factors to that.
    """

    def __init__(
        self,
        model: Trainable,
        X: Data,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        batch_size: int | None = None,
        rows: ArrayLike | None = None,
        shuffle: bool = True,
        threads: int = 1,
        precision: str = "float32",
        replay: bool = True,
        is_checked: bool = False,
    ) -> None:
        self.model, self._X, self._y = model, model.prepare(X, is_checked), np.asarray(y)
        count = self._X.shape[0]
        if self._y.shape[:1] != (count,):
            raise NearnetError(f"X has {count} rows, but y has the shape {self._y.shape}")
        if batch_size is not None and batch_size < 1:
            raise NearnetError(f"batch_size must be at least 1, not {batch_size}")
        if precision not in PRECISIONS:
            raise NearnetError(f"precision is {precision!r}; use one of {', '.join(PRECISIONS)}")
        self._weights = None if sample_weight is None else check_row_weights(sample_weight, count)
        self._rows = np.arange(count) if rows is None else np.arange(count)[np.asarray(rows)]
        if not len(self.rows):
            raise NearnetError("there are no rows to train on")
        self.batch_size = min(batch_size or count, len(self.rows))
        self.steps_per_epoch = -(-len(self.rows) // self.batch_size)
        self._shuffle = shuffle and self.steps_per_epoch > 1
        # One batch of every row, in order, is read where it lies.
        self._is_whole = rows is None and self.steps_per_epoch == 1 and not is_sparse(self._X)
        self._sizes = np.full(self.steps_per_epoch, self.batch_size)
        self._sizes[-1] -= self.steps_per_epoch * self.batch_size - len(self.rows)

        self._work = work = step_work(model.weights.size, self.batch_size)
        steps = min(_WORK_PER_REPLAY / work, _ROWS_PER_REPLAY / self.batch_size, _STEPS_PER_REPLAY)
        steps = min(steps, _PENALTIES_PER_REPLAY / max(1, model.optimizer.penalty_count))
        self._capacity = max(1, int(steps))
        # The epochs that fit in one replay. Running more at once would be no quicker.
        self.epochs_at_once = max(1, self._capacity // self.steps_per_epoch)
        self._options = (
            precision,
            repays_skipping(model.layers, model.weights.size * len(self.rows)),
        )
        self._graph, self._pacer = None, Pacer()
        if replay and are_replayable([*model.layers, model.loss, model.optimizer]):
            useful = min(work / _WORK_PER_THREAD, max(self.batch_size / _ROWS_PER_THREAD, 2))
            if (micro_batches := self._count_micro_batches(self.batch_size)) > 1:
                useful = micro_batches
            self._graph = self._capture(int(max(1, min(threads, useful))))

    @property
    def rows(self) -> Array:
        """The rows of X that an epoch takes. Between epochs, they may be set to as many others."""
        return self._rows

    @rows.setter
    def rows(self, rows: ArrayLike) -> None:
        rows = np.asarray(rows, np.int64)
        if self._is_whole:
            raise NearnetError("only a trainer that was given rows can be given others")
        if rows.shape != self._rows.shape or rows.min() < 0 or rows.max() >= len(self._y):
            raise NearnetError(f"rows must be {len(self._rows)} numbers under {len(self._y)}")
        self._rows = rows

    def run(self, epochs: int = 1) -> Array:
        """Train, and return each epoch's mean loss."""
        means = np.empty(epochs)
        for group in blocks(epochs, self.epochs_at_once):
            losses, _ = self.run_steps(group.stop - group.start)
            means[group] = (losses * self._sizes).sum(axis=1) / len(self.rows)
            check_divergence(means[group].sum(), self.model.weights)
        return means

    def run_steps(self, epochs: int) -> tuple[Array, Array]:
        """Train, and return each batch's loss and weight, as (epochs, steps) arrays."""
        # The last batch of an epoch is padded to full size. The padding is never trained on.
        orders = np.zeros((epochs, self.steps_per_epoch * self.batch_size), np.int64)
        if self._shuffle:
            shuffle_into(self.rows, draw_keys(self.model.random, epochs), orders)
        else:
            orders[:, : len(self.rows)] = self.rows
        batches = orders.reshape(-1, self.batch_size)
        sizes = self._sizes[np.newaxis].repeat(epochs, axis=0).ravel()
        weights, totals = None, sizes
        if self._weights is not None:
            weights = self._weights[orders]
            weights[:, len(self.rows) :] = 0
            weights = weights.reshape(batches.shape)
            totals = weights.sum(axis=1)
        losses = np.empty(len(batches))
        if self._graph is None:
            with matmul_options(*self._options):
                for step, size in enumerate(sizes.tolist()):
                    rows = batches[step, :size]
                    row_weights = None if weights is None else weights[step, :size]
                    losses[step] = self.model.step(self._X[rows], self._y[rows], row_weights)
        else:
            for part in blocks(len(batches), self._capacity):
                steps = slice(part.stop - part.start)
                self._batches[steps] = batches[part]
                self._settings[steps] = self.model.optimizer.plan(totals[part])
                if weights is not None:
                    self._shares[steps] = shares_of(weights[part])
                losses[part] = self._replay(self._graph, sizes[part])
        return losses.reshape(epochs, -1), totals.reshape(epochs, -1)

    def _replay(self, graph: CapturedGraph, sizes: Array) -> Array:
        """Take the steps that the feeds describe, and return their losses."""
        row_losses, penalties = self._losses[: len(sizes)], self._penalties[: len(sizes)]
        row_losses.fill(0)
        kinds = (sizes < self.batch_size).astype(np.int64)
        alone = graph.threads == 1 or len(kinds) * self._work < _WORK_TO_WAKE_THREADS
        if alone or self._work > _SHORT_STEP_WORK:
            graph.replay(kinds, alone)
        else:
            self._pacer.run(
                len(kinds), lambda start, stop, alone: graph.replay(kinds[:stop], alone, start)
            )
        losses: Array = row_losses.sum(axis=1, dtype=np.float64) + penalties.sum(axis=1)
        return losses

    def _capture(self, threads: int) -> CapturedGraph:
        """Make the feeds, and a graph of two kinds of step: a full batch, and an epoch's last."""
        optimizer, dtype, steps = self.model.optimizer, self.model.weights.dtype, self._capacity
        if parameters_of(self.model.layers) != self.model.parameters:
            raise NearnetError("the layers have other parameters than before: make a new Model")
        self._batches = np.zeros((steps, self.batch_size), np.int64)
        self._shares, self._losses = np.empty((2, steps, self.batch_size), dtype)
        self._settings = np.empty((steps, *optimizer.plan(np.empty(0)).shape[1:]))
        self._penalties = np.empty((steps, optimizer.penalty_count))
        self._targets: Array | None = None
        kinds = [self._trace_step(size) for size in dict.fromkeys(self._sizes[[0, -1]].tolist())]
        feeds = self._batches, self._shares, self._losses, self._settings, self._penalties
        return CapturedGraph(kinds, feeds, threads)

    def _trace_step(self, size: int) -> Step:
        model = self.model
        shares = self._shares[0, :size]
        if self._weights is None:
            shares = np.full(size, 1 / size, shares.dtype)

        def batch(array: Data, part: slice) -> Data:
            return array[part] if self._is_whole else gather_rows(array, self._batches[0, part])

        def passes(part: slice) -> None:
            outputs = as_outputs(model.forward(batch(self._X, part), training=True))
            if self._targets is None:
                shape = len(self._y), outputs.shape[1]
                self._targets = model.loss.targets(self._y, shape, outputs.dtype)
            targets = batch(self._targets, part)
            model.loss.measure(outputs, targets, shares[part], self._losses[0, part])
            model.backward(model.loss.backward())

        parts = blocks(size, -(-size // self._count_micro_batches(size)))
        with tracing() as calls, matmul_options(*self._options):
            micro_batches = trace_micro_batches(model.parameters, parts, passes)
            model.optimizer.apply(self._settings[0], self._penalties[0])
        for part in *model.layers, model.loss:
            part.saved = None  # It may keep all of the caller's rows in memory.
        return Step(calls, [parameter.grad for parameter in model.parameters], micro_batches)

    def _count_micro_batches(self, rows: int) -> int:
        return count_micro_batches(self.model.parameters, self.model.weights.size, rows)
