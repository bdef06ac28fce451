"""Keeping the k smallest of a stream of values.

A few are kept in descending order, where a vector takes in a value with no branch to mispredict.
More pile up in no order, and the pile is cut back to k whenever it has grown by half.
"""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, signed, subroutine, unsigned
from nearnet.kernels.simd import vectors as v

_MOST_SORTED = 128


class Smallest(NamedTuple):
    """In each slot, k values seen are at most `values[slot, 0]`. Once settled, it is the k-th."""

    k: int
    values: Array
    ends: Array  # of the piles, which start at 1

    @classmethod
    def allocate(cls, slots: int, k: int, dtype: type) -> "Smallest":
        # Sorted values need whole vectors, and one more to slide in from.
        width = k + 32 - k % 16 if k <= _MOST_SORTED else k + k // 2
        return cls(k, np.empty((slots, width), dtype), np.empty(slots, np.int64))


@inline
def forget(kept: Smallest, slot: int) -> None:
    kept.values[slot, 0], kept.ends[slot] = np.inf, 1
    if kept.k <= _MOST_SORTED:
        for place in range(kept.values.shape[1]):
            kept.values[slot, place] = np.inf if place < kept.k else -np.inf


@inline
def keep(kept: Smallest, slot: int, value: float) -> None:
    values = kept.values
    if kept.k <= _MOST_SORTED:
        lanes = v.lanes_in(values, 1)
        current = v.load(values, (slot, 0), lanes)
        for start in range(0, kept.k, lanes):
            following = v.load(values, (slot, start + lanes), lanes)
            merged = v.maximum(v.slide(current, following), v.minimum(current, value))
            v.store(values, (slot, start), merged)
            current = following
    else:
        values[slot, unsigned(kept.ends[slot])] = value
        kept.ends[slot] += value < values[slot, 0]
        if kept.ends[slot] == values.shape[1]:
            settle(kept, slot)


@inline
def settle(kept: Smallest, slot: int) -> None:
    if kept.ends[slot] > kept.k:
        kept.values[slot, 0] = _select(kept.values[slot, 1 : kept.ends[slot]], kept.k)
        kept.ends[slot] = kept.k + 1


@subroutine
def _select(values: Array, k: int) -> float:
    """Quickselect: move the k smallest to the front, and return the largest of them."""
    start, end = 0, len(values)
    while True:
        pivot: float = values[(start + end) // 2]
        below = partition(values, start, end, pivot)
        if below >= k:
            end = below
            continue
        start = partition(values, below, end, pivot, True)
        if start >= k:
            return pivot


@inline
def partition(values: Array, start: int, end: int, pivot: float, or_equal: bool = False) -> int:
    """Move the values below `pivot` to the front, with no branch, and return where they end."""
    boundary = unsigned(start)
    for i in range(unsigned(start), unsigned(end)):
        value = values[i]
        values[i] = values[boundary]
        values[boundary] = value
        boundary += unsigned(value <= pivot if or_equal else value < pivot)
    return signed(boundary)
