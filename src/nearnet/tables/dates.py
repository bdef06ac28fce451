"""Dates and times as people write them, to days since 1970-01-01."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from math import isnan, nan

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array, Data
from nearnet.tables.frames import as_series, as_text, map_distinct, spread_sample
from nearnet.tables.numerals import read_numbers
from nearnet.tables.phrases import quoted

ORDERS = ("dmy", "mdy")
SPREADSHEET_EPOCH = 25_569  # the serial number of 1970-01-01

_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400

# Python and Polars both use this pattern. A column has few distinct days and clock times.
_PARTS = (
    r"(?i)^\s*(?P<day>.*?)[\sT,]*(?:(?P<clock>[0-2]?\d:[0-5]\d(?::[0-6]\d)?)"
    r"(?P<fraction>\.\d+)?\s*(?P<half>[ap]m)?\s*(?:Z|UTC|GMT)?(?P<zone>[+-]\d\d:?(?:\d\d)?)?)?\s*$"
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |(?<=\d)(st|nd|rd|th)\b")
_SHAPES = [
    (re.compile(shape), layouts)
    for shape, layouts in {
        r"\d{4}([-/.])\d\d?\1\d\d?": ["%Y %m %d"],
        r"\d\d?([-/])\d\d?\1\d{4}": ["{} %Y"],
        r"\d\d?/\d\d?/\d\d|\d\d-\d\d-\d\d": ["{} %y"],
        r"\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d": ["%d %m %Y", "%d %m %y"],
        r"(19|20)\d\d[-/]\d\d": ["%Y %m"],
        r"\d\d?\W+[a-z]{3}\W+\d{2,4}": ["%d %b %Y", "%d %b %y"],
        r"[a-z]{3}\W+(\d\d?\W+)?\d{4}": ["%b %d %Y", "%b %Y"],
    }.items()
]
_MONTH_ENDING = re.compile(r"(?<=\b[a-z]{3})(r?uary|ch|il|e|y|ust|t|t?ember|ober)\b")


@lru_cache(maxsize=4096)
def _read_day(text: str, order: str) -> float:
    text = _MONTH_ENDING.sub("", _WEEKDAY.sub("", text.lower()))
    for shape, layouts in _SHAPES:
        for layout in layouts if shape.fullmatch(text) else ():
            with suppress(ValueError):
                layout = layout.format("%m %d" if order == "mdy" else "%d %m")
                return (datetime.strptime(re.sub(r"\W+", " ", text), layout) - _EPOCH).days
    return nan


def _read_seconds(clock: str) -> float:
    """Read 14:30:05, 2:30pm, or an offset such as -05:00."""
    hours, minutes, seconds = [*map(int, re.findall(r"\d\d?", clock)), 0, 0, 0][:3]
    if clock[-1:] in ("m", "M"):
        hours = hours % 12 + (12 if clock[-2] in "pP" else 0)
    span = timedelta(hours=hours, minutes=minutes, seconds=seconds).total_seconds()
    return -span if clock.startswith("-") else span


def is_date(cell: str) -> bool:
    """Say whether the cell is a date, a time of day, or both."""
    parts = re.match(_PARTS, cell) if len(cell) < 60 else None
    if parts is None or not parts["day"]:
        return bool(parts and parts["clock"])
    return not all(isnan(_read_day(parts["day"], order)) for order in ORDERS)


def read_dates(values: pl.Series, order: str = "") -> tuple[Array, str]:
    """Return days since 1970 in UTC, NaN where there is no date, and the order of day and month.

    The cells decide the order where they can, and `order` where they cannot. It comes back empty
    if it makes no difference.
    """
    if values.dtype.is_temporal():
        return _typed_days(values), order
    parts = as_text(values).str.extract_groups(_PARTS).struct.unnest()
    order = _choose_order(parts["day"].drop_nulls().unique().sort(), order, values.name)
    days = map_distinct(parts["day"], lambda day: _read_day(day, order), np.float64)
    if parts["clock"].null_count() < len(parts):
        days[((parts["day"] == "") & parts["clock"].is_not_null()).fill_null(False).to_numpy()] = 0
        seconds = map_distinct(parts["clock"] + parts["half"].fill_null(""), _read_seconds, float)
        seconds -= map_distinct(parts["zone"], _read_seconds, float)
        seconds += parts["fraction"].cast(pl.Float64, strict=False).fill_null(0).to_numpy()
        days = (days * _DAY + seconds) / _DAY
    return days, order


def _typed_days(values: pl.Series) -> Array:
    if values.dtype == pl.Time:
        return values.to_physical().to_numpy() / 1e9 / _DAY
    if values.dtype == pl.Duration:
        return values.dt.total_microseconds().to_numpy() / 1e6 / _DAY
    return values.dt.epoch("us").to_numpy() / 1e6 / _DAY


def _choose_order(days: Iterable[str], fallback: str, name: str) -> str:
    proofs: dict[str, str] = {}
    doubtful = ""
    for day in days:
        day_first, month_first = (_read_day(day, order) for order in ORDERS)
        if isnan(day_first) != isnan(month_first):
            proofs.setdefault("mdy" if isnan(day_first) else "dmy", day)
        elif not isnan(day_first) and day_first != month_first:
            doubtful = doubtful or day
    if len(proofs) == 1:
        return next(iter(proofs))
    if proofs and not fallback:
        raise NearnetError(
            f"column {quoted(name)} mixes dates with the day first, {quoted(proofs['dmy'])}, and "
            f"with the month first, {quoted(proofs['mdy'])}; correct them, or give --date-order"
        )
    if doubtful and not fallback:
        raise NearnetError(
            f"in column {quoted(name)}, the date {quoted(doubtful)} could have the day or the "
            "month first; give --date-order dmy or --date-order mdy"
        )
    return fallback


def as_days(values: Data, order: str | None = None) -> Array:
    """Return a column of dates or plain numbers as float64 values that sort by time."""
    column = as_series(values)
    if column.dtype.is_numeric():
        return column.cast(pl.Float64).to_numpy()
    if column.dtype.is_temporal() or any(map(is_date, spread_sample(as_text(column)))):
        return read_dates(column, order or "")[0]
    return read_numbers(as_text(column))
