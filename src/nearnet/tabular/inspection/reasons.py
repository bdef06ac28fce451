"""A row's largest contributions, in words such as `Age 58 (+0.21)`."""

import numpy as np
import polars as pl

from nearnet.base.types import Array
from nearnet.tables.frames import as_text
from nearnet.tables.phrases import amount, listed
from nearnet.tables.schema.schema import Typed
from nearnet.tabular.inspection.histograms import columns_of
from nearnet.tabular.inspection.inspector import Inspector
from nearnet.tabular.text.words import telling_words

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

    Cells are quoted from `frame`, or without one as the schema read them into `typed`. A text is
    shown by the words that counted. Where the model has under `n` columns, the rest is "". See
    `Inspector.contributions` for `outputs`.
    """
    values = inspector.contributions(typed, answers, outputs)[1]
    places = np.argsort(-abs(values), axis=1, kind="stable")[:, :n]
    names = {} if frame is None else inspector.state.schema.locate(frame.columns)
    task = inspector.state.task
    is_number = task.outputs == 1
    codes = task.decide(answers) if task.outputs > 2 else np.ones(len(answers), int)
    codes = codes if outputs is None or is_number else outputs
    words = np.full((len(values), n), "", object)
    for place in np.unique(places).tolist():
        name, (rows, ranks) = inspector.columns[place].name, np.nonzero(places == place)
        column = _as_read(inspector, typed, place) if frame is None else frame[names[name]]
        cells = _shown(column.gather(rows))
        if inspector.columns[place].kind == "text":
            text = place - len(inspector.columns) + typed.texts.shape[1]
            asked = typed.texts[rows, text], codes[rows], values[rows, place]
            telling = telling_words(inspector.state.encoding, text, *asked)
            cells = [listed(own) if own else cell for own, cell in zip(telling, cells, strict=True)]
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
