"""An external shuffle: rows are sorted on disk by a hash.

The order then depends on the rows alone, and not on their files. Any stretch of it is a random
sample, and duplicates of a row lie together. Tasks write sorted *runs*; others merge these into
*parts* of equal size. A row is a record of a structured array, with its hash in the field `key`.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nearnet.base.files import replacing
from nearnet.base.types import Array
from nearnet.base.workers import Workers

# Keys are counted by their leading bits, which tells a merge roughly where its rows lie.
_BUCKETS, _SHIFT = 2**16, 48


class Runs(NamedTuple):
    """Files of sorted rows, and how many rows they hold in each bucket of keys."""

    paths: list[Path]
    buckets: Array


@dataclass(frozen=True)
class SortedRows:
    """`rows` rows in order of key, `part_rows` to a file. A row's place in it is its *rank*."""

    folder: Path
    rows: int
    part_rows: int

    @classmethod
    def merge(
        cls, folder: Path, all_runs: Iterable[Runs], size: int, workers: Workers
    ) -> "SortedRows":
        """Merge runs into parts of at most `size` rows, and delete the runs."""
        paths, ends = [], np.zeros(_BUCKETS, np.int64)
        for runs in all_runs:
            paths += runs.paths
            ends += runs.buckets.cumsum()
        rows = int(ends[-1])
        stored = cls(folder, rows, len(cut_up(range(rows), size)[0]))
        cuts = []
        for ranks in stored.parts():
            first, last = ends.searchsorted([ranks.start, ranks.stop - 1], "right").tolist()
            before = int(ends[first - 1]) if first else 0
            cuts.append(_Cut(ranks, first << _SHIFT, (last + 1 << _SHIFT) - 1, before))
        list(workers.run("Shuffling", partial(_merge_part, stored, paths), cuts))
        for path in paths:
            path.unlink()
        return stored

    def parts(self) -> list[range]:
        """Return the ranks in each file."""
        return cut_up(range(self.rows), self.part_rows)

    def read(self, spans: Sequence[range]) -> Array:
        """Return the rows at these ranks, which may have a step, one span after another."""
        pieces, opened = [], lru_cache(1)(self._open)
        for span in spans:
            while span:
                part, start = divmod(span.start, self.part_rows)
                piece = opened(part)[start :: span.step][: len(span)]
                # A copy lets the file go, whose pages would count as this process's memory.
                pieces.append(np.array(piece))
                span = span[len(piece) :]
        return _joined(pieces)

    def ranks_of(self, lowest: int, highest: int) -> range:
        """Return the ranks of the rows whose keys are from `lowest` to `highest`."""
        ranks = range(self.rows)
        start = bisect_left(ranks, lowest, key=self.key)
        return range(start, bisect_right(ranks, highest, start, key=self.key))

    def key(self, rank: int) -> int:
        return int(self._open(rank // self.part_rows)["key"][rank % self.part_rows])

    def _path(self, part: int) -> Path:
        return self.folder / f"part-{part}.npy"

    def _open(self, part: int) -> Array:
        return _open(self._path(part))


def cut_up(ranks: range, most: int) -> list[range]:
    """Cut ranks into as few spans as hold `most` each, of nearly one size.

    >>> cut_up(range(10), 8)
    [range(0, 5), range(5, 10)]
    """
    size = -(-len(ranks) // -(-len(ranks) // most))
    return [ranks[start : start + size] for start in range(0, len(ranks), size)]


def write_runs(stem: Path, batches: Iterable[Array], run_bytes: int) -> Runs:
    """Sort rows, about `run_bytes` at a time, into files whose names start with `stem`."""
    runs = Runs([], np.zeros(_BUCKETS, np.int64))
    held: list[Array] = []

    def write() -> None:
        runs.paths.append(stem.with_name(f"{stem.name}-{len(runs.paths)}.npy"))
        _save_sorted(runs.paths[-1], _joined(held))

    for rows in filter(len, batches):
        np.add.at(runs.buckets, rows["key"] >> _SHIFT, 1)
        held.append(rows)
        if sum(piece.nbytes for piece in held) >= run_bytes:
            write()
    if held:
        write()
    return runs


def _joined(pieces: list[Array]) -> Array:
    """Move the pieces into one array, so that the rows are not held twice."""
    rows = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
    pieces.clear()
    return rows


def _save_sorted(path: Path, rows: Array) -> None:
    with replacing(path) as scratch:
        np.save(scratch, rows.take(np.argsort(rows["key"], kind="stable")))


def _open(path: Path) -> Array:
    rows: Array = np.load(path, mmap_mode="r")
    return rows.view(np.ndarray)


class _Cut(NamedTuple):
    """A part's ranks, keys between which they lie, and how many rows have lower keys still."""

    ranks: range
    lowest: int
    highest: int
    before: int


def _merge_part(stored: SortedRows, paths: list[Path], cut: _Cut) -> None:
    """Cut by rank and not by key, so that a billion duplicates of a row still make equal parts."""
    firsts, tallies = [], []
    for path in paths:
        keys = _open(path)["key"]
        firsts.append(bisect_left(keys, cut.lowest))
        stop = bisect_right(keys, cut.highest)
        tallies.append(np.unique(keys[firsts[-1] : stop], return_counts=True))
    keys, counts = map(np.concatenate, zip(*tallies, strict=True))
    owners = np.arange(len(paths)).repeat([len(distinct) for distinct, _ in tallies])
    order = np.argsort(keys, kind="stable")
    owners, counts = owners[order], counts[order]
    starts = cut.before + counts.cumsum() - counts
    bounds = [
        firsts + np.bincount(owners, (rank - starts).clip(0, counts), len(paths)).astype(np.int64)
        for rank in (cut.ranks.start, cut.ranks.stop)
    ]
    pieces = [
        np.array(_open(path)[start:stop])
        for path, start, stop in zip(paths, *bounds, strict=True)
        if start < stop
    ]
    _save_sorted(stored._path(cut.ranks.start // stored.part_rows), _joined(pieces))
