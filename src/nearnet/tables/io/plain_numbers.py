"""Giving a numeric type to the columns of text that lose nothing by it. A Schema reads the rest."""

from collections.abc import Collection, Sequence

import polars as pl

from nearnet.tables.frames import match_names, name_key
from nearnet.tables.io.options import Options
from nearnet.tables.parse.numerals import CODE

# The names that a target is guessed by, the likelier first.
TARGET_NAMES = ({"target", "label", "labels", "class"}, {"y", "outcome", "species", "diagnosis"})


def text_columns(head: pl.DataFrame, options: Options) -> set[str]:
    """Return the columns that must stay as typed, given the table's first rows."""
    names: Sequence[str] = head.columns
    numbered = {str(place): name for place, name in enumerate(names, 1)}
    found = numbered | match_names(names, options.text)
    kept = {found[name] for name in options.text if name in found}
    if options.predicting:
        return kept | set(names) - set(match_names(names, options.expect).values())
    # Labels such as 1.10 may be in any column that could be taken for the target.
    likely = [name for name in names if any(name_key(name) in one for one in TARGET_NAMES)]
    likely = [] if options.expect else [names[0], names[-1], *likely]
    return kept | {
        name
        for name in likely
        if head[name].str.contains(r"\d\.\d").any() and head[name].n_unique() <= 30
    }


def plain_numbers(frame: pl.DataFrame, text: Collection[str], points: bool) -> pl.DataFrame:
    """Give a numeric type to each column, other than `text`, that loses nothing by it.

    Without `points`, a point might separate thousands, so only whole numbers are taken.
    """
    columns = frame.get_columns()
    for place, column in enumerate(columns):
        if column.dtype != pl.String or column.name in text:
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
