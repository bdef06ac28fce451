"""Workbooks: .xlsx, .xlsm, .xlsb, .xls and .ods."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetError, notice
from nearnet.base.types import Array
from nearnet.tables.frames import match_names, name_key
from nearnet.tables.io.body import data_rows, plain_numbers
from nearnet.tables.io.layout import HEAD_ROWS, MOST_TITLE_ROWS, find_layout
from nearnet.tables.io.options import Options
from nearnet.tables.io.xlsx import check_extent, merged_runs
from nearnet.tables.parse.numerals import table_mark
from nearnet.tables.phrases import listed, quoted

if TYPE_CHECKING:
    from fastexcel import ExcelReader, ExcelSheet


def read_excel(path: Path, options: Options) -> Iterator[pl.DataFrame]:
    import fastexcel

    check_extent(path)
    book = fastexcel.read_excel(path.read_bytes())
    sheet, grid = _choose_sheet(book, options)
    grid, points = _with_exact_numbers(book, sheet, grid, options)
    first_filled = min((one.is_not_null().arg_max() or 0 for one in grid if one.count()), default=0)
    skipped = max(first_filled, options.skip_rows or 0)
    grid = grid.slice(skipped)
    rows = grid.head(HEAD_ROWS).fill_null("").rows()
    layout = find_layout(rows, grid.width, options)
    grid.columns = layout.names
    if runs := [run for run in merged_runs(path, sheet) if run[1].start >= skipped + layout.start]:
        left = book.load_sheet(sheet, n_rows=1).available_columns()[0].absolute_index
        grid = _fill_merged(grid, runs, left, skipped)
    text = match_names(layout.names, options.text).values()
    for frame in data_rows([grid.slice(layout.start)], layout):
        yield plain_numbers(frame, text, points)


def _load(
    book: "ExcelReader", sheet: str, dtype: Literal["string", "boolean", "float"]
) -> "ExcelSheet":
    # Unless it is told 0, the library skips empty rows, and the others lose their numbers.
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)


def _fill_merged(
    grid: pl.DataFrame, runs: list[tuple[int, range]], left: int, top: int
) -> pl.DataFrame:
    """Give each row the value of a cell that spans it, which a workbook stores in the first."""
    sources: dict[str, Array] = {}
    for column, rows in runs:
        if 0 <= column - left < grid.width:
            name = grid.columns[column - left]
            if name not in sources:
                sources[name] = np.arange(grid.height)
            sources[name][rows.start - top : rows.stop - top] = rows.start - top
    if sources:
        notice(f"gave each row the value of the merged cell that spans it, in {listed(sources)}")
    return grid.with_columns(grid[name].gather(rows) for name, rows in sources.items())


def _load_text(book: "ExcelReader", sheet: str) -> tuple[pl.DataFrame, bool]:
    """Return every cell as text, since the library blanks cells that defy a guessed type."""
    loaded = _load(book, sheet, "string")
    grid = loaded.to_polars().select(pl.all().str.strip_chars().replace("", None))
    return grid, loaded.visible == "visible"


def _choose_sheet(book: "ExcelReader", options: Options) -> tuple[str, pl.DataFrame]:
    """Return the sheet asked for, or else the fullest visible one with the expected names."""
    names = book.sheet_names
    if options.sheet is not None:
        wanted = str(options.sheet)
        numbered = {str(place): name for place, name in enumerate(names, 1)}
        sheet = (numbered | match_names(names, [wanted])).get(wanted)
        if sheet is None:
            raise NearnetError(f"there is no sheet {quoted(wanted)}, only {listed(names, 20)}")
        return sheet, _load_text(book, sheet)[0]
    expected = set(map(name_key, options.expect))
    grids, merits = {}, {}
    for name in names:
        grid, visible = _load_text(book, name)
        if cells := sum(column.count() for column in grid):
            head = grid.head(MOST_TITLE_ROWS + (options.skip_rows or 0))
            top = {name_key(cell) for row in head.rows() for cell in row if cell}
            fits = 2 * len(expected & top) > len(expected)
            grids[name], merits[name] = grid, (visible, grid.width > 1, fits, cells)
    if not grids:
        raise NearnetError("it is empty")
    sheet = max(merits, key=merits.__getitem__)
    if others := [name for name in grids if name != sheet]:
        notice(f"reading the sheet {quoted(sheet)} and not {listed(others)}; `sheet=` overrides")
    return sheet, grids[sheet]


def _with_exact_numbers(
    book: "ExcelReader", sheet: str, grid: pl.DataFrame, options: Options
) -> tuple[pl.DataFrame, bool]:
    """Respell the numeric cells, and say whether the sheet's decimal mark is the point.

    The library rounds a number that it turns into text, and gives it a point although the cells
    that were text already may have decimal commas.
    """
    load = partial(_load, book, sheet)
    floats = load("float").to_polars()
    # The library reads a number as a boolean, but never text. Only a decimal comma needs to know.
    has_commas = any(text.str.contains(r"\d,\d|\d\.\d+\.\d").any() for text in grid)
    flags = load("boolean").to_polars() if has_commas or options.decimal == "," else floats
    typed_in = (text.filter(flag.is_null()) for text, flag in zip(grid, flags, strict=True))
    mark = options.decimal or table_mark(typed_in) or "."
    columns = []
    for text, flag, exact in zip(grid, flags, floats, strict=True):
        shown = text.cast(pl.Float64, strict=False)
        is_number = flag.is_not_null() & shown.is_not_null()
        rounded = (is_number & (shown != exact)).fill_null(False)
        text = exact.cast(pl.String).zip_with(rounded, text) if rounded.any() else text
        if mark != ".":
            text = text.str.replace(".", mark, literal=True).zip_with(is_number, text)
        columns.append(_as_clock(text))
    return pl.DataFrame(columns), mark == "."


def _as_clock(text: pl.Series) -> pl.Series:
    """Write times and durations as 30:15:00, as a CSV has them, and not as dates around 1900."""
    if not text.str.starts_with("1899-12-31 ").any():
        return text
    moments = text.str.to_datetime("%F %T%.f", strict=False)
    hours = (moments - datetime(1899, 12, 31)).dt.total_hours()
    clock = hours.cast(pl.String) + text.str.slice(len("1899-12-31 00"))
    return clock.zip_with(hours.is_between(0, 24 * 59).fill_null(False), text)
