"""Reading new rows into a schema's columns, from Polars series or from Python lists."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearnet.base.types import Array
from nearnet.tables.cells import Cells
from nearnet.tables.frames import as_text
from nearnet.tables.parse.numerals import plain_number, read_number
from nearnet.tables.parse.spelling import UNSEEN
from nearnet.tables.schema.columns import Column, is_placeholder
from nearnet.tables.schema.retyping import blank_marks


class Unrecognised(NamedTuple):
    """A column's cells that cannot be read, or that training never saw."""

    rows: int
    first: int
    examples: list[str]


def read_columns(
    numeric: Sequence[Column], categorical: Sequence[Column], table: Sequence[Cells], rows: int
) -> tuple[Array, Array]:
    """Return the numbers and the codes, given the cells of each of these columns in turn."""
    numbers = [column.numbers(cells) for column, cells in zip(numeric, table, strict=False)]
    later = zip(categorical, table[len(numeric) :], strict=False)
    codes = [
        column.lookup.codes(cells)
        if isinstance(cells, pl.Series)
        else list(map(column.lookup.code_of, cells))
        for column, cells in later
    ]
    return _matrix(numbers, np.float64, rows), _matrix(codes, np.int32, rows)


def _matrix(columns: list[Any], dtype: type, rows: int) -> Array:
    matrix: Array = np.array(columns, dtype)
    return matrix.reshape(len(columns), rows).T


def find_unrecognised(
    columns: Sequence[Column], table: Sequence[Cells], numbers: Array, codes: Array
) -> dict[Column, Unrecognised]:
    found = {}
    flagged = np.hstack([np.isnan(numbers).any(axis=0), (codes == UNSEEN).any(axis=0)])
    for place in np.flatnonzero(flagged).tolist() if table else ():
        column, cells = columns[place], table[place]
        if column.kind == "category":
            rows = np.flatnonzero(codes[:, place - numbers.shape[1]] == UNSEEN)
        else:
            rows = column.unreadable(cells, numbers[:, place])
        if len(rows):
            first = rows[:100].tolist()
            words = (
                as_text(cells[first])
                if isinstance(cells, pl.Series)
                else [cells[at] for at in first]
            )
            found[column] = Unrecognised(
                len(rows), int(rows[0]), list(dict.fromkeys(map(str, words)))
            )
    return found


class Ranges:
    """The extremes that training saw in each numeric column."""

    def __init__(self, numeric: Sequence[Column]) -> None:
        self.low = np.array([column.low for column in numeric])
        self.high = np.array([column.high for column in numeric])
        self.placeholders = np.array([column.placeholders for column in numeric], bool)

    def hold(self, numbers: Array) -> bool:
        """Say whether every number is there, and within its column's range."""
        is_within = (numbers >= self.low) & (numbers <= self.high)
        return bool(np.count_nonzero(is_within) == numbers.size)

    def outside(self, numbers: Array) -> Array:
        return (numbers < self.low) | (numbers > self.high)

    def without_placeholders(self, numbers: Array) -> tuple[Array, Array]:
        """Make infinities and placeholders missing, and count the placeholders in each column."""
        rows, places = np.nonzero(self.outside(numbers))
        outside = numbers[rows, places]
        is_missing = is_placeholder(outside, self.low[places], self.high[places])
        is_missing &= self.placeholders[places]
        if (blanked := is_missing | np.isinf(outside)).any():
            numbers = numbers.copy(order="K")
            numbers[rows[blanked], places[blanked]] = np.nan
        return numbers, np.bincount(places[is_missing], minlength=len(self.low))


def without_marks(cells: Cells, marks: Sequence[str]) -> Cells:
    """Make each cell that equals one of `marks`, as text or as a number, missing."""
    if isinstance(cells, pl.Series):
        return blank_marks(cells.to_frame(), marks).to_series()
    numbers = set(map(read_number, marks))

    def is_mark(cell: object) -> bool:
        if isinstance(cell, str):
            return cell.strip() in marks or any(plain_number(cell) == one for one in numbers)
        return isinstance(cell, int | float | np.number) and cell in numbers

    return [None if is_mark(cell) and not isinstance(cell, bool) else cell for cell in cells]
