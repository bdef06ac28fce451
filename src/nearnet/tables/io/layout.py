"""Finding the table in a grid of cells: below its title and under its header."""

import re
from collections.abc import Sequence
from itertools import pairwise
from math import isnan
from typing import NamedTuple

from nearnet.base.errors import NearnetError, notice
from nearnet.tables.frames import distinct_names, name_key, positions
from nearnet.tables.io.options import Options
from nearnet.tables.limits import check_shape
from nearnet.tables.parse.dates import is_date
from nearnet.tables.parse.numerals import is_blank, plain_number, read_number
from nearnet.tables.phrases import counted, listed, quoted

HEAD_ROWS = 200
MOST_TITLE_ROWS = 40

# What survey tools write under the names of their columns.
_SURVEY_CELL = re.compile(r"""(Open-Ended )?Response|\{["']ImportId.*""")

Row = Sequence[str]


class Layout(NamedTuple):
    """`start` is the first row of data. A column whose `header` cell is blank may be padding."""

    names: list[str]
    header: list[str]
    start: int
    numeric: list[int]


class _Grid:
    """The first rows of up to 50 columns, each of which is `numeric` (or of dates) or `worded`."""

    def __init__(self, rows: Sequence[Row], width: int) -> None:
        self.places = sorted({*range(min(width, 40)), *range(max(0, width - 10), width)})
        self.rows = [
            [row[place].strip() if place < len(row) else "" for place in self.places]
            for row in rows
        ]
        self.numeric: list[int] = []
        self.worded: list[int] = []
        lower = self.rows[min(len(rows) // 2, MOST_TITLE_ROWS) :][:30]
        for column in range(len(self.places)):
            cells = [row[column] for row in lower if not is_blank(row[column])]
            is_numeric = 2 * sum(map(is_value, cells)) > len(cells)
            (self.numeric if is_numeric else self.worded).append(column)

    def values(self, index: int) -> int:
        """Count the row's numbers and dates in the numeric columns."""
        return sum(is_value(self.rows[index][column]) for column in self.numeric)

    def words(self, index: int) -> int:
        """Count the row's words that stand over numbers or dates, and do not come again."""
        row = self.rows[index]
        odd = [one for one in self.numeric if not is_blank(row[one]) and not is_value(row[one])]
        return len(odd) - self._recurring(index, odd)

    def repeats(self, index: int) -> int:
        """Count the row's words that come again below, as a category does and a name does not."""
        return self._recurring(index, self.worded)

    def describes(self, index: int) -> bool:
        """Say whether the row tells about the columns, as names, units or survey questions do."""
        row, below = self.rows[index], self.rows[index + 1 :]
        if self.values(index) or not below:
            return False
        unrepeated = [cell for one, cell in enumerate(row) if all(cell != it[one] for it in below)]
        if any(map(_SURVEY_CELL.fullmatch, unrepeated)):
            return True
        # A word that never comes again does not belong in a column of a few repeating ones.
        odd = sum(
            row[one] in unrepeated and 4 * len({other[one] for other in below}) <= len(below)
            for one in self.worded
            if not is_blank(row[one])
        )
        words, repeats = self.words(index), self.repeats(index)
        return words > repeats or (not repeats and odd > (not self.numeric))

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
        row, words, repeats = self.rows[index], self.words(index), self.repeats(index)
        if words:
            return words > repeats or not repeats or not self.values(index)
        if not self.numeric:
            return repeats == 0 or (
                index + 1 < len(self.rows) and 3 * repeats < self.repeats(index + 1)
            )
        # Names that are numbers run in order: 0, 1, 2, or years, or wavelengths.
        numbers = [read_number(row[column]) for column in self.numeric]
        if len(numbers) < 2 or repeats or not all(a < b for a, b in pairwise(numbers)):
            return False
        if not self.worded:
            return numbers[:4] == [0, 1, 2, 3] and row not in self.rows[index + 1 :]
        below = self.rows[index + 1 :]
        named = any(
            row[column] and len({other[column] for other in below}) < len(below) / 4
            for column in self.worded
        )
        return named and all(re.fullmatch(r"[\d/-]+", row[column]) for column in self.numeric)


def is_value(cell: str) -> bool:
    """Say whether the cell is a number or a date."""
    if not re.search(r"\d", cell):
        return False
    return not isnan(plain_number(cell)) or not isnan(read_number(cell)) or is_date(cell)


def _count_filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_layout(rows: Sequence[Row], width: int, options: Options, above: int = 0) -> Layout:
    """Find the header and the first row of data among the first rows, after those `above`."""
    check_shape(0, width)
    numbers = [number for number, row in enumerate(rows) if _count_filled(row)]
    if not numbers:
        raise NearnetError("it is empty")
    rows = [rows[number] for number in numbers]
    grid = _Grid(rows, width)
    top, has_header = _find_top(rows, grid, width, options)
    bottom, header = top, rows[top]
    if has_header and options.skip_rows is None:
        top, bottom, header = _header_rows(rows, numbers, grid, top, options)
    if top:
        title = next(cell for cell in rows[0] if cell.strip())
        notice(
            f"skipped {counted(top, 'row')} above the table, starting {quoted(title)}; "
            "`skip_rows=0` keeps them"
        )
    numeric = [grid.places[column] for column in grid.numeric]
    if not has_header:
        if options.header is None:
            notice("found no header, so the columns are numbered from 1; `header=True` overrides")
        return Layout(positions(width), [], numbers[top], numeric)
    header = [" ".join(cell.replace("\ufeff", "").split()) for cell in header]
    header = _widen(header, rows[bottom + 1 :], width)
    names = distinct_names(header)
    if options.header is None and grid.values(top) > grid.words(top):
        notice(f"taking {listed(names, 3)} as the header; `header=False` overrides")
    if renamed := [name for name, cell in zip(names, header, strict=True) if cell and name != cell]:
        notice(f"some columns share a name, so the later ones are called {listed(renamed)}")
    while options.skip_rows is None and _is_above_data(rows, grid, bottom + 1):
        bottom += 1
        notice(
            f"skipped a row that describes the columns: {listed(filter(None, rows[bottom]), 3)}; "
            f"`skip_rows={above + numbers[top]}` keeps it"
        )
    return Layout(names, header, numbers[bottom] + 1, numeric)


def _is_above_data(rows: Sequence[Row], grid: _Grid, index: int) -> bool:
    """Say whether the row belongs above the data: names, units, survey questions or a rule."""
    if index + 1 >= len(rows):
        return False
    is_rule = re.fullmatch(r"[-=:+ ]*[-=]{3}[-=:+ ]*", "".join(rows[index]))
    return bool(is_rule) or grid.describes(index)


def _header_rows(
    rows: Sequence[Row], numbers: list[int], grid: _Grid, top: int, options: Options
) -> tuple[int, int, Row]:
    """Return the header's first and last rows, and its cells, given a likely row `top`."""
    for upper in range(max(0, top - 1), top + 1):
        if upper == top and not _is_above_data(rows, grid, top + 1):
            break
        adjacent = numbers[upper + 1] == numbers[upper] + 1
        if adjacent and (joined := _joined(rows[upper], rows[upper + 1])):
            notice(f"joined two rows of names, as {listed(joined, 3)}; `skip_rows=` overrides")
            return upper, upper + 1, joined
        # A title may be as wide as the table.
        hits, below = (_count_expected(row, options) for row in rows[upper : upper + 2])
        if upper == top and below >= hits:
            stands_apart = not adjacent and numbers[top + 2] == numbers[top + 1] + 1
            if below > hits or (
                stands_apart and _count_filled(rows[top + 1]) >= _count_filled(rows[top])
            ):
                return top + 1, top + 1, rows[top + 1]
    return top, top, rows[top]


def _joined(upper: Row, lower: Row) -> list[str]:
    """Return "Jan sales", "Jan costs" and so on, if each row has names where the other has gaps."""
    pairs = [(a.strip(), b.strip()) for a, b in zip(upper, lower, strict=False)]
    gaps = {(bool(a), bool(b)) for a, b in pairs}
    if len(upper) != len(lower) or not gaps >= {(True, False), (False, True), (True, True)}:
        return []
    names, group = [], ""
    for above, name in pairs:
        group = (above or group) if name else ""
        is_filler = group and _SURVEY_CELL.fullmatch(name)
        names.append(group if is_filler else f"{group} {name}".strip() or above)
    return names


def _count_expected(row: Row, options: Options) -> int:
    """Count the expected names in the row."""
    expected = {name_key(name) for name in options.expect if not name.isdecimal()}
    return len(expected & set(map(name_key, row))) if expected else 0


def _widen(header: list[str], below: Sequence[Row], width: int) -> list[str]:
    """Pad a header that is shorter than the rows, where it is clear which names it lacks."""
    full = [row for row in below if len(row) == width]
    if not any(_count_filled(row[len(header) :]) for row in full):
        return header + [""] * (width - len(header))
    # R leaves out the name of its row names. Other numbers there may be halves of 2,5.
    firsts = [row[0] for row in full]
    if len(header) == width - 1 and len(set(firsts)) == len(firsts):
        rising = all(read_number(a) < read_number(b) for a, b in pairwise(firsts))
        are_whole = firsts == positions(len(full)) or (rising and len(full) > 9)
        if are_whole or not is_value(firsts[0]) or re.search(r"\d\.\d", " ".join(full[0][1:])):
            return ["", *header]
    raise NearnetError(
        f"the header has {counted(len(header), 'name')}, but the rows have {width} cells; name "
        "every column, and put quotes around cells that hold the separator"
    )


def _find_top(rows: Sequence[Row], grid: _Grid, width: int, options: Options) -> tuple[int, bool]:
    """Return the table's first row, and whether it is a header."""
    depth = 1 if options.skip_rows is not None else min(len(rows), MOST_TITLE_ROWS)
    # A title may be repeated across its row, whereas few names are.
    sizes = [min(_count_filled(row), 2 * len(set(row) - {""}) - 1) for row in rows[:depth]]
    usual = sorted(map(_count_filled, rows))[len(rows) // 2]
    first = next((index for index in range(depth) if not _is_title(rows[index], usual, width)), 0)
    if options.header is False:
        return first, False
    expected = _count_expected(options.expect, options)
    hits = [_count_expected(row, options) for row in rows[:depth]]
    if 2 * max(hits) > expected > 1:
        return hits.index(max(hits)), True
    # A header is fuller than the titles, notes and group names above it.
    top = first if hits[first] or grid.is_header(first) else None
    for index in range(first + 1, depth):
        fuller = sizes[index] > max(sizes[:index])
        if fuller and grid.numeric:
            top = index if grid.words(index) > grid.values(index) + grid.repeats(index) else top
        elif fuller and sizes[first] < usual - 1 and not grid.repeats(index):
            top = index
    if top is None:
        return first, bool(options.header)
    if options.expect and not expected and not grid.numeric and len(rows) < 20:
        return first, bool(options.header)
    return top, True


def _is_title(row: Row, usual: int, width: int) -> bool:
    if len(row) < width - 1 or row[0].startswith(("# ", "sep=")):
        return _count_filled(row) < usual
    return _count_filled(row) == 1 < usual and not is_value("".join(row))
