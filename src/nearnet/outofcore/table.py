"""A folder of Parquet files as typed rows on shared storage, in an order of their own.

A row's key is the hash of its features, ending in its class code. So rows with equal features,
a *unit*, lie together, and no split at the edge of a unit can part them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.base.workers import Workers
from nearnet.evaluation.splits import fingerprints
from nearnet.neighbors.shards import Shard, Shards, write_shard
from nearnet.outofcore.folder import (
    File,
    Folder,
    PartitionedFolder,
    draw_sample,
    partition_folder,
    run_with_drift,
    sample_size,
)
from nearnet.outofcore.shuffle import Runs, SortedRows, cut_up, write_runs
from nearnet.tables.frames import as_text, find_column
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import Source
from nearnet.tables.parse.spelling import Lookup, find_levels
from nearnet.tables.phrases import quoted
from nearnet.tables.schema.schema import Schema, Typed
from nearnet.tables.schema.targets import (
    choose_target,
    mention_unlabelled,
    read_labels,
    typed_labels,
)
from nearnet.tabular.dataset import Table
from nearnet.tabular.tasks.classification import Classification

_CODE_BITS = 2**16 - 1


class SampledFolder(NamedTuple):
    """A folder with its target and classes, and a labelled sample to decide its columns from."""

    partitioned: PartitionedFolder
    target: str
    classes: Array
    sizes: Array  # of the classes, in the whole table
    sample: pl.DataFrame


def sample_labelled(
    source: Source, target: str | int | None, options: Options, workers: Workers
) -> SampledFolder:
    """Find the classes from every row, so that none is too rare to be kept."""
    partitioned = partition_folder(source, options, workers)
    if target is None:
        # The first rows would not do: in a sorted file, they are all of one class.
        target = choose_target(draw_sample(partitioned, None, workers).sample)
    target = find_column(partitioned.folder.names, target)
    sample, counts = draw_sample(partitioned, target, workers)
    spellings = pl.Series(target, list(counts), pl.String)
    missed = spellings.filter(~spellings.is_in(as_text(sample[target]).unique().implode()))
    column = pl.concat([sample[target], _as_type_of(sample[target], missed.sort())])
    is_labelled = Lookup(find_levels(as_text(column))).codes(column) >= 0
    classes = read_labels(typed_labels(column.filter(is_labelled)), quoted(target)).classes
    codes, rows = _class_codes(classes, spellings), np.array(list(counts.values()))
    mention_unlabelled(int(rows[codes < 0].sum()), quoted(target))
    sizes = np.bincount(codes[codes >= 0], rows[codes >= 0], len(classes)).astype(np.int64)
    return SampledFolder(
        partitioned, target, classes, sizes, sample.filter(is_labelled[: sample.height])
    )


def _as_type_of(column: pl.Series, text: pl.Series) -> pl.Series:
    if column.dtype == pl.Boolean:
        return text == "true"
    return text.cast(column.dtype, strict=False)


def _class_codes(classes: Array, labels: pl.Series) -> Array:
    return Lookup([str(label) for label in classes]).codes(labels)


@dataclass(frozen=True)
class ShuffledTable:
    """The labelled rows of a table, typed by its `schema` and `stored` in shuffled order."""

    schema: Schema
    target: str
    classes: Array
    stored: SortedRows

    @property
    def ranks(self) -> range:
        return range(self.stored.rows)

    @property
    def sample_rows(self) -> int:
        return sample_size(len(self.schema.columns))

    def read(self, spans: Sequence[range]) -> Table:
        """Return these rows. Their `groups` are left empty; `units` gives those."""
        rows = self.stored.read(spans)
        typed = Typed.without_text(rows["numbers"].astype(np.float64), rows["codes"].copy())
        codes = (rows["key"] & _CODE_BITS).astype(np.int32)
        return Table(
            self.schema, self.target, Classification(self.classes), typed, codes, rows["row"].copy()
        )

    def sample(self, ranks: range, most: int | None = None) -> range:
        """Pick rows at even steps, which gives a row with many duplicates its true share."""
        return ranks[:: -(-len(ranks) // (most or self.sample_rows))]

    def units(self, ranks: range) -> Array:
        return np.asarray(self.stored.read([ranks])["key"] | _CODE_BITS)

    def unit_at(self, rank: int) -> range:
        key = self.stored.key(rank)
        return self.stored.ranks_of(key & ~_CODE_BITS, key | _CODE_BITS)

    def with_duplicates_split(self, workers: Workers) -> "ShuffledTable":
        """Shuffle again, this time each row by itself."""
        folder = self.stored.folder / "split"
        folder.mkdir()
        runs = workers.run(
            "Shuffling", partial(_split_duplicates, self.stored, folder), self.stored.parts()
        )
        return replace(self, stored=SortedRows.merge(folder, runs, self.stored.part_rows, workers))

    def write_shards(
        self, ranks: range, place: Callable[[Typed], Array], folder: Path, workers: Workers
    ) -> Shards:
        """Have the workers write these rows for searching, as the points that `place` gives."""
        width = place(self.read([ranks[:1]]).typed).shape[1]
        # Few large shards are quickest to search, as an index's cost grows slower than its rows.
        spans = list(enumerate(cut_up(ranks, max(1, workers.shard_bytes // (4 * width + 12)))))
        shards = workers.run("Writing shards", partial(self._write_shard, place, folder), spans)
        return Shards(folder, tuple(shards), width, len(self.classes))

    def _write_shard(
        self, place: Callable[[Typed], Array], folder: Path, numbered: tuple[int, range]
    ) -> Shard:
        number, ranks = numbered
        tables = (self.read([piece]) for piece in cut_up(ranks, self.sample_rows // 8))
        pieces = ((place(table.typed), table.targets, table.positions) for table in tables)
        return write_shard(folder, number, *list(map(np.concatenate, zip(*pieces, strict=True))))


def shuffle_table(
    sampled: SampledFolder, columns: Mapping[str, Any], seed: int, scratch: Path, workers: Workers
) -> ShuffledTable:
    """Decide the columns from the sample, then type and shuffle every row into `scratch`."""
    partitioned, target, classes, _, sample = sampled
    schema = Schema.decide(sample.drop(target), **columns)
    writer = _RunWriter(
        partitioned.folder, schema, target, classes, seed, scratch, workers.shard_bytes
    )
    runs = run_with_drift(workers, "Reading", writer.write, partitioned.partitions)
    part_rows = max(1, workers.shard_bytes // (8 * len(schema.columns) + 16))
    return ShuffledTable(
        schema, target, classes, SortedRows.merge(scratch, runs, part_rows, workers)
    )


@dataclass(frozen=True)
class _RunWriter:
    folder: Folder
    schema: Schema
    target: str
    classes: Array
    seed: int
    scratch: Path
    run_bytes: int

    def write(self, files: list[File]) -> Runs:
        batches = (self._records(*batch) for batch in self.folder.read(files))
        return write_runs(self.scratch / f"run-{files[0].first}", batches, self.run_bytes)

    def _records(self, file: File, first: int, frame: pl.DataFrame) -> Array:
        labels = _class_codes(self.classes, frame[self.target])
        try:
            numbers, codes, _ = self.schema.replay(frame.drop(self.target))
        except NearnetError as error:
            raise NearnetError(f"{file.path}: {error}") from None
        with np.errstate(over="ignore"):
            narrow = numbers.astype(np.float32)
        prints = fingerprints(numbers, codes, np.full((len(labels), 1), self.seed))
        fields = {
            "key": _keys(prints, labels),
            "row": first + np.arange(len(labels), dtype=np.int64),
            "numbers": narrow if np.array_equal(narrow, numbers, equal_nan=True) else numbers,
            "codes": codes,
        }
        rows = np.empty(len(labels), [(n, one.dtype, one.shape[1:]) for n, one in fields.items()])
        for name, values in fields.items():
            rows[name] = values
        return rows if labels.min() >= 0 else rows[labels >= 0]


def _keys(prints: Array, codes: Array) -> Array:
    return np.asarray(prints & ~np.uint64(_CODE_BITS) | codes.astype(np.uint64) & _CODE_BITS)


def _split_duplicates(stored: SortedRows, folder: Path, ranks: range) -> Runs:
    rows = stored.read([ranks])
    prints = fingerprints(np.arange(ranks.start, ranks.stop)[:, np.newaxis])
    rows["key"] = _keys(prints, rows["key"])
    return write_runs(folder / f"run-{ranks.start}", [rows], rows.nbytes)
