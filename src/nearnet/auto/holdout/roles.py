"""Reading a training table, some of whose columns have another role than that of a feature."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from nearnet.auto.scoring import WEIGHS_THE_ROWS, read_weights
from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.outofcore.table import ColumnReader
from nearnet.tables.phrases import quoted
from nearnet.tables.schema.schema import Schema
from nearnet.tabular.dataset import Table
from nearnet.tabular.estimator import TableEstimator
from nearnet.tabular.grouping import GROUPS_THE_ROWS, with_groups, with_order


class Roles(NamedTuple):
    """The columns that group, order, name or weigh the rows."""

    group: str | None = None
    time: str | None = None
    id: str | None = None
    weight: str | None = None

    @property
    def reasons(self) -> dict[str, str]:
        reasons = GROUPS_THE_ROWS, "orders the rows", "names the rows", WEIGHS_THE_ROWS
        return {name: why for name, why in zip(self, reasons, strict=True) if name is not None}

    def read(self, frame: pl.DataFrame, target: str, model: TableEstimator) -> Table:
        """Read the rows as `fit` does, for a model that drops these columns."""
        groups = None if self.group is None else frame[self.group]
        weights = None if self.weight is None else read_weights(self.weight, frame)
        table = model.read(frame.drop(target), frame[target], groups, weights)
        if self.id is not None and table.groups is None and model.find_groups:
            named = [
                replace(one, identifier=one.identifier or one.name == self.id)
                for one in table.schema.left_out
            ]
            table = table._replace(schema=replace(table.schema, left_out=tuple(named)), times=None)
            table = with_order(
                with_groups(table, frame.drop(target), model.keep, model.categorical)
            )
        left_out = (
            replace(one, reason=self.reasons.get(one.name, one.reason))
            for one in table.schema.left_out
        )
        table = table._replace(schema=replace(table.schema, left_out=tuple(left_out)))
        if self.group is not None:
            table = table._replace(grouped_by=(self.group,))
        if read_times := self.time_reader(frame, model):
            table = table._replace(times=(times := read_times(frame)[table.positions]))
            if len(np.unique(times[~np.isnan(times)])) < 2:
                raise NearnetError(
                    f"{quoted(self.time)} holds only one time, so no rows are later than others"
                )
        return table

    def time_reader(self, frame: pl.DataFrame, model: TableEstimator) -> ColumnReader | None:
        if self.time is None:
            return None
        schema = Schema.decide(
            frame[:, [self.time]],
            keep=[self.time],
            decimal=model.decimal,
            date_order=model.date_order,
            missing=model.missing,
        )
        if not schema.numeric:
            raise NearnetError(
                f"`time=` needs dates or numbers, and {quoted(self.time)} holds neither"
            )
        return partial(_read_times, schema)


def _read_times(schema: Schema, frame: pl.DataFrame) -> Array:
    return schema.replay(frame[:, list(schema.names)], check=False).numbers[:, 0]
