"""Where a workflow's rows lie, and who works on them.

This is the one place that chooses between a table held in memory and a folder of Parquet files
that tasks read a part at a time.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import Context
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from nearnet.base.errors import NearnetError, notice
from nearnet.base.types import Data
from nearnet.base.workers import Workers, searching_on
from nearnet.kernels.runtime.threads import blocks, parallel_map, thread_count
from nearnet.tables.frames import as_frame
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import Source, read_cells
from nearnet.tables.phrases import listed, quoted
from nearnet.tables.schema.targets import choose_target, typed_labels
from nearnet.tables.schema.tasks import find_task

if TYPE_CHECKING:
    from nearnet.outofcore.labelled import SampledFolder

TASKS = "classification", "regression"

# Each holds a few shards' worth of memory.
_MOST_LOCAL_TASKS = 8


class LabelledTable(NamedTuple):
    """A table to learn from. `frame` holds all of it, or a sample if it lies in a `folder`."""

    frame: pl.DataFrame
    target: str
    task: str
    options: Options
    n_jobs: int | None
    path: str | PathLike[str] | None = None
    folder: "SampledFolder | None" = None

    @property
    def options_alike(self) -> Options:
        """The options for a second table, in any format, that has the columns of this one."""
        return replace(self.options, expect=tuple(self.frame.columns))


def is_path(source: Data) -> bool:
    return isinstance(source, str | PathLike)


def is_folder(source: Data) -> bool:
    return is_path(source) and Path(source).expanduser().is_dir()


def open_labelled(
    source: Data,
    target: str | int | None = None,
    task: str | None = None,
    options: Options | None = None,
    workers: Workers | None = None,
    n_jobs: int | None = None,
    *,
    as_typed: Iterable[str | int | None] = (),
    whole: bool = False,
) -> LabelledTable:
    """Open a frame, a file or a folder, and find its target and its task unless they are given.

    A folder, or any path if there are `workers`, is only sampled unless it is wanted `whole`. The
    columns `as_typed` are not read as numbers.
    """
    if isinstance(source, LabelledTable):
        return source
    if task not in (None, *TASKS):
        raise NearnetError(f"`task=` is one of {listed(TASKS)}, not {quoted(task)}")
    options, path, folder = options or Options(), source if is_path(source) else None, None
    if path and not whole and (workers is not None or is_folder(path)):
        from nearnet.outofcore.labelled import sample_labelled

        with working(workers, n_jobs) as sampling:
            folder = sample_labelled(path, target, task, options, sampling)
        frame, target, found = folder.sample, folder.target, TASKS[folder.labels is None]
    else:
        options = replace(options, text=(*options.text, *(str(one) for one in as_typed if one)))
        frame = as_frame(source) if path is None else _read_whole(path, target, options)
        target = choose_target(frame, target)
        found = task or find_task(frame[target], frame)
        if path and found == "classification":
            frame = frame.with_columns(typed_labels(frame[target]))
    if task is None and found == "regression":
        notice(
            f'taking {quoted(target)} as a number to predict; `task="classification"` takes its '
            "values as classes"
        )
    elif task is None and frame[target].dtype.is_numeric() and frame[target].n_unique() > 5:
        notice(
            f'taking the values of {quoted(target)} as classes; `task="regression"` predicts it as '
            "a number"
        )
    return LabelledTable(frame, target, found, options, n_jobs, path, folder)


def _read_whole(path: Source, target: str | int | None, options: Options) -> pl.DataFrame:
    """Labels stay as they were typed, so that 1.10 is not 1.1."""
    if target is None:
        return read_cells(path, options)
    named = () if str(target).isdecimal() else (str(target),)
    return read_cells(path, replace(options, expect=named, text=(*options.text, str(target))))


@contextmanager
def working(workers: Workers | None, n_jobs: int | None = None) -> Iterator[Workers]:
    """Give the workers. Without any, tasks take threads, and searches read a shard at a time."""
    if workers is None:
        slots = min(thread_count(n_jobs), _MOST_LOCAL_TASKS)
        yield Workers(partial(_map_on_threads, slots), slots)
    else:
        with searching_on(workers):
            yield workers


def _map_on_threads(
    threads: int, function: Callable[[Any], Any], items: Sequence[Any]
) -> Iterator[Any]:
    # In a context of its own, a task draws no progress bars, just as on a worker.
    for part in blocks(len(items), 4 * threads):
        yield from parallel_map(lambda item: Context().run(function, item), items[part], threads)
