"""What one column holds: decided from the training rows, then used to read any others."""

import re
from dataclasses import dataclass
from decimal import Decimal
from math import isfinite, isnan, log10, nan
from typing import Any, Literal

import numpy as np
import polars as pl

from nearnet.base.state import cached
from nearnet.base.types import Array
from nearnet.tables.cells import Cells
from nearnet.tables.frames import as_text, is_null, map_distinct
from nearnet.tables.parse import dates
from nearnet.tables.parse.numerals import (
    cast_amounts,
    cast_numbers,
    is_blank,
    plain_number,
    read_number,
    symbol,
)
from nearnet.tables.parse.spelling import TRUTHS, Lookup, spelling

# What people type where a number is missing.
_NINES = [10**digits - 1 for digits in range(2, 10)] + [99.9, 999.9, 9999.9, 999.99]
PLACEHOLDERS = np.array([*_NINES, *(-nines for nines in _NINES), -999.25, 998, 9998, 8888])

_NUMBER_TYPES = {int, float, bool}
BOUND = r"^\s*[<>≤≥~≈]=?\s*|\+\s*$"

Kind = Literal["number", "boolean", "date", "category", "text", "sparse"]


@dataclass(frozen=True)
class Column:
    """A column that the model uses.

    `format` is the decimal mark of numbers, or an order such as "dmy". `levels` are a category's
    values, commonest first; in other columns, words that training took for missing. `low` and
    `high` are the extremes. `symbols` are the currency and percent signs that came with numbers.
    `typical` is the geometric mean of the absolute values other than 0, and `spread` their standard
    deviation in powers of ten. `missing` is the share of rows that have no value.

    `assumed` is what no cell proved: the role of "," or ".", or the "order" of day and month.
    `zone` says whether times stated theirs. `latest` is the last day for years of two digits. With
    `placeholders`, a number such as -999 is missing if it lies far outside the extremes.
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
    assumed: str = ""
    zone: str = ""
    latest: float = dates.LATEST_DAY
    placeholders: bool = False

    @cached
    def lookup(self) -> Lookup:
        return Lookup(self.levels)

    @property
    def contents(self) -> str:
        """Say what the column holds, as "numbers in kg"."""
        unit = self.unit or " or ".join(self.symbols)
        return f"{self.kind}s in {unit}" if unit else f"{self.kind}s"

    @property
    def marks(self) -> tuple[str, str]:
        """The decimal mark, and the other mark, which separates thousands."""
        return (",", ".") if self.format == "," else (".", ",")

    @property
    def missing_numbers(self) -> Array:
        """The placeholders, with NaN for each that is a number like any other in this column."""
        is_missing = is_placeholder(PLACEHOLDERS, self.low, self.high) & self.placeholders
        return np.where(is_missing, PLACEHOLDERS, nan)

    @property
    def largest_fraction(self) -> float:
        """In a column of percentages, a bare number above this has only lost its sign."""
        return max(1, 2 * self.high, -2 * self.low)

    def numbers(self, cells: Cells) -> Any:
        """Return `value` of each cell: an array for a series, and a sequence for a list."""
        if isinstance(cells, pl.Series):
            return self._of_series(cells)
        if self._takes_numbers_as_they_are and _NUMBER_TYPES.issuperset(map(type, cells)):
            return cells
        order = ""
        if self.kind == "date" and not self.format:
            order = dates.choose_order(dates.unordered_days(cells), self.name)
        return [self.value(cell, order) for cell in cells]

    def value(self, cell: Any, order: str = "") -> float:
        """Return the cell as a float, NaN if missing. `order` serves if training met none."""
        if isinstance(cell, str):
            return self._of_text(cell, order)
        if isinstance(cell, np.datetime64 | np.timedelta64):
            cell = cell.astype(f"{cell.dtype.kind}8[us]").item()
        if isinstance(cell, int | float | np.number | np.bool_ | Decimal):
            return float(cell if self._takes_numbers_as_they_are else self._of_bare(float(cell)))
        if is_null(cell) or not (self.kind == "date" or hasattr(cell, "total_seconds")):
            return nan
        return dates.read_date(cell.to_timestamp() if hasattr(cell, "to_timestamp") else cell)

    @cached
    def _takes_numbers_as_they_are(self) -> bool:
        return self.kind != "date" and "%" not in self.symbols

    def _of_bare(self, numbers: Any) -> Any:
        """Read plain numbers in a column of dates or of percentages."""
        if self.kind == "date":
            # A spreadsheet's serial numbers are dates, if that puts them within 30 years of ours.
            days = numbers - dates.SPREADSHEET_EPOCH
            return np.where((days > self.low - 11_000) & (days < self.high + 11_000), days, nan)
        # From 900 up it is likelier a placeholder than a percentage.
        is_percentage = (abs(numbers) > self.largest_fraction) & (abs(numbers) < 900)
        return np.where(is_percentage, numbers / 100, numbers)

    def _of_text(self, cell: str, order: str = "") -> float:
        if self.kind == "boolean":
            return _truth(cell)
        if self.kind == "date":
            days = dates.read_date(cell, self.format or order, self.latest)
            return float(self._of_bare(plain_number(cell))) if isnan(days) else days
        mark, other = self.marks
        number = self.read_text(cell, mark)
        if self._is_far(number):
            # Among numbers around 2, the cell 1,875 has a decimal comma whatever training had.
            rival = self.read_text(cell, other)
            if abs(rival) > 0 and self._log_distance(rival) + 1 < self._log_distance(number):
                return rival
        return number

    def _is_far(self, numbers: Any) -> Any:
        return (abs(numbers) > 30 * max(self.high, -self.low)) & (self.low < self.high)

    def _log_distance(self, number: float) -> float:
        return abs(log10(abs(number)) - log10(self.typical))

    def read_text(self, cell: str, mark: str) -> float:
        """Return a number in the column's unit, given the decimal mark."""
        if cell.strip() in self.levels:
            return nan
        number, sign = plain_number(cell, mark), ""
        if isnan(number):
            # A bound such as >57 is the nearest thing to the number that is known.
            number, sign = read_number(re.sub(BOUND, "", cell), mark, self.unit), symbol(cell)
        if isnan(number) and self.unit == "days":
            return dates.read_date(cell) if dates.is_duration(cell) else nan
        if isnan(number) and (self.low, self.high) == (0, 1) and not self.levels:
            return _truth(cell)
        if not isfinite(number) or (sign and self.symbols and sign not in self._signs):
            return nan
        if sign == "%":
            return 100 * number if not self.symbols and self.typical > 1 else number
        return number if self._takes_numbers_as_they_are else float(self._of_bare(number))

    @cached
    def _signs(self) -> set[str]:
        return set(map(symbol, self.symbols))

    def _of_series(self, values: pl.Series) -> Array:
        if values.dtype.is_numeric() or values.dtype == pl.Boolean:
            numbers = (values if values.dtype.is_float() else values.cast(pl.Float64)).to_numpy()
            is_plain = self._takes_numbers_as_they_are
            return numbers if is_plain else np.asarray(self._of_bare(numbers.astype(np.float64)))
        text = values if values.dtype.is_temporal() else as_text(values)
        if self.kind == "date" or values.dtype == pl.Duration:
            numbers = dates.read_dates(text, self.format * (self.kind == "date"), self.latest)[0]
            unsure = np.isnan(numbers) & (text.dtype == pl.String)
        else:
            # Polars reads the plain cells, and `_of_text` the others.
            text, mark = as_text(text), self.marks[0]
            numbers = cast_numbers(text, mark)
            if self.kind == "boolean" or "%" in self.symbols:
                numbers[:] = nan
            if self.kind == "number" and np.isnan(numbers).sum() > text.null_count() + 1000:
                sign = self.symbols[0] if self.symbols else self.unit
                amounts = cast_amounts(text, mark, sign)
                numbers = np.where(np.isnan(numbers) & ~self._is_far(amounts), amounts, numbers)
            unsure = np.isnan(numbers)
        if len(rows := np.flatnonzero(unsure & text.is_not_null().to_numpy())):
            numbers = numbers.copy()
            numbers[rows] = map_distinct(text[rows], self._of_text, np.float64)
        return numbers

    def unreadable(self, cells: Cells, numbers: Array) -> Array:
        """Return the rows whose cell gave no number, though it is not a known mark of missing."""

        def is_known(cell: str) -> bool:
            return is_blank(cell) or cell.strip() in self.levels

        rows = np.flatnonzero(np.isnan(numbers))
        if not isinstance(cells, pl.Series):
            known = [is_null(cells[row]) or is_known(str(cells[row])) for row in rows.tolist()]
            return rows[np.logical_not(known)] if len(rows) else rows
        if len(rows) == cells.null_count():
            return rows[:0]
        return rows[np.logical_not(map_distinct(as_text(cells[rows]), is_known, bool))]


def is_placeholder(numbers: Any, low: Any, high: Any) -> Any:
    """Mark each number such as -999 or 9999 that is far outside the range from `low` to `high`."""
    gap = np.maximum(low - numbers, numbers - high)
    is_far = (gap / 6 > high / 2 - low / 2) | ((numbers < 0) & (low >= 0))
    return np.isin(numbers, PLACEHOLDERS) & is_far & (low < high)


def _truth(cell: str) -> float:
    return TRUTHS.get(spelling(cell).casefold(), nan)


@dataclass(frozen=True)
class LeftOut:
    """A column that the model does not use. `predict` copies an identifier to its output."""

    name: str
    reason: str
    identifier: bool = False
