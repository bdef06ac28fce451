"""Linear models of sparse rows: one-against-the-rest SVMs for classes, and ridge for numbers.

Both are solved by dual coordinate descent (Hsieh et al., ICML 2008), which needs no learning rate.
Fifteen models share each pass over the rows, one to a SIMD lane, so cross-validation is nearly
free. A model may scale each n-gram by how far its rows' mean target lies from that of all rows, as
NBSVM does (Wang and Manning, ACL 2012).
"""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.evaluation.splits import FOLDS
from nearnet.kernels.ops.matmul import matmul
from nearnet.kernels.runtime.jit import inline, kernel, unsigned
from nearnet.kernels.runtime.threads import blocks
from nearnet.kernels.simd import vectors as v
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.text.problem import (
    LANES,
    Job,
    Problem,
    centred,
    padded,
    prefetch_row,
    product_with,
)

_EPOCHS = 6
_PRIOR_ROWS = 2.0
_MOST_OUTPUTS_VARIED, _MOST_WORK_VARIED = 16, 2**26  # the work is entries times outputs


class Setting(NamedTuple):
    """The SVM's C, and how much of each n-gram's scale comes from its relevance."""

    cost: float
    relevance: float


_SETTINGS = Setting(1.2, 0.0), Setting(0.8, 1.0), Setting(0.06, 0.7)
_FOR_MUCH_WORK = Setting(0.2, 0.5)


def _settings_for(problem: Problem) -> tuple[Setting, ...]:
    """Try several, where that costs little. For one output they all fit in one pass."""
    if problem.outputs > _MOST_OUTPUTS_VARIED:
        return _SETTINGS[:1]
    is_large = len(problem.matrix.values) * problem.outputs > _MOST_WORK_VARIED
    return (_FOR_MUCH_WORK,) if is_large and problem.outputs > 1 else _SETTINGS


