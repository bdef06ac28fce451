"""Workbooks: .xlsx, .xlsm, .xlsb, .xls and .ods."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetError, notice
from nearnet.base.types import Array
from nearnet.tables.frames import match_names, name_key
from nearnet.tables.io.body import data_rows
from nearnet.tables.io.excel.xlsx import SheetNotes, open_workbook
from nearnet.tables.io.layout import HEAD_ROWS, MOST_TITLE_ROWS, find_layout
from nearnet.tables.io.options import Options
from nearnet.tables.io.plain_numbers import plain_numbers, text_columns
from nearnet.tables.parse.numerals import table_mark
from nearnet.tables.phrases import listed, quoted

if TYPE_CHECKING:
    from fastexcel import ExcelReader, ExcelSheet

_SILENCE = logging.NullHandler()


def read_excel(path: Path, options: Options) -> Iterator[pl.DataFrame]:
    import fastexcel

    # With no handler, Python would print the library's remark on each empty column.
    logging.getLogger("fastexcel").addHandler(_SILENCE)
    content, notes = open_workbook(path)
    book = fastexcel.read_excel(content)
    sheet, grid = _choose_sheet(book, options)
    grid, points = _with_exact_numbers(book, sheet, grid, options)
    grid = _with_durations(book, sheet, grid)
    merged, uncalculated = notes.get(sheet, SheetNotes([], []))
    first_filled = min((one.is_not_null().arg_max() or 0 for one in grid if one.count()), default=0)
    skipped = max(first_filled, options.skip_rows or 0)
    grid = grid.slice(skipped)
    rows = grid.head(HEAD_ROWS).fill_null("").rows()
    layout = find_layout(rows, grid.width, options, skipped)
    grid.columns = layout.names
    # Formulas in the last row alone are totals, which are skipped anyway.
    top, last = skipped + layout.start, max(skipped + layout.start + 1, skipped + grid.height - 1)
    if cells := [cell for row, cell in uncalculated if top <= row < last]:
        raise NearnetError(
            f"the formulas in {listed(cells, 3)} have no saved values; open the workbook in a "
            "spreadsheet program and save it again"
        )
    if runs := [run for run in merged if run[1].start >= top]:
        left = book.load_sheet(sheet, n_rows=1).available_columns()[0].absolute_index
        grid = _fill_merged(grid, runs, left, skipped)
    text = text_columns(grid.slice(layout.start, HEAD_ROWS), options)
    for frame in data_rows([grid.slice(layout.start)], layout, options):
        yield plain_numbers(frame, text, points)


def _load(
    book: "ExcelReader", sheet: str, dtype: Literal["string", "boolean", "float", "duration"]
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
    text_cells = (text.filter(flag.is_null()) for text, flag in zip(grid, flags, strict=True))
    mark = options.decimal or table_mark(text_cells) or "."
    columns = []
    for text, flag, exact in zip(grid, flags, floats, strict=True):
        shown = text.cast(pl.Float64, strict=False)
        is_number = flag.is_not_null() & shown.is_not_null()
        rounded = (is_number & (shown != exact)).fill_null(False)
        text = exact.cast(pl.String).zip_with(rounded, text) if rounded.any() else text
        if mark != ".":
            text = text.str.replace(".", mark, literal=True).zip_with(is_number, text)
        columns.append(text)
    return pl.DataFrame(columns), mark == "."


def _with_durations(book: "ExcelReader", sheet: str, grid: pl.DataFrame) -> pl.DataFrame:
    """Write times and durations as 30:15:00, as a CSV has them, and not as dates around 1900."""
    early = [text.str.contains(r"^(1899|190\d)-\d\d-\d\d \d\d:") for text in grid]
    if not any(cells.any() for cells in early):
        return grid
    columns, spans = grid.get_columns(), _load(book, sheet, "duration").to_polars()
    for place, (cells, span) in enumerate(zip(early, spans, strict=True)):
        if not cells.any():
            continue
        seconds = (span.dt.total_milliseconds() / 1000).round().cast(pl.Int64)
        is_span = (cells & seconds.is_not_null()).fill_null(False)
        # Only its format tells 48 hours from 2 January 1900.
        if len(whole := (is_span & (seconds % 86_400 == 0) & (seconds != 0)).arg_true()):
            cell = book.load_sheet(sheet, header_row=None, skip_rows=whole[0], n_rows=1)
            if cell.available_columns()[place].dtype != "duration":
                is_span &= (seconds < 86_400).fill_null(False)
        if is_span.any():
            size = seconds.abs()
            parts = (one.cast(pl.String).str.zfill(2) for one in (size // 60 % 60, size % 60))
            sign = pl.Series(["", "-"]).gather((seconds < 0).cast(pl.Int8))
            clock = sign + (size // 3600).cast(pl.String) + ":" + next(parts) + ":" + next(parts)
            columns[place] = clock.zip_with(is_span, columns[place]).alias(grid.columns[place])
    return pl.DataFrame(columns)
