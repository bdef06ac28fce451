"""Any table as a Polars frame, and its columns by name."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from nearnet.base.errors import NearnetError, NearnetWarning
from nearnet.base.types import Array, Data
from nearnet.tables.limits import check_shape
from nearnet.tables.phrases import listed, quoted


def as_frame(X: Data, by_label: bool = False) -> pl.DataFrame:
    """Return a data frame, dictionary, array or list of rows as a flat Polars frame."""
    if isinstance(X, pl.DataFrame | pl.LazyFrame):
        return _flatten(X.collect() if isinstance(X, pl.LazyFrame) else X)
    if hasattr(X, "toarray"):
        check_shape(*X.shape)
        X = X.toarray()
    if hasattr(X, "column_names"):
        X = dict(zip(distinct_names(X.column_names), map(_from_arrow, X.columns), strict=True))
    X = [dict(X.items())] if is_one_row(X) else X
    if isinstance(X, list) and X and isinstance(X[0], Mapping):
        check_shape(len(X), len({key for row in X for key in row}))
        X = {key: [row.get(key) for row in X] for key in {key: 0 for row in X for key in row}}
    if isinstance(X, Mapping) or hasattr(X, "columns"):
        names = names_of(list(X.keys()), by_label)
        columns = [as_series(column) for _, column in X.items()]
        if len(lengths := set(map(len, columns))) > 1:
            raise NearnetError(f"the columns differ in length: {sorted(lengths)}")
        return _flatten(pl.DataFrame(dict(zip(names, columns, strict=True))))
    rows = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if rows.ndim != 2:
        raise NearnetError(
            f"Expected a 2D table, got {rows.ndim}D input instead. Reshape your data into rows "
            "of equal length"
        )
    check_shape(0, rows.shape[1])
    return pl.DataFrame(dict(zip(positions(rows.shape[1]), map(as_series, rows.T), strict=True)))


def is_one_row(X: Data) -> bool:
    """Say whether this is a dictionary of cells, or a row of a pandas frame."""
    if type(X) is dict or (isinstance(X, Mapping) and not hasattr(X, "toarray")):
        return any(isinstance(one, str | Mapping) or not np.iterable(one) for one in X.values())
    return hasattr(X, "iloc") and X.ndim == 1 and X.index.inferred_type == "string"


def names_of(labels: Sequence[object], by_label: bool = False) -> list[str]:
    """Name the columns. Labels 0, 1, 2 are pandas' way of having none, unless `by_label`."""
    if not by_label and list(labels) == list(range(len(labels))):
        return positions(len(labels))
    return distinct_names(map(str, labels))


def check_same_order(X: Data, y: Data) -> None:
    """Warn if pandas would pair these rows in another way than by position."""
    if not (hasattr(X, "iloc") and hasattr(y, "iloc")) or X.index.equals(y.index):
        return
    if len(X) == len(y) and X.index.isin(y.index).all() and y.index.isin(X.index).all():
        warnings.warn(
            "X and y have the same index in another order, and their rows are paired by position; "
            "to pair them by index, pass y.loc[X.index]",
            NearnetWarning,
            stacklevel=4,
        )


