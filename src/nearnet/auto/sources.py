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

from nearnet.base.types import Data
from nearnet.base.workers import Workers, searching_on
from nearnet.kernels.runtime.threads import blocks, parallel_map, thread_count
from nearnet.tables.frames import as_frame
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import read_cells
from nearnet.tables.schema.targets import choose_target, typed_labels

if TYPE_CHECKING:
    from nearnet.outofcore.table import SampledFolder

# Each holds a few shards' worth of memory.
_MOST_LOCAL_TASKS = 8


class LabelledTable(NamedTuple):
    """A table to learn from. `frame` holds all of it, or a sample if it lies in a `folder`."""

    frame: pl.DataFrame
    target: str
    options: Options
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
    options: Options | None = None,
    workers: Workers | None = None,
    *,
    n_jobs: int | None = None,
    as_typed: Iterable[str | int | None] = (),
    whole: bool = False,
) -> LabelledTable:
    """Open a frame, a file or a folder, and find its target.

    A folder, or any path if there are `workers`, is only sampled unless it is wanted `whole`. The
    columns `as_typed` are not read as numbers.
    """
    if isinstance(source, LabelledTable):
        return source
    options = options or Options()
    if not is_path(source):
        frame = as_frame(source)
        return LabelledTable(frame, choose_target(frame, target), options)
    if not whole and (workers is not None or is_folder(source)):
        from nearnet.outofcore.table import sample_labelled

        with working(workers, n_jobs) as sampling:
            folder = sample_labelled(source, target, options, sampling)
        return LabelledTable(folder.sample, folder.target, options, folder)
    named = () if target is None or str(target).isdecimal() else (str(target),)
    options = replace(options, text=(*options.text, *(str(one) for one in as_typed if one)))
    text = options.text if target is None else (*options.text, str(target))
    frame = read_cells(source, replace(options, expect=named, text=text))
    target = choose_target(frame, target)
    return LabelledTable(frame.with_columns(typed_labels(frame[target])), target, options)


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
