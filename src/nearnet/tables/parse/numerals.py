"""Numbers as people write them: 1,234.50, 1.234,50, (12), $5, 12%, 70 kg."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from math import isnan, nan

import numpy as np
import polars as pl

from nearnet.base.types import Array
from nearnet.tables.frames import even_sample, map_distinct
from nearnet.tables.parse.spelling import is_missing, tidy

# Whole numbers with a leading zero, or too long for a float, are codes and not amounts.
CODE = r"^\s*(0[0-9]+|-?[0-9]{16,})\s*$"

# One point or comma before three digits may be a decimal mark, or may separate thousands.
DOUBTFUL = r"^[^\d.,]*[1-9]\d{0,2}[.,]\d{3}(?:[^\d.,eE][^\d.,]*[23]?)?$"
# In a file separated by semicolons, the reader pads 5,126 to 5,1260, which reads one way.
PADDED = r"^-?[1-9]\d{0,2},\d{3}0(?:\D|$)"

_CURRENCY = (
    r"(?:[A-Z]{0,2}[$£¥฿\u20a0-\u20c0]|Rs\.?|Rp\.?|kr\.?|zł|Kč"
    r"|USD|EUR|GBP|CHF|CAD|AUD|NZD|INR|JPY|CNY|SEK|NOK|DKK|PLN|BRL|MXN|ZAR|SGD|HKD|AED)"
)
_SYMBOL = re.compile(rf"%|{_CURRENCY}")
_SIGNS = {"EUR": "€", "GBP": "£", "JPY": "¥", "CNY": "¥", "INR": "₹", "PLN": "zł"}
_SIGNS |= {"Rs": "₹", "SEK": "kr", "NOK": "kr", "DKK": "kr"}
# Units that convert into one another, with their sizes.
_UNITS: tuple[dict[str, float], ...] = (
    {"mg": 1e-3, "g": 1, "kg": 1e3, "oz": 28.349523125, "lb": 453.59237, "lbs": 453.59237},
    {"mm": 1, "cm": 10, "m": 1e3, "km": 1e6, "in": 25.4, "ft": 304.8, "mi": 1_609_344},
    {"ms": 1e-3, "s": 1, "sec": 1, "min": 60, "mins": 60, "h": 3600, "hr": 3600, "hrs": 3600}
    | {"hour": 3600, "hours": 3600, "day": 86_400, "days": 86_400, "minutes": 60, "seconds": 1},
    {"month": 1, "months": 1, "year": 12, "years": 12},
    {"ml": 1, "cl": 10, "dl": 100, "l": 1000},
    {"kb": 1, "mb": 1e3, "gb": 1e6, "tb": 1e9},
)
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_MULTIPLIERS = {"k": 1e3, "m": 1e6, "mn": 1e6, "million": 1e6, "b": 1e9, "bn": 1e9, "billion": 1e9}
_FORMATTED = re.compile(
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


def _split_number(cell: str) -> tuple[float, str, str] | None:
    """Split a cell into its sign (times 1,000 in $5k), its digits and marks, and its unit."""
    cell = tidy(cell).replace("\u2212", "-").replace("\u2013", "-")
    cell = cell.removeprefix("'")  # which spreadsheets put before text
    if cell.startswith("(") and cell.endswith(")"):
        cell = "-" + cell[1:-1]
    parts = _FORMATTED.fullmatch(cell)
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
    if parts := _split_number(cell):
        sign, digits, own_unit = parts
        for decimal in (mark, _OTHER_MARK[mark]):
            if _DIGITS[decimal].fullmatch(digits):
                value = sign * float(digits.replace(_OTHER_MARK[decimal], "").replace(",", "."))
                return value / 100 if own_unit == "%" else _converted(value, own_unit.lower(), unit)
    return nan


def _converted(value: float, unit: str, wanted: str) -> float:
    if unit in ("", wanted):
        return value
    sizes = next((sizes for sizes in _UNITS if unit in sizes and wanted in sizes), None)
    return value * sizes[unit] / sizes[wanted] if sizes else nan


def plain_number(cell: str, mark: str = ".") -> float:
    """Return the number in a cell that holds nothing else, and no separator of thousands."""
    cell = cell if mark == "." else cell.replace(".", "!").replace(",", ".")
    return float(cell) if _PLAIN.fullmatch(cell) else nan


def cast_numbers(text: pl.Series, mark: str = ".") -> Array:
    """Return `plain_number` of each cell, at Polars' speed."""
    plain = text if mark == "." else text.str.replace_many([",", "."], [".", "!"])
    values = plain.cast(pl.Float64, strict=False).to_numpy(writable=True)
    values[np.isinf(values)] = nan
    return values