def as_series(values: Data) -> pl.Series:
    """Return one column as a Polars series. Python objects of mixed types become text."""
    if isinstance(values, pl.Series):
        return values
    if hasattr(values, "null_count"):
        return _from_arrow(values)
    # pandas' own types, such as nullable integers, come with or without a Series around them.
    if hasattr(values, "isna") and values.ndim == 1 and not isinstance(values.dtype, np.dtype):
        if str(values.dtype) == "category":
            levels: Any = getattr(values, "array", values)
            codes = pl.Series(levels.codes).replace(-1, None)
            return as_text(as_series(levels.categories)).gather(codes).cast(pl.Categorical)
        if not str(values.dtype).startswith(("Sparse", "interval")):
            return _from_arrow(_arrow(values))
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim == 2 and array.dtype.kind != "c":
        return pl.Series(array.tolist(), strict=False)
    if array.dtype.kind == "c":
        raise NearnetError("Complex data not supported")
    if array.dtype.kind in "mM":
        return pl.Series(array.astype(f"{array.dtype.kind}8[us]"))
    if array.dtype.kind in "biuf":
        return pl.Series(array.astype(array.dtype.newbyteorder("="), copy=False))
    if array.dtype.kind in "SU":
        return _of_strings(array.astype(str, copy=False).tolist())
    cells = array.tolist()
    # pyarrow would import pandas, which takes longer than a small job.
    if set(map(type, cells)) == {str}:
        return _of_strings(cells)
    try:
        return _from_arrow(_arrow(cells))
    except (ValueError, TypeError, OverflowError, NotImplementedError):
        return _of_strings([None if is_null(one) else _spelled(one) for one in cells])


def _of_strings(cells: Sequence[str | None]) -> pl.Series:
    try:
        return pl.Series(cells, dtype=pl.String)
    except UnicodeEncodeError:  # half of an emoji, where a text was cut short
        return _of_strings([cell and cell.encode(errors="replace").decode() for cell in cells])


def _spelled(cell: object) -> str:
    # As text, 1.234 could be taken for thousands, and 1.2340 cannot.
    is_doubtful = isinstance(cell, float) and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", str(cell))
    return f"{cell}0" if is_doubtful else str(cell)


def is_null(cell: object) -> bool:
    """Say whether the object is None, NaN, or pandas' NA or NaT."""
    is_nan = isinstance(cell, float | np.floating | np.datetime64 | np.timedelta64) and cell != cell
    return cell is None or bool(is_nan) or type(cell).__name__ in ("NAType", "NaTType")


def _arrow(values: Data) -> Any:
    import pyarrow

    return pyarrow.array(values, from_pandas=True)


def _from_arrow(column: Any) -> pl.Series:
    """Return an Arrow column as the nearest type that Polars takes."""
    import pyarrow

    kind = column.type
    if (extension := getattr(kind, "extension_name", "")) == "pandas.period":
        periods = kind.to_pandas_dtype().__from_arrow__(column)
        return as_series(np.asarray(periods.to_timestamp()))
    if extension == "pandas.interval":
        return as_series(np.asarray(kind.to_pandas_dtype().__from_arrow__(column), object))
    if extension:
        return _from_arrow(column.cast(kind.storage_type))
    if getattr(kind, "tz", None):
        column = column.cast(pyarrow.timestamp(kind.unit, "UTC"))
    elif pyarrow.types.is_float16(kind) or pyarrow.types.is_decimal256(kind):
        column = column.cast(pyarrow.float64())
    return pl.Series(column)


def _flatten(frame: pl.DataFrame) -> pl.DataFrame:
    """Give each field of a record, and each place in a vector of numbers, a column of its own."""
    if not any(dtype.is_nested() for dtype in frame.dtypes):
        return frame
    columns = []
    for column in frame:
        if isinstance(column.dtype, pl.List) and column.dtype.inner.is_numeric():
            lengths = column.list.len().drop_nulls().unique()
            if len(lengths) == 1 and lengths[0] > 0:
                column = column.list.to_array(lengths[0])
        if isinstance(column.dtype, pl.Array) and column.dtype.inner.is_numeric():
            check_shape(0, column.dtype.size)
            column = column.arr.to_struct(positions(column.dtype.size))
        if isinstance(column.dtype, pl.Struct):
            fields = _flatten(column.struct.unnest())
            columns += fields.select(cs.all().name.prefix(f"{column.name}.")).get_columns()
        else:
            columns.append(column)
    names = distinct_names(column.name for column in columns)
    return pl.DataFrame(dict(zip(names, columns, strict=True)))


