"""Dates and times as people write them, to days since 1970-01-01."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from math import isnan, nan

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.tables.cells import Cells
from nearnet.tables.frames import as_text, map_distinct
from nearnet.tables.phrases import quoted

ORDERS = ("dmy", "mdy", "ymd")
SPREADSHEET_EPOCH = 25_569  # the serial number of 1970-01-01

_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400
LATEST_DAY = 25_566.0  # 2039-12-31: 55 is more often a year of birth than a year to come
TIMED = r"\d:\d\d|\d{8}T\d{4}"
ZONED = (
    r"(?i)(:\d\d|\d{8}T\d{4,6})([.,]\d+)?\s*([ap]\.?m\.?)?\s*(Z|UTC|GMT|[+-]\d|[A-Z]{1,3}[DES]T)"
)

# Python and Polars both use this pattern. A column has few distinct days and clock times.
_PARTS = (
    r"(?i)^\s*(?P<day>.*?)(?:(?:^|[\sT,:]+\+?|\sat\s)"
    r"(?P<clock>-?\d{1,5}:[0-5]\d(?::(?:[0-6]\d)?)?)"
    r"(?:[.,](?P<fraction>\d+))?\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?:Z|UTC|GMT)?"
    r"(?P<zone>[+-]\d\d?:?(?:\d\d)?|[A-Z]{1,3}[DES]T)?(?:\[.*\])?(?P<year>\s\d{4})?)?\s*$"
)
# ISO 8601's basic format, such as 20240131T091011, is given its separators before it is read.
_BASIC = re.compile(r"^\s*(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)?")
_YEAR_FIRST, _TIME_OF_DAY = r"^\d{4}(-|\d{4}T)", r"[\sT,:]+\d\d?:\d\d.*"
_MATCH_PARTS = re.compile(_PARTS).match
_SPAN = re.compile(
    r"(?i)P?T?(-?\d{1,6}(\.\d+)? ?(d(ays?)?|h(ours?|rs?)?|m(in(ute)?s?)?|s(ec(ond)?s?)?)[ ,T]*)+"
)
_SECONDS = {"d": _DAY, "h": 3600, "m": 60, "s": 1}
# Names that mean one offset, or in the case of CST and BST usually do.
_ZONES = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONES |= {"BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |(?<=\d)(st|nd|rd|th)\b")
_SHAPES = [
    (re.compile(shape), layouts)
    for shape, layouts in {
        r"\d{4}([-/.:])\d\d?\1\d\d?": ["%Y %m %d"],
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
def _read_day(text: str, order: str, latest: float = LATEST_DAY) -> float:
    """A year of two digits is put in the century that ends on the day `latest`."""
    if _SPAN.fullmatch(text):
        spans = re.findall(r"(?i)(-?[\d.]+) ?([dhms])", text)
        return sum(float(count) * _SECONDS[unit.lower()] for count, unit in spans) / _DAY
    text = _MONTH_ENDING.sub("", _WEEKDAY.sub("", text.lower()))
    for shape, layouts in _SHAPES:
        for layout in layouts if shape.fullmatch(text) else ():
            layout = layout.format_map(_LAYOUTS[order or "dmy"])
            with suppress(ValueError):
                day = datetime.strptime(" ".join(re.findall(r"\d+|[a-z]+", text)), layout)
                if "%y" in layout:
                    day = day.replace(year=2000 + day.year % 100)
                    day = day.replace(year=day.year - 100 * ((day - _EPOCH).days > latest))
                return (day - _EPOCH).days
    return nan


def _day_in_any_order(text: str, order: str, latest: float) -> float:
    readings = (_read_day(text, one, latest) for one in (order, "dmy", "mdy"))
    return next((days for days in readings if not isnan(days)), nan)


@lru_cache(maxsize=2**12)
def _read_seconds(clock: str) -> float:
    """Read 14:30:05, 2:30p, or a zone such as -05:00 or EST."""
    if clock.isalpha():
        return 3600 * _ZONES.get(clock.upper(), nan)
    hours, minutes, seconds = [*map(int, re.findall(r"^-?\d+(?=:)|\d\d?", clock)), 0, 0, 0][:3]
    if clock[-1:].isalpha():
        hours = hours % 12 + (12 if clock[-1] in "pP" else 0)
    span = timedelta(hours=abs(hours), minutes=minutes, seconds=seconds).total_seconds()
    return -span if clock.startswith("-") else span


def unordered_days(cells: Cells) -> list[str]:
    """Return the distinct dates that are text and do not start with the year, without times."""
    if not isinstance(cells, pl.Series):
        texts = {
            cell for cell in cells if isinstance(cell, str) and not re.match(_YEAR_FIRST, cell)
        }
        return list({re.sub(_TIME_OF_DAY, "", cell).strip() for cell in texts})
    if cells.dtype != pl.String:
        return []
    cells = cells.filter(~cells.str.contains(_YEAR_FIRST))
    return cells.str.replace(_TIME_OF_DAY, "").str.strip_chars().unique().to_list()


def read_date(cell: object, order: str = "", latest: float = LATEST_DAY) -> float:
    """Return one cell as `read_dates` does, given the order. It may be one of Python's types."""
    if isinstance(cell, datetime):
        cell = cell - _EPOCH.replace(tzinfo=UTC if cell.tzinfo else None)
    elif isinstance(cell, date):
        return (cell - _EPOCH.date()).days
    elif isinstance(cell, time):
        cell = datetime.combine(_EPOCH, cell, None) - _EPOCH
    if isinstance(cell, timedelta):
        return cell // timedelta(microseconds=1) / 1e6 / _DAY
    if not isinstance(cell, str) or len(cell) >= 60:
        return nan
    if (parts := _MATCH_PARTS(_BASIC.sub(r"\1-\2-\3T\4:\5:\6", cell))) is None:
        return nan
    day = parts["day"] + (parts["year"] or "")
    days = _day_in_any_order(day, order, latest) if day or not parts["clock"] else 0
    if not parts["clock"]:
        return days
    seconds = _read_seconds(parts["clock"] + (parts["half"] or ""))
    seconds -= _read_seconds(parts["zone"] or "")
    return (days * _DAY + (seconds + float(f"0.{parts['fraction'] or 0}"))) / _DAY


