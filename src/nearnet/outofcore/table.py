"""A folder of Parquet files as typed rows on shared storage, in an order of their own.

The first half of a row's key is the hash of its group, or else of its features. So the rows of a
*unit* lie together, and no split at the edge of a unit can part them. The second half is the hash
of the whole row, so that the order owes nothing to the files.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import TypeAlias

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.base.workers import Workers
from nearnet.evaluation.splits import fingerprints, numbered
from nearnet.neighbors.shards import Shard, Shards, write_shard
from nearnet.outofcore.folder import (
    File,
    Folder,
    PartitionedFolder,
    row_hashes,
    run_with_drift,
    sample_size,
)
from nearnet.outofcore.shuffle import Runs, SortedRows, cut_up, write_runs
from nearnet.outofcore.texts import read_texts, write_texts
from nearnet.tables.parse.spelling import Lookup
from nearnet.tables.schema.drift import Drift
from nearnet.tables.schema.schema import Typed
from nearnet.tabular.dataset import Table
from nearnet.tabular.tasks.classification import Classification
from nearnet.tabular.tasks.regression import Regression
from nearnet.tabular.text.repeats import by_text

# From some rows of the input, to a value for each.
ColumnReader: TypeAlias = Callable[[pl.DataFrame], Array]

_ROW_BITS = 2**32 - 1
_SAMPLED_CHARACTERS = 2**25


@dataclass(frozen=True)
class StoredTable:
    """The rows that have a target, `stored` in order of key. `like` has their schema and task.

    If the table `is_ordered`, its rows have times: those of a column, or their places in the input.
    """

    like: Table
    stored: SortedRows
    is_ordered: bool
    texts: Path  # the folder of `write_texts`

    @property
    def ranks(self) -> range:
        return range(self.stored.rows)

    @property
    def sample_rows(self) -> int:
        schema = self.like.schema
        if not schema.textual:
            return sample_size(len(schema.columns))
        # Text is learned from the sample alone, so that is as large as memory allows.
        size = sum(column.typical for column in schema.textual) + 4 * len(schema.columns) + 16
        return max(2000, int(_SAMPLED_CHARACTERS // size))

    @property
    def grouped_by(self) -> tuple[str, ...]:
        return self.like.grouped_by

    def read(self, spans: Sequence[range]) -> Table:
        return self.as_table(self.stored.read(spans))

    def as_table(self, rows: Array) -> Table:
        fields = {name: rows[name].copy() for name in rows.dtype.names or () if name != "numbers"}
        times = fields.get("time", fields["row"]).astype(np.float64)
        texts = read_texts(self.texts, fields.get("texts", np.empty((len(rows), 0, 3), int)))
        return self.like._replace(
            typed=Typed(rows["numbers"].astype(np.float64), fields["codes"], texts),
            targets=fields["target"],
            positions=fields["row"],
            groups=fields.get("group"),
            weights=fields.get("weight"),
            times=times if self.is_ordered else None,
        )

    def sample(self, ranks: range) -> range:
        """Pick rows at even steps, which gives a row with many duplicates its true share."""
        return ranks[:: -(-len(ranks) // self.sample_rows)]

    def unit_at(self, rank: int) -> range:
        key = self.stored.key(rank)
        return self.stored.ranks_of(key & ~_ROW_BITS, key | _ROW_BITS)

    def with_duplicates_split(self, workers: Workers) -> "StoredTable":
        """Shuffle again, this time each row by itself."""
        return self._sorted(lambda rows, ranks: fingerprints(np.c_[ranks]), workers)

    def sorted_by_time(self, workers: Workers) -> "StoredTable":
        """Sort the rows by time. A unit is then a moment, and rows that have no time come first."""
        times = self.read([self.sample(self.ranks)]).times
        assert times is not None
        known = np.unique(times[~np.isnan(times)])

        def shares(rows: Array, ranks: range) -> Array:
            times = rows["time" if "time" in (rows.dtype.names or ()) else "row"]
            spread = np.interp(times, known, np.linspace(0, _ROW_BITS, len(known)))
            return np.asarray(np.nan_to_num(spread).astype(np.uint64) << np.uint64(32))

        return self._sorted(shares, workers)

    def _sorted(self, units: Callable[[Array, range], Array], workers: Workers) -> "StoredTable":
        folder = _new_folder(self.stored.folder)

        def write(ranks: range) -> Runs:
            rows = self.stored.read([ranks])
            rows["key"] = _keys(units(rows, ranks), rows["key"])
            return write_runs(folder / f"run-{ranks.start}", [rows], rows.nbytes)

        runs = workers.run("Sorting", write, self.stored.parts())
        return replace(self, stored=SortedRows.merge(folder, runs, self.stored.part_rows, workers))

    def write_shards(
        self, ranks: range, place: Callable[[Typed], Array], folder: Path, workers: Workers
    ) -> Shards:
        """Have the workers write these rows for searching, as the points that `place` gives."""
        width, task = place(self.read([ranks[:1]]).typed).shape[1], self.like.task
        # Few large shards are quickest to search, as an index's cost grows slower than its rows.
        spans = list(enumerate(cut_up(ranks, max(1, workers.shard_bytes // (4 * width + 12)))))
        shards = workers.run("Writing shards", partial(self._write_shard, place, folder), spans)
        return Shards(folder, tuple(shards), width, task.outputs * isinstance(task, Classification))

    def _write_shard(
        self, place: Callable[[Typed], Array], folder: Path, span: tuple[int, range]
    ) -> Shard:
        number, ranks = span
        tables = (self.read([piece]) for piece in cut_up(ranks, self.sample_rows // 8))
        pieces = ((place(one.typed), one.targets, one.positions, one.weights) for one in tables)
        columns = [np.concatenate(one) for one in zip(*pieces, strict=True) if one[0] is not None]
        return write_shard(folder, number, *columns)


@dataclass(frozen=True)
class RowWriter:
    """Turns rows of the input into records, with the schema and task of the empty table `like`."""

    like: Table
    seed: int = 0
    groups: ColumnReader | None = None
    times: ColumnReader | None = None
    weights: ColumnReader | None = None

    def shuffle(self, source: PartitionedFolder, scratch: Path, workers: Workers) -> StoredTable:
        """Type every row, and sort them into a new folder of `scratch`."""
        folder = _new_folder(scratch)
        write = partial(self._write, source.folder, folder, workers.shard_bytes)
        runs = run_with_drift(workers, "Reading", write, source.partitions, drift := Drift())
        schema = self.like.schema
        size = 8 * len(schema.columns) + 16 + sum(int(one.typical) + 80 for one in schema.textual)
        part_rows = max(1, workers.shard_bytes // size)
        like = self.like if self.groups else self.like._replace(grouped_by=())
        stored = SortedRows.merge(folder, runs, part_rows, workers)
        drift.report()
        return StoredTable(like, stored, self.times is not None, folder)

    def _write(self, source: Folder, folder: Path, run_bytes: int, files: list[File]) -> Runs:
        def records(file: File, first: int, frame: pl.DataFrame) -> Array:
            try:
                return self.records(frame, first, folder)
            except NearnetError as error:
                raise NearnetError(f"{file.path}: {error}") from None

        batches = (records(*batch) for batch in source.read(files))
        return write_runs(folder / f"run-{files[0].first}", batches, run_bytes)

    def records(self, frame: pl.DataFrame, first: int, folder: Path, check: bool = True) -> Array:
        """Return the rows that have a target and some weight, having put any texts in `folder`.

        The frame starts at row `first`.
        """
        targets, is_used = self._read_targets(frame[self.like.target])
        numbers, codes, texts = typed = self.like.schema.replay(frame.drop(self.like.target), check)
        with np.errstate(over="ignore"):
            narrow = numbers.astype(np.float32)
        fields: dict[str, Array] = {
            "row": first + np.arange(frame.height, dtype=np.int64),
            "target": targets,
            "numbers": narrow if np.array_equal(narrow, numbers, equal_nan=True) else numbers,
            "codes": codes,
        }
        if texts.shape[1]:
            fields["texts"] = write_texts(folder, texts)
        readers = {"group": self.groups, "time": self.times, "weight": self.weights}
        fields |= {name: read(frame) for name, read in readers.items() if read}
        seeds = np.full((frame.height, 1), self.seed)
        hashes = fingerprints(*typed, seeds)
        units = by_text(self.like.schema, typed, hashes)
        if self.groups:
            grouped = fingerprints(np.c_[fields["group"] >> np.uint64(11)], seeds)
            fields["group"] = units = np.where(fields["group"] == 0, units, grouped)
        fields["key"] = _keys(units, hashes + fingerprints(np.c_[targets]))
        rows = np.empty(frame.height, [(n, one.dtype, one.shape[1:]) for n, one in fields.items()])
        for name, values in fields.items():
            rows[name] = values
        is_used &= fields.get("weight", 1) > 0
        return rows if is_used.all() else rows[is_used]

    def _read_targets(self, column: pl.Series) -> tuple[Array, Array]:
        task = self.like.task
        if isinstance(task, Classification):
            codes = Lookup([str(label) for label in task.classes]).codes(column)
            return codes, codes >= 0
        assert isinstance(task, Regression)
        values = task.column.numbers(column).astype(np.float64)
        if np.isinf(values).any():
            raise NearnetError("the target contains infinity; correct those rows, or empty them")
        return values, ~np.isnan(values)


def group_hasher(read: Table, sample: pl.DataFrame, is_asked_for: bool) -> ColumnReader | None:
    """Return what hashes the rows' groups, as these were found in a sample. 0 stands for none.

    A key keeps either groups or duplicates together. Unless asked for groups, it takes whichever
    joins more rows.
    """
    if read.groups is None:
        return None
    groups = numbered(read.groups)
    if not is_asked_for and groups.max() > numbered(fingerprints(*read.typed)).max():
        return None
    name = min(read.grouped_by, key=lambda name: sample[name].n_unique())
    hashes = row_hashes(sample[read.positions, [name]])
    # A placeholder, such as "unknown", is a value whose rows were not taken as one group.
    values, counts = np.unique(hashes, return_counts=True)
    alone = np.intersect1d(values[counts > 1], hashes[np.bincount(groups)[groups] == 1])
    return partial(_hash_groups, name, alone)


def _hash_groups(name: str, alone: Array, frame: pl.DataFrame) -> Array:
    hashes = row_hashes(frame[:, [name]])
    return np.where(np.isin(hashes, alone), np.uint64(0), hashes)


def _keys(units: Array, rows: Array) -> Array:
    return np.asarray(units & ~np.uint64(_ROW_BITS) | rows & np.uint64(_ROW_BITS))


def _new_folder(parent: Path) -> Path:
    (folder := parent / token_hex(4)).mkdir()
    return folder
