"""Rows that equal one another, so that a search meets each distinct row once."""

from functools import cache
from math import isqrt
from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, signed, unsigned
from nearnet.kernels.simd import vectors as v

_LANES = 8
_MULTIPLIERS = np.random.default_rng(0).integers(2**31, size=_LANES, dtype=np.int32) | 1


class Duplicates(NamedTuple):
    """The first of some equal rows stands for `members[starts[row]:starts[row + 1]]`, ascending.

    With empty arrays, each row stands for itself alone.
    """

    starts: Array
    members: Array
    firsts: Array  # for each row, the one that stands for it, or -1 if it is masked out

    def distinct(self, count: int) -> Array:
        """The numbers of those among `count` rows that stand for any."""
        if not len(self.starts):
            return np.arange(count, dtype=np.int32)
        return np.flatnonzero(self.starts[1:] != self.starts[:-1]).astype(np.int32)


NO_DUPLICATES = Duplicates(*np.empty((3, 0), np.int32))


def find_duplicates(rows: Array) -> Duplicates:
    """Group equal rows, if a sample shows enough of them to repay the work."""
    words = rows.view(np.int8 if rows[0].nbytes % 4 else np.int32)
    # If each row equals m others, about 8 m rows of a sample this large repeat an earlier one.
    sample = sample_numbers(len(rows), 4 * isqrt(len(rows)))
    if np.count_nonzero(_firsts(words, sample) != sample) < 8:
        return NO_DUPLICATES
    return group_by(_firsts(words, np.arange(len(rows), dtype=np.int32)))


def group_by(firsts: Array) -> Duplicates:
    """Group the rows by the one that stands for each, leaving out those where that is -1."""
    starts, members = np.zeros(len(firsts) + 2, np.int32), np.empty(len(firsts), np.int32)
    _counting_sort(firsts, starts, members)
    return Duplicates(starts[:-1], members[: starts[-1]], firsts)


@kernel
def _counting_sort(firsts: Array, starts: Array, members: Array) -> None:
    for first in firsts:
        starts[first + 2] += first >= 0
    for row in range(len(firsts)):
        starts[row + 2] += starts[row + 1]
    for row, first in enumerate(firsts):
        if first >= 0:
            members[starts[first + 1]] = row
            starts[first + 1] += 1


def sample_numbers(count: int, size: int) -> Array:
    """Pick about `size` different row numbers at random, in order, and the same ones each time."""
    if size >= count:
        return np.arange(count, dtype=np.int32)
    picks = np.sort((_uniform_draws()[:size] * count).astype(np.int32))
    return picks.compress(np.append(True, picks[1:] != picks[:-1]))


@cache
def _uniform_draws() -> Array:
    return np.random.default_rng(0).random(2**16)


def starts_of(owners: Array, count: int) -> Array:
    """Say where the entries of each of `count` owners start, once they are sorted by owner."""
    return np.bincount(owners + 1, minlength=count + 1).cumsum(dtype=np.int32)


@inline
def span(starts: Array, row: int) -> tuple[int, int]:
    """The range of entries that belong to a row; with no `starts`, the one at its own number."""
    if len(starts):
        return signed(starts[row]), signed(starts[row + 1])
    return signed(row), signed(row + 1)


def _firsts(words: Array, chosen: Array) -> Array:
    firsts = np.empty_like(chosen)
    _look_up(words, chosen, np.full(2 << len(chosen).bit_length(), -1, np.int32), firsts)
    return firsts


@kernel
def _look_up(words: Array, chosen: Array, table: Array, firsts: Array) -> None:
    """Find each chosen row's first equal in a hash table, adding the row if it has none."""
    width = words.shape[1]
    for i, row in enumerate(chosen):
        digests = v.splat(np.int32(0), _LANES)
        for start in range(0, width, _LANES):
            digests += v.convert(v.load_first(words, (row, start), _LANES, width - start), np.int32)
            digests = (digests ^ digests >> 15) * v.load(_MULTIPLIERS, 0, _LANES)
        firsts[i] = signed(v.total(digests)) * 0x2545F4914F6CDD1D >> 33 & len(table) - 1
    for i, row in enumerate(chosen):
        v.prefetch(table, firsts[unsigned(min(i + 16, len(firsts) - 1))])
        place = np.uint32(firsts[i])
        while True:
            first = table[place] = row if table[place] < 0 else table[place]
            differences = 0
            for start in range(0, width, _LANES):
                mine = v.load_first(words, (row, start), _LANES, width - start)
                theirs = v.load_first(words, (first, start), _LANES, width - start)
                differences += _LANES - v.count_true(mine == theirs)
            if not differences:
                break
            place = np.uint32((place + 1) & len(table) - 1)
        firsts[i] = first
