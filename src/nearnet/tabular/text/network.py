"""A network of one hidden ReLU layer on sparse rows, trained a row at a time.

`nn.Model` would update every weight at each step. Here a step touches only the weights of the
n-grams in its row, as fastText's does, so it costs the same however large the vocabulary is.
"""

from functools import partial
from math import exp, inf
from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.evaluation.splits import FOLDS
from nearnet.kernels.ops.matmul import matmul
from nearnet.kernels.runtime.jit import kernel, signed, unsigned
from nearnet.kernels.simd.vectors import fma, load, lowest_bit, maximum, splat, store, total, where
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.text.problem import (
    Job,
    Problem,
    centred,
    first_entry_from,
    padded,
    prefetch_row,
    product_with,
)
from nearnet.tabular.text.vocabulary import SparseMatrix

HIDDEN = 32

_EPOCHS, _FEW_CLASSES = 6, 16  # More classes take twice the epochs to tell apart.
_INPUT_RATE, _OUTPUT_RATE = 0.3, 0.02
_FIRST_WEIGHT = 0.002  # so that every unit starts active
_NEGLIGIBLE_ERROR = 0.005  # of a probability; such a row takes no step
_LARGEST_ERROR = 1.0  # of a number, as in the Huber loss


class SparseNetwork(NamedTuple):
    """Gives `relu(x @ hidden) @ output.T + bias`."""

    hidden: Array
    output: Array
    bias: Array

    @classmethod
    def silent(cls, outputs: int) -> "SparseNetwork":
        """Return a network whose outputs are all 0."""
        return cls(padded(0, HIDDEN), padded(outputs, HIDDEN), np.zeros(outputs, np.float32))

    def outputs(self, matrix: SparseMatrix, part: range, rows: Array | None = None) -> Array:
        active = np.maximum(product_with(matrix, self.hidden, part, rows), 0)
        return matmul(active, self.output.T, bias=self.bias)


class NetworkFit:
    """A network for each fold, of a `part`'s first `width` columns, once the `jobs` have run."""

    def __init__(self, problem: Problem, part: range, width: int, seed: int) -> None:
        self._problem, self._part, self._width, self._seed = problem, part, width, seed
        self._held_out = np.empty((problem.matrix.rows, problem.classes), np.float32)
        self._networks: dict[int, SparseNetwork] = {}

    @property
    def jobs(self) -> list[Job]:
        return [partial(self._fit, fold) for fold in range(FOLDS)]

    def results(self) -> tuple[SparseNetwork, Array]:
        """Return one network with the problem's outputs, and each row's out-of-fold outputs.

        The folds' networks start alike and stay close, so the mean of their weights is as good.
        """
        networks = (self._networks[fold] for fold in range(FOLDS))
        hidden, output, bias = (np.mean(parts, axis=0) for parts in zip(*networks, strict=True))
        output, bias, held_out = (
            one[..., 1:] - one[..., :1] if self._problem.classes == 2 else centred(one)
            for one in (output.T, bias, self._held_out)
        )
        return SparseNetwork(hidden, np.ascontiguousarray(output.T), bias), held_out

    def _fit(self, fold: int, deadline: Deadline) -> None:
        problem, classes = self._problem, self._problem.classes
        output = np.random.default_rng(self._seed).normal(0, HIDDEN**-0.5, (classes, HIDDEN))
        hidden = padded(self._width, HIDDEN)
        hidden += _FIRST_WEIGHT
        network = SparseNetwork(hidden, output.astype(np.float32), np.zeros(classes, np.float32))
        random = np.random.default_rng([self._seed, fold])
        self._train(network, np.flatnonzero(problem.folds != fold), deadline, random)
        unseen = np.flatnonzero(problem.folds == fold)
        self._held_out[unseen] = network.outputs(problem.matrix, self._part, unseen)
        self._networks[fold] = network

    def _train(
        self, network: SparseNetwork, rows: Array, deadline: Deadline, random: np.random.Generator
    ) -> None:
        """The learning rate falls to 0 by the last row or the deadline, whichever comes first."""
        problem, matrix = self._problem, self._problem.matrix
        if len(rows) and np.ptp(weights := problem.weights[rows].astype(np.float64)):
            # A heavy row comes more often, since one long step would throw the weights off.
            reached = np.cumsum(weights) * (len(rows) / weights.sum())
            rows = rows[np.searchsorted(reached[:-1], np.arange(len(rows)) + random.random())]
        epochs = _EPOCHS * (1 + (problem.classes > _FEW_CLASSES))
        order, allowed, done = problem.shuffled(rows, epochs, random), deadline.left, 0
        given = (*matrix[:3], self._part.start, self._part.stop, problem.targets.astype("f4"))
        scratch = np.empty(np.diff(matrix.starts).max() + 1, "u8"), np.empty_like(network.bias)
        for some in problem.steps(order):
            time_left = deadline.left / allowed if 0 < allowed < inf else 1
            rates = np.minimum(1 - (done + np.arange(len(some))) / len(order), time_left)
            seed = int(random.integers(2**63))
            _steps(*given, problem.is_regression, some, rates, seed, *scratch, *network)
            done += len(some)
            if not deadline.left:
                break


