"""Refusing new rows that prove a format which training did not use.

A cell is read in the format that training recorded, whatever the rows around it hold. If those rows
prove that format wrong, the result is an error and never a different reading.
"""

from collections.abc import Sequence
from datetime import datetime

import polars as pl

from nearnet.base.errors import NearnetError
from nearnet.tables.cells import Cells, matching
from nearnet.tables.parse.dates import TIMED, ZONED, order_evidence, unordered_days
from nearnet.tables.parse.numerals import DOUBTFUL, PADDED, proven_mark, read_number
from nearnet.tables.phrases import quoted
from nearnet.tables.schema.columns import Column


def refuse_contradictions(columns: Sequence[Column], table: Sequence[Cells]) -> None:
    """Raise if the cells of any of these numeric columns contradict how they are read."""
    doubtful, marks = [], {}
    for column, cells in zip(columns, table, strict=False):
        if column.kind == "date":
            _check_order(column, cells)
            _check_zone(column, cells)
        elif column.kind == "number":
            _check_percentages(column, cells)
            if some := matching(cells, DOUBTFUL):
                doubtful.append((column, some))
            if matching(cells, PADDED) and (odd := matching(cells, r",\d{3}[.,]\d")):
                raise NearnetError(
                    f"column {quoted(column.name)} holds {quoted(odd[0])}, though semicolons go "
                    'with decimal commas; read this table with `decimal="."`'
                )
            if column.assumed:
                _check_assumed_mark(column, cells)
    if not doubtful:
        return
    for column, cells in zip(columns, table, strict=False):
        if column.kind == "number":
            marks[column.name] = proven_mark(matching(cells, r"[.,]\d", DOUBTFUL)[:50])
    # A mark that training never met means that the whole file was saved another way.
    others = set(marks.values()) - {column.format or "." for column in columns} - {""}
    for column, some in doubtful:
        mark = marks[column.name] or min(others, default="")
        for cell in some if mark else ():
            ours, proven = abs(column.value(cell)), abs(column.read_text(cell, mark))
            if abs(ours - proven) > 0:
                raise NearnetError(
                    f"{quoted(cell)} in column {quoted(column.name)} is {ours:g} as training read "
                    f'numbers, but others here have the decimal mark "{mark}"; read this table '
                    f'with `decimal="{mark}"`'
                )


def _check_assumed_mark(column: Column, cells: Cells) -> None:
    ours, other = column.marks
    for cell in matching(cells, rf"[{column.assumed}]\d", DOUBTFUL):
        if proven_mark([cell]) == other:
            raise NearnetError(
                f"column {quoted(column.name)} holds {quoted(cell)}, but training assumed the "
                f'decimal mark "{ours}" with nothing to prove it; train again with '
                f'`decimal="{other}"`, or with `decimal="{ours}"` if that was right'
            )


def _check_percentages(column: Column, cells: Cells) -> None:
    if "%" not in column.symbols:
        return
    if isinstance(cells, pl.Series) and cells.dtype.is_numeric():
        cells = cells.unique().to_list()
    bare = [read_number(cell, column.format or ".") for cell in matching(cells, r"\d", "%")]
    bare += [] if isinstance(cells, pl.Series) else [x for x in cells if isinstance(x, int | float)]
    sizes = [abs(number) for number in bare if abs(number) > 0]
    if sizes and min(sizes) <= column.largest_fraction < max(sizes):
        raise NearnetError(
            f"column {quoted(column.name)} held percentages in training, and here {min(sizes):g} "
            f"would be a fraction but {max(sizes):g} a percentage; write them with the % sign"
        )


def _check_order(column: Column, cells: Cells) -> None:
    if column.format not in ("dmy", "mdy"):
        return
    other = "mdy" if column.format == "dmy" else "dmy"
    if other in (proofs := order_evidence(unordered_days(cells))[0]):
        cure = "train again" if column.assumed else "read this table"
        raise NearnetError(
            f"column {quoted(column.name)} holds {quoted(proofs[other])}, but training "
            f"{'assumed' if column.assumed else 'had'} the order {column.format}; {cure} with "
            f'`date_order="{other}"`'
        )


def _check_zone(column: Column, cells: Cells) -> None:
    if column.zone and (odd := zones(cells) - {column.zone}):
        had, has = ("no", "one") if "utc" in odd else ("a", "none")
        raise NearnetError(
            f"the times in column {quoted(column.name)} had {had} time zone in training, but here "
            f"have {has}; write them as in training, or train again on times like these"
        )


def zones(cells: Cells) -> set[str]:
    """Return "utc" if some of these times state their zone, and "local" if some do not."""
    if isinstance(cells, pl.Series):
        has_zone = {bool(cells.dtype.time_zone)} if isinstance(cells.dtype, pl.Datetime) else set()
    else:
        has_zone = {bool(one.tzinfo) for one in cells if isinstance(one, datetime) and one == one}
    has_zone |= {True} if matching(cells, ZONED) else set()
    has_zone |= {False} if matching(cells, TIMED, ZONED) else set()
    return {"utc" if one else "local" for one in has_zone}
