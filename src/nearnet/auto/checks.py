"""Signs that a score on shuffled rows would be optimistic."""

import numpy as np

from nearnet.base.types import Array
from nearnet.evaluation.splits import FOLDS
from nearnet.tabular.dataset import Table

_ROWS_SAMPLED = 4000
_FEWEST_ROWS = 30
# In standard errors. There are many comparisons, and none should come out so by chance.
_BEYOND_CHANCE = 5


def leaking_columns(table: Table) -> dict[str, float]:
    """Return the columns that alone all but give the label away, with their accuracy."""
    if len(table.targets) < _FEWEST_ROWS:
        return {}
    table = table.take(np.random.default_rng(0).permutation(len(table.targets))[:_ROWS_SAMPLED])
    codes, found = table.targets, {}
    allowed = (len(codes) - np.bincount(codes).max()) / 25
    halves = slice(0, None, 2), slice(1, None, 2)
    columns = table.schema.numeric + table.schema.categorical
    cells = [*table.typed.numbers.T, *table.typed.codes.T]
    for column, values in zip(columns, cells, strict=True):
        values = np.nan_to_num(values.astype(np.float64) / 4, nan=-1e308)
        wrong = sum(
            np.count_nonzero(_look_up(values[known], codes[known], values[asked]) != codes[asked])
            for known, asked in (halves, halves[::-1])
        )
        # With only a few rows outside the commonest class, any column may set them apart.
        if allowed >= 0.4 and wrong <= allowed:
            found[column.name] = 1 - wrong / len(codes)
    return found


def _look_up(values: Array, codes: Array, asked: Array) -> Array:
    """Answer with the commonest class of the nearest value."""
    distinct, slots = np.unique(values, return_inverse=True)
    classes = int(codes.max()) + 1
    pairs, counts = np.unique(slots * classes + codes, return_counts=True)
    pairs = pairs[np.argsort(counts, kind="stable")]
    commonest = np.empty(len(distinct), np.intp)
    commonest[pairs // classes] = pairs % classes
    return commonest[np.searchsorted((distinct[:-1] + distinct[1:]) / 2, asked)]


def order_matters(codes: Array, features: Array) -> bool:
    """Tell whether labels come in runs, or the last rows of a class differ from its others.

    A file that is simply sorted by class has no order to speak of.
    """
    rows, sizes = len(codes), np.bincount(codes)
    changes = np.count_nonzero(np.diff(codes))
    cut = rows - rows // FOLDS
    unmet = np.isin(codes[cut:], codes[:cut], invert=True)
    if rows < 2 * _FEWEST_ROWS or changes < np.count_nonzero(sizes) or unmet.mean() > 0.5:
        return False
    chance = 1 - ((sizes / rows) ** 2).sum()
    error = np.sqrt(chance * (1 - chance) / rows)
    if chance - changes / (rows - 1) > max(_BEYOND_CHANCE * error, chance / 20):
        return True
    is_late = np.arange(rows) >= cut
    commonest = (np.flatnonzero(codes == code) for code in np.argsort(-sizes)[:10])
    samples = (own[:: 1 + len(own) // _ROWS_SAMPLED] for own in commonest)
    return _differ(codes[:, np.newaxis] == sizes.argmax(), is_late) or any(
        _differ(features[own].clip(-2, 2), is_late[own]) for own in samples
    )


def _differ(values: Array, is_late: Array) -> bool:
    """Tell whether any column's mean in the late rows is well away from that in the others."""
    early, late = values[~is_late], values[is_late]
    if min(len(early), len(late)) < _FEWEST_ROWS / 2:
        return False
    error = np.sqrt(1 / len(early) + 1 / len(late))
    # The floor is for indicators so rare that their means are far from normal.
    spreads = np.maximum(values.std(axis=0), 0.2)
    gaps = abs(early.mean(axis=0) - late.mean(axis=0))
    return bool((gaps > spreads * max(_BEYOND_CHANCE * error, 0.25)).any())
