"""The four commands over shards, on a Dask client or, with None, in this process."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import Context
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from nearnet.auto import assessment
from nearnet.auto.answers import options_for, overrule, predict_file
from nearnet.auto.assessment import Evaluation
from nearnet.auto.sharded_answers import predict_folder
from nearnet.auto.sharded_assessment import evaluate_folder
from nearnet.base.errors import NearnetError, notice
from nearnet.base.workers import Workers, searching_on
from nearnet.kernels.runtime.threads import blocks, parallel_map, thread_count
from nearnet.outofcore.folder import is_parquet, list_folder, survey
from nearnet.storage.model_file import load
from nearnet.storage.shards import save_with_shards, scratch_in, shards_of
from nearnet.tables.frames import find_column
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import Source, read_batches, read_cells
from nearnet.tables.io.writing import names_a_file

# What trains is imported where it is used, so that predicting can do without scikit-learn.
if TYPE_CHECKING:
    from distributed import Client

    from nearnet.auto.training import Training
    from nearnet.neighbors.sweep import Curve
    from nearnet.outofcore.table import Surveyed
    from nearnet.tabular.classifier import TableClassifier

# A `distributed.Client`; None for this process; or any other `map`.
Where: TypeAlias = "Client | Workers | None"
Place: TypeAlias = str | PathLike[str]

# Each holds a few shards' worth of memory.
_MOST_LOCAL_TASKS = 8


def open_table(
    client: Where,
    source: Source,
    target: str | int | None = None,
    options: Options | None = None,
    n_jobs: int | None = None,
) -> Surveyed:
    """Sample a folder and count its labels. `train` and `sweep` take the result as a source."""
    from nearnet.outofcore.table import survey_table

    with _working(client, n_jobs) as workers:
        return survey_table(source, target, options or Options(), workers)


def train(
    client: Where,
    source: Source | Surveyed,
    target: str | int | None,
    output: Place,
    model: TableClassifier | None = None,
    *,
    test: Source | None = None,
    study: bool = False,
) -> Training:
    """Score a copy of `model` on unseen rows, fit it to a folder of Parquet files, and save it.

    The neighbours' rows go to the folder `output` + ".shards". `test` is a table to score on, in
    place of held-out rows. With `study`, the evaluation also ranks the columns.
    """
    from nearnet.auto.sharded_training import train_folder
    from nearnet.outofcore.table import Surveyed
    from nearnet.tabular.classifier import TableClassifier

    model = TableClassifier() if model is None else model
    with _working(client, model.n_jobs) as workers, scratch_in(Path(output).parent) as scratch:
        table = source if isinstance(source, Surveyed) else open_table(workers, source, target)
        scoring: dict[str, Any] = {}
        if test is not None:
            options = _options_like(table)
            # A table that cannot be scored should fail now, not after the fit.
            find_column(names := next(read_batches(test, options)).columns, table.target)
            score = partial(_score_on, client, test, options, study)
            scoring = {"test": score, "test_columns": names}
        result = train_folder(table, model, scratch, workers, study=study, **scoring)
        save_with_shards(result.model, output)
    return result


def _score_on(
    client: Where, test: Source, options: Options, study: bool, model: TableClassifier
) -> Evaluation:
    has_work = is_parquet(test) or shards_of(model) is not None
    return evaluate(client if has_work else None, model, test, study=study, options=options)


def predict(
    client: Where,
    model: Any,
    source: Source,
    output: Place | None,
    *,
    proba: bool = False,
    explain: int = 0,
    ids: Sequence[str] = (),
    options: Options | None = None,
    date_order: str | None = None,
) -> int:
    """Predict with a model, or the path of one, and return the number of rows.

    From a folder to a folder, each file's answers go to a file of its name. To a single file,
    such as "answers.csv", the rows pass through this process, and the workers search the shards.
    """
    model = _loaded(model)
    wanted: dict[str, Any] = {"proba": proba, "explain": explain, "ids": ids}
    if output is not None and Path(source).expanduser().is_dir() and not names_a_file(output):
        with _working(client, 1) as workers:
            return predict_folder(
                model, source, output, options, workers, date_order=date_order, **wanted
            )
    _need_shards(client, model, "a folder of Parquet files to read, and a folder to write (-o)")
    with _working(client, 1):
        return predict_file(model, source, output, options, date_order=date_order, **wanted)


def evaluate(
    client: Where,
    model: Any,
    source: Source,
    target: str | int | None = None,
    *,
    study: bool = False,
    options: Options | None = None,
    date_order: str | None = None,
) -> Evaluation:
    """Score a model, or the path of one. A table that is not Parquet is read by this process."""
    model, options = _loaded(model), options or Options()
    if is_parquet(source) and (client is not None or Path(source).expanduser().is_dir()):
        with _working(client, 1) as workers:
            return evaluate_folder(
                model, source, target, options, workers, study=study, date_order=date_order
            )
    _need_shards(client, model, "Parquet files to read")
    frame = read_cells(source, options_for(model, options))
    with _working(client, 1):
        frame = overrule(model, frame, options.decimal, date_order)
        return assessment.evaluate(model, frame, target, study)


def sweep(
    client: Where,
    source: Source | Surveyed,
    target: str | int | None = None,
    *,
    test: Source | None = None,
    scratch: Place = ".",
    columns: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
    **parameters: Any,
) -> Curve:
    """Score each k up to `max_k`, by `metric` and `weights`, on standardised columns.

    Working files go in `scratch`, which the workers must share. `columns` go to `Schema.decide`.
    """
    from nearnet.auto.sharded_sweeping import sweep_folder
    from nearnet.outofcore.table import Surveyed

    with _working(client, n_jobs) as workers, scratch_in(scratch) as folder:
        table = source if isinstance(source, Surveyed) else open_table(workers, source, target)
        options, rows = _options_like(table), None
        if test is not None and is_parquet(test):
            listing = list_folder(test, options, workers)
            rows, labels = survey(listing, find_column(listing.folder.names, table.target), workers)
            if rows.height < labels.total() - labels[None]:
                notice(f"scoring {rows.height:,} sampled rows of {test}")
        elif test is not None:
            rows = read_cells(test, options)
        return sweep_folder(
            table, folder, rows, workers, columns=columns, n_jobs=n_jobs, **parameters
        )


def _options_like(table: Surveyed) -> Options:
    """Return the options for a second table, in any format, that has the columns of this one."""
    folder = table.listing.folder
    return replace(folder.options, format=None, folder=None, expect=folder.names)


def _loaded(model: Any) -> Any:
    return load(model, mmap=True) if isinstance(model, str | PathLike) else model


def _need_shards(client: Where, model: Any, instead: str) -> None:
    if client is not None and shards_of(model) is None:
        raise NearnetError(f"for a model that has no shards, --scheduler needs {instead}")


@contextmanager
def _working(client: Where, n_jobs: int | None = None) -> Iterator[Workers]:
    """Give the workers. Without any, tasks take threads, and searches read a shard at a time."""
    if client is None:
        threads = thread_count(n_jobs)
        slots = min(threads, _MOST_LOCAL_TASKS)
        yield Workers(partial(_map_on_threads, slots), slots)
        return
    if not isinstance(client, Workers):
        from nearnet.cluster.dask_map import workers_of

        client = workers_of(client)
    with searching_on(client):
        yield client


def _map_on_threads(
    threads: int, function: Callable[[Any], Any], items: Sequence[Any]
) -> Iterator[Any]:
    # In a context of its own, a task draws no progress bars, just as on a worker.
    for part in blocks(len(items), 4 * threads):
        yield from parallel_map(lambda item: Context().run(function, item), items[part], threads)
