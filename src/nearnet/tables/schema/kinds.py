"""Deciding what each training column is: number, boolean, date, category, or nothing of use."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetError, NearnetWarning, notice
from nearnet.base.types import Array
from nearnet.tables.frames import as_text, even_sample
from nearnet.tables.parse.numerals import is_blank, is_unit, units_of
from nearnet.tables.parse.spelling import MISSING, find_levels, mention_lookalikes
from nearnet.tables.phrases import counted, listed, quoted
from nearnet.tables.schema.columns import BOUND, PLACEHOLDERS, Column, LeftOut, is_placeholder
from nearnet.tables.schema.formats import find_format
from nearnet.tables.schema.texts import is_free_text, text_column

FEW_LEVELS = 20
NESTED = "holds lists or other objects"

_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|level_0")
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*)|.*[a-z0-9](Id|ID)")
_SERIAL_NAME = re.compile(
    r"(?i)(.*[\W_])?(no\.?|nr\.?|number|key|code|phone|#)|index|row"
    r"|.{3,}(?<!pa|ac|qu|lu|ip|ol|al|um|gr|br|ro|\Wa|\Wb|_a|_b)id"  # not paid, acid or bid
)


def is_id_name(name: str) -> bool:
    return _ID_NAME.fullmatch(name) is not None


def saved_indexes(names: Sequence[str]) -> set[str]:
    """Return the columns that pandas or R wrote to name the rows."""
    # The reader calls a first column that has no name "column 1", but so may a user.
    unnamed = {"column 1"} if "column 2" not in names else set()
    return unnamed | set(filter(_INDEX_NAME.fullmatch, names))


def decide_column(
    values: pl.Series,
    *,
    keep: bool,
    categorical: bool,
    text: bool | None,
    min_rows: int,
    mark: str,
    decimal: str,
    date_order: str,
) -> Column | LeftOut:
    """Decide one column. `mark` is the decimal mark that the rest of the table proves, if any.

    `text` says whether the column is free text, or is None if its cells are to tell.
    """
    name, dtype = values.name, values.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        return LeftOut(name, NESTED)
    if text:
        return text_column(values)
    if categorical or dtype in (pl.Categorical, pl.Enum):
        cells = as_text(values.fill_nan(None) if dtype.is_float() else values)
        if text is None and not categorical and is_free_text(cells):
            return text_column(values)
        return _decide_category(cells, keep or categorical, literal=categorical)
    if (column := find_format(values, mark, decimal, date_order)) is None:
        if text is None and not is_id_name(name) and is_free_text(as_text(values)):
            return text_column(values)
        decided = _decide_category(as_text(values), keep)
        if isinstance(decided, LeftOut) and decided.identifier:
            _refuse_mixed_units(values)
        return decided
    return _decide_numeric(values, column, keep, min_rows)


def _decide_numeric(
    values: pl.Series, column: Column, keep: bool, min_rows: int
) -> Column | LeftOut:
    """Check a column that looks like numbers or dates against all of its cells."""
    name, numbers = values.name, column.numbers(values)
    odd = column.unreadable(values, numbers)
    words = Counter(as_text(values.gather(odd)).str.strip_chars()) if len(odd) else Counter()
    shared = sorted(word for word, rows in words.items() if rows >= min_rows)
    column, strays = replace(column, levels=tuple(shared[:FEW_LEVELS])), words.copy()
    if values.dtype == pl.String:
        # Bounds such as 3+ are numbers among many others, but a level of a short scale.
        strays.update(values.filter(values.str.contains(BOUND) & pl.Series(~np.isnan(numbers))))
    if strays and not _are_stray_words(strays, numbers):
        decided = _decide_category(values, keep)
        if isinstance(decided, Column):
            notice(f"{quoted(name)} is taken as categories, since it holds {listed(strays, 3)}")
        return decided
    is_bare = column.kind == "number" and not (column.unit or column.symbols)
    if is_bare and not keep and (other := _as_identifier(values, numbers)):
        return other
    if len(odd):
        warnings.warn(unreadable_message(column, len(odd), words), NearnetWarning, stacklevel=2)
    if len(currencies := set(column.symbols) - {"%"}) > 1:
        message = f"column {quoted(name)} mixes {listed(sorted(currencies))}; nothing is converted"
        warnings.warn(message, NearnetWarning, stacklevel=2)
    if infinite := int(np.isinf(numbers).sum()):
        notice(f"{quoted(name)} is infinite in {counted(infinite, 'row')}, which counts as missing")
    return summarise(column, numbers, keep, min_rows)


def _refuse_mixed_units(text: pl.Series) -> None:
    """Amounts in units that do not convert would otherwise pass for identifiers."""
    cells = [cell for cell in even_sample(as_text(text)) if not is_blank(cell)]
    units = units_of(cell for cell in cells if re.search(r"\d[ °]", cell))
    if len(units) > 0.9 * len(cells) and 1 < len(set(units)) <= 3 and any(map(is_unit, units)):
        raise NearnetError(
            f"column {quoted(text.name)} mixes the units {listed(sorted(set(units)))}; convert it "
            "to one of them, or leave it out with `drop=`"
        )


def placeholder_message(name: str) -> str:
    return (
        f"{quoted(name)} holds a number such as -999 or 9999 far from its others, which counts "
        "as missing; training with the column in `keep=` takes it as a number"
    )


def unreadable_message(column: Column, count: int, words: Iterable[str]) -> str:
    return (
        f"column {quoted(column.name)} holds {column.contents}, but {counted(count, 'cell')} "
        f"cannot be read as such and count{'s' * (count == 1)} as missing: {listed(words, 3)}"
    )


def _are_stray_words(words: Counter[str], numbers: Array) -> bool:
    """Tell typing slips among numbers ("ca. 12", "refused") from a scale such as 0, 1, 2, 3+."""
    present, count = numbers[~np.isnan(numbers)], words.total()
    distinct = len(np.unique(present))
    if distinct <= min(FEW_LEVELS, len(present) / 2):
        return count <= len(numbers) / 100
    return count <= len(numbers) / 4 or len(words) <= min(FEW_LEVELS, distinct / 5)


def _as_identifier(values: pl.Series, numbers: Array) -> Column | LeftOut | None:
    """Return what a column of whole numbers is, if it is not an amount."""
    if (numbers[:50] > np.floor(numbers[:50])).any():
        return None
    whole = numbers[np.isfinite(numbers)].astype(np.float64)
    if len(whole) < 2 or (whole > np.floor(whole)).any():
        return None
    name, rows, span = values.name, len(whole), float(np.ptp(whole)) + 1
    named = is_id_name(name)
    if span < 0.9 * rows and not named:
        return None
    distinct = values.drop_nulls().n_unique()
    # Amounts that lay this densely would have repeated by chance, ten times or more.
    too_even = distinct == rows and rows**2 > 20 * span
    in_order = rows >= 10 and span == rows and (np.diff(whole) == 1).all()
    if named and distinct > min(0.9 * rows, max(FEW_LEVELS, rows / 10)):
        return LeftOut(name, "an identifier", identifier=True)
    if in_order or (too_even and span < 2 * rows):
        return LeftOut(name, "counts the rows", identifier=True)
    same_width = whole.min() >= 1000 and len(f"{whole.min():.0f}") == len(f"{whole.max():.0f}")
    serial = _SERIAL_NAME.fullmatch(name) and (same_width or (rows >= 50 and distinct == rows))
    hashed = values.dtype.is_integer() and np.abs(whole).max() >= 1e15
    if too_even or (distinct > 0.9 * rows and (serial or hashed)):
        return LeftOut(name, "an identifier", identifier=True)
    return _decide_category(as_text(values), keep=False) if named else None


def _decide_category(text: pl.Series, keep: bool, literal: bool = False) -> Column | LeftOut:
    name, rows = text.name, len(text)
    # Spelling every level of a million names would be slow, and they are left out anyway.
    if not keep and rows > 10_000 and text.n_unique() > 0.7 * rows:
        return _as_unique_text(text)
    column = Column(name, "category", levels=find_levels(text, literal))
    distinct, present = len(column.levels), int((column.lookup.codes(text) != MISSING).sum())
    if distinct == 0:
        return LeftOut(name, "empty")
    if not keep:
        if present == 1 and rows >= FEW_LEVELS:
            return LeftOut(name, "empty but for one row")
        if distinct == 1 and present == rows:
            return LeftOut(name, "the same in every row")
        nearly_unique = distinct > FEW_LEVELS and distinct > min(0.7 * rows, 0.95 * present)
        named = is_id_name(name) and distinct > max(FEW_LEVELS, rows / 10)
        if nearly_unique or named or distinct == rows >= 8:
            return _as_unique_text(text)
    if distinct <= 100:
        mention_lookalikes(column.levels, quoted(name))
    return replace(column, missing=1 - present / rows)


def _as_unique_text(text: pl.Series) -> LeftOut:
    cells = [cell for cell in even_sample(text) if cell] or [""]
    if fmean(len(cell.split()) for cell in cells) > 5 or fmean(map(len, cells)) > 130:
        return LeftOut(text.name, "free text")
    return LeftOut(text.name, "an identifier", identifier=True)


def summarise(
    column: Column, numbers: Array, keep: bool, min_rows: int, has_placeholders: bool = True
) -> Column | LeftOut:
    """Record the range and the missing rate. With `has_placeholders`, -999 may mean missing."""
    finite = np.isfinite(numbers)
    present = numbers if finite.all() else numbers[finite]
    if len(present) == 0:
        return LeftOut(column.name, "empty")
    low, high = float(present.min()), float(present.max())
    placeholders = column.kind == "number" and has_placeholders and not keep
    if placeholders and (low in PLACEHOLDERS or high in PLACEHOLDERS):
        rest = present[~np.isin(present, PLACEHOLDERS)]
        if len(rest) and (is_odd := is_placeholder(present, rest.min(), rest.max())).any():
            notice(placeholder_message(column.name))
            present = present[~is_odd]
            low, high = float(present.min()), float(present.max())
    if len(present) == 1 and len(numbers) >= FEW_LEVELS and not keep:
        return LeftOut(column.name, "empty but for one row")
    if low == high and len(present) == len(numbers) and not keep:
        return LeftOut(column.name, "the same in every row")
    if min_rows > 1 and 1e-300 < (span := high / 2 - low / 2) < 1e300:
        # An extreme that few rows share is somebody's own, so it is rounded outwards.
        step = 10.0 ** np.floor(np.log10(span / 2))
        low = low if (present == low).sum() >= min_rows else float(np.floor(low / step) * step)
        high = high if (present == high).sum() >= min_rows else float(np.ceil(high / step) * step)
    sample = present[:: max(1, len(present) // 2000)].astype(np.float64)
    powers = np.log10(np.abs(sample[sample != 0])) if sample.any() else np.zeros(1)
    return replace(
        column,
        low=low,
        high=high,
        placeholders=placeholders,
        typical=float(10 ** min(powers.mean(), 308)),
        spread=float(powers.std()),
        missing=1 - len(present) / len(numbers),
    )
