"""Keeping the predicted total fair: neither understated, nor set by one outlier."""

from dataclasses import replace

import numpy as np

from nearnet.base.errors import notice
from nearnet.tables.phrases import counted, listed, quoted
from nearnet.tabular.dataset import Dataset, Table
from nearnet.tabular.ensemble import Ensemble
from nearnet.tabular.tasks.regression import Affine

_FEWEST_ROWS = 30
# In distances from the median to the end of the others' range.
_OUTLYING, _CAPPED = 50, 2


def with_outliers_capped(table: Table) -> Table:
    """Cap the very few targets that lie far beyond the tail of the others, as typing errors do.

    One of them would otherwise set the scale that the members learn on, and shift every answer.
    """
    targets, few = table.targets, max(2, len(table.targets) // 500)
    if len(targets) < _FEWEST_ROWS:
        return table
    median = np.median(targets)
    gaps = targets / 2 - median / 2  # halves, which cannot overflow
    usual = np.partition(abs(gaps), ~few)[~few]
    is_outlier = abs(gaps) / _OUTLYING > usual
    # Where nearly all targets are equal, as with rare claims, the others are the whole point.
    if not is_outlier.any() or np.count_nonzero(gaps) < 10 * few:
        return table
    rows, count = listed(table.positions[is_outlier] + 1), counted(int(is_outlier.sum()), "row")
    notice(
        f"{quoted(table.target)} is far beyond all other values in {count} "
        f"({rows}, counting from 1), so a smaller size is learned there"
    )
    capped = median + np.sign(gaps) * usual * 2 * _CAPPED
    return table._replace(targets=np.where(is_outlier, capped, targets))


def with_fair_total(ensemble: Ensemble, unseen: Dataset, threads: int) -> Ensemble:
    """Under the log link, scale the finished blend so that its total for these rows is theirs.

    It was calibrated on lone networks, and the bag's mean of logarithms answers lower than they do.
    """
    calibration = ensemble.blend.calibration
    assert isinstance(calibration, Affine)
    predicted = unseen.mean(ensemble.answers(unseen.features, threads, leave_out=True)[:, 0])
    factor = float(np.clip(unseen.mean(unseen.targets) / predicted, 0.5, 2)) if predicted else 1.0
    calibration = Affine(calibration.factor * factor, calibration.offset * factor)
    return replace(ensemble, blend=replace(ensemble.blend, calibration=calibration))
