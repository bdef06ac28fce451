"""The spaces in which the neighbours may be sought."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.ops.matmul import matmul
from nearnet.kernels.runtime.threads import parallel_map
from nearnet.tables.encoders.encoding import Encoding
from nearnet.tabular.dataset import Dataset
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.neighbors.nca import learn_map, starting_axes
from nearnet.tabular.neighbors.space import Space
from nearnet.tabular.networks.network import smooth_clip

_FEWEST_TO_LEARN = 40  # rows
_FEWEST_FOR_COSINE = 16  # columns
_CELLS_LEARNED_FROM = 2**25
# Axes that together hold so little variance only slow the search. It must be little both as a
# share, and beside a distance of 1, over which the learned map expects targets to change.
_NEGLIGIBLE_SHARE, _NEGLIGIBLE_VARIANCE = 0.002, 0.2


class Candidate(NamedTuple):
    """A `space`, and those in which it is tried: `trials[fold % len(trials)]` for a fold's rows.

    A learned space would do too well on the rows that shaped it, so each half of the rows is
    tried in the space that the other half learned.
    """

    space: Space
    trials: tuple[Space, ...]


def candidates(
    dataset: Dataset,
    encoding: Encoding,
    deadline: Deadline,
    random: np.random.Generator,
    threads: int,
) -> list[Candidate]:
    """List the spaces worth trying on these distinct rows, the most promising first."""
    width, numeric = dataset.features.shape[1], len(encoding.centres)
    size = max(2000, _CELLS_LEARNED_FROM // width)
    sample = dataset.take(random.permutation(len(dataset.targets))[:size])
    rows, zeros = smooth_clip(sample.features), np.zeros(width)
    is_rank = np.arange(width) >= width - dataset.ranked
    weights = _standard_weights(rows, (np.arange(width) < numeric) | is_rank, encoding)
    standard = Space("scaled columns", "manhattan", True, weights, zeros)
    fixed = [standard]
    if numeric == width - dataset.ranked >= _FEWEST_FOR_COSINE:
        # The factor changes no angle, and keeps any values within the range of float32.
        factor = 1 / max(encoding.scales.max(), abs(encoding.centres).max())
        scaling = encoding.scales, encoding.centres
        undo = (np.pad(one * factor, (0, dataset.ranked)) for one in scaling)
        fixed.append(Space("unscaled columns", "cosine", False, *undo))
    found = [Candidate(space, (space,)) for space in fixed]
    if np.bincount(sample.folds % 2, minlength=2).min() < _FEWEST_TO_LEARN / 2:
        return found

    centred = replace(standard, offsets=-rows.mean(axis=0, dtype=np.float64) * weights)
    rows *= weights.astype(np.float32)
    rows += centred.offsets.astype(np.float32)
    axes, seeds = starting_axes(rows), random.integers(2**32, size=2)
    steps = int(np.clip(len(rows) ** 0.5, 30, 300))

    def learn(half: int) -> Array:
        others = np.flatnonzero(sample.folds % 2 != half)
        return learn_map(
            rows[others],
            sample.targets[others],
            (sample.duplicates if sample.groups is None else sample.groups)[others],
            task=dataset.task,
            sources=np.where(is_rank, width + np.arange(width), encoding.sources),
            axes=axes,
            steps=steps,
            deadline=deadline.part(0.5 if threads == 1 and half == 0 else 1),
            random=np.random.default_rng(seeds[half]),
        )

    maps = parallel_map(learn, range(2), threads)
    whole, *halves = (
        replace(centred, name="learned axes", metric="euclidean", projection=_compact(one, rows))
        for one in ((maps[0] + maps[1]) / 2, *maps)
    )
    return [Candidate(whole, tuple(halves)), *(found[1:] if width > 300 else found)]


def _standard_weights(rows: Array, is_amount: Array, encoding: Encoding) -> Array:
    """Give amounts a standard deviation of 1, without blowing up those that hardly vary."""
    spreads = np.where(is_amount, rows[:5000].std(axis=0, dtype=np.float64), 0.7)
    if len(encoding.scales) and np.ptp(encoding.scales) == 0:
        numbers = spreads[: len(encoding.scales)]
        numbers[:] = np.sqrt(np.mean(numbers**2))
    return np.asarray(1 / np.maximum(spreads, max(0.3 * np.median(spreads), 1e-3)))


def _compact(matrix: Array, rows: Array) -> Array:
    """Turn a map to its principal axes, drop the least, and make a typical distance about 1."""
    points = matmul(rows[:2000], matrix).astype(np.float64)
    variances, axes = np.linalg.eigh(points.T @ points / len(points))
    total = max(variances.sum(), 1e-30)
    negligible = min(_NEGLIGIBLE_SHARE * total, _NEGLIGIBLE_VARIANCE)
    first = min(np.searchsorted(variances.cumsum(), negligible), len(axes) - 1)
    return np.ascontiguousarray((matrix @ axes[:, first:])[:, ::-1] / np.sqrt(2 * total))
