"""What the sparse members learn from, and the product that they share."""

from collections.abc import Callable, Iterator, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, unsigned
from nearnet.kernels.runtime.memory import aligned_empty
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.kernels.simd.vectors import fma, load, prefetch, splat, store
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.text.vocabulary import SparseMatrix

# Float32 values in a cache line. It is the same on every processor, so that the models are too.
LANES = 16

_ENTRIES_AT_ONCE = 2**22
_ROWS_FOR_ALL_EPOCHS = 30_000

Job = Callable[[Deadline], None]


class Problem(NamedTuple):
    """Sparse rows in five `folds`. Their columns fall into `parts`: dense ones, then each text's.

    The `targets` are class codes, and the `codebook` has the linear models' targets for each class.
    If it has no rows, the `targets` are standardised numbers.
    """

    matrix: SparseMatrix
    parts: list[range]
    codebook: Array
    targets: Array
    folds: Array
    weights: Array

    @property
    def is_regression(self) -> bool:
        return not len(self.codebook)

    @property
    def classes(self) -> int:
        """A number counts as one."""
        return len(self.codebook) or 1

    @property
    def outputs(self) -> int:
        """Two classes need one output: the log odds of the second."""
        return int(self.codebook.shape[1])

    def linear_targets(self, outputs: Array) -> Array:
        """Return a column of targets for each of these outputs."""
        if self.is_regression:
            return self.targets.astype(np.float32)[:, np.newaxis].repeat(len(outputs), axis=1)
        return self.codebook.take(outputs, axis=1).take(self.targets, axis=0)

    def shuffled(self, rows: Array, epochs: int, random: np.random.Generator) -> Array:
        """Return the rows in a new order for each epoch. A large table needs fewer epochs."""
        epochs = ceil(epochs * min(1, _ROWS_FOR_ALL_EPOCHS / self.matrix.rows) ** 0.3)
        return np.concatenate([random.permutation(rows) for _ in range(epochs)])

    def steps(self, rows: Array) -> Iterator[Array]:
        """Cut rows into runs short enough for a deadline, or Ctrl-C, to be noticed."""
        work = len(self.matrix.values) / self.matrix.rows + self.outputs
        return (rows[part] for part in blocks(len(rows), ceil(_ENTRIES_AT_ONCE / work)))


def run_jobs(
    jobs: Sequence[Job], deadline: Deadline, threads: int, advance: Callable[[float], None]
) -> None:
    """Give each job an equal share of the time that is left when it starts."""

    def run(number: int) -> None:
        jobs[number](deadline.part(1 / ceil((len(jobs) - number) / threads)))
        advance(1 / len(jobs))

    parallel_map(run, range(len(jobs)), threads)


def centred(scores: Array) -> Array:
    """Take out the mean over the classes, in place, since only the differences matter."""
    if scores.shape[-1] > 1:
        scores -= scores.mean(axis=-1, keepdims=True)
    return scores


def padded(rows: int, columns: int) -> Array:
    """Return float32 zeros whose rows are whole cache lines."""
    zeros = aligned_empty((rows, -(-columns // LANES) * LANES), np.float32)
    zeros.fill(0)
    return zeros


def product_with(
    matrix: SparseMatrix,
    weights: Array,
    part: range,
    rows: Array | None = None,
    width: int | None = None,
) -> Array:
    """Multiply one `part` of some rows by the first `width` columns of `padded` weights.

    Where the part has more columns than there are weights, the rest count for nothing.
    """
    rows = np.arange(matrix.rows) if rows is None else rows
    out = np.zeros((len(rows), width or weights.shape[1]), np.float32)
    if len(weights):
        _multiply(*matrix[:3], rows, part.start, part.stop, weights, out)
    return out


@inline
def prefetch_row(starts: Array, columns: Array, values: Array, rows: Array, step: int) -> None:
    """Start fetching the row after this step's, since rows come in a random order."""
    row = rows[min(step + 1, len(rows) - 1)]
    for entry in range(starts[row], min(starts[row + 1], starts[row] + 512), LANES):
        prefetch(columns, entry)
        prefetch(values, entry)


@inline
def first_entry_from(column: int, starts: Array, columns: Array, row: int) -> int:
    """Find where a part begins in a row, whose entries are in order of their parts."""
    low, high = starts[row], starts[row + 1]
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if columns[middle] < column else (low, middle)
    return int(low)


@kernel
def _multiply(
    starts: Array,
    columns: Array,
    values: Array,
    rows: Array,
    first: int,
    stop: int,
    weights: Array,
    out: Array,
) -> None:
    for place, row in enumerate(rows):
        begin = first_entry_from(first, starts, columns, row)
        end = first_entry_from(stop, starts, columns, row)
        for left in range(0, out.shape[1], LANES):
            sums = splat(np.float32(0), LANES)
            for entry in range(unsigned(begin), unsigned(end)):
                # A column without weights adds the first row times 0, which needs no branch.
                line = unsigned(columns[entry] - first)
                is_used = line < unsigned(len(weights))
                part = load(weights, (line * unsigned(is_used), left), LANES)
                sums = fma(values[entry] * np.float32(is_used), part, sums)
            store(out, (place, left), sums)
