"""Splitting rows so that what is held out is really unseen.

A unit is a set of rows that must stay on one side: the duplicates of a row, or a person's rows.
"""

from zlib import adler32, crc32

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.threads import blocks

FOLDS = 5
# A run is a block of consecutive rows. Rows leak across its ends, so runs are few and long.
RUNS = 20

_CELLS_AT_ONCE = 2**17


def fingerprints(*matrices: Array) -> Array:
    """Return a uint64 for each row of some matrices of numbers or texts, side by side.

    Equal rows get the same one, in any float type, on any machine and in every release.
    """
    matrices = tuple(_digests(one) if one.dtype == object else one for one in matrices)
    widths = [matrix.shape[1] for matrix in matrices]
    keys = _scramble(np.arange(1, sum(widths) + 1, dtype=np.uint64))
    hashes = np.empty(len(matrices[0]), np.uint64)
    for part in blocks(len(hashes), max(16, _CELLS_AT_ONCE // len(keys))):
        # Adding 0 turns -0.0 into 0.0, and NaN has many spellings too.
        cells = np.concatenate([matrix[part] for matrix in matrices], axis=1, dtype=float) + 0.0
        cells[np.isnan(cells)] = np.inf
        hashes[part] = _scramble(cells.view(np.uint64) ^ keys).sum(axis=1)
    return hashes


def _digests(texts: Array) -> Array:
    """Hash each text to a number, whatever its letter case and the spaces around it."""
    cells = texts.ravel().tolist()
    if cells and isinstance(cells[0], str):
        cells = [cell.strip().lower().encode("utf-8", "replace") for cell in cells]
    # Two quick checksums together tell apart as many texts as one slow hash would.
    high, low = (np.fromiter(map(one, cells), np.uint64, len(cells)) for one in (crc32, adler32))
    return (high << 21 ^ low).reshape(texts.shape)  # exact as float64


def _scramble(words: Array) -> Array:
    """The last step of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    return words


def numbered(keys: Array) -> Array:
    """Number the different keys from 0.

    >>> numbered(np.array([30, 10, 30]))
    array([1, 0, 1])
    """
    return np.unique(keys, return_inverse=True)[1]


def too_few_distinct(duplicates: Array) -> bool:
    """Tell whether so few rows differ that duplicates must be split.

    A few yes-or-no columns have only so many patterns. Those come again by nature, and to hold
    one out whole would test the model on a case that it will never meet.
    """
    distinct, rows = int(duplicates.max()) + 1, len(duplicates)
    return distinct < min(rows, 2 * FOLDS) or (rows > 4 * distinct and distinct**2 < 4 * rows)


def units_of(duplicates: Array, groups: Array | None = None) -> Array:
    """Number the units: rows share one if they are duplicates, or in one group, or so linked.

    Where duplicates would link most of the groups into one, the groups alone are the units.
    """
    if too_few_distinct(duplicates):
        duplicates = np.arange(len(duplicates))
    if groups is None:
        return duplicates
    groups = numbered(groups)
    units = linked(groups, duplicates)
    too_large = np.bincount(units).max() > max(len(units) / 2, np.bincount(groups).max())
    return groups if too_large else units


def linked(groups: Array, others: Array) -> Array:
    """Number the sets of rows that two numberings join, directly or through other rows.

    >>> linked(np.array([0, 0, 1, 2]), np.array([0, 1, 1, 2])).tolist()
    [0, 0, 0, 1]
    """
    # Predicting needs only this module's fingerprints, and SciPy's graphs are slow to import.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = int(groups.max()) + 1
    size = count + int(others.max()) + 1
    links = coo_array((np.ones(len(groups), bool), (groups, count + others)), (size, size))
    return numbered(connected_components(links, directed=False)[1][groups])


def runs_of(times: Array, units: Array) -> Array:
    """Join the units into runs of about equal length, by the time of each one's first row."""
    starts = times[np.unique(units, return_index=True)[1]][units]
    runs = numbered(np.searchsorted(np.sort(starts), starts) * RUNS // len(starts))
    return runs if runs.max() >= FOLDS - 1 else units


def assign_folds(
    labels: Array, units: Array, random: np.random.Generator, count: int = FOLDS
) -> Array:
    """Give each row a fold, keeping units whole and each class as evenly spread as that allows.

    No fold is empty, so there are fewer than `count` if there are fewer units.
    """
    sizes = np.bincount(units)
    count = min(count, len(sizes))
    unit_labels = np.empty(len(sizes), labels.dtype)
    unit_labels[units] = labels
    order = random.permutation(len(sizes))
    is_large = sizes[order] > max(1, len(units) / (50 * count))
    folds, filled = np.empty(len(sizes), np.intp), np.zeros(count)
    # The few large units go one by one, the largest first, to the emptiest fold.
    large, small = order[is_large], order[~is_large]
    for unit in large[np.argsort(-sizes[large], kind="stable")]:
        folds[unit] = filled.argmin()
        filled[folds[unit]] += sizes[unit]
    # The rest go to each fold in turn, a class at a time.
    small = small[np.argsort(unit_labels[small], kind="stable")]
    folds[small] = np.argsort(filled, kind="stable")[np.arange(len(small)) % count]
    return folds[units]


def latest(times: Array, units: Array, share: float = 1 / FOLDS) -> tuple[Array, Array]:
    """Return the rows to learn from, and the latest `share` of rows to test on.

    Rows of one moment stay together, and those with no time (NaN) are never tested on. An earlier
    row whose unit reaches into the test rows is on neither side.
    """
    known = np.sort(times[~np.isnan(times)])
    start = known[min(int(len(known) * (1 - share)), len(known) - 1)]
    is_late = times > start if start == known[0] else times >= start
    return np.flatnonzero(~np.isin(units, units[is_late])), np.flatnonzero(is_late)
