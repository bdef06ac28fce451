"""A row's largest contributions, in words such as `Age 58 (+0.21)`."""

import numpy as np
import polars as pl

from nearnet.base.types import Array
from nearnet.tables.frames import as_text
from nearnet.tables.phrases import amount
from nearnet.tables.schema.schema import Typed
from nearnet.tabular.inspection.histograms import columns_of
from nearnet.tabular.inspection.inspector import Inspector

_LONGEST_CELL = 40


def reasons(
    inspector: Inspector,
    frame: pl.DataFrame | None,
    typed: Typed,
    answers: Array,
    n: int,
    outputs: Array | None = None,
) -> Array:
    """Return text of shape (rows, n), from the largest contribution down, whatever its sign.

    Cells are quoted from `frame`, or without one as the schema read them into `typed`. Where the
    model has under `n` columns, the rest is "". See `Inspector.contributions` for `outputs`.
    """
    values = inspector.contributions(typed, answers, outputs)[1]
    places = np.argsort(-abs(values), axis=1, kind="stable")[:, :n]
    names = {} if frame is None else inspector.state.schema.locate(frame.columns)
    is_number = inspector.state.task.outputs == 1
    words = np.full((len(values), n), "", object)
    for place in np.unique(places).tolist():
        name, (rows, ranks) = inspector.columns[place].name, np.nonzero(places == place)
        column = _as_read(inspector, typed, place) if frame is None else frame[names[name]]
        cells = _shown(column.gather(rows))
        words[rows, ranks] = [
            f"{name} {cell} ({_signed(value, is_number)})"
            for cell, value in zip(cells, values[rows, place].tolist(), strict=True)
        ]
    return words


def _as_read(inspector: Inspector, typed: Typed, place: int) -> pl.Series:
    column, cells = inspector.columns[place], [*columns_of(typed), *typed.texts.T][place]
    if column.kind == "category":
        return pl.Series(np.array(["(rare)", "", *column.levels])[cells])
    if column.kind == "date":
        moments = pl.from_epoch(pl.Series(86_400 * cells).fill_nan(None).cast(pl.Int64))
        return moments.dt.to_string("%F %R").str.strip_suffix(" 00:00")
    return pl.Series(cells.tolist())


def _shown(cells: pl.Series) -> list[str]:
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
        return ["empty" if cell is None else f"{cell:.8g}" for cell in cells.to_list()]
    texts = (
        " ".join((cell or "")[: 4 * _LONGEST_CELL].split()) for cell in as_text(cells).to_list()
    )
    return [
        f"{text[: _LONGEST_CELL - 1]}…" if len(text) > _LONGEST_CELL else text or "empty"
        for text in texts
    ]


def _signed(value: float, is_number: bool) -> str:
    if is_number:
        return "+" * (value >= 0) + amount(value)
    return f"{value:+z.2f}" if abs(value) >= 0.0095 else f"{value:+z.3f}"
