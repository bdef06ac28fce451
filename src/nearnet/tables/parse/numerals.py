"""Numbers as people write them: 1,234.50, 1.234,50, (12), $5, 12%, 70 kg."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from math import nan

import numpy as np
import polars as pl

from nearnet.base.types import Array
from nearnet.tables.frames import map_distinct, spread_sample
from nearnet.tables.parse.spelling import is_missing, tidy

# Whole numbers with a leading zero, or too long for a float, are codes and not amounts.
CODE = r"^\s*(0[0-9]+|-?[0-9]{16,})\s*$"

_CURRENCY = (
    r"(?:[A-Z]{0,2}[$£¥฿\u20a0-\u20c0]|Rs\.?|Rp\.?|kr\.?|zł|Kč"
    r"|USD|EUR|GBP|CHF|CAD|AUD|NZD|INR|JPY|CNY|SEK|NOK|DKK|PLN|BRL|MXN|ZAR|SGD|HKD|AED)"
)
_SYMBOL = re.compile(rf"%|{_CURRENCY}")
_MULTIPLIERS = {"k": 1e3, "m": 1e6, "mn": 1e6, "million": 1e6, "b": 1e9, "bn": 1e9, "billion": 1e9}
_DRESSED = re.compile(
    rf"(?P<sign>[+-]?) ?(?:{_CURRENCY} ?)?(?P<inner_sign>[-(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,]|[ '\u2019](?=\d{3}(?!\d)))*(?:[eE][+-]?\d+)?)"
    rf"(?P<late_sign>[-)]?) ?(?:{_CURRENCY}|(?P<unit>%|(?:°|[^\W\d_])(?:[^\W\d_]|/){{0,9}}[23]?))?"
)
_DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?([eE][+-]?\d+)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][+-]?\d+)?"),
}
_OTHER_MARK = {".": ",", ",": "."}
_NO_NUMBER = re.compile(r"[-\u2013\u2014.*]+|na|n\.a\.?|nan|none|nil|missing|unknown")


def is_blank(cell: str) -> bool:
    """Say whether the cell stands for no value, in a column of numbers or dates."""
    return is_missing(cell) or _NO_NUMBER.fullmatch(tidy(cell).lower()) is not None


def _undress(cell: str) -> tuple[float, str, str] | None:
    """Split a cell into its sign (times 1,000 in $5k), its digits and marks, and its unit."""
    cell = tidy(cell).replace("\u2212", "-").replace("\u2013", "-")
    cell = cell.removeprefix("'")  # which spreadsheets put before text
    if cell.startswith("(") and cell.endswith(")"):
        cell = "-" + cell[1:-1]
    parts = _DRESSED.fullmatch(cell)
    if parts is None:
        return None
    signs = parts["sign"] + parts["inner_sign"] + parts["late_sign"]
    if signs not in ("", "+", "-", "()"):
        return None
    digits = re.sub("[ '\u2019]", "", parts["digits"])
    sign, unit = 1 if signs in ("", "+") else -1, parts["unit"] or ""
    # Without a currency, K may be kelvins and m metres.
    if unit.lower() in _MULTIPLIERS and _SYMBOL.search(cell):
        return sign * _MULTIPLIERS[unit.lower()], digits, ""
    return sign, digits, unit


def read_number(cell: str, mark: str = ".", unit: str = "") -> float:
    """Return the cell's value, or NaN. The decimal `mark` settles a cell that reads both ways.

    >>> read_number("$1,234"), read_number("1,234", ","), read_number("(1,5)"), read_number("5%")
    (1234.0, 1.234, -1.5, 0.05)
    """
    if parts := _undress(cell):
        sign, digits, own_unit = parts
        for decimal in (mark, _OTHER_MARK[mark]):
            if own_unit.lower() in ("", "%", unit) and _DIGITS[decimal].fullmatch(digits):
                value = float(digits.replace(_OTHER_MARK[decimal], "").replace(",", "."))
                return sign * value / (100 if own_unit == "%" else 1)
    return nan


def read_numbers(text: pl.Series, mark: str = ".", unit: str = "") -> Array:
    """Return `read_number` of each cell. Polars reads the plain ones."""
    plain = text if mark == "." else text.str.replace_many([",", "."], [".", "!"])
    parsed = plain.cast(pl.Float64, strict=False)
    values = parsed.to_numpy(writable=True)
    if parsed.null_count() > text.null_count():
        rest = parsed.is_null().arg_true()
        values[rest.to_numpy()] = map_distinct(
            text.gather(rest), lambda cell: read_number(cell, mark, unit), np.float64
        )
    values[np.isinf(values)] = nan
    return values


def proven_mark(cells: Iterable[str]) -> str:
    """Return the decimal mark that most of these cells prove, or "" if none does.

    >>> proven_mark(["1,234", "1,5"]), proven_mark(["1,234", "15"])
    (',', '')
    """
    votes: Counter[str] = Counter()
    for parts in filter(None, map(_undress, cells)):
        fitting = [mark for mark, digits in _DIGITS.items() if digits.fullmatch(parts[1])]
        if len(fitting) == 1:
            votes[fitting[0]] += 1
    return max(sorted(votes), key=votes.__getitem__, default="")


def is_doubtful(cell: str) -> bool:
    """Say whether the number depends on the decimal mark, as 1,234 does."""
    return abs(read_number(cell, ".") - read_number(cell, ",")) > 0


def table_mark(columns: Iterable[pl.Series]) -> str:
    """Return the decimal mark that a table's text proves, or "" if it proves none."""
    texts = [column for column in columns if column.dtype == pl.String][:50]
    return proven_mark(cell for text in texts for cell in marked_cells(text, 10))


def marked_cells(text: pl.Series, size: int = 50) -> list[str]:
    """Return a sample of the cells that have a point or a comma before a digit."""
    cells = text.to_list() if len(text) <= size else spread_sample(text, 20 * size)
    return [cell for cell in cells if cell and re.search(r"[.,]\d", cell)][:size]


def groups_by_point(cells: Sequence[str]) -> bool:
    """Say whether cells such as 12.500 stand beside 987, which no decimal format would write."""
    pointed = [cell for cell in cells if "." in cell]
    has_short = any(re.fullmatch(r"-?[1-9]\d{0,2}", cell) for cell in cells)
    has_zero = any(cell.endswith("0") for cell in pointed)
    return has_short and has_zero and all(map(is_doubtful, pointed))


def shared_unit(cells: Sequence[str]) -> str:
    """Return the unit that follows nearly all of these numbers. In 900 and 12k, k is no unit."""
    units = [parts[2].lower() for parts in map(_undress, cells) if parts and parts[2] != "%"]
    unit = max(set(units), key=units.count, default="")
    return unit if units.count(unit) > max(1, 0.9 * len(units)) else ""


def symbols(cells: Iterable[str]) -> dict[str, str]:
    """Map each currency or percent sign among these numbers, or "" for none, to an example.

    >>> symbols(["$5", "$7", "0", "8", "n/a"])
    {'$': '$7', '': '8'}
    """
    found = ((_SYMBOL.search(cell), cell) for cell in cells if abs(read_number(cell)) > 0)
    return {symbol[0] if symbol else "": cell for symbol, cell in found}
