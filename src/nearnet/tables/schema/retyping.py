"""Applying formats to a frame itself, for a caller that has no Schema or overrules it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import isnan

import polars as pl

from nearnet.base.errors import NearnetError
from nearnet.tables.frames import match_names
from nearnet.tables.parse.dates import ORDERS
from nearnet.tables.parse.numerals import read_number, table_mark
from nearnet.tables.phrases import listed, quoted
from nearnet.tables.schema.columns import BOUND, Column
from nearnet.tables.schema.contradictions import zones
from nearnet.tables.schema.formats import find_format, guess_kind, mention_formats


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
    # The format is the user's word, which the training range of numbers must not overrule.
    without_range = replace(column, low=column.high) if column.kind == "number" else column
    numbers = without_range.numbers(values)
    typed = pl.Series(values.name, numbers, nan_to_null=True)
    if column.kind == "date":
        typed = (typed * 86_400e3).round().cast(pl.Datetime("ms"))
        typed = typed.dt.replace_time_zone("UTC") if zones(values) == {"utc"} else typed
    if len(column.unreadable(values, numbers)) == 0:
        return typed
    text = typed.cast(pl.String).str.replace(r"^(-?\d+\.\d{3})$", "${1}0")
    return text.zip_with(text.is_not_null(), values)


def retype(
    frame: pl.DataFrame, decimal: str | None, date_order: str | None, text: Iterable[str] = ()
) -> pl.DataFrame:
    """Convert each column of text, other than `text`, whose every cell has one clear reading."""
    kept, columns = set(match_names(frame.columns, text).values()), frame.get_columns()
    mark, converted = table_mark(columns), []
    kinds = ("number", "date") if date_order else ("number",)
    for place, values in enumerate(columns):
        if values.dtype == pl.String and values.name not in kept and guess_kind(values) in kinds:
            column = find_format(values, mark, decimal or "", date_order or "")
            if column is None or column.unit or (column.assumed, column.format) == (",", ""):
                continue
            is_scale = values.str.contains(BOUND).any()
            if not is_scale and (typed := in_format(values, column)).dtype != pl.String:
                columns[place] = typed
                converted.append(column)
    if not decimal:
        mention_formats(converted, frame)
    return pl.DataFrame(columns)
