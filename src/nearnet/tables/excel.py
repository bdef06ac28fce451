"""Workbooks: .xlsx, .xlsm, .xlsb, .xls and .ods."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from nearnet.base.errors import NearnetError, notice
from nearnet.tables.frames import match_names, name_key
from nearnet.tables.layout import HEAD_ROWS, MOST_TITLE_ROWS, data_rows, find_layout, plain_numbers
from nearnet.tables.options import Options
from nearnet.tables.phrases import listed, quoted

if TYPE_CHECKING:
    from fastexcel import ExcelReader


def read_excel(path: Path, options: Options) -> Iterator[pl.DataFrame]:
    import fastexcel

    book = fastexcel.read_excel(path.read_bytes())
    sheet, grid = _choose_sheet(book, options)
    grid = _with_exact_numbers(book, sheet, grid, options)
    rows = grid.head(HEAD_ROWS).fill_null("").rows()
    layout = find_layout(rows, grid.width, options)
    grid.columns = layout.names
    text = match_names(layout.names, options.text).values()
    for frame in data_rows([grid.slice(layout.start)], layout):
        yield plain_numbers(frame, text, points=True)


def _load_text(book: "ExcelReader", sheet: str, options: Options) -> tuple[pl.DataFrame, bool]:
    """Return every cell as text, since the library blanks cells that defy a guessed type."""
    loaded = book.load_sheet(sheet, header_row=None, skip_rows=options.skip_rows, dtypes="string")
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
        return sheet, _load_text(book, sheet, options)[0]
    expected = set(map(name_key, options.expect))
    grids, merits = {}, {}
    for name in names:
        grid, visible = _load_text(book, name, options)
        if cells := sum(column.count() for column in grid):
            top = {
                name_key(cell) for row in grid.head(MOST_TITLE_ROWS).rows() for cell in row if cell
            }
            fits = 2 * len(expected & top) > len(expected)
            grids[name], merits[name] = grid, (visible, grid.width > 1, fits, cells)
    if not grids:
        raise NearnetError("it is empty")
    sheet = max(merits, key=merits.__getitem__)
    if others := [name for name in grids if name != sheet]:
        notice(f"reading the sheet {quoted(sheet)} and not {listed(others)}; --sheet overrides")
    return sheet, grids[sheet]


def _with_exact_numbers(
    book: "ExcelReader", sheet: str, grid: pl.DataFrame, options: Options
) -> pl.DataFrame:
    """Restore the digits that the library rounds away when it turns a number into text."""
    floats = book.load_sheet(sheet, header_row=None, skip_rows=options.skip_rows, dtypes="float")
    columns = []
    for text, exact in zip(grid, floats.to_polars(), strict=True):
        rounded = (text.cast(pl.Float64, strict=False) != exact) & exact.is_finite()
        columns.append(exact.cast(pl.String).zip_with(rounded.fill_null(False), text))
    return pl.DataFrame(columns)
