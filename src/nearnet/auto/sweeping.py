"""What `nearnet sweep` does: score the neighbours at every k, on a raw table."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nearnet.auto.holdout.folder import RowsOnDisk
from nearnet.auto.holdout.roles import Roles
from nearnet.auto.sources import LabelledTable, is_path, open_labelled, working
from nearnet.auto.training import estimator_for
from nearnet.base.errors import NearnetError, notice
from nearnet.base.files import scratch_beside
from nearnet.base.types import Array, Data
from nearnet.base.workers import Workers
from nearnet.evaluation.splits import numbered, runs_of
from nearnet.neighbors.sweep import Curve, sweep_k
from nearnet.outofcore.folder import draw_sample, is_parquet, partition_folder
from nearnet.outofcore.sweep import check_settings, sweep_shards
from nearnet.tables.encoders.encoding import standard_encoding
from nearnet.tables.frames import as_frame, find_column
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import read_cells
from nearnet.tables.phrases import quoted
from nearnet.tables.schema.schema import Typed
from nearnet.tables.schema.targets import match_labels, read_amounts
from nearnet.tabular.dataset import Table
from nearnet.tabular.tasks.classification import Classification
from nearnet.tabular.tasks.regression import Regression


def sweep_table(
    frame: Data,
    target: str | int | None = None,
    test: Data | None = None,
    *,
    max_k: int = 50,
    task: str | None = None,
    columns: Mapping[str, Any] | None = None,
    options: Options | None = None,
    scratch: str | PathLike[str] = ".",
    workers: Workers | None = None,
    **parameters: Any,
) -> tuple[Curve, int]:
    """Return the curve over standardised columns, and the number of labelled rows.

    `frame` and `test` may each be a frame, a file or a folder, whose working files go in `scratch`.
    A row is left out with those that `train` would keep with it. `columns` are the parameters by
    which a `TableClassifier` reads a table, and `parameters` go to `sweep_k`.
    """
    table = open_labelled(frame, target, task, options, workers, parameters.get("n_jobs"))
    # N-grams have no place among standardised columns.
    reader = estimator_for(table.task, **{**(columns or {}), "text": False})
    with working(workers, table.n_jobs) as pool:
        if table.folder is None:
            rows = Roles().read(table.frame, table.target, reader)
            tested = None if test is None else _test_rows(test, table, rows, pool)
            return _sweep_in_memory(rows, max_k, tested, parameters), len(rows.targets)
        check_settings(**parameters)
        with scratch_beside(Path(scratch).expanduser() / "nearnet-sweep") as folder:
            stored = RowsOnDisk(table.folder, reader, Roles(), folder, pool)
            tested = None if test is None else _test_rows(test, table, stored.sample, pool)
            split = stored.latest("") or (stored.at_random() if stored.sample.grouped_by else None)
            whole, held_out = stored.table, None
            if split:
                [(known, unseen)] = split.folds
                whole, held_out = known.table, (known.ranks, unseen.ranks)
                notice("rows come in groups or in order, so whole stretches of them are left out")
            curve = sweep_shards(whole, held_out, folder, pool, max_k, tested, **parameters)
            return curve, len(stored)


def _sweep_in_memory(
    rows: Table, max_k: int, test: tuple[Typed, Array] | None, parameters: Mapping[str, Any]
) -> Curve:
    encoding, groups = standard_encoding(rows.schema, rows.typed), rows.groups
    if rows.times is not None:
        notice("the order of the rows matters, so each is left out with those around it")
        groups = runs_of(rows.times, numbered(rows.positions if groups is None else groups))
    arrays = [encoding.apply(rows.typed), rows.targets]
    arrays += [encoding.apply(test[0]), test[1]] if test else []
    ks = range(1, min(max_k, len(rows.targets) - 1) + 1)
    return sweep_k(*arrays, **{"groups": groups, **parameters, "k": ks, "task": rows.task.name})


def _test_rows(
    test: Data, table: LabelledTable, known: Table, workers: Workers
) -> tuple[Typed, Array]:
    """Return those rows of a test table that have a target, read as the `known` ones were."""
    if table.folder and is_path(test) and is_parquet(test):
        folder = partition_folder(test, table.options_alike, workers)
        frame = draw_sample(folder, find_column(folder.head.columns, table.target), workers).sample
        if frame.height < folder.folder.rows:
            notice(f"scoring {frame.height:,} of the {folder.folder.rows:,} rows of {test}")
    else:
        frame = read_cells(test, table.options_alike) if is_path(test) else as_frame(test)
    name, task = find_column(frame.columns, table.target), known.task
    if isinstance(task, Classification):
        has_target = (truth := match_labels(frame[name], task.classes).codes) >= 0
    else:
        assert isinstance(task, Regression)
        truth = read_amounts(frame[name], quoted(name), like=task.column).values
        has_target = ~np.isnan(truth)
    if not has_target.any():
        raise NearnetError("the test file has no labelled rows")
    return known.schema.replay(frame.drop(name).filter(has_target)), truth[has_target]
