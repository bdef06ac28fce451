"""What `nearnet sweep` does: score the neighbours at every k, on a raw table."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from nearnet.auto.sources import LabelledTable, is_path, open_labelled, working
from nearnet.base.errors import NearnetError, notice
from nearnet.base.files import scratch_beside
from nearnet.base.types import Array, Data
from nearnet.base.workers import Workers
from nearnet.neighbors.sweep import Curve, sweep_k
from nearnet.outofcore.folder import draw_sample, is_parquet, partition_folder
from nearnet.outofcore.sweep import sweep_shards
from nearnet.tables.encoders.encoding import standard_features
from nearnet.tables.frames import as_frame, find_column
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import read_cells
from nearnet.tables.phrases import quoted
from nearnet.tables.schema.schema import Schema
from nearnet.tables.schema.targets import match_labels, read_labels


def sweep_table(
    frame: Data,
    target: str | int | None = None,
    test: Data | None = None,
    *,
    max_k: int = 50,
    columns: Mapping[str, Any] | None = None,
    options: Options | None = None,
    scratch: str | PathLike[str] = ".",
    workers: Workers | None = None,
    **parameters: Any,
) -> tuple[Curve, int]:
    """Return the curve over standardised columns, and the number of labelled rows.

    `frame` and `test` may each be a frame, a file or a folder, whose working files go in `scratch`.
    `columns` go to `Schema.decide`, and `parameters` to `sweep_k`.
    """
    n_jobs = parameters.get("n_jobs")
    table = open_labelled(frame, target, options, workers, n_jobs=n_jobs)
    classes, codes = read_labels(table.frame[table.target], quoted(table.target))
    classes = table.folder.classes if table.folder else classes
    rows = int(table.folder.sizes.sum() if table.folder else (codes >= 0).sum())
    ks = range(1, min(max_k, rows - 1) + 1)
    known = table.frame.drop(table.target).filter(codes >= 0)
    with working(workers, n_jobs) as pool:
        tests = [] if test is None else [_test_rows(test, table, classes, pool)]
        if table.folder:
            with scratch_beside(Path(scratch).expanduser() / "nearnet-sweep") as folder:
                place = table.folder, columns or {}, folder, pool
                return sweep_shards(*place, ks, *tests, **parameters), rows
    frames, truths = zip((known, codes[codes >= 0]), *tests, strict=True)
    features = standard_features(Schema.decide(known, **columns or {}), *frames)
    arrays = (array for pair in zip(features, truths, strict=True) for array in pair)
    return sweep_k(*arrays, **parameters | {"k": ks}), rows


def _test_rows(
    test: Data, table: LabelledTable, classes: Array, workers: Workers
) -> tuple[pl.DataFrame, Array]:
    """Return a test table's rows that have a label, without the target, and their class codes."""
    if table.folder and is_path(test) and is_parquet(test):
        folder = partition_folder(test, table.options_alike, workers)
        frame, labels = draw_sample(folder, find_column(folder.head.columns, table.target), workers)
        if frame.height < labels.total() - labels[None]:
            notice(f"scoring {frame.height:,} sampled rows of {test}")
    else:
        frame = read_cells(test, table.options_alike) if is_path(test) else as_frame(test)
    name = find_column(frame.columns, table.target)
    truth = match_labels(frame[name], classes).codes
    if truth.max() < 0:
        raise NearnetError("the test file has no labelled rows")
    return frame.drop(name).filter(truth >= 0), truth[truth >= 0]