class LinearFit:
    """A model for each setting, output and fold, once all the `jobs` have run."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self._problem, self._seed, outputs = problem, seed, problem.outputs
        self._settings = np.array(_settings_for(problem), np.float32)
        count = len(self._settings)
        self._weights = np.empty((count, outputs, problem.matrix.width), np.float32)
        self._terms = np.empty((count, len(problem.parts), problem.matrix.rows, outputs), "f4")

    @property
    def jobs(self) -> list[Job]:
        models = list(product(range(len(self._settings)), range(self._problem.outputs)))
        return [partial(self._fit, models[part]) for part in blocks(len(models), LANES // FOLDS)]

    def results(self) -> tuple[Array, Array]:
        """Return the mean weights over the folds, and what each part adds to each row out of fold.

        Their shapes are (settings, columns, outputs) and (settings, parts, rows, outputs).
        """
        return centred(self._weights.transpose(0, 2, 1)), centred(self._terms)

    def _fit(self, models: list[tuple[int, int]], deadline: Deadline) -> None:
        problem, matrix = self._problem, self._problem.matrix
        settings, outputs = np.array(models).T
        of_lane = np.minimum(np.arange(LANES) // FOLDS, len(models) - 1)
        random = np.random.default_rng([self._seed, *models[0]])
        chosen = self._settings[settings[of_lane]]
        state = _solve(problem, chosen, outputs[of_lane], deadline, random)
        averaging = np.eye(len(models), dtype=np.float32).repeat(FOLDS, axis=0) / FOLDS
        self._weights[settings, outputs] = matmul(state[:, : len(averaging)], averaging).T
        own_lanes = FOLDS * np.arange(len(models)) + problem.folds[:, np.newaxis]
        for place, part in enumerate(problem.parts):
            terms = product_with(matrix, state[part.start : part.stop], part, width=LANES)
            self._terms[settings, place, :, outputs] = np.take_along_axis(terms, own_lanes, 1).T


def _solve(
    problem: Problem,
    settings: Array,
    outputs: Array,
    deadline: Deadline,
    random: np.random.Generator,
) -> Array:
    """Fit each lane's setting and output without fold `lane % FOLDS`.

    Row j of the result holds column j's weights, and beside them its squared scales.
    """
    matrix, (costs, relevance) = problem.matrix, settings.T.copy()
    targets = problem.linear_targets(outputs)
    is_learned = problem.folds[:, np.newaxis] != np.arange(LANES) % FOLDS
    shares = is_learned * problem.weights[:, np.newaxis]
    state, duals = padded(matrix.width, 2 * LANES), padded(matrix.rows, LANES)
    if relevance.any():
        for rows in problem.steps(np.arange(matrix.rows)):
            _sum_by_column(*matrix[:3], rows, targets, shares, state)
    overall = np.einsum("ij,ij->j", targets, shares) / (
        shares.sum(axis=0) + np.float32(_PRIOR_ROWS)
    )
    _set_scales(state, problem.parts[0].stop, overall, relevance, problem.is_regression)
    shares *= 2 * costs
    for rows in problem.steps(problem.shuffled(np.arange(matrix.rows), _EPOCHS, random)):
        _descend(*matrix[:3], rows, targets, shares, problem.is_regression, duals, state)
        if not deadline.left:
            break
    return state


@kernel
def _sum_by_column(
    starts: Array,
    columns: Array,
    values: Array,
    rows: Array,
    targets: Array,
    shares: Array,
    sums: Array,
) -> None:
    """Add up the weighted targets of the rows that have each column, and also their weights."""
    for row in rows:
        share = v.load(shares, (row, 0), LANES)
        term = share * v.load(targets, (row, 0), LANES)
        for column in columns[starts[row] : starts[row + 1]]:
            v.store(sums, (column, 0), v.load(sums, (column, 0), LANES) + term)
            v.store(sums, (column, LANES), v.load(sums, (column, LANES), LANES) + share)


@inline
def _link(mean: v.Vector, is_regression: bool) -> v.Vector:
    """For targets of 1 and -1, this is within 15% of half the log odds, and needs no logarithm."""
    return mean if is_regression else mean / v.sqrt(v.sqrt(1.0001 - mean * mean))


@kernel
def _set_scales(
    state: Array, dense: int, overall: Array, relevance: Array, is_regression: bool
) -> None:
    """Turn the sums into weights of 0, and into scales of 1 for the average entry.

    A dense column is in every row, so it moves no mean however much it matters. Its scale is 1.
    """
    prior, zeros = v.load(overall, 0, LANES), v.splat(np.float32(0), LANES)
    usual, all_rows, all_shifts = _link(prior, is_regression), zeros, zeros + 1e-6
    for column in range(dense, len(state)):
        rows = v.load(state, (column, LANES), LANES)
        mean = v.fma(_PRIOR_ROWS, prior, v.load(state, (column, 0), LANES)) / (rows + _PRIOR_ROWS)
        shift = v.absolute(_link(mean, is_regression) - usual)
        v.store(state, (column, LANES), shift)
        all_rows, all_shifts = all_rows + rows, v.fma(rows, shift, all_shifts)
    share = v.load(relevance, 0, LANES)
    factor = share * all_rows / all_shifts
    for column in range(len(state)):
        scale = v.fma(factor, v.load(state, (column, LANES), LANES), 1 - share)
        v.store(state, (column, 0), zeros)
        v.store(state, (column, LANES), scale if column >= dense else zeros + 1)


@kernel
def _descend(
    starts: Array,
    columns: Array,
    values: Array,
    rows: Array,
    targets: Array,
    shares: Array,
    is_regression: bool,
    duals: Array,
    state: Array,
) -> None:
    """Move each row's dual variable to its best value, and the weights along with it."""
    for step, row in enumerate(rows):
        prefetch_row(starts, columns, values, rows, step)
        entries = range(unsigned(starts[row]), unsigned(starts[row + 1]))
        score = length = v.splat(np.float32(0), LANES)
        for entry in entries:
            column, value = columns[entry], values[entry]
            score = v.fma(value, v.load(state, (column, 0), LANES), score)
            length = v.fma(value * value, v.load(state, (column, LANES), LANES), length)
        target, share = v.load(targets, (row, 0), LANES), v.load(shares, (row, 0), LANES)
        old = v.load(duals, (row, 0), LANES)
        new = old + (share * (target - score) - old) / (share * length + 1)
        if not is_regression:
            new = v.where(new * target > 0, new, 0)  # The hinge ignores a row beyond the margin.
        v.store(duals, (row, 0), new)
        change = new - old
        if v.largest(v.absolute(change)) > 0:
            for entry in entries:
                column = columns[entry]
                part = values[entry] * v.load(state, (column, LANES), LANES)
                v.store(state, (column, 0), v.fma(part, change, v.load(state, (column, 0), LANES)))
