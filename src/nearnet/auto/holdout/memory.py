"""Splitting and fitting a table that is held in memory."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from nearnet.auto.checks import order_matters
from nearnet.auto.holdout.suspects import Suspect, find_suspects
from nearnet.auto.holdout.trials import SMALL_TABLE, Split
from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.evaluation import splits
from nearnet.tables.encoders.encoding import fit_encoding
from nearnet.tables.frames import as_text
from nearnet.tables.phrases import quoted
from nearnet.tables.schema.schema import LeftOut, Schema
from nearnet.tabular.classifier import TableClassifier
from nearnet.tabular.dataset import Table
from nearnet.tabular.deadline import Deadline

LAST_ROWS = "the file's last rows"

_ENOUGH_TO_SCORE = 50_000


class Roles(NamedTuple):
    """The columns that are no features, as they group, order or name the rows."""

    group: str | None = None
    time: str | None = None
    id: str | None = None

    @property
    def reasons(self) -> dict[str, str]:
        reasons = "groups the rows", "orders the rows", "names the rows"
        return {name: why for name, why in zip(self, reasons, strict=True) if name is not None}


class RowsInMemory:
    """See `TrainingRows`. Rows are given by their places in `sample`, which holds them all."""

    def __init__(
        self, frame: pl.DataFrame, target: str, model: TableClassifier, roles: Roles
    ) -> None:
        self._frame, self._model, self._roles = frame, model, roles
        groups = None if roles.group is None else frame[roles.group]
        table = model.read(frame.drop(target), frame[target], groups)
        left_out = tuple(
            LeftOut(one.name, roles.reasons.get(one.name, one.reason), one.identifier)
            for one in table.schema.left_out
        )
        self.sample = table._replace(schema=replace(table.schema, left_out=left_out))
        self.duplicates = splits.numbered(splits.fingerprints(*table.typed))
        self.sizes = np.bincount(table.targets)
        self._units = splits.units_of(self.duplicates, table.groups)

    def __len__(self) -> int:
        return len(self._units)

    def main_split(self) -> Split:
        return self._at_random() if self._roles.time is None else self._by_time(self._roles.time)

    def last_rows(self) -> Split | None:
        if self._roles.time is not None:
            return None
        firsts = np.sort(np.unique(self._units, return_index=True)[1])
        sample = self.sample.take(firsts[-_ENOUGH_TO_SCORE * splits.FOLDS :])
        if not order_matters(sample.targets, fit_encoding(sample.schema, sample.typed)[1]):
            return None
        fold = splits.latest(np.arange(len(self), dtype=float), self._units)
        return Split(LAST_ROWS, [fold]) if len(fold[0]) >= len(self) / 2 else None

    def read(self, rows: Array) -> Table:
        return self.sample.take(rows)._replace(groups=self._units[rows])

    def names(self, positions: Array) -> Array:
        if self._roles.id is None:
            return positions + 1
        return as_text(self._frame[self._roles.id]).fill_null("").to_numpy()[positions]

    def fit(self, model: TableClassifier, rows: Array, deadline: Deadline) -> None:
        model.fit_table(self.sample.take(rows), deadline)

    def fit_all(self, model: TableClassifier, deadline: Deadline) -> tuple[Suspect, ...]:
        held_out = model.fit_table(self.sample, deadline)
        if self._roles.id is not None:
            named = self._frame.height if model.fitted_.neighbours else 0
            ids = tuple(self.names(np.arange(named)).tolist())
            model.fitted_ = replace(model.fitted_, id_column=self._roles.id, ids=ids)
        return find_suspects(held_out, self.sample, self.names(self.sample.positions))

    def _at_random(self) -> Split:
        rows, sizes, group = len(self), np.bincount(self._units), self._roles.group
        if len(sizes) < 2:
            raise NearnetError(f"{quoted(group)} has only one group, so none can be held out")
        # One fifth would be a poor sample if a large unit or a rare class could fall either side.
        is_lumpy = sizes.max() > rows / 50
        is_rare = len(self.sizes) == 2 and self.sizes.min() < 100
        crossed = rows <= SMALL_TABLE or is_lumpy or is_rare
        count = splits.FOLDS if crossed else max(splits.FOLDS, rows // _ENOUGH_TO_SCORE)
        folds = splits.assign_folds(
            self.sample.targets, self._units, self._model.generator(), count
        )
        chosen = range(folds.max() + 1 if crossed else 1)
        method = f"{len(chosen)}-fold cross-validation" if crossed else f"a random {1 / count:.0%}"
        if group is not None:
            method += f", with each {quoted(group)} kept whole"
        elif len(sizes) < rows:
            method += ", with duplicate rows kept together"
        return Split(
            method, [(np.flatnonzero(folds != one), np.flatnonzero(folds == one)) for one in chosen]
        )

    def _by_time(self, column: str) -> Split:
        name, frame, model = quoted(column), self._frame[:, [column]], self._model
        formats = {"decimal": model.decimal, "date_order": model.date_order}
        schema = Schema.decide(frame, keep=[column], missing=model.missing, **formats)
        if not schema.numeric:
            raise NearnetError(f"`time=` needs dates or numbers, and {name} holds neither")
        times = schema.replay(frame, check=False).numbers[self.sample.positions, 0]
        if len(np.unique(times[~np.isnan(times)])) < 2:
            raise NearnetError(f"{name} holds only one time, so no rows are later than others")
        earlier, later = splits.latest(times, self._units)
        if len(earlier) < max(2, (len(times) - len(later)) / 20):
            raise NearnetError(
                f"nearly every row before the latest by {name} shares a group with one of them, or "
                "is a duplicate of one, so too few are left to learn from"
            )
        return Split(f"the latest by {name}", [(earlier, later)])
