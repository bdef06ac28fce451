"""A table's cells as Python lists, for where Polars would be slow or would hang.

A Polars call costs as much as reading dozens of cells in Python, and its threads do not survive a
fork. So a few rows are read from lists, and so is any table in a forked process.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from nearnet.base.forks import polars_is_usable
from nearnet.base.types import Data
from nearnet.tables.frames import is_one_row

FEW_ROWS = 64

Cells = Sequence[Any] | pl.Series


def as_lists(X: Data) -> tuple[tuple[Any, ...], Sequence[Sequence[Any]]] | None:
    """Return the columns' labels and their cells, or None if the table is better left to Polars."""
    if is_one_row(X):
        return tuple(X.keys()), [(cell,) for _, cell in X.items()]
    if hasattr(X, "toarray"):
        return as_lists(X.toarray()) if X.shape[0] <= FEW_ROWS or not polars_is_usable() else None
    first: Any = next(iter(X.values()), None) if isinstance(X, Mapping) else X
    rows = first.shape[0] if getattr(first, "shape", ()) else len(first) if _is_list(first) else 0
    if rows == 0 or (rows > FEW_ROWS and polars_is_usable()):
        return None
    if isinstance(X, pl.DataFrame):
        return tuple(X.columns), list(zip(*X.rows(), strict=True))
    if isinstance(X, Mapping):
        columns = [_as_list(column) for column in X.values()]
        return (tuple(X), columns) if set(map(len, columns)) == {rows} else None
    if hasattr(X, "column_names"):
        return tuple(X.column_names), [column.to_pylist() for column in X.columns]
    if hasattr(X, "columns"):
        # If the columns differ in type, pandas takes one row out faster than it makes a matrix.
        row = X.iloc[0] if rows == 1 else None
        cells = row.values[None] if row is not None and row.dtype == object else X.to_numpy(object)
        return tuple(X.columns.tolist()), cells.T.tolist()
    if _is_list(X) and isinstance(X[0], Mapping):
        keys = tuple({key: 0 for row in X for key in row})
        return keys, [[row.get(key) for row in X] for key in keys]
    matrix = np.asarray(X, object if _is_list(X) else None)
    is_table = matrix.ndim == 2 and matrix.dtype.kind != "c"
    return (tuple(range(matrix.shape[1])), list(map(_as_list, matrix.T))) if is_table else None


def _is_list(cells: object) -> bool:
    return isinstance(cells, list | tuple)


def _as_list(column: Data) -> list[Any]:
    if isinstance(column, np.ndarray) and column.dtype.kind in "mMS":
        column = column.astype(str if column.dtype.kind == "S" else f"{column.dtype.kind}8[us]")
    if hasattr(column, "to_pylist") or hasattr(column, "tolist"):
        return list(column.tolist() if hasattr(column, "tolist") else column.to_pylist())
    return list(column) if np.iterable(column) and not isinstance(column, str) else []


def matching(cells: Cells, pattern: str, unless: str = "$.") -> list[str]:
    """Return up to a thousand distinct cells of text that match one pattern and not the other."""
    if not isinstance(cells, pl.Series):
        texts = dict.fromkeys(cell for cell in cells if isinstance(cell, str))
        return [one for one in texts if re.search(pattern, one) and not re.search(unless, one)]
    if cells.dtype != pl.String:
        return []
    found = cells.filter(cells.str.contains(pattern) & ~cells.str.contains(unless))
    return found.head(20_000).unique(maintain_order=True).head(1000).to_list()
