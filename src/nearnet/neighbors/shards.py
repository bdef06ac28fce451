"""Exact search over rows that lie in many files.

Each shard is searched by the usual `Searcher`. Its counts reach as far as the rows that tie with
its own k-th, which is never nearer than the k-th of all. So the merged counts miss no tied row.
"""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice
from math import ceil
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import safetensors.numpy
from xxhash import xxh3_64

from nearnet.base.errors import NearnetError
from nearnet.base.files import replacing
from nearnet.base.inputs import is_finite
from nearnet.base.types import Array
from nearnet.base.workers import search_workers
from nearnet.kernels.runtime.threads import blocks
from nearnet.neighbors.rows.store import merge_nearest
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.search.searcher import Searcher
from nearnet.neighbors.vote.counts import NeighborCounts, join_counts, merge_counts
from nearnet.neighbors.vote.targets import Targets

Answer = TypeVar("Answer")

SHARD_NAME = re.compile(r"shard-\d+-([0-9a-f]{16})\.safetensors")

# How many neighbours one task may send back.
_NEIGHBOURS = 2**20
# Reading and indexing a shard takes about as long as searching it for so many queries.
_OPENING_COST = 1000


@dataclass(frozen=True)
class Shard:
    """A file of `rows` rows. Its name ends with its checksum."""

    name: str
    rows: int

    def __post_init__(self) -> None:
        if not SHARD_NAME.fullmatch(self.name) or self.rows < 1:
            raise ValueError(f"{self.name!r} with {self.rows} rows is not a shard")


def write_shard(
    folder: Path,
    place: int,
    rows: Array,
    targets: Array,
    numbers: Array,
    weights: Array | None = None,
) -> Shard:
    """Write rows with their numbers in the whole table, and their class codes or float targets.

    Either every shard of a model has `weights`, which must be positive, or none has.
    """
    # In this order, a shard breaks ties as the whole table would.
    order = np.argsort(numbers)
    arrays = {"rows": rows, "numbers": numbers.astype(np.int64)}
    if targets.dtype.kind == "f":
        arrays["values"] = targets.astype(np.float64)
    else:
        arrays["codes"] = targets.astype(np.int32)
    if weights is not None:
        arrays["weights"] = weights.astype(np.float64)
    content = safetensors.numpy.save({name: one.take(order, 0) for name, one in arrays.items()})
    shard = Shard(f"shard-{place:05}-{xxh3_64(content).hexdigest()}.safetensors", len(rows))
    with replacing(folder / shard.name) as scratch:
        scratch.write_bytes(content)
    return shard


class Nearest(NamedTuple):
    """Each of shape (queries, n), by distance and then row number."""

    distances: Array
    numbers: Array
    targets: Array


class _Opened(NamedTuple):
    searcher: Searcher
    targets: Targets
    numbers: Array


