"""The rows under a table's header: which of them are data, and which columns are plain numbers."""

import re
from collections.abc import Iterable, Iterator
from math import isclose

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetError, notice
from nearnet.tables.frames import as_text
from nearnet.tables.io.layout import MOST_TITLE_ROWS, Layout, is_value
from nearnet.tables.parse.numerals import CODE, marked_cells, proven_mark, read_numbers
from nearnet.tables.parse.spelling import tidy
from nearnet.tables.phrases import counted, listed

_SUMMARY = re.compile(
    r"(?i)((grand |overall )?(totals?|totale|totaal|sum|summe|somme|suma|gesamt\w*)"
    r"( g[eé]n[eé]ral| \(.*\))?|average|mean|median|minimum|maximum|count)\W*"
)
_NOTE = re.compile(r"^[*#]|^\D.*: |^\D\S*( \S+){4}|^(?i:end of) ")


def data_rows(frames: Iterable[pl.DataFrame], layout: Layout) -> Iterator[pl.DataFrame]:
    """Take out empty rows, padding columns, repeats of the header and closing totals or notes."""
    held, repeats, empty = None, 0, 0
    padding = [name for name, cell in zip(layout.names, layout.header, strict=False) if not cell]
    for frame in frames:
        if all(column.has_nulls() for column in frame):
            filled = ~frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
            empty += int((~filled & (filled.cum_sum(reverse=True) > 0)).sum())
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
    skipped: list[str] = []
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
    if not _SUMMARY.fullmatch(tidy(word)):
        return word if not others and frame.width > 2 and _NOTE.search(word) else None
    # "Average" may be a rating and "Total" a brand, so the row must also differ from those above.
    is_emptier = any(column[-1] is None and 2 * column.count() >= len(column) for column in frame)
    differs = is_emptier or is_value(frame.item(0, place) or "") or any(map(_adds_up, frame))
    return word if differs and all(map(is_value, others)) else None


def _adds_up(column: pl.Series) -> bool:
    """Say whether the last cell is the sum of three or more numbers above it."""
    text = as_text(column)
    numbers = np.nan_to_num(read_numbers(text, proven_mark(marked_cells(text)) or "."))
    total = numbers[:-1].sum()
    return isclose(numbers[-1], total, rel_tol=1e-3) and len(np.flatnonzero(numbers)) > 3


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
            # A query for each of 20,000 columns is slow, and the first cells usually settle it.
            pointed = any("." in (cell or "") for cell in column.head(30).to_list())
            if pointed or (cast.is_finite().any() and not _holds_codes(column)):
                columns[place] = cast
            break
    return pl.DataFrame(columns)


def _holds_codes(text: pl.Series) -> bool:
    return text.str.contains(CODE).any() and not text.str.contains(".", literal=True).any()


def _cast(column: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    cast = column.cast(dtype, strict=False)
    return cast if cast.null_count() == column.null_count() else None
