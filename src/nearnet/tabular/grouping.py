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
from nearnet.evaluation.leakage import FEWEST_ROWS, intraclass_correlation, order_matters
from nearnet.evaluation.splits import FOLDS, fingerprints, linked, numbered, units_of
from nearnet.tables.frames import as_frame, as_text, name_key
from nearnet.tables.phrases import listed
from nearnet.tables.schema.kinds import is_id_name
from nearnet.tables.schema.schema import LeftOut, Names, Schema, find_columns
from nearnet.tabular.dataset import Table

GROUPS_THE_ROWS = "groups the rows"

_PERSON_NAME = re.compile(
    r"(patient|customer|cust|client|subject|subj|participant|respondent|user|member|person|student"
    r"|employee|speaker|writer|author|player|driver|account|household|family|animal|email)"
    r"(id|no|nr|num|number|code|key|name|ref|address|#)?"
)
_TIME_NAME = re.compile(r"date|time|year|quarter|season|month|week|day|period|wave|batch|session")
# A number may count time under more names, and under one that says nothing, such as x3.
_COUNTER_NAME = re.compile(
    rf"{_TIME_NAME.pattern}|stamp|hour|minute|second|step|seq|frame|cycle|epoch|tick|index|order"
    r"|trial|round|elapsed|created|number|(^|[^a-z])(id|no|nr|num|idx|ts|sec|min|ms|at)$"
    r"|^[a-z]?$|^[a-z]*[ _.]?\d+$"
)
_MOST_ROWS_IN_ORDER = 250_000
_MOST_ROWS_COMPARED, _MOST_COLUMNS_COMPARED = 20_000, 40
# Rows this near in a sorted table are taken to be equal in the number that it is sorted by.
_ROWS_IN_BLOCK = 25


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
    features = {name for given in kept for name in find_columns(table.schema.names, given)}
    for one in sorted(_repeated_identifiers(table, X, features), key=lambda one: -one.correlation):
        joined = linked(groups, one.groups)
        # Identifiers that cross, as customers and products do, would link nearly every row.
        if not names or np.bincount(joined).max() <= len(joined) / (2 * FOLDS):
            names, groups = [*names, one.name], joined
    if set(table.schema.features) <= set(names):
        return table
    schema = _without_columns(table.schema, names) if names else table.schema
    if not names and (found := _identifying_number(table, features)):
        names, groups = [found.name], found.groups
    if not names:
        return table
    notice(
        f"rows with the same {listed(names)} are kept together, so that the model is tuned and "
        "scored for new ones; `find_groups=False` turns this off"
    )
    if len(schema.columns) < len(table.schema.columns):
        table = table._replace(typed=schema.replay(X, check=False).take(table.positions))
    return table._replace(schema=schema, groups=groups, grouped_by=tuple(names))


def _without_columns(schema: Schema, names: Collection[str]) -> Schema:
    """Leave out the identifiers that group the rows, whether they were features or not."""
    left_out = {one.name: one for one in schema.left_out}
    left_out |= {name: LeftOut(name, GROUPS_THE_ROWS, identifier=True) for name in names}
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
        if name in names and (groups := _groups_of(frame[:, place][table.positions])) is not None:
            correlation = intraclass_correlation(groups, table.targets)
            if _identifies(table, name, groups, correlation):
                yield _Identifier(correlation, name, groups)


def _groups_of(column: pl.Series) -> Array | None:
    """Number the values, if some repeat. A row with none, or with a placeholder, stands alone."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Null):
        return None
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
    """Tell a patient, whose rows share their target, from a shop, whose rows merely correlate."""
    if name in table.schema.identifiers:
        return table.schema.dropped[name] != "counts the rows"
    if _names_a_person(name):
        return correlation >= 0.7
    if is_id_name(name):
        # A shop may well decide most of an amount, such as its sales.
        return correlation >= (0.99 if table.targets.dtype.kind == "f" else 0.8)
    return correlation >= 0.99 and groups.max() >= 4 * FOLDS and _are_alike(table, name, groups)


def _identifying_number(table: Table, kept: Collection[str]) -> _Identifier | None:
    """Find a number whose exact value marks near-duplicates, as an account's balance may.

    Rows that share a value share their target, and rows with the next value do not. Whether it is
    an amount or a code is not known, so it stays a feature.
    """
    least = 0.99 if table.targets.dtype.kind == "f" else 0.9
    some = table.take(np.arange(min(len(table.targets), _MOST_ROWS_COMPARED)))
    some = some.take(np.unique(fingerprints(*some.typed), return_index=True)[1])
    for place, column in enumerate(table.schema.numeric[:_MOST_COLUMNS_COMPARED]):
        values = some.typed.numbers[:, place]
        _, firsts, groups = np.unique(
            values, return_index=True, return_inverse=True, equal_nan=False
        )
        repeated = (len(values) - len(firsts)) / len(values)
        if column.name in kept or repeated < 0.1 * len(values) / len(table.targets):
            continue
        if (
            column.kind == "number"
            and len(firsts) >= 2 * FEWEST_ROWS
            and (correlation := intraclass_correlation(groups, some.targets)) >= least
            and intraclass_correlation(np.arange(len(firsts)) // 2, some.targets[firsts]) < 0.5
            and _are_alike(some, column.name, groups)
        ):
            everyone = _groups_of(pl.Series(table.typed.numbers[:, place]))
            return None if everyone is None else _Identifier(correlation, column.name, everyone)
    return None


def _are_alike(table: Table, name: str, groups: Array) -> bool:
    """Tell whether the rows of a group resemble each other in most columns but this one."""
    columns = table.schema.numeric + table.schema.categorical
    cells = zip(columns, [*table.typed.numbers.T, *table.typed.codes.T], strict=True)
    others = [own for column, own in cells if column.name != name][:_MOST_COLUMNS_COMPARED]
    comparable = (own if own.dtype.kind == "f" else numbered(own) for own in others)
    alike = sum(intraclass_correlation(groups, own) > 0.5 for own in comparable)
    return 2 * alike >= max(1, len(others))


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
    """Return the blocks of the finest column that the rows are sorted by, unless it is a time."""
    found = []
    for column, values in zip(table.schema.numeric[:200], table.typed.numbers.T, strict=False):
        steps = np.diff(values[~np.isnan(values)])
        is_sorted = steps.any() and (steps.min() >= 0 or steps.max() <= 0)
        if is_sorted and column.kind != "date" and not _COUNTER_NAME.search(column.name.lower()):
            is_new = np.diff(values, prepend=0) != 0
            firsts = np.maximum.accumulate(np.arange(len(values)) * is_new)
            found.append(numbered(firsts // _ROWS_IN_BLOCK))
    for column, codes in zip(table.schema.categorical, table.typed.codes.T, strict=True):
        changes = np.diff(codes, prepend=codes[0]) != 0
        if 0 < changes.sum() <= len(column.levels) and not _TIME_NAME.search(column.name.lower()):
            sizes = np.bincount(changes.cumsum())
            # A rare value may lie in one piece by chance, but then the rest is one large block.
            if len(sizes) == len(np.unique(codes)) and sizes.max() < 0.9 * len(codes):
                found.append(changes.cumsum())
    return max(found, key=lambda blocks: blocks[-1], default=None)
