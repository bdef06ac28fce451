"""How each column's values were spread in training, with nothing that ties cells to a row."""

from dataclasses import dataclass

import numpy as np

from nearnet.base.types import Array
from nearnet.tables.schema.schema import UNSEEN, Typed

_MOST_KNOTS = 48
_FEWEST_ROWS = 5  # for each knot, and for a level to have a bin of its own
RARE_BIN, MISSING_BIN = 0, 1


@dataclass(frozen=True)
class Histogram:
    """The `shares` of the rows in each bin of one column.

    Numbers have ascending float32 `knots`. Their bins are: below the first knot, equal to it,
    between it and the next, and so on; the last bin is for missing numbers. So a value that many
    rows share has a bin of its own.

    Categories have no knots. Their bins are: rare or new levels, missing cells, then each level.
    A rare level's own bin is empty, so that nothing is kept of it.
    """

    knots: Array
    shares: Array

    def __post_init__(self) -> None:
        if (
            self.knots.ndim != 1
            or self.shares.ndim != 1
            or (len(self.knots) and len(self.shares) != 2 * len(self.knots) + 2)
            or not (self.shares.min(initial=0) >= 0 and abs(self.shares.sum() - 1) < 1e-3)
        ):
            raise ValueError("a histogram's knots and shares do not fit together")

    @classmethod
    def of_numbers(cls, numbers: Array) -> "Histogram":
        present = np.sort(_rounded(numbers[~np.isnan(numbers)]))
        count = int(np.clip(len(present) // _FEWEST_ROWS, 2, _MOST_KNOTS))
        # Chebyshev spacing puts more knots in the tails, where a model often changes its answer.
        levels = (1 - np.cos(np.pi * (np.arange(count) + 1) / (count + 1))) / 2
        picks = (levels * len(present)).astype(np.intp)
        knots = np.unique(present[picks]) if len(present) else np.zeros(1, np.float32)
        return cls(knots, _shares(_bins(knots, numbers), 2 * len(knots) + 2))

    @classmethod
    def of_categories(cls, bins: Array, size: int) -> "Histogram":
        is_rare = (np.bincount(bins)[bins] < _FEWEST_ROWS) & (bins != MISSING_BIN)
        return cls(np.empty(0, np.float32), _shares(np.where(is_rare, RARE_BIN, bins), size))

    def bins(self, cells: Array) -> Array:
        """Return the bin of each number. Categories come as bins, and rare ones are pooled."""
        if len(self.knots):
            return _bins(self.knots, cells)
        return np.where((self.shares[cells] > 0) | (cells == MISSING_BIN), cells, RARE_BIN)

    def count(self, cells: Array) -> Array:
        return np.bincount(self.bins(cells), minlength=len(self.shares))

    def surprisal(self, cells: Array, rows: int) -> Array:
        """Return minus the logarithm of the share of the training `rows` that were as unusual.

        For a number that is the share of its tail, which is taken to thin out beyond the knots.
        """
        bins, shares, least = self.bins(cells), self.shares.astype(np.float64), 0.5 / rows
        # A kind of cell that training never met is odder than a number just past its range.
        never = least / 100
        if not len(self.knots):
            return np.asarray(-np.log(shares[bins] + never))
        tails = np.minimum(shares[:-1].cumsum(), shares[-2::-1].cumsum()[::-1])
        low, high = self.knots[[0, -1]].astype(np.float64)
        numbers = _rounded(cells).astype(np.float64)
        beyond = np.fmax(np.maximum(low - numbers, numbers - high), 0) / ((high - low) or 1)
        surprisals = -np.log(np.append(tails + least, shares[-1] + never))
        return np.asarray(surprisals[bins] + 8 * np.log1p(4 * beyond))

    def typical(self) -> tuple[Array, Array]:
        """Return values that stand for the column, with their shares.

        They are the bins of a category, or else the knots and then NaN. The rows between two knots
        are shared between them.
        """
        if not len(self.knots):
            return np.arange(len(self.shares)), self.shares
        between = self.shares[:-1:2] / 2
        between[[0, -1]] *= 2
        shares = self.shares[1:-1:2] + between[:-1] + between[1:]
        return np.append(self.knots, np.nan), np.append(shares, self.shares[-1])


def _rounded(numbers: Array) -> Array:
    """Round to float32, so that a value is the same whichever width its file stored it in."""
    largest = np.finfo(np.float32).max
    return np.asarray(np.clip(numbers, -largest, largest), np.float32)


def _bins(knots: Array, numbers: Array) -> Array:
    numbers = _rounded(numbers)
    places = knots.searchsorted(numbers)
    bins = 2 * places + (knots.take(places, mode="clip") == numbers)
    return np.where(np.isnan(numbers), 2 * len(knots) + 1, bins)


def _shares(bins: Array, size: int) -> Array:
    return np.asarray(np.bincount(bins, minlength=size) / len(bins), np.float32)


def columns_of(typed: Typed) -> list[Array]:
    """Return the numeric and then the categorical columns, as their histograms take them."""
    return [*typed.numbers.T, *(typed.codes.T - UNSEEN)]
