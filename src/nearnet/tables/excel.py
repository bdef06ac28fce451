"""Workbooks: .xlsx, .xlsm, .xlsb, .xls and .ods."""

import fnmatch
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from nearnet.base.errors import NearnetError, notice
from nearnet.tables.frames import match_names, name_key
from nearnet.tables.layout import HEAD_ROWS, MOST_TITLE_ROWS, data_rows, find_layout, plain_numbers
from nearnet.tables.limits import MOST_SHEET_CELLS
from nearnet.tables.numerals import table_mark
from nearnet.tables.options import Options
from nearnet.tables.phrases import listed, quoted

if TYPE_CHECKING:
    from fastexcel import ExcelReader


def read_excel(path: Path, options: Options) -> Iterator[pl.DataFrame]:
    import fastexcel

    _check_extent(path)
    book = fastexcel.read_excel(path.read_bytes())
    sheet, grid = _choose_sheet(book, options)
    grid, points = _with_exact_numbers(book, sheet, grid, options)
    rows = grid.head(HEAD_ROWS).fill_null("").rows()
    layout = find_layout(rows, grid.width, options)
    grid.columns = layout.names
    text = match_names(layout.names, options.text).values()
    for frame in data_rows([grid.slice(layout.start)], layout):
        yield plain_numbers(frame, text, points)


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
) -> tuple[pl.DataFrame, bool]:
    """Respell the numeric cells, and say whether the sheet's decimal mark is the point.

    The library rounds a number that it turns into text, and gives it a point although the cells
    that were text already may have decimal commas.
    """
    load = partial(book.load_sheet, sheet, header_row=None, skip_rows=options.skip_rows)
    # The library reads a number as a boolean, but never text.
    flags, floats = load(dtypes="boolean").to_polars(), load(dtypes="float").to_polars()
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
        columns.append(text)
    return pl.DataFrame(columns), mark == "."


def _check_extent(path: Path) -> None:
    """Refuse a stray cell far from the table: the library allocates all that lies between."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for member in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(member) as sheet:
                stated = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            if stated and _area([stated.groups()]) > MOST_SHEET_CELLS:
                # The stated extent also counts cells that are only formatted.
                filled = re.finditer(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)>', archive.read(member))
                if _area(cell.groups() for cell in filled) > MOST_SHEET_CELLS:
                    raise NearnetError(
                        f"a sheet reaches to cell {b''.join(stated.groups()).decode()}, which is "
                        f"over the limit of {MOST_SHEET_CELLS:,} cells; delete any stray ones"
                    )


def _area(cells: Iterable[Sequence[bytes]]) -> int:
    rows = columns = 0
    for letters, row in cells:
        column = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)
        rows, columns = max(rows, int(row)), max(columns, column)
    return rows * columns
