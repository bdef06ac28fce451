"""Finding which rows are not independent: those of one identifier, or close in an ordered table.

Both `fit` and `train` go by what is found here. docs/honest-score.md gives the rules.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from nearnet.base.errors import notice
from nearnet.base.types import Array, Data
from nearnet.evaluation.leakage import intraclass_correlation, order_matters
from nearnet.evaluation.splits import FOLDS, fingerprints, linked, numbered, units_of
from nearnet.tables.frames import as_frame, as_text, find_column, name_key
from nearnet.tables.phrases import listed
from nearnet.tables.schema.kinds import is_id_name
from nearnet.tables.schema.schema import LeftOut, Names, Schema
from nearnet.tabular.dataset import Table

GROUPS_THE_ROWS = "groups the rows"

_PERSON_NAME = re.compile(
    r"(patient|customer|cust|client|subject|subj|participant|respondent|user|member|person|student"
    r"|employee|speaker|writer|author|player|driver|account|household|family|animal|email)"
    r"(id|no|nr|num|number|code|key|name|ref|address|#)?"
)
_TIME_NAME = re.compile(r"date|time|year|quarter|season|month|week|day|period|wave|batch|session")
_MOST_ROWS_IN_ORDER = 250_000


class _Identifier(NamedTuple):
    correlation: float
    name: str
    groups: Array


def with_groups(table: Table, X: Data, *kept: Names) -> Table:
    """Group the rows by the identifiers in `X` that repeat. Those are then no features.

    The columns `kept` are features whatever they look like.
    """
    names: list[str] = []
    groups = np.arange(len(table.targets))
    wanted = ([given] if isinstance(given, str) else given for given in kept if given is not None)
    features = {find_column(table.schema.names, name) for given in wanted for name in given}
    for one in sorted(_repeated_identifiers(table, X, features), key=lambda one: -one.correlation):
        joined = linked(groups, one.groups)
        # Identifiers that cross, as customers and products do, would link nearly every row.
        if not names or np.bincount(joined).max() <= len(joined) / (2 * FOLDS):
            names, groups = [*names, one.name], joined
    if not names or set(table.schema.features) <= set(names):
        return table
    notice(
        f"rows with the same {listed(names)} are kept together, so that the model is tuned and "
        "scored for new ones; `find_groups=False` turns this off"
    )
    schema = without_columns(table.schema, names, GROUPS_THE_ROWS)
    if len(schema.columns) < len(table.schema.columns):
        table = table._replace(typed=schema.replay(X, check=False).take(table.positions))
    return table._replace(schema=schema, groups=groups, grouped_by=tuple(names))


def without_columns(schema: Schema, names: Collection[str], reason: str) -> Schema:
    """Leave out some identifiers for this reason, whether they were features or not."""
    left_out = {one.name: one for one in schema.left_out}
    left_out |= {name: LeftOut(name, reason, identifier=True) for name in names}
    return replace(
        schema,
        columns=tuple(one for one in schema.columns if one.name not in names),
        left_out=tuple(left_out[name] for name in schema.names if name in left_out),
    )


def _repeated_identifiers(table: Table, X: Data, kept: Collection[str]) -> Iterator[_Identifier]:
    schema = table.schema
    names = {one.name for one in schema.categorical if len(one.levels) >= FOLDS}
    names |= {*schema.dropped, *filter(_names_a_person, schema.names)}
    if not (names := names - set(kept)) or (isinstance(X, np.ndarray) and not schema.identifiers):
        return
    frame = as_frame(X)
    for place, name in enumerate(schema.names):
        if name in names and (groups := _groups_of(frame[:, place], table.positions)) is not None:
            correlation = intraclass_correlation(groups, table.targets)
            if _identifies(table, name, groups, correlation):
                yield _Identifier(correlation, name, groups)


def _groups_of(column: pl.Series, rows: Array) -> Array | None:
    """Number the values, if some repeat. A row with none, or with a placeholder, stands alone."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Null):
        return None
    column = column.gather(rows)
    if column.dtype.is_float():
        column = column.fill_nan(None)
    elif not column.dtype.is_integer():
        column = as_text(column).str.strip_chars().replace("", None)
    if not FOLDS <= column.drop_nulls().n_unique() < column.count():
        return None
    groups = column.rank("dense").fill_null(0).to_numpy().astype(np.intp)
    sizes = np.bincount(groups)
    is_placeholder = sizes > max(len(groups) / 10, 20 * np.median(sizes))
    is_alone = (groups == 0) | is_placeholder[groups]
    if is_alone.mean() > 0.5:
        return None
    groups = numbered(np.where(is_alone, -1 - np.arange(len(groups)), groups))
    return groups if groups.max() + 1 < len(groups) else None


def _identifies(table: Table, name: str, groups: Array, correlation: float) -> bool:
    """Tell a patient, whose rows share their target, from a shop, whose rows only lean one way."""
    if name in table.schema.identifiers:
        return table.schema.dropped[name] != "counts the rows"
    if _names_a_person(name):
        return correlation >= 0.7
    if is_id_name(name):
        # A shop may well decide most of an amount, such as its sales.
        return correlation >= (0.99 if table.targets.dtype.kind == "f" else 0.8)
    if correlation < 0.99 or groups.max() < 4 * FOLDS:
        return False
    # With no name to go by, the rows must also resemble each other in most other columns.
    codes = (
        numbered(codes)
        for column, codes in zip(table.schema.categorical, table.typed.codes.T, strict=True)
        if column.name != name
    )
    others = [*table.typed.numbers.T[:20], *codes][:40]
    alike = [intraclass_correlation(groups, column) > 0.5 for column in others]
    return bool(alike) and 2 * sum(alike) >= len(alike)


def _names_a_person(name: str) -> bool:
    return _PERSON_NAME.fullmatch(name_key(name)) is not None


def with_order(table: Table) -> Table:
    """Take the rows' positions as their times, if their order matters."""
    last = table.take(np.arange(len(table.targets))[-_MOST_ROWS_IN_ORDER:])
    # Rows that are kept together anyway may well lie side by side, so one stands for them all.
    units = units_of(numbered(fingerprints(*last.typed)), last.groups)
    drawn = np.random.default_rng(0).permutation(len(units))
    last = last.take(np.sort(drawn[np.unique(units[drawn], return_index=True)[1]]))
    # Levels are numbered from the commonest, and a few of those stand for each category.
    levels = (last.typed.codes[:, :50] == level for level in range(3))
    columns = np.hstack([last.typed.numbers[:, :200], *levels], dtype=np.float32)
    if not order_matters(table.task.strata(last.targets), columns, _sorted_by(last)):
        return table
    return table._replace(times=table.positions.astype(np.float64))


def _sorted_by(table: Table) -> Array | None:
    """Return the blocks of the finest category that the rows are sorted by, unless it is a time."""
    found = []
    for column, codes in zip(table.schema.categorical, table.typed.codes.T, strict=True):
        changes = np.diff(codes, prepend=codes[0]) != 0
        if 0 < changes.sum() <= len(column.levels) and not _TIME_NAME.search(column.name.lower()):
            sizes = np.bincount(changes.cumsum())
            # A rare value may lie in one piece by chance, but then the rest is one large block.
            if len(sizes) == len(np.unique(codes)) and sizes.max() < 0.9 * len(codes):
                found.append(changes.cumsum())
    return max(found, key=lambda blocks: blocks[-1], default=None)
