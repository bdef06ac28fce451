"""Linear models of sparse rows: one-against-the-rest SVMs for classes, and ridge for numbers.

Both are solved by dual coordinate descent (Hsieh et al., ICML 2008), which needs no learning rate.
Sixteen models share each pass over the rows, one to a SIMD lane, so cross-validation is nearly
free. A model may scale each column by how far its rows' mean target lies from that of all rows, as
NBSVM does (Wang and Manning, ACL 2012).
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.evaluation.splits import FOLDS
from nearnet.kernels.runtime.jit import kernel, unsigned
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.kernels.simd.vectors import absolute, fma, largest, load, splat, store, where
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.text.problem import LANES, Problem, centred, padded, product_with

_EPOCHS = 6
_PRIOR_ROWS = 2
_MOST_OUTPUTS_VARIED = 16


class Setting(NamedTuple):
    """The SVM's C, and how much of each column's scale comes from its relevance."""

    cost: float
    relevance: float


_SETTINGS = Setting(0.7, 0.0), Setting(0.5, 1.0), Setting(0.04, 0.7)


def fit_linear(
    problem: Problem,
    is_wanted: bool,
    deadline: Deadline,
    seed: int,
    threads: int,
    advance: Callable[[float], None],
) -> tuple[Array, Array]:
    """Return the weights, as (settings, columns, outputs), and what they add to each row's outputs.

    The weights are the mean of the folds' models. The terms are out of fold, and have the shape
    (settings, parts, rows, outputs).
    """
    matrix, outputs = problem.matrix, problem.outputs
    settings = _SETTINGS if outputs <= _MOST_OUTPUTS_VARIED else _SETTINGS[:1]
    settings = settings if is_wanted else ()
    weights = np.empty((len(settings), outputs, matrix.width), np.float32)
    held_out = np.empty((len(settings), len(problem.parts), matrix.rows, outputs), np.float32)
    models = list(product(range(len(settings)), range(outputs)))
    groups = [models[part] for part in blocks(len(models), LANES // FOLDS)]

    def fit_group(number: int) -> None:
        limit = deadline.part(1 / -(-(len(groups) - number) // threads))
        group = [(settings[setting], output) for setting, output in groups[number]]
        found = _solve(problem, group, limit, np.random.default_rng([seed, number]))
        terms = [
            product_with(matrix, found[one.start : one.stop], one.start) for one in problem.parts
        ]
        for place, (setting, output) in enumerate(groups[number]):
            first = place * FOLDS
            weights[setting, output] = sum(found[:, first + fold] for fold in range(FOLDS)) / FOLDS
            own = np.arange(matrix.rows), first + problem.folds
            held_out[setting, :, :, output] = [one[own] for one in terms]
        advance(1 / len(groups))

    parallel_map(fit_group, range(len(groups)), threads)
    return centred(weights.transpose(0, 2, 1)), centred(held_out)


def _solve(
    problem: Problem,
    group: list[tuple[Setting, int]],
    deadline: Deadline,
    random: np.random.Generator,
) -> Array:
    """Return the weights of each setting and output without each fold, as (columns, lanes)."""
    matrix, lanes = problem.matrix, np.arange(LANES)
    models = [group[min(lane // FOLDS, len(group) - 1)] for lane in lanes]
    costs, relevance = np.array([setting for setting, _ in models], np.float32).T
    targets = padded(matrix.rows, LANES)
    targets[:] = problem.linear_targets(np.array([output for _, output in models]))
    # A row's weight in each model: 0 in those that hold its fold out.
    shares = (problem.folds[:, np.newaxis] != lanes % FOLDS) * problem.weights[:, np.newaxis]
    # Each column's weights lie beside its squared scales, so that both are fetched together.
    state, duals = padded(matrix.width, 2 * LANES), padded(matrix.rows, LANES)
    if relevance.any():
        scales = _relevance(problem, targets, shares)
        state[:, LANES:] = 1 + relevance * (scales - 1)
    else:
        state[:, LANES:] = 1
    state[0, LANES:] = 1  # the intercept
    shares *= 2 * costs
    for rows in problem.steps(problem.shuffled(_EPOCHS, random)):
        _descend(*matrix[:3], rows, targets, shares, problem.is_regression, duals, state)
        if not deadline.left:
            break
    return np.ascontiguousarray(state[:, :LANES])


def _relevance(problem: Problem, targets: Array, shares: Array) -> Array:
    """Return how far each column moves the mean target, scaled to 1 for the average entry."""
    sums = padded(problem.matrix.width, 2 * LANES)
    terms = np.hstack([targets * shares, shares])
    for rows in problem.steps(np.arange(len(targets))):
        _sum_by_column(*problem.matrix[:3], rows, terms, sums)
    totals, rows = sums[:, :LANES], sums[:, LANES:]
    overall = terms[:, :LANES].sum(axis=0) / (shares.sum(axis=0) + _PRIOR_ROWS)
    means = (totals + _PRIOR_ROWS * overall) / (rows + _PRIOR_ROWS)
    if not problem.is_regression:
        # For targets of 1 and -1, this is half the log odds.
        means, overall = np.arctanh(0.9999 * means), np.arctanh(0.9999 * overall)
    shifts = abs(means - overall)
    # A dense column is in every row, so it moves nothing, however much it matters.
    ngrams, counts = shifts[problem.parts[0].stop :], rows[problem.parts[0].stop :]
    ngrams *= counts.sum(axis=0) / (np.einsum("ij,ij->j", ngrams, counts) + 1e-6)
    shifts[: problem.parts[0].stop] = 1
    return np.asarray(shifts)


@kernel
def _sum_by_column(
    starts: Array, columns: Array, values: Array, rows: Array, terms: Array, sums: Array
) -> None:
    for row in rows:
        term = load(terms, (row, 0), 32)
        for entry in range(unsigned(starts[row]), unsigned(starts[row + 1])):
            store(sums, (columns[entry], 0), load(sums, (columns[entry], 0), 32) + term)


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
    for row in rows:
        entries = range(unsigned(starts[row]), unsigned(starts[row + 1]))
        score = length = splat(np.float32(0), LANES)
        for entry in entries:
            column, value = columns[entry], values[entry]
            score = fma(value, load(state, (column, 0), LANES), score)
            length = fma(value * value, load(state, (column, LANES), LANES), length)
        target, share = load(targets, (row, 0), LANES), load(shares, (row, 0), LANES)
        old = load(duals, (row, 0), LANES)
        new = old + (share * (target - score) - old) / (share * length + 1)
        if not is_regression:
            new = where(new * target > 0, new, 0)  # The hinge ignores a row beyond the margin.
        store(duals, (row, 0), new)
        change = new - old
        if largest(absolute(change)) > 0:
            for entry in entries:
                column = columns[entry]
                step = values[entry] * load(state, (column, LANES), LANES)
                store(state, (column, 0), fma(step, change, load(state, (column, 0), LANES)))