def as_text(values: pl.Series) -> pl.Series:
    if values.dtype == pl.String:
        return values
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary, pl.Duration):
        cells = [None if cell is None else str(cell) for cell in values.to_list()]
        return pl.Series(values.name, cells, pl.String)
    return values.cast(pl.String)


def map_distinct(text: pl.Series, convert: Callable[[str], Any], dtype: type) -> Array:
    """Convert each cell in Python, but each distinct text only once. A null is the empty text."""
    if len(text) <= 64:
        return np.array([convert(cell or "") for cell in text.to_list()], dtype)
    text = text.fill_null("")
    distinct = text.unique()
    results: Array = np.array([convert(cell) for cell in distinct.to_list()], dtype)
    return results.take(text.cast(pl.Enum(distinct)).to_physical().to_numpy())


def even_sample(values: pl.Series, size: int = 300) -> list[Any]:
    """Return up to about `size` cells that are not null, from all along the column."""
    values = values.drop_nulls()
    return values.gather_every(max(1, len(values) // size)).to_list()


def positions(count: int) -> list[str]:
    """Return the names of columns that have none."""
    return [str(place) for place in range(1, count + 1)]


def distinct_names(names: Iterable[str]) -> list[str]:
    """Name a blank by its position, and number the repeats.

    >>> distinct_names(["a", "", "a"])
    ['a', 'column 2', 'a (2)']
    """
    copies: dict[str, int] = {}
    for place, given in enumerate(names, 1):
        name = given = given or f"column {place}"
        while name in copies:
            copies[given] += 1
            name = f"{given} ({copies[given]})"
        copies[name] = 1
    return list(copies)


def name_key(name: str) -> str:
    """Return what is left of a column's name without its case and spacing."""
    return re.sub(r"^#\s|[\s_.\-\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())


def match_names(names: Sequence[str], wanted: Iterable[str]) -> dict[str, str]:
    """Map each wanted name to the one of `names` that equals it, or else alone resembles it."""
    present, wanted = set(names), list(wanted)
    found = {name: name for name in wanted if name in present}
    if len(found) < len(wanted):
        alike: dict[str, list[str]] = {}
        for name in present - found.keys():
            alike.setdefault(name_key(name), []).append(name)
        for name in wanted:
            if name not in found and len(alike.get(name_key(name), ())) == 1:
                found[name] = alike.pop(name_key(name))[0]
    return found


def match_name(names: Sequence[str], wanted: str | None) -> str | None:
    return match_names(names, [wanted]).get(wanted) if wanted else None


def one_column(name: str) -> str:
    """Say that a table has a single column, and which separator would split it, if any."""
    marks = Counter(re.findall(r"[,;|:~^ ]", name)).most_common(1)
    cure = [f'; `separator="{mark.replace(" ", "space")}"` splits it' for mark, _ in marks]
    return f"the table has the one column {quoted(name)}{''.join(cure)}"


def find_column(names: Sequence[str], wanted: str | int) -> str:
    """Return the column that a name, in any case or spacing, or a 1-based position refers to."""
    wanted = str(wanted)
    if found := match_names(names, [wanted]):
        return found[wanted]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    if list(names) == positions(len(names)):
        hint = f"the columns have no names, so give a position from 1 to {len(names)}"
    elif len(names) == 1:
        hint = one_column(names[0])
    elif close := get_close_matches(wanted, names, n=1):
        hint = f"did you mean {quoted(close[0])}? The columns are {listed(names, 30)}"
    else:
        hint = f"the columns are {listed(names, 30)}"
    raise NearnetError(f"there is no column {quoted(wanted)}; {hint}")


def as_list(given: Any) -> list[Any]:
    """Take a setting that is one value, several or None.

    >>> as_list("age"), as_list(3), as_list(range(2)), as_list(None)
    (['age'], [3], [0, 1], [])
    """
    if given is None:
        return []
    return list(given) if np.iterable(given) and not isinstance(given, str) else [given]
