"""Applying formats to a frame itself, for a caller that has no Schema or overrules it."""

from collections.abc import Iterable, Sequence
from math import isnan

import polars as pl

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.tables.frames import match_names
from nearnet.tables.parse.dates import ORDERS, read_dates
from nearnet.tables.parse.numerals import (
    is_doubtful,
    marked_cells,
    read_number,
    read_numbers,
    table_mark,
)
from nearnet.tables.phrases import listed, quoted
from nearnet.tables.schema.columns import Column
from nearnet.tables.schema.kinds import guess_format, mention_formats


def check_formats(decimal: str | None, date_order: str | None) -> None:
    if decimal not in (None, ".", ","):
        raise NearnetError(f'the decimal mark must be "." or ",", not {quoted(decimal)}')
    if date_order not in (None, *ORDERS):
        raise NearnetError(
            f"the date order must be one of {listed(ORDERS)}, not {quoted(date_order)}"
        )


def blank_marks(frame: pl.DataFrame, marks: Sequence[str]) -> pl.DataFrame:
    """Make each cell that equals one of `marks`, as text or as a number, missing."""
    if not marks:
        return frame
    numbers = [number for number in map(read_number, marks) if not isnan(number)]
    columns = []
    for column in frame:
        if column.dtype.is_numeric():
            column = column.set(column.cast(pl.Float64).is_in(numbers).fill_null(False), None)
        elif column.dtype == pl.String:
            marked = column.str.strip_chars().is_in(list(marks))
            marked |= column.cast(pl.Float64, strict=False).is_in(numbers)
            column = column.set(marked.fill_null(False), None)
        columns.append(column)
    return pl.DataFrame(columns)


def in_format(values: pl.Series, column: Column) -> pl.Series:
    """Return the text in a form that reads only one way. Unreadable cells stay as they are."""
    if values.dtype != pl.String:
        return values
    numbers = column.numbers(values)
    if column.kind == "number" and len(column.unreadable(values, numbers)) == 0:
        return _typed(column, numbers).alias(values.name)
    # An exponent shows that a number's point is its decimal mark.
    text = _typed(column, numbers).cast(pl.String).str.replace(r"^(-?\d+\.\d+)$", "${1}e0")
    return text.zip_with(text.is_not_null(), values).alias(values.name)


def _typed(column: Column, numbers: Array) -> pl.Series:
    typed = pl.Series(numbers, nan_to_null=True)
    return (typed * 86_400e3).round().cast(pl.Datetime("ms")) if column.kind == "date" else typed


def retype(
    frame: pl.DataFrame, decimal: str | None, date_order: str | None, text: Iterable[str] = ()
) -> pl.DataFrame:
    """Convert each column of text, other than `text`, whose every cell has one clear reading."""
    kept, columns = set(match_names(frame.columns, text).values()), frame.get_columns()
    mark, converted = decimal or table_mark(columns), []
    for place, values in enumerate(columns):
        if values.dtype != pl.String or values.name in kept:
            continue
        column = guess_format(values, mark)
        if column and column.kind == "date" and date_order:
            numbers = read_dates(values, date_order)[0]
        elif column and column.kind == "number" and not column.unit:
            if not column.format and any(is_doubtful(c) and "," in c for c in marked_cells(values)):
                continue
            numbers = read_numbers(values, column.format or ".")
        else:
            continue
        if len(column.unreadable(values, numbers)) == 0:
            columns[place] = _typed(column, numbers).alias(values.name)
            converted.append(column)
    if not decimal:
        mention_formats(converted, frame)
    return pl.DataFrame(columns)
