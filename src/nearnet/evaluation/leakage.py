"""Signs that a score on randomly held-out rows would be optimistic.

Integer targets are class codes, and floats are for regression. docs/honest-score.md has the rules.
"""

import numpy as np

from nearnet.base.types import Array
from nearnet.evaluation.splits import FOLDS, numbered

ROWS_SAMPLED = 4000
FEWEST_ROWS = 30
# In standard errors. There are many comparisons, and none should come out so by chance.
_BEYOND_CHANCE = 5


def intraclass_correlation(groups: Array, targets: Array) -> float:
    """Return how alike the targets are within groups: 1 if equal, 0 if no more than by chance.

    It is 0 too where few rows share a group, or few of those differ from the commonest class.

    >>> patients = np.arange(200) // 4
    >>> intraclass_correlation(patients, patients % 2)
    1.0
    """
    is_shared = np.bincount(groups)[groups] > 1
    order = np.argsort(groups[is_shared], kind="stable")
    groups, values = groups[is_shared][order], _comparable(targets)[is_shared][order]
    # Each row is paired with the one half its group away, since adjacent rows may be alike anyway.
    starts, sizes = np.searchsorted(groups, groups), np.bincount(groups)[groups]
    places: Array = starts + (np.arange(len(groups)) - starts + sizes // 2) % sizes
    partners = values[places]
    if len(values) < FEWEST_ROWS:
        return 0.0
    if values.dtype.kind == "f":
        within, overall = np.mean((values - partners) ** 2), 2 * values.var()
    else:
        within, overall = np.mean(values != partners), _impurity(values)
        overall *= overall * len(values) >= FEWEST_ROWS / 2
    return float(1 - within / overall) if overall else 0.0


def order_matters(strata: Array, columns: Array, blocks: Array | None = None) -> bool:
    """Tell whether targets come in runs, or the last rows of a stratum differ from its others.

    `strata` are each row's class, or its bin of a numeric target. A file that is only sorted by its
    target, or into the `blocks` of a category, has no such order.
    """
    rows, sizes = len(strata), np.bincount(strata)
    changes, cut = np.count_nonzero(np.diff(strata)), rows - rows // FOLDS
    unmet = np.isin(strata[cut:], strata[:cut], invert=True)
    if rows < 2 * FEWEST_ROWS or changes < np.count_nonzero(sizes) or unmet.mean() > 0.5:
        return False
    if (has_runs := comes_in_runs(strata, blocks)) or blocks is not None:
        return has_runs
    is_late = np.arange(rows) >= cut
    commonest = (np.flatnonzero(strata == one) for one in np.argsort(-sizes)[:10])
    samples = (own[:: 1 + len(own) // ROWS_SAMPLED] for own in commonest)
    return _differ(strata[:, np.newaxis] == sizes.argmax(), is_late) or any(
        _differ(_ranks(columns[own]), is_late[own]) for own in samples if len(own) >= FEWEST_ROWS
    )


def comes_in_runs(strata: Array, blocks: Array | None = None) -> bool:
    """Tell whether adjacent rows share a stratum more often than any two rows of their block."""
    blocks = np.zeros(len(strata), np.intp) if blocks is None else blocks
    cells = numbered(blocks * (strata.max() + 1) + strata)
    alike, others = np.bincount(cells)[cells] - 1, np.bincount(blocks)[blocks] - 1
    inside = np.flatnonzero(np.diff(blocks) == 0)
    if len(inside) < FEWEST_ROWS:
        return False
    chance = np.mean(1 - alike[inside] / others[inside])
    error = np.sqrt(chance * (1 - chance) / len(inside))
    changes = np.mean(strata[inside] != strata[inside + 1])
    return bool(chance - changes > max(_BEYOND_CHANCE * error, chance / 20))


def predicts_alone(values: Array, targets: Array) -> float | None:
    """Return a column's own accuracy, or R² of ranks, if it all but gives the target away."""
    values = np.nan_to_num(values.astype(np.float64) / 4, nan=-1e308)
    targets, halves = _comparable(targets), (slice(0, None, 2), slice(1, None, 2))
    guesses = np.empty_like(targets)
    for known, asked in (halves, halves[::-1]):
        guesses[asked] = _look_up(values[known], targets[known], values[asked])
    if targets.dtype.kind == "f":
        unexplained = np.mean((guesses - targets) ** 2) / (targets.var() or np.nan)
        return float(1 - unexplained) if unexplained <= 0.02 else None
    wrong, outside = np.sum(guesses != targets), len(targets) - np.bincount(targets).max()
    # With only a few rows outside the commonest class, any column may set them apart.
    return float(1 - wrong / len(targets)) if outside >= 10 and wrong <= outside / 25 else None


def marked_class(is_marked: Array, codes: Array) -> int | None:
    """Return the class that has nearly all the marked rows, if they are a good part of it.

    A row may be marked for having a cell filled in, say. That is a sign of target leakage.
    """
    marked, sizes = np.bincount(codes[is_marked], minlength=1), np.bincount(codes)
    code = int(marked.argmax())
    strays, others = marked.sum() - marked[code], len(codes) - sizes[code]
    is_pure = strays <= marked[code] / 50 and strays / others <= marked[code] / sizes[code] / 100
    # Rows of the commonest class are easy to find, so most of them must be marked.
    least = 0.6 * sizes[code] if code == sizes.argmax() else (len(codes) - sizes.max()) / 4
    return code if is_pure and marked[code] >= max(FEWEST_ROWS / 2, least) else None


def _look_up(values: Array, targets: Array, asked: Array) -> Array:
    """Answer with the commonest class, or the mean, of the nearest value."""
    distinct, slots = np.unique(values, return_inverse=True)
    if targets.dtype.kind == "f":
        usual = np.bincount(slots, targets) / np.bincount(slots)
    else:
        classes = int(targets.max()) + 1
        pairs, counts = np.unique(slots * classes + targets, return_counts=True)
        pairs, usual = pairs[np.argsort(counts, kind="stable")], np.empty(len(distinct))
        usual[pairs // classes] = pairs % classes
    return usual[np.searchsorted((distinct[:-1] + distinct[1:]) / 2, asked)]


def _comparable(targets: Array) -> Array:
    """Numbers are compared by rank, so that a few huge ones do not decide."""
    return _ranks(targets[:, np.newaxis])[:, 0] if targets.dtype.kind == "f" else targets


def _ranks(columns: Array) -> Array:
    """Return each cell's mid-rank in its column, from 0 to 1. Missing cells rank last."""
    ranks = np.empty(columns.shape)
    for place, (column, ordered) in enumerate(zip(columns.T, np.sort(columns.T), strict=True)):
        ranks[:, place] = ordered.searchsorted(column) + ordered.searchsorted(column, "right")
    return ranks / (2 * len(columns))


def _impurity(codes: Array) -> float:
    return float(1 - ((np.bincount(codes) / len(codes)) ** 2).sum())


def _differ(values: Array, is_late: Array) -> bool:
    """Tell whether any column's mean in the late rows is well away from that in the others."""
    early, late = values[~is_late], values[is_late]
    if min(len(early), len(late)) < FEWEST_ROWS / 2:
        return False
    error = np.sqrt(1 / len(early) + 1 / len(late))
    # The floor is for values so rare that their means are far from normal.
    spreads = np.maximum(values.std(axis=0), 0.1)
    gaps = abs(early.mean(axis=0) - late.mean(axis=0))
    return bool((gaps > spreads * max(_BEYOND_CHANCE * error, 0.25)).any())
