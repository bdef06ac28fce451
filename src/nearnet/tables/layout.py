"""Finding the table in a grid of cells: below its title, under its header, above its total."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from math import isnan
from typing import NamedTuple

import polars as pl

from nearnet.base.errors import NearnetError, notice
from nearnet.tables.dates import is_date
from nearnet.tables.frames import distinct_names, name_key, positions
from nearnet.tables.limits import check_shape
from nearnet.tables.numerals import CODE, is_blank, read_number
from nearnet.tables.options import Options
from nearnet.tables.phrases import counted, listed, quoted
from nearnet.tables.spelling import tidy

HEAD_ROWS = 200
MOST_TITLE_ROWS = 40

_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt|totale|totaal|average|mean)\W*")
_NOTE = re.compile(r"^[*#]|^\D.*: |^\D\S*( \S+){4}")

Row = Sequence[str]


class Layout(NamedTuple):
    """`start` is the first row of data. A column whose `header` cell is blank may be padding."""

    names: list[str]
    header: list[str]
    start: int
    numeric: list[int]


class _Grid:
    """The first rows, and what each column's cells look like. Wide tables show only their ends."""

    def __init__(self, rows: Sequence[Row], width: int) -> None:
        self.places = sorted({*range(min(width, 40)), *range(max(0, width - 10), width)})
        self.rows = [
            [row[place].strip() if place < len(row) else "" for place in self.places]
            for row in rows
        ]
        self.numeric, self.worded = [], []
        lower = self.rows[min(len(rows) // 2, MOST_TITLE_ROWS) :][:30]
        for column in range(len(self.places)):
            cells = [row[column] for row in lower if not is_blank(row[column])]
            is_numeric = 2 * sum(map(_is_value, cells)) > len(cells)
            (self.numeric if is_numeric else self.worded).append(column)

    def values(self, index: int) -> int:
        return sum(_is_value(self.rows[index][column]) for column in self.numeric)

    def words(self, index: int) -> int:
        """Count the row's words that stand over numbers or dates, and do not come again."""
        row = self.rows[index]
        odd = [one for one in self.numeric if not is_blank(row[one]) and not _is_value(row[one])]
        return len(odd) - self._recurring(index, odd)

    def echoes(self, index: int) -> int:
        """Count the row's words that come again below, as a category does and a name does not."""
        return self._recurring(index, self.worded)

    def _recurring(self, index: int, columns: list[int]) -> int:
        row, below = self.rows[index], self.rows[index + 1 :]
        alike = [
            other for other in below if any(a and a == b for a, b in zip(row, other, strict=True))
        ]
        # Files that were joined end to end repeat their header, whole.
        if self.numeric and not self.values(index) and all(other == row for other in alike):
            return 0
        return sum(any(row[one] and row[one] == other[one] for other in alike) for one in columns)

    def is_header(self, index: int) -> bool:
        row, words, echoes = self.rows[index], self.words(index), self.echoes(index)
        if words:
            return words > echoes or not echoes or not self.values(index)
        if not self.numeric:
            return echoes == 0 or (
                index + 1 < len(self.rows) and 3 * echoes < self.echoes(index + 1)
            )
        # Names that are numbers run in order: 0, 1, 2, or years, or wavelengths.
        numbers = [read_number(row[column]) for column in self.numeric]
        if len(numbers) < 2 or echoes or not all(a < b for a, b in pairwise(numbers)):
            return False
        if not self.worded:
            return numbers[:4] == [0, 1, 2, 3] and row not in self.rows[index + 1 :]
        below = self.rows[index + 1 :]
        named = any(
            row[column] and len({other[column] for other in below}) < len(below) / 4
            for column in self.worded
        )
        return named and all(re.fullmatch(r"[\d/-]+", row[column]) for column in self.numeric)


def _is_value(cell: str) -> bool:
    return not isnan(read_number(cell)) or is_date(cell)


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_layout(rows: Sequence[Row], width: int, options: Options) -> Layout:
    """Find the header and the first row of data among a table's first rows."""
    check_shape(0, width)
    numbers = [number for number, row in enumerate(rows) if _filled(row)]
    if not numbers:
        raise NearnetError("it is empty")
    rows = [rows[number] for number in numbers]
    grid = _Grid(rows, width)
    top, has_header = _find_top(rows, grid, width, options)
    if top:
        title = next(cell for cell in rows[0] if cell.strip())
        notice(
            f"skipped {counted(top, 'row')} above the table, starting {quoted(title)}; "
            "--skip-rows overrides"
        )
    numeric = [grid.places[column] for column in grid.numeric]
    if not has_header:
        if options.header is None:
            notice("found no header, so the columns are numbered from 1; --header overrides")
        return Layout(positions(width), [], numbers[top], numeric)
    header = [" ".join(cell.replace("\ufeff", "").split()) for cell in rows[top]]
    header = _widen(header, rows[top + 1 :], width)
    names = distinct_names(header)
    if options.header is None and grid.values(top) > grid.words(top):
        notice(f"taking {listed(names, 3)} as the header; --no-header overrides")
    if renamed := [name for name, cell in zip(names, header, strict=True) if cell and name != cell]:
        notice(f"some columns share a name, so the later ones are called {listed(renamed)}")
    below = top + 1
    if below + 1 < len(rows) and options.skip_rows is None and _is_units(rows[below], grid, below):
        notice(f"skipped a row of units under the header: {listed(filter(None, rows[below]))}")
        top = below
    return Layout(names, header, numbers[top] + 1, numeric)


def _is_units(row: Row, grid: _Grid, index: int) -> bool:
    is_rule = re.fullmatch(r"[-=:+ ]*[-=]{3}[-=:+ ]*", "".join(row))
    return bool(is_rule or (grid.words(index) and not grid.values(index) + grid.echoes(index)))


def _widen(header: list[str], below: Sequence[Row], width: int) -> list[str]:
    """Pad a header that is shorter than the rows, where it is clear which names it lacks."""
    full = [row for row in below if len(row) == width]
    if not any(_filled(row[len(header) :]) for row in full):
        return header + [""] * (width - len(header))
    # R leaves out the name of its row numbers.
    if len(header) == width - 1 and [row[0] for row in full] == positions(len(full)):
        return ["", *header]
    raise NearnetError(
        f"the header has {counted(len(header), 'name')}, but the rows have {width} cells; name "
        "every column, and put quotes around cells that hold the separator"
    )


def _find_top(rows: Sequence[Row], grid: _Grid, width: int, options: Options) -> tuple[int, bool]:
    """Return the table's first row, and whether it is a header."""
    reach = 1 if options.skip_rows is not None else min(len(rows), MOST_TITLE_ROWS)
    sizes = [len({cell.strip() for cell in row} - {""}) for row in rows[:reach]]
    usual = sorted(map(_filled, rows))[len(rows) // 2]
    first = next((index for index in range(reach) if not _is_title(rows[index], usual, width)), 0)
    if options.header is False:
        return first, False
    expected = {name_key(name) for name in options.expect if not name.isdecimal()}
    hits = [len(expected & set(map(name_key, row))) if expected else 0 for row in rows[:reach]]
    if 2 * max(hits) > len(expected) > 1:
        return hits.index(max(hits)), True
    # A header is fuller than the titles, notes and group names above it.
    top = first if hits[first] or grid.is_header(first) else None
    for index in range(first + 1, reach):
        fuller = sizes[index] > max(sizes[:index])
        if fuller and grid.numeric:
            top = index if grid.words(index) > grid.values(index) + grid.echoes(index) else top
        elif fuller and sizes[first] < usual - 1 and not grid.echoes(index):
            top = index
    if top is None:
        return first, bool(options.header)
    if options.expect and not expected and not grid.numeric and len(rows) < 20:
        return first, bool(options.header)
    return top, True


def _is_title(row: Row, usual: int, width: int) -> bool:
    if len(row) < width - 1 or row[0].startswith(("# ", "sep=")):
        return _filled(row) < usual
    return _filled(row) == 1 < usual and not _is_value("".join(row))


def data_rows(frames: Iterable[pl.DataFrame], layout: Layout) -> Iterator[pl.DataFrame]:
    """Take out empty rows, padding columns, repeats of the header and closing totals or notes."""
    held, repeats, empty = None, 0, 0
    padding = [name for name, cell in zip(layout.names, layout.header, strict=False) if not cell]
    for frame in frames:
        if all(column.has_nulls() for column in frame):
            filled = ~frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
            empty += filled[: filled.arg_true().last() or 0].not_().sum()
            frame = frame.filter(filled)
        if layout.header and set(frame.dtypes) == {pl.String}:
            named = [(place, cell) for place, cell in enumerate(layout.header) if cell][:50]
            again = pl.all_horizontal(pl.nth(place).eq_missing(cell) for place, cell in named)
            height, frame = frame.height, frame.filter(~again)
            repeats += height - frame.height
        padding = [name for name in padding if frame[name].null_count() == frame.height]
        if frame.height:
            if held is not None:
                yield held
            held = (
                frame[:, [name for name in frame.columns if name not in padding]]
                if padding
                else frame
            )
    if held is None:
        raise NearnetError("it has a header but no rows")
    if empty:
        notice(f"skipped {counted(empty, 'empty row')}")
    if repeats:
        notice(f"skipped {counted(repeats, 'row')} that only repeated the header")
    yield _without_footer(held)


def _without_footer(frame: pl.DataFrame) -> pl.DataFrame:
    skipped = []
    while frame.height > 1 and len(skipped) < MOST_TITLE_ROWS and (word := _footer_word(frame)):
        skipped.append(word)
        frame = frame.head(-1)
    if skipped:
        notice(f"skipped {counted(len(skipped), 'row')} below the table: {listed(skipped[::-1])}")
    return frame


def _footer_word(frame: pl.DataFrame) -> str | None:
    """Return the first cell of the last row, if that row is a total or a note."""
    last = frame.row(-1)
    place, word = next((place, cell) for place, cell in enumerate(last) if cell is not None)
    if not isinstance(word, str) or (frame.to_series(place) == word).sum() > 1:
        return None
    others = [str(cell) for cell in last[place + 1 :] if cell is not None]
    under_values = _is_value(frame.item(0, place) or "")
    if _TOTAL.fullmatch(tidy(word)):
        is_footer = all(map(_is_value, others)) and (None in last or under_values)
    else:
        is_footer = not others and frame.width > 2 and bool(_NOTE.search(word))
    return word if is_footer else None


def plain_numbers(frame: pl.DataFrame, text: Iterable[str], points: bool) -> pl.DataFrame:
    """Give a numeric type to each column, other than `text`, that loses nothing by it.

    Without `points`, a point might separate thousands, so only whole numbers are taken.
    """
    kept, columns = set(text), frame.get_columns()
    for place, column in enumerate(columns):
        if column.dtype != pl.String or column.name in kept:
            continue
        for dtype in (pl.Int64, pl.Float64) if points else (pl.Int64,):
            if _cast(column.head(30), dtype) is None or (cast := _cast(column, dtype)) is None:
                continue
            whole = dtype == pl.Int64 or not column.str.contains(".", literal=True).any()
            if cast.is_finite().any() and not (whole and column.str.contains(CODE).any()):
                columns[place] = cast
            break
    return pl.DataFrame(columns)


def _cast(column: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    cast = column.cast(dtype, strict=False)
    return cast if cast.null_count() == column.null_count() else None
