"""The target: finding its column, and reading it as classes or as numbers."""

import warnings
from typing import NamedTuple

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetError, NearnetWarning, notice
from nearnet.base.types import Array, Data
from nearnet.tables.frames import (
    as_series,
    as_text,
    find_column,
    map_distinct,
    name_key,
    one_column,
)
from nearnet.tables.io.plain_numbers import TARGET_NAMES
from nearnet.tables.limits import MOST_CLASSES
from nearnet.tables.parse.numerals import is_blank, read_numbers
from nearnet.tables.parse.spelling import (
    MISSING,
    UNSEEN,
    Lookup,
    find_levels,
    is_missing,
    loose_spelling,
    mention_lookalikes,
    spelling,
)
from nearnet.tables.phrases import counted, listed, quoted
from nearnet.tables.schema.columns import Column, is_placeholder
from nearnet.tables.schema.formats import find_format
from nearnet.tables.schema.kinds import unreadable_message


class Labels(NamedTuple):
    """Sorted classes, and each row's int32 position among them, or -1 if it has no label."""

    classes: Array
    codes: Array


class Amounts(NamedTuple):
    """A numeric target as float64, NaN if missing, and the `column` that says how it was read."""

    values: Array
    column: Column


def choose_target(frame: pl.DataFrame, wanted: str | int | None = None) -> str:
    """Return the name of the label column: the one asked for, or else an obvious one."""
    if frame.width == 1:
        raise NearnetError(f"{one_column(frame.columns[0])}; it needs others beside the target")
    if wanted is not None:
        return find_column(frame.columns, wanted)
    sizes = {column.name: column.head(10_000).drop_nulls().n_unique() for column in frame}
    rows = min(frame.height, 10_000)
    fitting = [name for name, size in sizes.items() if 2 <= size <= max(2, rows / 2)]
    few = [name for name in fitting if sizes[name] <= 30]
    named = [[name for name in fitting if name_key(name) in usual] for usual in TARGET_NAMES]
    words = [name for name in few if frame[name].dtype == pl.String]
    at_an_end = {frame.columns[0], frame.columns[-1]}
    lone = [names for names in (few, words) if len(names) == 1 and names[0] in at_an_end]
    obvious = next(filter(None, named + lone), [])
    if len(obvious) == 1:
        notice(f"taking {quoted(obvious[0])} as the target; `target=` chooses another column")
        return obvious[0]
    candidates = obvious or few or fitting or frame.columns
    raise NearnetError(
        f"say which column to predict with `target=`; the candidates are {listed(candidates, 20)}"
    )


def typed_labels(column: pl.Series) -> pl.Series:
    """Return a file's labels as numbers if all are whole (1, +1, 1.0) or would print as typed."""
    text = as_text(column)
    if column.dtype.is_temporal():
        return label_text(column)
    if column.dtype.is_integer() or text.n_unique() > MOST_CLASSES:
        return column
    keys = {cell: spelling(cell) for cell in text.drop_nulls().unique() if not is_missing(cell)}
    whole = pl.Series(list(keys.values()), dtype=pl.String).cast(pl.Int64, strict=False)
    if keys and whole.cast(pl.String).to_list() == list(keys.values()):
        return text.replace_strict(list(keys), whole, default=None)
    floats = pl.Series(list(keys), dtype=pl.String).cast(pl.Float64, strict=False)
    if keys and floats.cast(pl.String).to_list() == list(keys) and floats.is_finite().all():
        return text.replace_strict(list(keys), floats, default=None)
    return column


def read_labels(y: Data, name: str = "the target") -> Labels:
    """Return the classes of `y`: text under the spelling rule, and other types as they came."""
    column = _one_column(y, name)
    is_declared = column.dtype in (pl.Categorical, pl.Enum)
    if is_declared and hasattr(y, "astype"):
        column = as_series(y.astype(object)).alias(name)
    if column.dtype.is_float():
        column = column.fill_nan(None)
        if column.is_infinite().any():
            raise NearnetError(f"{name} contains infinity, which is not a label")
    _refuse_amounts(column.drop_nulls(), name)
    if column.dtype.is_integer() or column.dtype.is_float() or column.dtype == pl.Boolean:
        classes = column.drop_nulls().unique().sort().to_numpy(writable=True)
        codes = (column.rank("dense").cast(pl.Int32) - 1).fill_null(MISSING).to_numpy(writable=True)
    elif _holds_objects(y, column):
        given, present = np.asarray(y).ravel(), column.is_not_null().to_numpy()
        codes = np.full(len(given), MISSING, np.int32)
        classes, codes[present] = np.unique(given[present], return_inverse=True)
    else:
        levels = sorted(find_levels(as_text(column), ["NA"] if is_declared else ()))
        classes, codes = np.array(levels, dtype=object), Lookup(levels).codes(column)
        mention_lookalikes(levels, name)
        _mention_cut_label(levels, codes, name)
    if len(classes) < 2:
        found = f"only one class, {quoted(classes[0])}" if len(classes) else "no labels"
        raise NearnetError(f"{name} has {found}; a classifier needs at least two classes")
    skipped = column.filter(codes == MISSING)
    if column.dtype == pl.String and (skipped == "NA").any():
        name += '; if "NA" is a class, name the target in `categorical=`'
    mention_unlabelled(len(skipped), name)
    return Labels(classes, codes)


def _holds_objects(y: Data, column: pl.Series) -> bool:
    """Say whether the labels are dates, or the intervals that pandas cuts numbers into."""
    if column.dtype.is_temporal() or isinstance(y, pl.Series) or not column.count():
        return column.dtype.is_temporal()
    first = np.asarray(y, object).ravel()[column.is_not_null().arg_max() or 0]
    return type(first).__name__ == "Interval"


