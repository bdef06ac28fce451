"""Telling a real shift in a column's distribution from the noise of sampling.

An event is a set of bins, such as "over 44" or "empty". It has shifted if its share differs from
training's by more than chance allows (Chernoff's bound), and also by enough to be worth a warning:
in a million rows, any difference at all is beyond chance.
"""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.tables.phrases import amount, quoted
from nearnet.tables.schema.columns import Column
from nearnet.tabular.inspection.histograms import Histogram

_FALSE_ALARM_RATE = 0.005  # for a whole table
_EVENTS_PER_TEST = 20  # Those of one column overlap, so they count as fewer than they are.
_SMALLEST_GAP, _SMALLEST_DIVERGENCE = 0.05, 0.03


class Shift(NamedTuple):
    """An event's place, with its share of the rows `now` and of those in training."""

    event: int
    now: float
    before: float
    divergence: float

    def words(self) -> str:
        return f"{self.now:.0%} of the rows, against {self.before:.0%} in training"


def find_shift(
    now: Array, before: Array, rows: float, rows_before: int, tests: int
) -> Shift | None:
    """Return the event whose share has shifted most, given the independent rows on each side."""
    usual = before.astype(np.float64).clip(0.5 / (rows_before + 1), 1 - 0.5 / (rows_before + 1))
    found = now.clip(1e-12, 1 - 1e-12)
    divergences = found * np.log(found / usual) + (1 - found) * np.log((1 - found) / (1 - usual))
    divergences[abs(now - before) < _SMALLEST_GAP] = 0
    chance = np.log(2 * _EVENTS_PER_TEST * tests / _FALSE_ALARM_RATE) * (1 / rows + 1 / rows_before)
    has_shifted = divergences > max(chance, _SMALLEST_DIVERGENCE)
    if not has_shifted.any():
        return None
    # The event that moves the most rows is the easiest to grasp, and a gain more so than a loss.
    event = int(((abs(now - before) + 1e-3 * (now > before)) * has_shifted).argmax())
    return Shift(event, float(now[event]), float(before[event]), float(divergences.max()))


def event_shares(histogram: Histogram, shares: Array) -> Array:
    """From the shares of bins to those of events.

    A category's events are its bins. A number is under a knot or at most that, then at least a knot
    or over it, and last missing.
    """
    if not len(histogram.knots):
        return shares
    lower = shares[:-1].cumsum(dtype=np.float64)
    return np.concatenate([lower[:-1], lower[-1] - lower[:-1], shares[-1:]])


def event_words(histogram: Histogram, event: int, column: Column | None = None) -> str:
    """Say what a cell is in this event, such as "over 44"."""
    knots = histogram.knots
    if column is not None and column.kind == "category":
        return ["a rare or new value", "empty", *map(quoted, column.levels)][event]
    side, cut = divmod(event, 2 * len(knots))
    if side == 2:
        return "empty"
    if column is not None and column.kind == "boolean":
        return ("false", "true")[side]
    relation = (("under", "at most"), ("at least", "over"))[side][cut % 2]
    return f"{relation} {amount(float(knots[cut // 2]))}"
