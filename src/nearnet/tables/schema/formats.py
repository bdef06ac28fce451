"""Finding how a column writes its numbers or dates, and how much of that is proven."""

import re
from collections.abc import Iterable
from dataclasses import replace
from math import isnan

import polars as pl

from nearnet.base.errors import notice
from nearnet.tables.cells import matching
from nearnet.tables.frames import as_text, even_sample
from nearnet.tables.parse import dates
from nearnet.tables.parse.numerals import (
    CODE,
    DOUBTFUL,
    PADDED,
    groups_by_point,
    is_blank,
    is_doubtful,
    marked_cells,
    proven_mark,
    read_number,
    shared_unit,
    symbol,
)
from nearnet.tables.parse.spelling import tidy
from nearnet.tables.phrases import listed
from nearnet.tables.schema.columns import Column
from nearnet.tables.schema.contradictions import zones

_READINGS = {
    ",": "a decimal comma (`decimal=` overrides)",
    "dmy": "the day before the month",
    "mdy": "the month before the day",
    "ymd": "the year first",
}
_BIRTH_NAME = re.compile(r"(?i)birth|born|\bdob\b|geburt|naissance|nacimiento")


def find_format(
    values: pl.Series, mark: str = "", decimal: str = "", date_order: str = ""
) -> Column | None:
    """Return how to read the column, or None if it holds categories or codes.

    `mark` is the decimal mark that the rest of the table proves. The other two are the user's word.
    """
    name, dtype = values.name, values.dtype
    if dtype == pl.Boolean:
        return Column(name, "boolean")
    if dtype.is_numeric() or dtype == pl.Duration:
        return Column(name, "number", (decimal or mark).strip("."), "days" * (dtype == pl.Duration))
    kind = "date" if dtype.is_temporal() else guess_kind(values := as_text(values))
    if kind == "date":
        return _date_format(values, date_order)
    if kind == "number":
        return _number_format(values, mark, decimal)
    return Column(name, "boolean") if kind else None


def _sample(text: pl.Series) -> list[str]:
    cells = [cell for cell in dict.fromkeys(even_sample(text)) if not is_blank(cell)]
    rare = () if cells else text.drop_nulls().unique().sort().head(300)
    return cells or [cell for cell in rare if not is_blank(cell)]


def guess_kind(text: pl.Series) -> str:
    """Say whether a sample of the text looks like a "number", "boolean" or "date" column."""
    if not (cells := _sample(text)):
        return ""
    if {tidy(cell).lower() for cell in cells} <= {"true", "false"}:
        return "boolean"
    unit, first = shared_unit(cells[:100]), cells[:40]
    numbers = sum(not isnan(read_number(cell, unit=unit)) for cell in first)
    moments = sum(not isnan(dates.read_date(cell)) for cell in first)
    # 5M and 12D are likelier sizes or seats than durations.
    if moments > max(numbers, len(first) / 2) and any(map(dates.is_date, first)):
        return "date"
    is_number = 2 * numbers >= len(first) and (marked_cells(text) or not _are_codes(text))
    return "number" if is_number else ""


def _are_codes(text: pl.Series) -> bool:
    """Tell postcodes and account numbers from amounts of which a few were typed as 07."""
    coded = text.filter(text.str.contains(CODE))
    if len(coded) == 0:
        return False
    is_slip = (coded.str.len_bytes() == 2).all() and 20 * len(coded) < text.count()
    return not (is_slip and text.n_unique() > 20)


def _number_format(text: pl.Series, mark: str, decimal: str) -> Column:
    cells, assumed = _sample(text), ""
    proving = matching(text, r"[.,]\d", DOUBTFUL)
    format = proven_mark(proving[:50]) or decimal or mark
    if proving and all(re.search(PADDED, cell) for cell in proving):
        assumed = ","
    elif not format and (doubtful := matching(text, DOUBTFUL)):
        format = "," * groups_by_point(cells)
        assumed = "," if "," in doubtful[0] else "."
    found = [symbol(cell) for cell in cells if not isnan(read_number(cell))]
    signs = set(found) - {"", "%" if 2 * found.count("%") < len(found) else ""}
    unit, assumed = shared_unit(cells[:100]), "" if decimal else assumed
    return Column(text.name, "number", format, unit, symbols=tuple(sorted(signs)), assumed=assumed)


def _date_format(values: pl.Series, given: str) -> Column:
    column = Column(values.name, "date")
    days = dates.unordered_days(values)
    proofs = dates.order_evidence(days)[0]
    # One option serves all columns, so it yields to a column that proves the other order.
    order = next(iter(proofs)) if len(proofs) == 1 and given != "ymd" else given
    order = order or dates.choose_order(days, column.name)
    latest = dates.latest_day(days, order, bool(_BIRTH_NAME.search(column.name)))
    # A zone matters only to dates that have a time of day.
    is_midnight = (
        (values.dt.epoch("s") % 86_400 == 0).all()
        if values.dtype == pl.Datetime
        else (not matching(values, dates.TIMED, r"[ T]00:?00(:?00)?([^:\d]|$)"))
    )
    stated = set() if is_midnight else zones(values)
    zone = stated.pop() if len(stated) == 1 else ""
    assumed = "order" if order and not (given or proofs) else ""
    return replace(column, format=order, assumed=assumed, zone=zone, latest=latest)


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
        is_moot = column.format == "," and not marked_cells(values)
        reading = None if is_moot else _READINGS.get(column.format)
        if not column.format and (cell := next(filter(is_doubtful, marked_cells(values)), None)):
            reading = "a decimal point" + (" and thousands commas" if "," in cell else "")
            reading += " (`decimal=` overrides)"
        if column.unit or "%" in column.symbols:
            assumed.setdefault(f"the unit {column.unit or '%, as hundredths'}", []).append(
                column.name
            )
        if reading:
            assumed.setdefault(reading, []).append(column.name)
    for reading, names in assumed.items():
        notice(f"reading {listed(names, 3)} with {reading}")