def label_text(labels: Data) -> pl.Series:
    """Return labels as they are written out and compared. A date has no time of day."""
    column = as_series(labels)
    if column.dtype not in (pl.Date, pl.Datetime):
        return as_text(column)
    return column.cast(pl.Datetime("us")).dt.to_string("%F %T%.f").str.strip_suffix(" 00:00:00")


def read_amounts(
    y: Data, name: str = "the target", *, decimal: str | None = None, like: Column | None = None
) -> Amounts:
    """Read a numeric target as any column of numbers is read. Durations come out in days.

    To score a model, give the column of its training target as `like`. Then `y` may be constant.
    """
    values = _one_column(y, name)
    column = like or find_format(values, decimal=decimal or "") or Column(name, "number")
    numbers = column.numbers(values).astype(np.float64)
    odd = column.unreadable(values, numbers)
    # A price may well be 999, so only a negative placeholder counts here.
    if (negative := numbers < 0).any() and (numbers > 0).any():
        is_odd = is_placeholder(numbers, 0, 1) & negative
        numbers[is_odd] = np.nan if (is_odd == negative).all() else numbers[is_odd]
    words = as_text(values.gather(odd[:100])).unique(maintain_order=True).to_list()
    if np.isinf(numbers).any() or any("inf" in word.lower()[:4] for word in words):
        raise NearnetError(f"{name} contains infinity; correct those rows, or leave them empty")
    present = numbers[~np.isnan(numbers)]
    if len(odd) > len(present):
        raise NearnetError(
            f"{name} should hold numbers, but {len(odd):,} of its {counted(len(values), 'cell')} "
            f"cannot be read as such: {listed(words, 3)}"
        )
    if len(present) == 0:
        raise NearnetError(f"{name} has no numbers")
    if like is None and present.min() == present.max():
        raise NearnetError(
            f"{name} is {present[0]:g} in all of its {counted(len(present), 'sample')}, so there "
            "is nothing to learn"
        )
    if len(odd):
        warnings.warn(unreadable_message(column, len(odd), words), NearnetWarning, stacklevel=2)
    if len(present) < len(numbers):
        notice(f"skipped {counted(len(numbers) - len(present), 'row')} with no number in {name}")
    return Amounts(numbers, column)


def _one_column(y: Data, name: str) -> pl.Series:
    if y is None:
        raise NearnetError("fit requires y to be passed, but the target y is None")
    column = as_series(y).alias(name)
    if column.dtype.is_nested():
        raise NearnetError(f"y should be a 1d array, but {name} has several values in each row")
    return column


def _refuse_amounts(present: pl.Series, name: str) -> None:
    distinct = present.unique()
    count, rows = len(distinct), len(present)
    if count > max(4, rows / 2) or count > 100:
        numbers = read_numbers(as_text(distinct.head(1000)))
        fractional = np.mean(numbers > np.floor(numbers)) > 0.3 and count > rows / 10
        if fractional or count > max(20, 0.8 * rows):
            kind = "continuous" if np.isfinite(numbers).mean() > 0.5 else "unique"
            raise NearnetError(
                f"{name} has {count:,} different values in {rows:,} rows, so this is not a "
                f"classification problem: a label must repeat, and these are {kind}"
            )
    if count > MOST_CLASSES:
        raise NearnetError(f"{name} has {count:,} classes, and the limit is {MOST_CLASSES:,}")


def _mention_cut_label(levels: list[str], codes: Array, name: str) -> None:
    """A file that was cut short in its last cell shows it only by an odd last label."""
    if len(levels) > 2 and codes[-1] != MISSING and (codes == codes[-1]).sum() == 1:
        last = levels[codes[-1]]
        if whole := [level for level in levels if level != last and level.startswith(last)]:
            warnings.warn(
                f"only the last row has {quoted(last)} in {name}; if that should be "
                f"{quoted(whole[0])}, the file was cut short",
                NearnetWarning,
                stacklevel=2,
            )


def mention_unlabelled(count: int, name: str) -> None:
    if count:
        notice(f"skipped {counted(count, 'row')} with no label in {name}")


def match_labels(y: Data, classes: Array, counts: Array | None = None) -> Labels:
    """Find `y` among a model's classes. Labels that it does not know are added after them.

    With `counts`, each label stands for so many rows.
    """
    text, known = label_text(y), label_text(classes).to_list()
    codes = Lookup(known).codes(text)
    counts = np.ones(len(codes), np.int8) if counts is None else counts
    if classes.dtype.kind in "iuf":
        codes[map_distinct(text, is_blank, bool)] = MISSING
    if (is_unknown := codes == UNSEEN).any():
        others, rows = text.filter(is_unknown), int(counts[is_unknown].sum())
        extra = find_levels(others.head(10 * MOST_CLASSES))
        absent = {loose_spelling(known[code]) for code in np.setdiff1d(range(len(known)), codes)}
        respelled = any(loose_spelling(label) in absent for label in extra)
        if respelled or 2 * rows > counts[codes != MISSING].sum() or len(extra) > MOST_CLASSES:
            raise NearnetError(
                f"the labels {listed(extra)} are not among the model's classes, {listed(known)}"
            )
        found = Lookup(extra).codes(others)
        codes[is_unknown] = np.where(found < 0, MISSING, len(known) + found)
        classes = np.array([*classes.tolist(), *extra], dtype=object)
        warnings.warn(
            f"the model never learned the labels {listed(extra)}, so their "
            f"{counted(rows, 'row')} can only be wrong",
            NearnetWarning,
            stacklevel=2,
        )
    mention_unlabelled(int(counts[codes == MISSING].sum()), "the target")
    return Labels(classes, codes)
