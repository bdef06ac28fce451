"""Deciding what each training column is: number, boolean, date, category, or nothing of use."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import replace
from math import isnan
from statistics import fmean

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetWarning, notice
from nearnet.base.types import Array
from nearnet.tables.frames import as_text, spread_sample
from nearnet.tables.parse.dates import is_date, read_dates
from nearnet.tables.parse.numerals import (
    CODE,
    groups_by_point,
    is_blank,
    is_doubtful,
    marked_cells,
    proven_mark,
    read_number,
    shared_unit,
    symbols,
)
from nearnet.tables.parse.spelling import MISSING, find_levels, mention_lookalikes, tidy
from nearnet.tables.phrases import counted, listed, quoted
from nearnet.tables.schema.columns import Column, LeftOut

FEW_LEVELS = 20

_READINGS = {
    ",": "a decimal comma (`decimal=` overrides)",
    "dmy": "the day before the month",
    "mdy": "the month before the day",
    "ymd": "the year first",
}
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*)|.*[a-z0-9](Id|ID)")
_SERIAL_NAME = re.compile(
    r"(?i)(.*[\W_])?(no\.?|nr\.?|number|key|code|phone|#)|index|row|unnamed: 0|__index.*"
    r"|.{3,}(?<!pa|ac|qu|lu|ip|ol|al|um|gr|br|ro|\Wa|\Wb|_a|_b)id"  # not paid, acid or bid
)


def is_id_name(name: str) -> bool:
    return _ID_NAME.fullmatch(name) is not None


def decide_column(
    values: pl.Series, *, keep: bool, categorical: bool, mark: str, date_order: str
) -> Column | LeftOut:
    """Decide one column. `mark` is the decimal mark that the rest of the table uses, if any."""
    name, dtype = values.name, values.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        return LeftOut(name, "holds lists or other objects")
    if categorical or dtype in (pl.Categorical, pl.Enum):
        text = as_text(values.fill_nan(None) if dtype.is_float() else values)
        return _decide_category(text, keep or categorical, literal=categorical)
    if dtype == pl.Boolean:
        column = Column(name, "boolean")
    elif dtype.is_numeric() or dtype == pl.Duration:
        column = Column(name, "number", mark)
    elif dtype.is_temporal():
        column = Column(name, "date", date_order)
    elif guess := guess_format(as_text(values), mark):
        column = guess
    else:
        return _decide_category(as_text(values), keep)
    if column.kind == "date":
        numbers, order = read_dates(values, date_order)
        column = replace(column, format=order)
    else:
        numbers = column.numbers(values)
    if len(odd := column.unreadable(values, numbers)):
        words = values.gather(odd).str.strip_chars().unique(maintain_order=True).to_list()
        if not _are_stray_words(words, len(odd), numbers):
            decided = _decide_category(values, keep)
            if isinstance(decided, Column):
                notice(f"{quoted(name)} is taken as categories, since it holds {listed(words, 3)}")
            return decided
        column = replace(column, levels=tuple(sorted(words)[:FEW_LEVELS]))
    if column.kind == "number" and not keep and (other := _as_identifier(values, numbers)):
        return other
    if len(odd):
        warnings.warn(unreadable_message(column, len(odd), words), NearnetWarning, stacklevel=2)
    if column.kind == "number" and dtype == pl.String:
        column = replace(column, symbols=_find_symbols(values))
    if column.kind == "number":
        _mention_placeholder(name, numbers)
    if infinite := int(np.isinf(numbers).sum()):
        notice(f"{quoted(name)} is infinite in {counted(infinite, 'row')}, which counts as missing")
    return summarise(column, numbers, keep)


def _mention_placeholder(name: str, numbers: Array) -> None:
    lowest = np.fmin.reduce(numbers)
    if lowest in (-99, -999, -9999) and (numbers < 0).sum() == (numbers == lowest).sum():
        notice(
            f"{quoted(name)} holds {lowest:.0f} and no other negative number; if that means "
            f"missing, give `missing=[{lowest:.0f}]`"
        )


def _find_symbols(text: pl.Series) -> tuple[str, ...]:
    found = symbols(spread_sample(text))
    # A bare 0.12 may stand beside 12%, and a bare 5 beside $5.
    if "%" not in found or abs(read_number(found.get("", "0"))) <= 1:
        found.pop("", None)
    if len(found) > 1:
        warnings.warn(
            f"column {quoted(text.name)} mixes {listed(found.values(), 3)}; nothing is converted, "
            "except that % means hundredths",
            NearnetWarning,
            stacklevel=2,
        )
    return tuple(sorted(filter(None, found)))


def unreadable_message(column: Column, count: int, words: list[str]) -> str:
    return (
        f"column {quoted(column.name)} holds {column.kind}s, but {counted(count, 'cell')} cannot "
        f"be read as such and {'counts' if count == 1 else 'count'} as missing: {listed(words, 3)}"
    )


def mention_formats(columns: Iterable[Column], frame: pl.DataFrame) -> None:
    """Say how numbers and dates were read, where there was a choice."""
    assumed: dict[str, list[str]] = {}
    for column in columns:
        values = frame[column.name]
        if values.dtype != pl.String:
            continue
        if column.kind == "category":
            if all(map(str.isdecimal, column.levels)) and values.str.contains(CODE).any():
                assumed.setdefault("leading zeros, as categories", []).append(column.name)
            continue
        reading = _READINGS.get(column.format)
        if not column.format and (cell := next(filter(is_doubtful, marked_cells(values)), None)):
            reading = "a decimal point" + (" and thousands commas" if "," in cell else "")
            reading += " (`decimal=` overrides)"
        if column.unit or "%" in symbols(values.head(100).drop_nulls()):
            assumed.setdefault(f"the unit {column.unit or '%, as hundredths'}", []).append(
                column.name
            )
        if reading:
            assumed.setdefault(reading, []).append(column.name)
    for reading, names in assumed.items():
        notice(f"reading {listed(names, 3)} with {reading}")


def guess_format(text: pl.Series, mark: str) -> Column | None:
    """Say what a sample of the text looks like, or None if it is categories or codes."""
    sample = spread_sample(text)
    cells = [cell for cell in dict.fromkeys(sample) if not is_blank(cell)]
    if not cells:
        cells = [cell for cell in text.drop_nulls().unique().sort().head(300) if not is_blank(cell)]
    if not cells:
        return None
    if {tidy(cell).lower() for cell in cells} <= {"true", "false"}:
        return Column(text.name, "boolean")
    if 2 * sum(map(is_date, cells[:40])) > len(cells[:40]):
        return Column(text.name, "date")
    unit = shared_unit(cells[:100])
    if 2 * sum(not isnan(read_number(cell, unit=unit)) for cell in cells[:40]) < len(cells[:40]):
        return None
    marked = marked_cells(text)
    if not marked and _are_codes(text):
        return None
    mark = proven_mark(marked) or mark
    return Column(
        text.name, "number", mark or ("," if marked and groups_by_point(cells) else ""), unit
    )


def _are_codes(text: pl.Series) -> bool:
    """Tell postcodes and account numbers from amounts of which a few were typed as 07."""
    coded = text.filter(text.str.contains(CODE))
    if len(coded) == 0:
        return False
    is_slip = (coded.str.len_bytes() == 2).all() and 20 * len(coded) < text.count()
    return not (is_slip and text.n_unique() > FEW_LEVELS)


def _are_stray_words(words: list[str], count: int, numbers: Array) -> bool:
    """Tell slips among numbers ("ca. 12", "refused") from a scale such as 0, 1, 2, 3+."""
    present = numbers[~np.isnan(numbers)]
    distinct = len(np.unique(present))
    if distinct <= min(FEW_LEVELS, len(present) / 2):
        return count <= len(numbers) / 100
    return count <= len(numbers) / 4 or len(words) <= min(FEW_LEVELS, distinct / 5)


def _as_identifier(values: pl.Series, numbers: Array) -> Column | LeftOut | None:
    """Return what a column of whole numbers is, if it is not an amount."""
    if (numbers[:50] > np.floor(numbers[:50])).any():
        return None
    whole = numbers[np.isfinite(numbers)].astype(np.float64)
    if len(whole) < 2 or (whole > np.floor(whole)).any():
        return None
    name, rows, span = values.name, len(whole), float(np.ptp(whole)) + 1
    named = is_id_name(name)
    if span < 0.9 * rows and not named:
        return None
    distinct = values.drop_nulls().n_unique()
    # Amounts that lay this densely would have repeated by chance, ten times or more.
    too_even = distinct == rows and rows**2 > 20 * span
    in_order = rows >= 10 and span == rows and (np.diff(whole) == 1).all()
    if named and distinct > min(0.9 * rows, max(FEW_LEVELS, rows / 10)):
        return LeftOut(name, "an identifier", identifier=True)
    if in_order or (too_even and span < 2 * rows):
        return LeftOut(name, "counts the rows", identifier=True)
    same_width = whole.min() >= 1000 and len(f"{whole.min():.0f}") == len(f"{whole.max():.0f}")
    serial = _SERIAL_NAME.fullmatch(name) and (same_width or (rows >= 50 and distinct == rows))
    hashed = values.dtype.is_integer() and np.abs(whole).max() >= 1e15
    if too_even or (distinct > 0.9 * rows and (serial or hashed)):
        return LeftOut(name, "an identifier", identifier=True)
    return _decide_category(as_text(values), keep=False) if named else None


def _decide_category(text: pl.Series, keep: bool, literal: bool = False) -> Column | LeftOut:
    name, rows = text.name, len(text)
    # Spelling every level of a million names would be slow, and they are left out anyway.
    if not keep and rows > 10_000 and text.n_unique() > 0.7 * rows:
        return _as_unique_text(text)
    column = Column(name, "category", levels=find_levels(text, literal))
    distinct, present = len(column.levels), int((column.lookup.codes(text) != MISSING).sum())
    if distinct == 0:
        return LeftOut(name, "empty")
    if not keep:
        if present == 1 and rows >= FEW_LEVELS:
            return LeftOut(name, "empty but for one row")
        if distinct == 1 and present == rows:
            return LeftOut(name, "the same in every row")
        nearly_unique = distinct > FEW_LEVELS and distinct > min(0.7 * rows, 0.95 * present)
        named = is_id_name(name) and distinct > max(FEW_LEVELS, rows / 10)
        if nearly_unique or named or distinct == rows >= 8:
            return _as_unique_text(text)
    if distinct <= 100:
        mention_lookalikes(column.levels, quoted(name))
    return replace(column, missing=1 - present / rows)


def _as_unique_text(text: pl.Series) -> LeftOut:
    cells = [cell for cell in spread_sample(text) if cell] or [""]
    if fmean(len(cell.split()) for cell in cells) > 5 or fmean(map(len, cells)) > 130:
        return LeftOut(text.name, "free text")
    return LeftOut(text.name, "an identifier", identifier=True)


def summarise(column: Column, numbers: Array, keep: bool) -> Column | LeftOut:
    """Record the range and the missing rate, against which later files are checked."""
    finite = np.isfinite(numbers)
    present = numbers if finite.all() else numbers[finite]
    if len(present) == 0:
        return LeftOut(column.name, "empty")
    low, high = float(present.min()), float(present.max())
    if low == high and len(present) == len(numbers) and not keep:
        return LeftOut(column.name, "the same in every row")
    sample = present[:: max(1, len(present) // 2000)].astype(np.float64)
    powers = np.log10(np.abs(sample[sample != 0])) if sample.any() else np.zeros(1)
    return replace(
        column,
        low=low,
        high=high,
        typical=float(10 ** min(powers.mean(), 308)),
        spread=float(powers.std()),
        missing=1 - len(present) / len(numbers),
    )
