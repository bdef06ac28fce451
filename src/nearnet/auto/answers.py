"""What `nearnet predict` writes: for each row, its identifiers, its class and how sure that is."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from nearnet.auto.adapter import adapt
from nearnet.auto.output.columns import Columns, identifiers
from nearnet.auto.output.folder import write_folder
from nearnet.auto.queries import FolderQueries, Reading, Step, open_queries
from nearnet.auto.sources import is_folder, working
from nearnet.base.errors import NearnetError
from nearnet.base.types import Data
from nearnet.base.workers import Workers
from nearnet.tables.io.options import Options
from nearnet.tables.io.writing import names_a_file, write_batches
from nearnet.tables.phrases import listed
from nearnet.tables.schema.targets import match_labels


def predict_file(
    model: Any,
    source: Data,
    output: str | PathLike[str] | None,
    options: Options | None = None,
    *,
    proba: bool = False,
    explain: int = 0,
    ids: Sequence[str] = (),
    date_order: str | None = None,
    workers: Workers | None = None,
) -> int:
    """Write the answers of a model, or of the path of one, for a table, and count the rows.

    `source` is a frame, a file or a folder of Parquet files. `output` is a file, or None for
    standard output. From a folder to a folder, each file's answers go to a file of its name.
    """
    adapter, options = adapt(model), options or Options()
    options = replace(options, text=(*options.text, *ids))
    reading = Reading(adapter, options, date_order, len(adapter.classes) + 3 * explain)
    in_parts = output is not None and is_folder(source) and not names_a_file(output)
    needs = "a folder of Parquet files to read, and a folder to write"
    with working(workers, 1) as pool:
        queries = open_queries(
            reading, source, pool if in_parts else workers, in_parts=in_parts, needs=needs
        )
        columns = Columns(adapter, identifiers(adapter, queries.head.columns, ids), proba, explain)
        if output is not None and isinstance(queries, FolderQueries):
            write_folder(queries, columns.for_step, Path(output))
            return queries.rows
        return sum(queries.map("Predicting", partial(_write_file, columns, output)))


def _write_file(columns: Columns, output: str | PathLike[str] | None, steps: Iterable[Step]) -> int:
    rows = 0

    def batches() -> Iterator[pl.DataFrame]:
        nonlocal rows
        for step in steps:
            yield columns.for_step(step)
            rows += step.frame.height

    write_batches(batches(), output)
    return rows


def with_threshold(model: Any, positive: object, threshold: float | None) -> Any:
    """Return a copy of the model that predicts `positive` from another probability up."""
    state, changed = adapt(model).state, copy(model)
    if state is None or len(state.task.classes) != 2:
        raise NearnetError("`positive=` and `threshold=` need a trained table model of two classes")
    code = (
        state.task.positive
        if positive is None
        else match_labels([positive], state.task.classes).codes[0]
    )
    if code is None or code < 0:
        raise NearnetError(
            f"say with `positive=` which of {listed(state.task.classes)} to look for"
        )
    threshold = state.task.threshold if threshold is None else threshold
    changed.fitted_ = state.with_task(replace(state.task, positive=int(code), threshold=threshold))
    return changed
