"""The rows that a saved model is asked about, in chunks of bounded size, wherever they lie."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from nearnet.auto.adapter import Adapter, Answered
from nearnet.auto.sources import is_path
from nearnet.base.errors import NearnetError, NearnetWarning, notice
from nearnet.base.types import Array, Data
from nearnet.base.workers import HERE, Result, Workers
from nearnet.outofcore.folder import File, Folder, partition_folder, run_with_drift
from nearnet.tables.frames import as_frame, find_column
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import Source, read_batches
from nearnet.tables.schema.drift import Drift, counting
from nearnet.tables.schema.retyping import in_format
from nearnet.tables.schema.schema import Typed

# These bound the memory of one chunk, where a narrow table has many classes or wide encodings.
ROWS_AT_ONCE = 2**16
ANSWERS_AT_ONCE = 2**22


class Chunk(NamedTuple):
    """Rows from row `first` of the table on. Of a folder, so many come from each of `files`."""

    frame: pl.DataFrame
    first: int
    files: tuple[tuple[File, int], ...] = ()


@dataclass(frozen=True)
class AnswerCounts:
    """How many rows were answered, and their `histograms`. The counts of a table's parts add up."""

    rows: int = 0
    training_rows: int = 0
    histograms: Array | int = 0

    @classmethod
    def of(cls, model: Adapter, typed: Typed, answered: Answered) -> "AnswerCounts":
        inspector, known = model.inspector, answered.is_training_row
        histograms = inspector.count(typed, answered.answers) if inspector else 0
        return cls(len(typed.numbers), 0 if known is None else int(known.sum()), histograms)

    def __add__(self, other: "AnswerCounts") -> "AnswerCounts":
        return AnswerCounts(*(one + vars(other)[name] for name, one in vars(self).items()))

    def report(self, model: Adapter, drift: Drift) -> None:
        """Say how classes were picked, if that is unusual, and how the rows have drifted."""
        if decision := model.describe_decision():
            notice(decision)
        drift.report()
        if inspector := model.inspector:
            for message in inspector.shifts(np.asarray(self.histograms), drift.named):
                warnings.warn(message, NearnetWarning, stacklevel=3)


@contextmanager
def naming_files(files: Sequence[tuple[File, int]]) -> Iterator[None]:
    """Say in an error which files of a folder it is about."""
    try:
        yield
    except NearnetError as error:
        if not files:
            raise
        span = " to ".join(dict.fromkeys(str(file.path) for file, _ in (files[0], files[-1])))
        raise NearnetError(f"{span}: {error}") from None


@dataclass(frozen=True)
class QueryReader:
    """How to read a table for a `model`, which gives so many `outputs` for each row."""

    model: Adapter
    given: Options
    date_order: str | None
    outputs: int
    rename: Mapping[str, str]

    @property
    def options(self) -> Options:
        """Tell the reader which names the model expects, and which columns must stay as typed."""
        schema = self.model.schema
        text = (*self.given.text, *schema.as_typed)
        pairs = (*self.given.rename, *self.rename.items())
        return replace(self.given, expect=schema.names, text=text, rename=pairs)

    def batches(self, source: Data) -> Iterator[pl.DataFrame]:
        if is_path(source):
            return read_batches(source, self.options)
        frame = as_frame(source)
        names = {find_column(frame.columns, old): new for old, new in self.rename.items()}
        return iter([frame.rename(names)])

    def chunks(self, frame: pl.DataFrame, most: int) -> Iterator[pl.DataFrame]:
        return self._overruled(frame).iter_slices(max(1, min(most, self._most_rows)))

    @property
    def _most_rows(self) -> int:
        return ANSWERS_AT_ONCE // self.outputs

    def folder_chunks(self, folder: Folder, most: int, files: Sequence[File]) -> Iterator[Chunk]:
        """Gather batches, from small files too, since each chunk may read every shard."""
        held, most = None, min(most, self._most_rows)
        for file, first, frame in folder.read(files):
            with naming_files([(file, 0)]):
                parts = self.chunks(frame, most)
            for part in parts:
                piece = (file, part.height)
                fits = held is not None and held.frame.height + part.height <= most
                if held and fits and part.schema == held.frame.schema:
                    held = Chunk(held.frame.vstack(part), held.first, (*held.files, piece))
                else:
                    yield from filter(None, [held])
                    held = Chunk(part, first, (piece,))
                first += part.height
        yield from filter(None, [held])

    def _overruled(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Read numbers and dates as the user says, in place of the formats of the training file."""
        wanted = {"number": self.given.decimal, "date": self.date_order}
        if not any(wanted.values()):
            return frame
        found = self.model.schema.locate(frame.columns)
        return frame.with_columns(
            in_format(frame[found[column.name]], replace(column, format=format))
            for column in self.model.schema.numeric
            if (format := wanted.get(column.kind))
        )


class StreamedQueries:
    """A frame, or a file that this process reads a batch at a time. `head` is the first batch."""

    rows = 0  # not known beforehand

    def __init__(self, reader: QueryReader, source: Data) -> None:
        self.reader, self._later = reader, reader.batches(source)
        self.head = next(self._later)
        if not self.head.height:
            raise NearnetError("the table has no rows")

    def map(self, description: str, task: Callable[[Iterable[Chunk]], Result]) -> list[Result]:
        """Give the task all the chunks, and count in `drift` how their rows differ."""
        with counting() as self.drift:
            return [task(self._chunks())]

    def _chunks(self) -> Iterator[Chunk]:
        first = 0
        for frame in chain([self.head], self._later):
            for part in self.reader.chunks(frame, ROWS_AT_ONCE):
                yield Chunk(part, first)
                first += part.height


class FolderQueries:
    """Parquet files, which the workers share out."""

    def __init__(self, reader: QueryReader, source: Source, workers: Workers) -> None:
        self.folder, self.partitions, self.head = partition_folder(source, reader.options, workers)
        self.rows, model = self.folder.rows, reader.model
        model.schema.locate(self.folder.names)
        # A chunk's rows are held as read, typed, encoded and placed.
        most = workers.shard_bytes // (16 * max(len(self.folder.names), model.width))
        self._chunks = partial(reader.folder_chunks, self.folder, most)
        if model.shards is not None:
            model.shards.check_present()
            # Where the files are too few to go round, the workers are left free to search.
            workers = HERE if len(self.partitions) < workers.slots else workers
        self._workers, self.drift = workers, Drift()

    def map(self, description: str, task: Callable[[Iterable[Chunk]], Result]) -> Iterator[Result]:
        """Give a task the chunks of each partition."""
        chunks = self._chunks  # A worker is sent this, and not all of `self`.

        def on_files(files: Sequence[File]) -> Result:
            return task(chunks(files))

        return run_with_drift(self._workers, description, on_files, self.partitions, self.drift)


def open_queries(
    reader: QueryReader, source: Data, workers: Workers | None, *, in_parts: bool, needs: str
) -> StreamedQueries | FolderQueries:
    """Open a table `in_parts`, or as a stream. Refuse idle workers, naming their `needs`."""
    if in_parts:
        return FolderQueries(reader, source, workers or HERE)
    if workers is not None and reader.model.shards is None:
        raise NearnetError(f"for a model that has no shards, `scheduler=` needs {needs}")
    return StreamedQueries(reader, source)