@kernel
def _steps(
    starts: Array,
    columns: Array,
    values: Array,
    first: int,
    stop: int,
    targets: Array,
    is_regression: bool,
    rows: Array,
    rates: Array,
    seed: int,
    kept: Array,
    errors: Array,
    hidden: Array,
    output: Array,
    bias: Array,
) -> None:
    zeros, key = splat(np.float32(0), HIDDEN), unsigned(seed)
    for step, row in enumerate(rows):
        prefetch_row(starts, columns, values, rows, step)
        # Dropout: a random bit for each entry says whether it is kept, at twice its value.
        count, end = 0, first_entry_from(stop, starts, columns, row)
        for run in range(first_entry_from(first, starts, columns, row), end, 32):
            key = key * unsigned(6364136223846793005) + unsigned(1442695040888963407)
            chosen = signed(key >> unsigned(64 - min(32, end - run)))
            while chosen:
                entry = unsigned(run + lowest_bit(chosen))
                kept[count] = entry
                count += unsigned(columns[entry] - first) < unsigned(len(hidden))
                chosen &= chosen - 1
        active = zeros
        for entry in kept[:count]:
            weights = load(hidden, (columns[entry] - first, 0), HIDDEN)
            active = fma(values[entry], weights, active)
        active = maximum(2 * active, 0)

        # The loss's gradient is the output minus the target, after a softmax if there are classes.
        top, mass = -inf, 0.0
        for place in range(len(bias)):
            errors[place] = bias[place] + total(active * load(output, (place, 0), HIDDEN))
            top = max(top, errors[place])
        if is_regression:
            errors[0] = 0.25 * max(-_LARGEST_ERROR, min(errors[0] - targets[row], _LARGEST_ERROR))
        else:
            for place in range(len(bias)):
                errors[place] = exp(errors[place] - top)
                mass += errors[place]
            for place in range(len(bias)):
                errors[place] = errors[place] / mass - (place == targets[row])
            if errors[int(targets[row])] > -_NEGLIGIBLE_ERROR:
                continue

        grad, rate = zeros, np.float32(-_OUTPUT_RATE * rates[step])
        for place in range(len(bias)):
            weights = load(output, (place, 0), HIDDEN)
            grad = fma(errors[place], weights, grad)
            store(output, (place, 0), fma(rate * errors[place], active, weights))
            bias[place] += rate * errors[place]
        grad = where(active > 0, grad, 0) * np.float32(-2 * _INPUT_RATE * rates[step])
        for entry in kept[:count]:
            column = columns[entry] - first
            store(hidden, (column, 0), fma(values[entry], grad, load(hidden, (column, 0), HIDDEN)))
