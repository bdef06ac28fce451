"""A table that lies in a folder of Parquet files, and a sample of it that ignores the files."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.base.workers import Item, Result, Workers
from nearnet.tables.frames import as_text
from nearnet.tables.io.options import BATCH_CELLS, Options
from nearnet.tables.io.parquet import parquet_files, parquet_shape
from nearnet.tables.io.reading import Source, blaming, read_batches, stack
from nearnet.tables.limits import MOST_CLASSES
from nearnet.tables.phrases import listed, quoted
from nearnet.tables.schema.drift import Drift, counting

_SAMPLE_CELLS, _SAMPLE_ROWS = 2**23, (2_000, 100_000)
# However many duplicates there are, the sample has this many different ones, if the table does.
_FEWEST_DISTINCT = 2_000
_TASKS_PER_SLOT = 4
# Each class may have a few spellings.
MOST_LABELS = 4 * MOST_CLASSES
_HASH, _COUNT = "\0hash", "\0count"


def sample_size(columns: int) -> int:
    """Return how many rows of this width one process may hold."""
    fewest, most = _SAMPLE_ROWS
    return min(max(_SAMPLE_CELLS // columns, fewest), most)


class File(NamedTuple):
    """A Parquet file, of `rows` rows, that starts at row `first` of its table."""

    path: Path
    first: int
    rows: int


class FileBatch(NamedTuple):
    """Rows of a file, of which the first is row `first` of the whole table, from 0."""

    file: File
    first: int
    frame: pl.DataFrame


@dataclass(frozen=True)
class Folder:
    """A table of `rows` rows with these `names`. Its files are handed to tasks one by one."""

    path: Path
    options: Options
    rows: int
    names: tuple[str, ...]

    def read(self, files: Sequence[File]) -> Iterator[FileBatch]:
        for file in files:
            first = file.first
            for frame in read_batches(file.path, self.options) if file.rows else ():
                if odd := sorted(set(self.names) ^ set(frame.columns)):
                    raise NearnetError(f"{file.path} and the first file differ in {listed(odd)}")
                yield FileBatch(file, first, frame[:, list(self.names)])
                first += frame.height
            if first != file.first + file.rows:
                raise NearnetError(f"{file.path} changed while it was being read")


class PartitionedFolder(NamedTuple):
    """A folder, its files in the partitions that tasks take, and its first few rows."""

    folder: Folder
    partitions: list[list[File]]
    head: pl.DataFrame


def partition_folder(source: Source, options: Options, workers: Workers) -> PartitionedFolder:
    """Read the footers of a folder's files, or of one Parquet file."""
    path = Path(source).expanduser().resolve()
    with blaming(source):
        path.stat()
        if options.format not in (None, "parquet") or not is_parquet(path):
            raise NearnetError("a cluster reads only Parquet: a file, or a folder of them")
        paths = parquet_files(path) if path.is_dir() else [path]
    files, rows = [], 0
    for one in paths:
        with blaming(one):
            files.append(File(one, rows, parquet_shape(one)[0]))
        rows += files[-1].rows
    if not rows:
        raise NearnetError(f"{source}: it has no rows")
    options = replace(options, format="parquet", folder=path if path.is_dir() else None)
    # A batch is copied several times on its way, at 8 bytes a cell.
    options = replace(options, batch_cells=min(workers.shard_bytes // 64, BATCH_CELLS))
    head = next(read_batches(next(file.path for file in files if file.rows), options))
    in_shard = workers.shard_bytes * head.height // max(1, int(head.estimated_size()))
    size = max(1, min(4 * in_shard, rows // (_TASKS_PER_SLOT * workers.slots)))
    parts: dict[int, list[File]] = {}
    for file in files:
        # An empty file joins the next one's partition, or the last, so that every task has rows.
        parts.setdefault(file.first // size if file.first < rows else max(parts), []).append(file)
    folder = Folder(path, options, rows, tuple(head.columns))
    return PartitionedFolder(
        folder, list(parts.values()), head[np.arange(min(head.height, 10_000))]
    )


def is_parquet(source: Source) -> bool:
    """Tell whether this is a folder, or a Parquet file that can be read more than once."""
    path = Path(source).expanduser()
    if not path.is_file():
        return path.is_dir()
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def run_with_drift(
    workers: Workers,
    description: str,
    task: Callable[[Item], Result],
    items: Sequence[Item],
    total: Drift,
) -> Iterator[Result]:
    """Run tasks that replay a schema, and add up in `total` how their rows differ from it."""
    for result, drift in workers.run(description, partial(_counted, task), items):
        total.add(drift)
        yield result


def _counted(task: Callable[[Item], Result], item: Item) -> tuple[Result, Drift]:
    with counting() as drift:
        return task(item), drift


class Sample(NamedTuple):
    """A sample of the rows, and how many rows of the whole table have each label, as text.

    Counting stops, and gives None, once the target has too many values to be classes.
    """

    sample: pl.DataFrame
    labels: Counter[str | None] | None


def draw_sample(partitioned: PartitionedFolder, target: str | None, workers: Workers) -> Sample:
    """Sample the rows by their hash, so that neither their order nor their files have a say.

    The sample is all the labelled rows if there are no more than `sample_size`.
    """
    size = sample_size(len(partitioned.folder.names))
    limit = min(2**64 * size // partitioned.folder.rows, 2**64 - 1)
    task = partial(_sample_files, partitioned.folder, target, limit)
    sample, labels = _pooled(workers.run("Sampling", task, partitioned.partitions), limit)
    counts = sample[_COUNT].to_numpy()
    kept = np.diff(counts.cumsum() * min(size, counts.sum()) // max(1, counts.sum()), prepend=0)
    rows = np.arange(len(counts)).repeat(np.maximum(kept, 1))
    return Sample(sample.drop(_HASH, _COUNT)[rows], labels)


def _sample_files(folder: Folder, target: str | None, limit: int, files: list[File]) -> Sample:
    def one(frame: pl.DataFrame) -> Sample:
        labels = None
        if target is not None:
            if frame[target].n_unique() <= MOST_LABELS:
                labels = Counter(dict(as_text(frame[target]).alias("label").value_counts().rows()))
            frame = frame.drop_nulls(target)
        found = np.unique(row_hashes(frame), True, False, True)
        hashes, firsts, counts = (part[: _wanted(found[0], limit)] for part in found)
        marks = pl.Series(_HASH, hashes), pl.Series(_COUNT, counts)
        return Sample(frame[firsts].hstack(list(marks)), labels)

    return _pooled((one(batch.frame) for batch in folder.read(files)), limit)


def _pooled(samples: Iterator[Sample], limit: int) -> Sample:
    """Keep one of each distinct row, in order of hash, with how often it comes."""

    def merged(frames: list[pl.DataFrame]) -> pl.DataFrame:
        frame = stack(frames)
        hashes, firsts, owners = np.unique(frame[_HASH].to_numpy(), True, True)
        counts = np.bincount(owners, frame[_COUNT].to_numpy()).astype(np.int64)
        wanted = slice(_wanted(hashes, limit))
        return frame[firsts[wanted]].with_columns(pl.Series(_COUNT, counts[wanted]))

    frames: list[pl.DataFrame] = []
    labels: Counter[str | None] | None = Counter()
    for sample, counts in samples:
        if labels is None or counts is None or len(labels) > MOST_LABELS:
            labels = None
        else:
            labels.update(counts)
        frames.append(sample)
        if sum(map(len, frames)) > 2 * len(frames[0]) + _FEWEST_DISTINCT:
            frames = [merged(frames)]
    return Sample(merged(frames), labels)


def _wanted(hashes: Array, limit: int) -> int:
    return max(int(hashes.searchsorted(np.uint64(limit), "right")), _FEWEST_DISTINCT)


def row_hashes(frame: pl.DataFrame) -> Array:
    """Hash each row, alike whether its file holds 1 as an integer or a float, or text as codes."""
    hashes = []
    for place, dtype in enumerate(frame.dtypes):
        cells = pl.nth(place)
        if dtype.is_numeric():
            cells = cells.cast(pl.Float64).fill_nan(None)
        elif dtype in (pl.Categorical, pl.Enum):
            cells = cells.cast(pl.String)
        elif dtype == pl.Datetime:
            cells = cells.dt.cast_time_unit("us")
        hashes.append(cells.hash(place) * cells.is_not_null())
    return np.asarray(frame.select(hashes).to_numpy().sum(axis=1))


def too_many_labels(labels: pl.Series) -> NearnetError:
    return NearnetError(
        f"the target has over {MOST_LABELS:,} different values, such as "
        f"{quoted(labels.drop_nulls()[-1])}, so this is not a classification problem"
    )