def is_duration(cell: str) -> bool:
    clock = re.fullmatch(r"\s*(-?\d+ days?,? \+?)?-?\d+:\d\d[\d:.]*\s*", cell)
    return bool(clock or _SPAN.fullmatch(cell))


def is_date(cell: str) -> bool:
    """Say whether the cell is a date, a time of day, or both. 30 days may be a column's name."""
    return not isnan(read_date(cell)) and not re.fullmatch(r"[-\d.]+ ?[a-zA-Z]+", cell)


def read_dates(values: pl.Series, order: str = "", latest: float = LATEST_DAY) -> tuple[Array, str]:
    """Return days since 1970 in UTC, NaN where there is no date, and the order of day and month.

    Without an `order` the cells decide it. It comes back empty if it makes no difference.
    """
    if values.dtype.is_temporal():
        return _typed_days(values), order
    text = as_text(values).str.replace(_BASIC.pattern, "${1}-${2}-${3}T${4}:${5}:${6}")
    if (stamps := _iso_stamps(text)) is not None:
        return _typed_days(stamps), order
    parts = _split(text)
    order = order or choose_order(unordered_days(text), values.name)
    days = map_distinct(parts["day"], lambda day: _day_in_any_order(day, order, latest), float)
    if parts["clock"].null_count() < len(parts):
        days[((parts["day"] == "") & parts["clock"].is_not_null()).fill_null(False).to_numpy()] = 0
        seconds = map_distinct(parts["clock"] + parts["half"].fill_null(""), _read_seconds, float)
        seconds -= map_distinct(parts["zone"], _read_seconds, float)
        seconds += ("0." + parts["fraction"]).cast(pl.Float64, strict=False).fill_null(0).to_numpy()
        days = (days * _DAY + seconds) / _DAY
    return days, order


def _split(text: pl.Series) -> pl.DataFrame:
    """Return the `day` and the `clock` of each cell, and the clock's other parts if it has any."""
    if not text.str.contains(":", literal=True).any():
        return pl.DataFrame({"day": text.str.strip_chars(), "clock": None})
    parts = text.str.extract_groups(_PARTS).struct.unnest()
    return parts.with_columns(pl.col("day") + pl.col("year").fill_null(""))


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


def order_evidence(days: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """Return a date that proves each order, if any does, and the dates that read both ways."""
    proofs, doubtful = {}, []
    for day in days:
        day_first, month_first = _read_day(day, "dmy"), _read_day(day, "mdy")
        if isnan(day_first) != isnan(month_first):
            proofs["mdy" if isnan(day_first) else "dmy"] = day
        elif abs(day_first - month_first) > 0:
            doubtful.append(day)
    return proofs, doubtful


def choose_order(days: list[str], name: str) -> str:
    """Return the order that the dates prove, or "" if it makes no difference."""
    if not (days := sorted(days)):
        return ""
    *rivals, year_first = (np.array([_read_day(day, one) for day in days], float) for one in ORDERS)
    year_fits = (np.isnan(year_first) <= np.isnan(rivals).all(axis=0)).all()
    # 24-01-31 reads as 24 January 2031, but a month of such dates would then span 30 years.
    rivals = [one for one in rivals if not np.isnan(one).all()]
    if year_fits and rivals and all(3 * _span(year_first) < _span(one) for one in rivals):
        raise NearnetError(
            f"in column {quoted(name)}, dates such as {quoted(days[0])} may have the year first; "
            'give `date_order="ymd"`, or else dmy or mdy'
        )
    proofs, doubtful = order_evidence(days)
    if len(proofs) == 1:
        return next(iter(proofs))
    if proofs:
        raise NearnetError(
            f"column {quoted(name)} mixes dates with the day first, {quoted(proofs['dmy'])}, and "
            f"with the month first, {quoted(proofs['mdy'])}; correct them, or give `date_order=`"
        )
    # Those who write dates with points put the day first.
    if unclear := [day for day in doubtful if "." not in day]:
        raise NearnetError(
            f"in column {quoted(name)}, the date {quoted(unclear[0])} could have the day or the "
            'month first; give `date_order="dmy"` or `date_order="mdy"`'
        )
    return "dmy" if doubtful else ""


def latest_day(days: list[str], order: str, is_birth: bool) -> float:
    """Return the last day that a column's years of two digits may stand for.

    A column that reaches back before 1970 is about the past. Its century ends in the longest run
    of years that it lacks, and today at the latest.
    """
    short = [day for day in days if _read_day(day, order, 0) < _read_day(day, order, 1e5)]
    years = {(_EPOCH + timedelta(_read_day(day, order))).year for day in short}
    if not years or (min(years) >= 1970 and not is_birth):
        return LATEST_DAY

    def room(year: int) -> tuple[int, int, int]:
        before = min((year - other) % 100 for other in years)
        after = min((other - year - 1) % 100 for other in years)
        return before + after, min(before, 4 * after), year

    last = date(max(range(1999, date.today().year + 1), key=room), 12, 31)
    return float((min(last, date.today()) - _EPOCH.date()).days)


def _span(days: Array) -> float:
    return float(np.nanmax(days) - np.nanmin(days))
