"""Telling whether a target holds classes or numbers."""

import re
from typing import Literal

import numpy as np
import polars as pl

from nearnet.base.types import Array, Data
from nearnet.tables.frames import as_series, as_text, even_sample
from nearnet.tables.parse.dates import is_duration
from nearnet.tables.schema.formats import find_format, guess_kind

FEW_CLASSES = 10

_CLASS_WORDS = {"class", "category", "cat", "code", "id", "type", "cluster", "group", "intent"}
_AMOUNT_WORDS = {"price", "cost", "amount", "sales", "count", "cnt", "num", "quantity", "qty"}
_AMOUNT_WORDS |= {"total", "age", "score", "duration", "minutes", "hours", "days", "months"}


def find_task(y: Data, X: pl.DataFrame | None = None) -> Literal["classification", "regression"]:
    """Say what a target asks for. Its name, and the other columns `X`, settle doubtful cases.

    >>> find_task([1, 2, 3] * 9), find_task(["$1,200", "$950", "$87"] * 9)
    ('classification', 'regression')
    """
    step = max(1, len(y) // 100_000)
    values = as_series(y).gather_every(step)
    others = [] if X is None else [one.gather_every(step) for one in X if one.name != values.name]
    return "regression" if _holds_amounts(values, others) else "classification"


def _holds_amounts(values: pl.Series, others: list[pl.Series]) -> bool:
    if values.dtype == pl.Duration:
        return values.drop_nulls().n_unique() > 2
    if values.dtype.is_numeric():
        numbers = values.cast(pl.Float64).to_numpy()
    elif values.dtype != pl.String:
        return False
    elif guess_kind(values) != "number" or (column := find_format(values)) is None:
        cells = even_sample(values)
        return 2 * sum(map(is_duration, cells)) > len(cells) and values.n_unique() > FEW_CLASSES
    else:
        numbers = column.numbers(values)
        # Only an amount has a currency or a unit.
        with_unit = numbers[values.str.contains(r"[\p{Sc}\p{L}%]").fill_null(False).to_numpy()]
        if (
            len(np.unique(with_unit[np.isfinite(with_unit)])) > 2
            and 2 * len(with_unit) > values.count()
        ):
            return True
    present = np.isfinite(numbers)
    levels, codes, counts = np.unique(numbers[present], return_inverse=True, return_counts=True)
    if len(levels) > max(4, 0.6 * len(codes)):
        return True
    if len(levels) <= FEW_CLASSES or (levels % 1).any():
        return len(levels) > FEW_CLASSES

    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", values.name)}
    if bool(words & _AMOUNT_WORDS) != bool(words & _CLASS_WORDS):
        return bool(words & _AMOUNT_WORDS)
    is_numbering = levels[0] in (0, 1) and len(levels) > 0.75 * levels[-1]
    if is_numbering and counts.var() < 2 * counts.mean() and counts.mean() >= 5:
        return False  # designed, or drawn, to be equally common
    ordered = _is_ordered(codes, counts, [one.filter(present) for one in others[:50]])
    if ordered is not None:
        return ordered
    # The histogram of an amount is smooth, whereas the next class may be of any size.
    roots = np.sqrt(counts)
    return not is_numbering or bool(np.mean(np.diff(roots) ** 2) < roots.var())


def _is_ordered(codes: Array, counts: Array, others: list[pl.Series]) -> bool | None:
    """Say whether rows with adjacent targets are alike, or None if no column tells.

    Over the targets in order, a column's mean changes gradually for an amount and jumps about
    for classes. So this takes the means' autocorrelation, net of their sampling noise.
    """
    correlations = []
    for column in others:
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Null):
            continue
        # Row numbers would follow the classes in a sorted file.
        if not column.dtype.is_float() and column.n_unique() == len(column):
            continue
        ranks = (column if column.dtype.is_numeric() else as_text(column)).rank()
        centred = (ranks - ranks.mean()).fill_null(0).to_numpy()
        scores = np.bincount(codes, centred) / np.sqrt(counts) / (centred.std() or 1)
        signal = scores @ scores - len(scores)
        if signal > 6 * np.sqrt(2 * len(scores)):
            correlations.append(scores[1:] @ scores[:-1] / signal)
    return bool(np.median(correlations) > 0.5) if correlations else None
