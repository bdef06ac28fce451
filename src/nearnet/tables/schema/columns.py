"""What one column holds: decided from the training rows, then used to read any others."""

from dataclasses import dataclass
from functools import cached_property
from math import nan
from typing import Literal

import numpy as np
import polars as pl

from nearnet.base.errors import notice
from nearnet.base.types import Array
from nearnet.tables.frames import as_text, map_distinct
from nearnet.tables.parse.dates import SPREADSHEET_EPOCH, read_dates
from nearnet.tables.parse.numerals import is_blank, marked_cells, proven_mark, read_numbers
from nearnet.tables.parse.spelling import TRUTHS, Lookup, spelling
from nearnet.tables.phrases import quoted

Kind = Literal["number", "boolean", "date", "category"]


@dataclass(frozen=True)
class Column:
    """A column that the model uses.

    `format` is the decimal mark of numbers, or an order such as "dmy". `levels` are a category's
    values, commonest first; in other columns, words that training took for missing. `low` and
    `high` are the extremes. `symbols` are the currency and percent signs that came with numbers.
    `typical` is the geometric mean of the sizes other than 0, and `spread`
    their standard deviation in powers of ten. `missing` is a share of the rows.
    """

    name: str
    kind: Kind
    format: str = ""
    unit: str = ""
    levels: tuple[str, ...] = ()
    low: float = 0.0
    high: float = 0.0
    typical: float = 1.0
    spread: float = 0.0
    missing: float = 0.0
    symbols: tuple[str, ...] = ()

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.levels)

    def numbers(self, values: pl.Series, mark: str = "") -> Array:
        """Return the cells as floats, NaN where missing. `mark` is the table's decimal mark."""
        if values.dtype.is_numeric() or values.dtype == pl.Boolean:
            numbers = (values if values.dtype.is_float() else values.cast(pl.Float64)).to_numpy()
            return self._from_serials(numbers) if self.kind == "date" else numbers
        if self.kind == "date" or values.dtype == pl.Duration:
            numbers, order = read_dates(values, self.format)
            if self.format not in ("", order):
                notice(f"the dates in {quoted(self.name)} are {order} here, not {self.format}")
            if values.dtype == pl.String and np.isnan(numbers).sum() > values.null_count():
                serials = self._from_serials(values.cast(pl.Float64, strict=False).to_numpy())
                numbers = np.where(np.isnan(numbers), serials, numbers)
            return numbers
        text = as_text(values)
        if self.kind == "boolean":
            return map_distinct(text, _truth, np.float64)
        mark = proven_mark(marked_cells(text)) or mark or self.format
        numbers = read_numbers(text, "," if mark == "," else ".", self.unit)
        if (self.low, self.high) == (0, 1) and not self.levels and np.isnan(numbers).any():
            numbers = np.where(np.isnan(numbers), map_distinct(text, _truth, np.float64), numbers)
        return numbers

    def _from_serials(self, numbers: Array) -> Array:
        """Read numbers as a spreadsheet's dates, where that puts them within 30 years of ours."""
        days = numbers.astype(np.float64) - SPREADSHEET_EPOCH
        return np.where((days > self.low - 11_000) & (days < self.high + 11_000), days, nan)

    def unreadable(self, values: pl.Series, numbers: Array) -> Array:
        """Return the rows whose cell gave no number, though it is not a known mark of missing."""
        rows = np.flatnonzero(np.isnan(numbers))
        if len(rows) == values.null_count():
            return rows[:0]
        known = map_distinct(
            as_text(values.gather(rows)),
            lambda cell: is_blank(cell) or cell.strip() in self.levels,
            bool,
        )
        return rows[np.logical_not(known)]


def _truth(cell: str) -> float:
    return TRUTHS.get(spelling(cell).casefold(), nan)


@dataclass(frozen=True)
class LeftOut:
    """A column that the model does not use. `predict` copies an identifier to its output."""

    name: str
    reason: str
    identifier: bool = False
