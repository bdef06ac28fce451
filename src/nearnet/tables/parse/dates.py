"""Dates and times as people write them, to days since 1970-01-01."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from math import isnan, nan

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.tables.frames import as_text, map_distinct
from nearnet.tables.phrases import quoted

ORDERS = ("dmy", "mdy", "ymd")
SPREADSHEET_EPOCH = 25_569  # the serial number of 1970-01-01

_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400
_LAST_SHORT_YEAR = 2039  # 55 is more often a year of birth than a year to come

# Python and Polars both use this pattern. A column has few distinct days and clock times.
_PARTS = (
    r"(?i)^\s*(?P<day>.*?)(?:(?:^|[\sT,]+|\sat\s)(?P<clock>\d{1,3}:[0-5]\d(?::[0-6]\d)?)"
    r"(?:[.,](?P<fraction>\d+))?\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?:Z|UTC|GMT)?"
    r"(?P<zone>[+-]\d\d?:?(?:\d\d)?)?)?\s*$"
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |(?<=\d)(st|nd|rd|th)\b")
_SHAPES = [
    (re.compile(shape), layouts)
    for shape, layouts in {
        r"\d{4}([-/.])\d\d?\1\d\d?": ["%Y %m %d"],
        r"\d{4}年\d\d?月\d\d?日": ["%Y %m %d"],
        r"\d\d?([-/]|\. ?)\d\d?\1\d{4}": ["{long}"],
        r"\d\d?([-/])\d\d?\1\d\d|\d\d\.\d\d\.\d\d": ["{short}"],
        r"(19|20)\d\d[-/]\d\d": ["%Y %m"],
        r"\d\d?[-/](19|20)\d\d": ["%m %Y"],
        r"\d\d?\W*[a-z]{3}\W*\d{2,4}": ["%d %b %Y", "%d %b %y"],
        r"\d{4}\W[a-z]{3}\W\d\d?": ["%Y %b %d"],
        r"[a-z]{3}\W+(\d\d?\W+)?\d{4}": ["%b %d %Y", "%b %Y"],
        r"[a-z]{3}(\W+\d\d?\W+|-)\d\d": ["%b %d %y", "%b %y"],
    }.items()
]
_LAYOUTS = {
    "dmy": {"long": "%d %m %Y", "short": "%d %m %y"},
    "mdy": {"long": "%m %d %Y", "short": "%m %d %y"},
    "ymd": {"long": "", "short": "%y %m %d"},
}
_MONTH_ENDING = re.compile(r"(?<=\b[a-z]{3})(r?uary|ch|il|e|y|ust|t|t?ember|ober)\b")


@lru_cache(maxsize=2**16)
def _read_day(text: str, order: str) -> float:
    text = _MONTH_ENDING.sub("", _WEEKDAY.sub("", text.lower()))
    for shape, layouts in _SHAPES:
        for layout in layouts if shape.fullmatch(text) else ():
            layout = layout.format_map(_LAYOUTS[order or "dmy"])
            with suppress(ValueError):
                day = datetime.strptime(" ".join(re.findall(r"\d+|[a-z]+", text)), layout)
                if "%y" in layout and day.year > _LAST_SHORT_YEAR:
                    day = day.replace(year=day.year - 100)
                return (day - _EPOCH).days
    return nan


def _read_seconds(clock: str) -> float:
    """Read 14:30:05, 2:30p, or an offset such as -05:00."""
    hours, minutes, seconds = [*map(int, re.findall(r"^\d+|\d\d?", clock)), 0, 0, 0][:3]
    if clock[-1:].isalpha():
        hours = hours % 12 + (12 if clock[-1] in "pP" else 0)
    span = timedelta(hours=hours, minutes=minutes, seconds=seconds).total_seconds()
    return -span if clock.startswith("-") else span


def is_date(cell: str) -> bool:
    """Say whether the cell is a date, a time of day, or both."""
    parts = re.match(_PARTS, cell) if len(cell) < 60 else None
    if parts is None or not parts["day"]:
        return bool(parts and parts["clock"])
    return not all(isnan(_read_day(parts["day"], order)) for order in ORDERS[:2])


def read_dates(values: pl.Series, order: str = "") -> tuple[Array, str]:
    """Return days since 1970 in UTC, NaN where there is no date, and the order of day and month.

    The cells decide the order where they can, and `order` where they cannot. It comes back empty
    if it makes no difference.
    """
    if values.dtype.is_temporal():
        return _typed_days(values), order
    text = as_text(values)
    if (stamps := _iso_stamps(text)) is not None:
        return _typed_days(stamps), order
    if text.str.contains(":", literal=True).any():
        parts = text.str.extract_groups(_PARTS).struct.unnest()
    else:
        parts = pl.DataFrame({"day": text.str.strip_chars(), "clock": None})
    order = _choose_order(parts["day"].drop_nulls().unique().sort().to_list(), order, values.name)
    days = map_distinct(parts["day"], lambda day: _read_day(day, order), np.float64)
    if parts["clock"].null_count() < len(parts):
        days[((parts["day"] == "") & parts["clock"].is_not_null()).fill_null(False).to_numpy()] = 0
        seconds = map_distinct(parts["clock"] + parts["half"].fill_null(""), _read_seconds, float)
        seconds -= map_distinct(parts["zone"], _read_seconds, float)
        seconds += ("0." + parts["fraction"]).cast(pl.Float64, strict=False).fill_null(0).to_numpy()
        days = (days * _DAY + seconds) / _DAY
    return days, order


def _iso_stamps(text: pl.Series) -> pl.Series | None:
    """Read a column that a program wrote, several times faster than `_PARTS` can."""
    if not text.str.contains(r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.0+)?Z?$").all():
        return None
    plain = text.str.slice(0, 19).str.replace("T", " ", literal=True)
    stamps = plain.str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False, cache=False)
    return stamps if stamps.null_count() == text.null_count() else None


def _typed_days(values: pl.Series) -> Array:
    if values.dtype == pl.Time:
        microseconds = values.to_physical() // 1000
    elif values.dtype == pl.Duration:
        microseconds = values.dt.total_microseconds()
    else:
        microseconds = values.dt.epoch("us")
    days: Array = microseconds.to_numpy() / 1e6 / _DAY
    return days


def _choose_order(days: list[str], fallback: str, name: str) -> str:
    day_first, month_first, year_first = (
        np.array([_read_day(day, order) for day in days], float) for order in ORDERS
    )
    year_fits = (np.isnan(year_first) <= np.isnan(day_first) & np.isnan(month_first)).all()
    if fallback == "ymd" and year_fits:
        return fallback
    fallback = "" if fallback == "ymd" else fallback
    # 24-01-31 reads as 24 January 2031, but a month of such dates would then span 30 years.
    rivals = [one for one in (day_first, month_first) if not np.isnan(one).all()]
    if (
        year_fits
        and rivals
        and not fallback
        and all(3 * _span(year_first) < _span(one) for one in rivals)
    ):
        raise NearnetError(
            f"in column {quoted(name)}, dates such as {quoted(days[0])} may have the year first; "
            'give `date_order="ymd"`, or else dmy or mdy'
        )
    proofs = {
        order: days[proving.argmax()]
        for order, own, other in (("dmy", day_first, month_first), ("mdy", month_first, day_first))
        if (proving := np.isnan(other) & ~np.isnan(own)).any()
    }
    if len(proofs) == 1:
        return next(iter(proofs))
    if fallback:
        return fallback
    if proofs:
        raise NearnetError(
            f"column {quoted(name)} mixes dates with the day first, {quoted(proofs['dmy'])}, and "
            f"with the month first, {quoted(proofs['mdy'])}; correct them, or give `date_order=`"
        )
    doubtful = [days[place] for place in np.flatnonzero(abs(day_first - month_first) > 0)]
    # Those who write dates with points put the day first.
    if unclear := [day for day in doubtful if "." not in day]:
        raise NearnetError(
            f"in column {quoted(name)}, the date {quoted(unclear[0])} could have the day or the "
            'month first; give `date_order="dmy"` or `date_order="mdy"`'
        )
    return "dmy" if doubtful else ""


def _span(days: Array) -> float:
    return float(np.nanmax(days) - np.nanmin(days))