@dataclass(frozen=True)
class Shards:
    """The manifest of rows of `width` columns, whose class codes are under `classes`.

    With 0 classes, the targets are numbers. A search reads one shard at a time, unless
    `searching_on` has named workers to share it.
    """

    folder: Path
    shards: tuple[Shard, ...]
    width: int
    classes: int

    def __len__(self) -> int:
        return sum(shard.rows for shard in self.shards)

    def count(
        self, queries: Array, k: int, metric: Metric, n_jobs: int | None = None
    ) -> NeighborCounts:
        """Count the neighbours of the queries, as one search of all rows would."""
        parts = self._search(_Search(_count, merge_counts, k, metric, n_jobs), queries)
        return join_counts([(np.arange(part.start, part.stop), found) for part, found in parts])

    def nearest(self, queries: Array, n: int, metric: Metric, n_jobs: int | None = None) -> Nearest:
        parts = self._search(_Search(_nearest, _merge_nearest, n, metric, n_jobs), queries)
        return Nearest(*map(np.concatenate, zip(*(found for _, found in parts), strict=True)))

    def check_present(self) -> None:
        """Fail now, and not hours into a job, if a shard has gone."""
        for shard in self.shards:
            if not (self.folder / shard.name).is_file():
                raise self._fault(shard, "is missing")

    def _search(self, search: "_Search[Answer]", queries: Array) -> list[tuple[slice, Answer]]:
        """Give each task some queries and some shards, and merge what the tasks find."""
        if search.k > len(self):
            raise NearnetError(f"k is {search.k:,}, but there are only {len(self):,} rows")
        if queries.shape[1:] != (self.width,):
            raise NearnetError(f"the queries need {self.width} columns, not {queries.shape[1:]}")
        workers = search_workers()
        size = max(1, min(workers.shard_bytes // queries[0].nbytes, _NEIGHBOURS // search.k))
        groups, cuts = _best_grid(len(self.shards), len(queries), workers.slots)
        parts = blocks(len(queries), ceil(len(queries) / (cuts * ceil(len(queries) / size / cuts))))
        tiles = [
            (queries[part], self.shards[first::groups]) for part in parts for first in range(groups)
        ]
        found = iter(workers.run("Searching shards", partial(self._search_tile, search), tiles))
        return [(part, reduce(search.combine, islice(found, groups))) for part in parts]

    def _search_tile(
        self, search: "_Search[Answer]", tile: tuple[Array, Sequence[Shard]]
    ) -> Answer:
        queries, shards = tile
        found = (
            search.ask(self._open(shard, search), queries, min(search.k, shard.rows))
            for shard in shards
        )
        return reduce(search.combine, found)

    def _open(self, shard: Shard, search: "_Search[Any]") -> _Opened:
        """Keep the last shard and its index, so that a model of one shard reads it only once."""
        try:
            status = (self.folder / shard.name).stat()
            key = shard, status.st_mtime_ns, status.st_size, search.metric, search.n_jobs
            last_key, opened = vars(self).pop("_last", (None, None))
            if last_key != key:
                del opened
                rows, targets, numbers = self._read(shard)
                opened = _Opened(Searcher(rows, search.metric, search.n_jobs), targets, numbers)
        except FileNotFoundError:
            raise self._fault(shard, "is missing") from None
        vars(self)["_last"] = key, opened
        return opened  # type: ignore[no-any-return]

    def _read(self, shard: Shard) -> tuple[Array, Targets, Array]:
        path = self.folder / shard.name
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, xxh3_64).hexdigest()
        if not shard.name.endswith(f"-{checksum}.safetensors"):
            raise self._fault(shard, "has changed since training")
        arrays = safetensors.numpy.load_file(path)
        names = "rows", "codes" if self.classes else "values", "numbers"
        rows, targets, numbers = (arrays.get(name, np.empty(0)) for name in names)
        weights = arrays.get("weights")
        if not (
            (rows.shape, rows.dtype.kind) == ((shard.rows, self.width), "f")
            and targets.shape == numbers.shape == (shard.rows,)
            and numbers.dtype == np.int64
            and targets.dtype == (np.int32 if self.classes else np.float64)
            and (not self.classes or 0 <= targets.min() <= targets.max() < self.classes)
            and (weights is None or (weights.shape == targets.shape and weights.min() > 0))
            and is_finite(rows)
            and np.isfinite(targets).all()
        ):
            raise self._fault(shard, "does not fit the model")
        return rows, Targets(targets, weights), numbers

    def _fault(self, shard: Shard, fault: str) -> NearnetError:
        return NearnetError(
            f"the model's shard {self.folder / shard.name} {fault}; restore it, or train again"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_last"}


@dataclass(frozen=True)
class _Search(Generic[Answer]):
    """What to ask of each shard, and how to merge the answers."""

    ask: Callable[[_Opened, Array, int], Answer]
    merge: Callable[[Sequence[Answer], int], Answer]
    k: int
    metric: Metric
    n_jobs: int | None

    def combine(self, some: Answer, others: Answer) -> Answer:
        return self.merge([some, others], self.k)


def _best_grid(shards: int, queries: int, slots: int) -> tuple[int, int]:
    """Choose how many groups of shards, and of queries, would end a search soonest.

    >>> _best_grid(8, 50_000, slots=2), _best_grid(3, 50_000, slots=2), _best_grid(1, 10, slots=2)
    ((2, 1), (1, 2), (1, 1))
    """
    most_cuts = max(1, 4 * queries // _OPENING_COST)
    grids = [(n, min(slots // n, most_cuts)) for n in range(1, min(shards, slots) + 1)]
    return min(grids, key=lambda grid: -(-shards // grid[0]) * (_OPENING_COST + queries / grid[1]))


def _count(shard: _Opened, queries: Array, k: int) -> NeighborCounts:
    return shard.targets.count(shard.searcher, queries, k)


def _nearest(shard: _Opened, queries: Array, n: int) -> Nearest:
    distances, places = shard.searcher.nearest(queries, n)
    return Nearest(distances, shard.numbers[places], shard.targets.values[places])


def _merge_nearest(found: Sequence[Nearest], n: int) -> Nearest:
    return Nearest(*merge_nearest(found, n))
