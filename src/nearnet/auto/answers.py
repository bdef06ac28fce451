"""What `nearnet predict` does: write each row's identifiers, its answer and how sure that is."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from enum import Enum
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from nearnet.auto.adapter import adapt
from nearnet.auto.output.columns import AnswerColumns, identifiers
from nearnet.auto.output.folder import write_folder
from nearnet.auto.queries import AnswerCounts, Chunk, FolderQueries, QueryReader, open_queries
from nearnet.auto.sources import is_folder, working
from nearnet.base.errors import NearnetError, notice
from nearnet.base.types import Data
from nearnet.base.workers import Workers
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import stack
from nearnet.tables.io.writing import names_a_file, write_batches
from nearnet.tables.phrases import counted, listed, quoted
from nearnet.tables.schema.targets import match_labels


class _Output(Enum):
    FRAME = "a frame"


def predict_file(
    model: Any,
    source: Data,
    output: str | PathLike[str] | _Output | None = _Output.FRAME,
    options: Options | None = None,
    *,
    proba: bool = False,
    explain: int = 0,
    reasons: int = 0,
    coverage: float | None = None,
    ids: Sequence[str] = (),
    copy_columns: bool = False,
    rename: Mapping[str, str] | None = None,
    date_order: str | None = None,
    workers: Workers | None = None,
) -> Any:
    """Answer each row of a frame, a file or a folder, with a model or the path of one.

    Return a Polars frame, or write it to `output` and return the number of rows. None is standard
    output. From a folder to a folder, each file's answers go to a file of its name.

    `proba` adds every class's probability, `explain` so many nearest training rows, and `reasons`
    so many columns that moved the answer most. `coverage` is the share of rows whose interval, or
    set of classes, should hold the truth. Identifiers are copied, as are the columns `ids`, or
    with `copy_columns` all. `rename` maps the table's names to the model's.
    """
    adapter, options = adapt(model, coverage), options or Options()
    # Where the output has no types, copies can stay just as they were typed.
    is_text = output is None or str(output).lower().removesuffix(".gz").endswith((".csv", ".tsv"))
    as_typed = [*ids, *adapter.schema.names * (copy_columns and is_text)]
    options = replace(options, text=(*options.text, *as_typed), predicting=True)
    outputs = adapter.outputs + 3 * explain + len(adapter.schema.columns) * bool(reasons)
    reader = QueryReader(adapter, options, date_order, outputs, rename or {})
    to_path = isinstance(output, str | PathLike)
    in_parts = to_path and is_folder(source) and not names_a_file(str(output))
    has_sets = coverage is not None and (adapter.classes is not None or adapter.state is None)
    needs = "a folder of Parquet files to read, and a folder to write"
    with working(workers, 1) as pool:
        sharing = pool if in_parts else workers
        queries = open_queries(reader, source, sharing, in_parts=in_parts, needs=needs)
        names = queries.head.columns
        copied = identifiers(adapter, names, [*ids, *names * copy_columns])
        columns = AnswerColumns(adapter, copied, proba, explain, reasons, has_sets)
        frames: list[pl.DataFrame] = []
        if isinstance(queries, FolderQueries):
            counts = write_folder(queries, columns.for_chunk, Path(str(output)))
        else:
            is_kept = isinstance(output, _Output)
            write = frames.extend if is_kept else partial(write_batches, path=output)  # type: ignore[arg-type]
            counts = queries.map("Predicting", partial(_write, columns, write))
        total = sum(counts, AnswerCounts())
        total.report(adapter, queries.drift)
    if reasons and adapter.classes is not None and len(adapter.classes) == 2:
        notice(
            f"a reason's figure is what it adds to the probability of {quoted(adapter.classes[1])}"
        )
    if total.training_rows:
        notice(
            f"{total.training_rows:,} of the {counted(total.rows, 'row')} were in training; they "
            'are answered as if they had not been, and marked in "notes"'
        )
    return stack(frames) if isinstance(output, _Output) else total.rows


def _write(
    columns: AnswerColumns, write: Callable[[Iterator[pl.DataFrame]], None], chunks: Iterable[Chunk]
) -> AnswerCounts:
    total = AnswerCounts()

    def batches() -> Iterator[pl.DataFrame]:
        nonlocal total
        for frame, counts in map(columns.for_chunk, chunks):
            total += counts
            yield frame

    write(batches())
    return total


def with_threshold(model: Any, positive: object, threshold: float | None) -> Any:
    """Return a copy of the model that predicts `positive` from another probability up."""
    adapter, changed = adapt(model), copy(model)
    if (rule := adapter.class_rule) is None or len(rule.classes) != 2:
        has = "predicts numbers" if adapter.classes is None else f"has {len(adapter.classes):,}"
        raise NearnetError(
            f"`positive=` and `threshold=` need a table model of two classes, and this one {has}"
        )
    code = rule.positive if positive is None else match_labels([positive], rule.classes).codes[0]
    if code is None or code < 0:
        raise NearnetError(f"say with `positive=` which of {listed(rule.classes)} to look for")
    threshold = rule.threshold if threshold is None else threshold
    changed.fitted_ = model.fitted_.with_task(
        replace(rule, positive=int(code), threshold=threshold)
    )
    return changed
