"""A table's columns, decided at fit and replayed at predict."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetError, notice
from nearnet.base.state import cached
from nearnet.base.types import Array, Data
from nearnet.tables.cells import Cells
from nearnet.tables.frames import as_frame, as_list, find_column, is_null, is_one_row, positions
from nearnet.tables.limits import check_shape
from nearnet.tables.parse.numerals import table_mark
from nearnet.tables.parse.spelling import MISSING, UNSEEN
from nearnet.tables.phrases import counted, listed
from nearnet.tables.schema.columns import Column, LeftOut
from nearnet.tables.schema.contradictions import refuse_contradictions
from nearnet.tables.schema.drift import TrainingSummary, is_watching, watching
from nearnet.tables.schema.formats import mention_formats
from nearnet.tables.schema.kinds import (
    NESTED,
    decide_column,
    is_id_name,
    placeholder_message,
    saved_indexes,
    summarise,
)
from nearnet.tables.schema.locating import Locator
from nearnet.tables.schema.replaying import Ranges, find_unrecognised, read_columns, without_marks
from nearnet.tables.schema.retyping import blank_marks, check_formats
from nearnet.tables.schema.sparse import is_wide_sparse, read_sparse, sparse_column
from nearnet.tables.schema.texts import is_column_of_texts, read_texts

__all__ = ["MISSING", "UNSEEN", "Column", "LeftOut", "Schema", "Typed"]

Names = Iterable[str | int] | str | int | None

_NUMERIC_KINDS = "number", "boolean", "date"


class Typed(NamedTuple):
    """Rows as three matrices, with a column for each of the schema's columns of that kind.

    `numbers` are floats, NaN if missing. `codes` are the categories' int32 codes. `texts` is an
    object array of strings, empty if missing.
    """

    numbers: Array
    codes: Array
    texts: Array

    def take(self, rows: Array | slice) -> "Typed":
        return Typed(self.numbers[rows], self.codes[rows], self.texts[rows])


@dataclass(frozen=True)
class Schema:
    """All the input's `names`, the `columns` that are used, and those `left_out`.

    `labelled` says that the names are a frame's own numbers, and not positions counted from 1.
    """

    names: tuple[str, ...]
    columns: tuple[Column, ...]
    left_out: tuple[LeftOut, ...]
    missing_marks: tuple[str, ...] = ()
    labelled: bool = False

    def __post_init__(self) -> None:
        if not set(self.features) <= set(self.names):
            raise ValueError("a column is not among the table's names")

    @classmethod
    def decide(
        cls,
        X: Data,
        *,
        drop: Names = (),
        keep: Names = (),
        categorical: Names = (),
        text: Names | Literal[False] = (),
        min_rows: int = 1,
        decimal: str | None = None,
        date_order: str | None = None,
        missing: Iterable[object] | str = (),
    ) -> "Schema":
        """Decide the kind and format of each column of `X`, which holds no target.

        With `text=False`, free text is left out. A word among numbers, or an exact extreme, is
        kept only if `min_rows` rows have it.
        """
        check_formats(decimal, date_order)
        if is_wide_sparse(X) and any(map(_is_given, (drop, categorical, text))):
            raise NearnetError("no column of a wide sparse matrix can be named; slice it instead")
        if is_wide_sparse(X):
            return cls(("X",), (sparse_column(X),), ())
        if is_column_of_texts(X) and not all(map(is_null, X)):
            text = name if isinstance(name := getattr(X, "name", ""), str) and name else "text"
            X = {text: X}
        marks = tuple(map(str, as_list(missing)))
        is_plain = _is_number_array(X) and not (marks or _is_given(categorical) or _is_given(text))
        table = _as_floats(X) if is_plain else blank_marks(as_frame(X), marks)
        names = table.columns if isinstance(table, pl.DataFrame) else positions(table.shape[1])
        check_shape(0, len(names))
        if 0 in table.shape:
            what = "feature" if table.shape[1] == 0 else "sample"
            raise NearnetError(
                f"Found 0 {what}(s) (shape={table.shape}) while a minimum of 1 is required."
            )
        dropped, kept, categories = (
            find_columns(names, given) for given in (drop, keep, categorical)
        )
        texts = find_columns(names, () if isinstance(text, bool) else text)
        if both := texts & categories:
            raise NearnetError(f"{listed(sorted(both))} cannot be both text and categories")
        indexes = saved_indexes(names) - kept - categories - texts
        mark = table_mark(table) if isinstance(table, pl.DataFrame) else ""

        def decide_one(place: int, name: str) -> Column | LeftOut:
            if name in dropped:
                return LeftOut(name, "asked to be left out", is_id_name(name))
            if name in indexes:
                return LeftOut(name, "names the rows", identifier=True)
            if not isinstance(table, pl.DataFrame):
                # In a wide array, such as of pixels, 99 is a number like any other.
                numbers, is_narrow = table[:, place].copy(), len(names) <= 100
                return summarise(Column(name, "number"), numbers, name in kept, min_rows, is_narrow)
            return decide_column(
                table.to_series(place),
                keep=name in kept,
                categorical=name in categories,
                text=(name in texts or None) if text is not False else False,
                min_rows=min_rows,
                mark=mark,
                decimal=decimal or "",
                date_order=date_order or "",
            )

        decided = [decide_one(place, name) for place, name in enumerate(names)]
        schema = cls(
            tuple(names),
            tuple(one for one in decided if isinstance(one, Column)),
            tuple(one for one in decided if isinstance(one, LeftOut)),
            marks,
            hasattr(X, "iloc") and X.ndim == 2 and list(X.columns) != list(range(len(names))),
        )
        if isinstance(table, pl.DataFrame) and not decimal:
            mention_formats(schema.columns, table)
        schema._say_what_is_left_out(dropped, table.shape[0])
        return schema

    def _say_what_is_left_out(self, asked: set[str], rows: int) -> None:
        by_reason: dict[str, list[str]] = {}
        for one in self.left_out:
            if one.name not in asked or not self.columns:
                by_reason.setdefault(one.reason, []).append(one.name)
        summary = "; ".join(f"{listed(names)} ({reason})" for reason, names in by_reason.items())
        can_keep = by_reason.keys() - {"empty", "asked to be left out", NESTED}
        summary += "; `keep=` uses a column anyway" * bool(can_keep)
        if not self.columns:
            rows_of = counted(rows, "sample")
            raise NearnetError(f"no column is left to learn from in {rows_of}: {summary}")
        if summary:
            notice(f"left out {summary}")

    @cached
    def features(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached
    def numeric(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.kind in _NUMERIC_KINDS)

    @cached
    def categorical(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.kind == "category")

    @cached
    def textual(self) -> tuple[Column, ...]:
        """The columns of free text, or the one that stands for a sparse matrix."""
        return tuple(column for column in self.columns if column.kind in ("text", "sparse"))

    @property
    def width(self) -> int:
        """The number of columns in the input."""
        return int(self.columns[0].high) if self.columns[0].kind == "sparse" else len(self.names)

    @property
    def dropped(self) -> dict[str, str]:
        return {one.name: one.reason for one in self.left_out}

    @property
    def as_typed(self) -> list[str]:
        """The columns whose text the reader must leave alone, since the schema has its format."""
        plain = {one.name for one in self.numeric if not (one.format or one.assumed)}
        return [name for name in self.names if name not in plain]

    @property
    def identifiers(self) -> list[str]:
        return [one.name for one in self.left_out if one.identifier]

    @cached
    def _usual(self) -> TrainingSummary:
        return TrainingSummary(self.numeric, self.categorical)

    @cached
    def _takes_arrays_as_they_are(self) -> bool:
        return not self.missing_marks and all(
            column.kind == "number" and "%" not in column.symbols for column in self.columns
        )

    @cached
    def _places(self) -> Array:
        return np.flatnonzero(np.isin(self.names, self.features))

    def locate(self, names: Sequence[str]) -> dict[str, str]:
        """Map our names to those of another table. It must have every column that is used."""
        return self._locator.locate(names)

    def replay(self, X: Data, check: bool = True) -> Typed:
        """Read `X` as the training rows were read. With `check`, say how it differs from them."""
        if self.textual and self.textual[0].kind == "sparse":
            texts = read_sparse(X, self.textual[0])
            return Typed(np.empty((len(texts), 0)), np.empty((len(texts), 0), np.int32), texts)
        if self.columns == self.textual[:1]:
            # One row of a pandas frame is a column of strings too.
            name = self.columns[0].name
            if isinstance(X, str) or (is_column_of_texts(X) and not (is_one_row(X) and name in X)):
                X = {name: [X] if isinstance(X, str) else X}
        if isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] != len(self.names):
            raise NearnetError(
                f"X has {X.shape[1]} features, but nearnet is expecting {len(self.names)} "
                "features as input"
            )
        cells: Sequence[Cells] = []
        if _is_number_array(X) and self._takes_arrays_as_they_are:
            numbers = _as_floats(X[:, self._places] if self.left_out else X)
            codes = np.empty((len(X), 0), np.int32)
        else:
            cells = self._locator.cells(X)
            if self.missing_marks:
                cells = [without_marks(column, self.missing_marks) for column in cells]
            numbers, codes = read_columns(self.numeric, self.categorical, cells, len(cells[0]))
            if check:
                refuse_contradictions(self.numeric, cells)
        texts = np.empty((len(numbers), len(self.textual)), object)
        for place in range(-len(self.textual), 0):
            texts[:, place] = read_texts(cells[place])
        # A row or two like the training rows leave nothing to mend or to report.
        is_few = len(numbers) < 3 and not is_watching()
        if is_few and self._ranges.hold(numbers) and UNSEEN not in codes.ravel().tolist():
            return Typed(numbers, codes, texts)
        unrecognised = (
            find_unrecognised(self._usual.columns, cells, numbers, codes) if check else {}
        )
        if is_few and not unrecognised and not self._ranges.outside(numbers).any():
            return Typed(numbers, codes, texts)
        numbers, placeholders = self._ranges.without_placeholders(numbers)
        if check:
            for place in np.flatnonzero(placeholders).tolist():
                notice(placeholder_message(self.numeric[place].name))
            with watching() as drift:
                drift.count(self._usual, unrecognised, numbers, codes)
        return Typed(numbers, codes, texts)

    @cached
    def _locator(self) -> Locator:
        used = [column.name for column in self.numeric + self.categorical + self.textual]
        return Locator(self.names, used, self.labelled)

    @cached
    def _ranges(self) -> Ranges:
        return Ranges(self.numeric)


def find_columns(names: Sequence[str], given: Names) -> set[str]:
    return {find_column(names, name) for name in as_list(given)}


def _is_given(names: Names | Literal[False]) -> bool:
    return names is not False and bool(as_list(names))


def _is_number_array(X: Data) -> bool:
    return isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "iuf"


def _as_floats(X: Array) -> Array:
    """Return float32 where that holds every value, and otherwise float64."""
    return np.asarray(X, np.float32 if np.can_cast(X.dtype, np.float32) else np.float64)
