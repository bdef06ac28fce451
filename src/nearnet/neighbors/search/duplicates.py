"""Rows that are copies of one another, so that a search meets each distinct row once."""

from functools import cache
from math import isqrt
from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, signed


class Duplicates(NamedTuple):
    """The first of some equal rows stands for `members[starts[row]:starts[row + 1]]`, ascending.

    With empty arrays, each row stands for itself alone.
    """

    starts: Array
    members: Array
    firsts: Array  # for each row, the one that stands for it


NO_DUPLICATES = Duplicates(*np.empty((3, 0), np.int32))


def find_duplicates(rows: Array) -> Duplicates:
    """Group equal rows, if a sample shows enough of them to repay the work."""
    words = rows.view(np.uint32)
    # If each row has m other copies, about 8 m rows of a sample this large repeat an earlier one.
    sample = spread_sample(len(rows), 4 * isqrt(len(rows)))
    if np.count_nonzero(_firsts(words, sample) != sample) < 8:
        return NO_DUPLICATES
    numbers = np.arange(len(rows), dtype=np.int32)
    firsts = _firsts(words, numbers)
    members = np.sort(firsts.astype(np.int64) << 32 | numbers).astype(np.int32)
    return Duplicates(starts_of(firsts, len(rows)), members, firsts)


def spread_sample(count: int, size: int) -> Array:
    """Pick about `size` different row numbers, in order, falling in with no period in the data."""
    if size >= count:
        return np.arange(count, dtype=np.int32)
    picks = np.sort((_chances()[:size] * count).astype(np.int32))
    return picks.compress(np.append(True, picks[1:] != picks[:-1]))


@cache
def _chances() -> Array:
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
    for i, row in enumerate(chosen):
        digest = 0
        for column in range(words.shape[1]):
            digest = (digest ^ (digest >> 29) ^ signed(words[row, column])) * 0x2545F4914F6CDD1D
        place = (digest ^ (digest >> 32)) * 0x2545F4914F6CDD1D >> 31
        while True:
            place &= len(table) - 1
            if table[place] < 0:
                table[place] = row
            firsts[i] = table[place]
            differs = False
            for column in range(words.shape[1]):
                differs |= words[row, column] != words[firsts[i], column]
            if not differs:
                break
            place += 1
