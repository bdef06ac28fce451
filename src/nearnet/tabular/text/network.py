"""A network of one hidden ReLU layer on sparse rows, trained a row at a time.

`nn.Model` would update every weight at each step. Here a step touches only the weights of the
n-grams in its row, as fastText's does, so it costs the same however large the vocabulary is.
"""

from collections.abc import Callable
from math import exp, inf
from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.evaluation.splits import FOLDS
from nearnet.kernels.ops.matmul import matmul
from nearnet.kernels.runtime.jit import kernel, unsigned
from nearnet.kernels.runtime.threads import parallel_map
from nearnet.kernels.simd.vectors import fma, load, maximum, splat, store, total, where
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.text.problem import Problem, centred, padded, product_with
from nearnet.tabular.text.vocabulary import SparseMatrix

HIDDEN = 32

_EPOCHS = 6
_INPUT_RATE, _OUTPUT_RATE = 0.3, 0.02
_DROPOUT = 0.5
_LARGEST_ERROR = 1.0  # of a number, as in the Huber loss


class SparseNetwork(NamedTuple):
    """Gives `relu(x @ hidden) @ output.T + bias`."""

    hidden: Array
    output: Array
    bias: Array

    def outputs(self, matrix: SparseMatrix, first: int = 0, rows: Array | None = None) -> Array:
        active = np.maximum(product_with(matrix, self.hidden, first, rows), 0)
        return matmul(active, self.output.T, bias=self.bias)


def fit_network(
    problem: Problem,
    columns: range,
    deadline: Deadline,
    seed: int,
    threads: int,
    advance: Callable[[float], None],
) -> tuple[SparseNetwork, Array]:
    """Train on these `columns` alone. Return the network, and each row's out-of-fold outputs.

    The folds' networks start alike and stay close, so the mean of their weights is a network too.
    """
    held_out = np.empty((problem.matrix.rows, problem.classes), np.float32)
    start = np.random.default_rng(seed).normal(0, HIDDEN**-0.5, (problem.classes, HIDDEN))

    def fit_fold(fold: int) -> SparseNetwork:
        network = SparseNetwork(
            padded(len(columns), HIDDEN),
            start.astype(np.float32),
            np.zeros(problem.classes, np.float32),
        )
        network.hidden[:] = 0.002  # Every unit starts active.
        own, random = deadline.part(1 / -(-(FOLDS - fold) // threads)), [seed, fold]
        _train(network, problem, columns.start, fold, own, np.random.default_rng(random))
        unseen = np.flatnonzero(problem.folds == fold)
        held_out[unseen] = network.outputs(problem.matrix, columns.start, unseen)
        advance(1 / FOLDS / (len(problem.parts) - 1))
        return network

    networks = parallel_map(fit_fold, range(FOLDS), threads)
    hidden, output, bias = (sum(parts) / FOLDS for parts in zip(*networks, strict=True))
    output, bias, held_out = (
        one[..., 1:] - one[..., :1] if problem.classes == 2 else centred(one)
        for one in (output.T, bias, held_out)
    )
    return SparseNetwork(hidden, np.ascontiguousarray(output.T), bias), held_out


def _train(
    network: SparseNetwork,
    problem: Problem,
    first: int,
    fold: int,
    deadline: Deadline,
    random: np.random.Generator,
) -> None:
    """The learning rate falls to 0 by the last row or by the deadline, whichever comes first."""
    rows, matrix = np.flatnonzero(problem.folds != fold), problem.matrix
    if len(rows) and np.ptp(weights := problem.weights[rows].astype(np.float64)):
        # A heavy row comes more often, since one long step would throw the weights off.
        reached = np.cumsum(weights) * (len(rows) / weights.sum())
        rows = rows[np.searchsorted(reached[:-1], np.arange(len(rows)) + random.random())]
    order, allowed, done = problem.shuffled(_EPOCHS, random, rows), deadline.left, 0
    targets, seed = problem.targets.astype(np.float32), random.integers(2**63, size=1, dtype="u8")
    kept = np.empty(np.diff(matrix.starts).max() + 1, np.int64)
    errors = np.empty(problem.classes, np.float32)
    for some in problem.steps(order):
        time_left = deadline.left / allowed if 0 < allowed < inf else 1
        rates = np.minimum(1 - (done + np.arange(len(some))) / len(order), time_left)
        _steps(
            *matrix[:3],
            first,
            some,
            rates,
            targets,
            problem.is_regression,
            seed,
            kept,
            errors,
            *network,
        )
        done += len(some)
        if not deadline.left:
            break


@kernel
def _steps(
    starts: Array,
    columns: Array,
    values: Array,
    first: int,
    rows: Array,
    rates: Array,
    targets: Array,
    is_regression: bool,
    seed: Array,
    kept: Array,
    errors: Array,
    hidden: Array,
    output: Array,
    bias: Array,
) -> None:
    zeros, key = splat(np.float32(0), HIDDEN), seed[0]
    for step, row in enumerate(rows):
        count = 0
        for entry in range(unsigned(starts[row]), unsigned(starts[row + 1])):
            key = key * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            kept[count] = entry
            is_used = unsigned(columns[entry] - first) < unsigned(len(hidden))
            count += is_used & (key >= np.uint64(_DROPOUT * 2.0**64))
        active = zeros
        for entry in kept[:count]:
            active = fma(values[entry], load(hidden, (columns[entry] - first, 0), HIDDEN), active)
        active = maximum(active * (1 / (1 - _DROPOUT)), 0)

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

        grad, rate = zeros, np.float32(-_OUTPUT_RATE * rates[step])
        for place in range(len(bias)):
            weights = load(output, (place, 0), HIDDEN)
            grad = fma(errors[place], weights, grad)
            store(output, (place, 0), fma(rate * errors[place], active, weights))
            bias[place] += rate * errors[place]
        grad = where(active > 0, grad, 0) * np.float32(-_INPUT_RATE / (1 - _DROPOUT) * rates[step])
        for entry in kept[:count]:
            column = columns[entry] - first
            store(hidden, (column, 0), fma(values[entry], grad, load(hidden, (column, 0), HIDDEN)))
    seed[0] = key