def cast_amounts(text: pl.Series, mark: str, sign: str) -> Array:
    """Read the commonest formatted numbers, such as $1,234.50, 12% or 5 kg, at Polars' speed."""
    digits = rf"([1-9][0-9]{{0,2}}([{_OTHER_MARK[mark]}][0-9]{{3}})+|[0-9]+)([{mark}][0-9]+)?"
    escaped = re.escape(sign)
    before = f"({escaped})? ?" if re.fullmatch(_CURRENCY, sign) else ""
    pattern = f"^-?{before}{digits}( ?{escaped}){'' if sign == '%' else '?'}$"
    bare = text.str.replace_many(dict.fromkeys([_OTHER_MARK[mark], " ", sign or " "], ""))
    values = cast_numbers(bare, mark) / (100 if sign == "%" else 1)
    return np.where(text.str.contains(pattern).fill_null(False).to_numpy(), values, nan)


def read_numbers(text: pl.Series, mark: str = ".", unit: str = "") -> Array:
    """Return `read_number` of each cell."""
    values = cast_numbers(text, mark)
    if len(rest := np.flatnonzero(np.isnan(values))) > text.null_count():
        values[rest] = map_distinct(text[rest], lambda cell: read_number(cell, mark, unit), float)
    return values


def proven_mark(cells: Iterable[str]) -> str:
    """Return the decimal mark that most of these cells prove, or "" if none does.

    >>> proven_mark(["1,234", "1,5"]), proven_mark(["1,234", "15"])
    (',', '')
    """
    votes: Counter[str] = Counter()
    for parts in filter(None, map(_split_number, cells)):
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
    cells = text.to_list() if len(text) <= size else even_sample(text, 20 * size)
    return [cell for cell in cells if cell and re.search(r"[.,]\d", cell)][:size]


def groups_by_point(cells: Sequence[str]) -> bool:
    """Say whether cells such as 12.500 stand beside 987, which no decimal format would write."""
    pointed = [cell for cell in cells if "." in cell]
    has_short = any(re.fullmatch(r"-?[1-9]\d{0,2}", cell) for cell in cells)
    has_zero = any(cell.endswith("0") for cell in pointed)
    return has_short and has_zero and all(map(is_doubtful, pointed))


def shared_unit(cells: Sequence[str]) -> str:
    """Return the commonest unit, if nearly all these numbers have one that converts to it."""
    units = units_of(cells)
    unit = max(sorted(set(units) - {""}), key=units.count, default="")
    fitting = sum(bool(one) and not isnan(_converted(1, one, unit)) for one in units)
    # Bare numbers may stand beside kg, but in 900 and 12k, k is no unit.
    counted = list(filter(None, units)) if is_unit(unit) else units
    return unit if fitting > max(1, 0.9 * len(counted)) else ""


def is_unit(word: str) -> bool:
    """Say whether the word is beyond doubt a unit of measure."""
    is_known = any(word in sizes for sizes in _UNITS) and word not in _MULTIPLIERS
    return is_known or "°" in word or "/" in word


def units_of(cells: Iterable[str]) -> list[str]:
    return [parts[2].lower() for parts in map(_split_number, cells) if parts and parts[2] != "%"]


def symbol(cell: str) -> str:
    """Return the cell's currency or percent sign in one spelling, or "" if it has none.

    >>> symbol("US$5"), symbol("5 USD"), symbol("5%"), symbol("5")
    ('$', '$', '%', '')
    """
    found = _SYMBOL.search(cell)
    sign = found[0].rstrip(".") if found else ""
    return "$" if re.fullmatch(r".*\$|...?D", sign) and sign != "AED" else _SIGNS.get(sign, sign)
