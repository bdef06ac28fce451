"""Keeping the k smallest of a stream of values.

A few are kept in descending order, where a vector takes in a value with no branch to mispredict.
More are buffered in no order, and the buffer is cut back to k whenever it has grown by half.
"""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, signed, subroutine, unsigned
from nearnet.kernels.simd import vectors as v

_MOST_SORTED = 128


class TopK(NamedTuple):
    """The smallest values of several streams, each in a numbered *slot*.

    `values[slot, 0]` is at least the k-th smallest, and after `finish` it is the k-th itself.
    If k is 0 it is minus infinity.
    """

    k: int
    values: Array
    ends: Array  # of the buffers, which start at 1

    @classmethod
    def allocate(cls, slots: int, k: int, dtype: type) -> "TopK":
        # Sorted values need whole vectors, and one more to slide in from.
        width = k + 32 - k % 16 if k <= _MOST_SORTED else k + k // 2
        return cls(k, np.empty((slots, width), dtype), np.empty(slots, np.int64))


@inline
def reset(top: TopK, slot: int) -> None:
    top.values[slot, 0], top.ends[slot] = np.inf, 1
    if top.k <= _MOST_SORTED:
        for place in range(top.values.shape[1]):
            top.values[slot, place] = np.inf if place < top.k else -np.inf


@inline
def push(top: TopK, slot: int, value: float) -> None:
    values = top.values
    if top.k <= _MOST_SORTED:
        lanes = v.lanes_in(values, 1)
        current = v.load(values, (slot, 0), lanes)
        for start in range(0, top.k, lanes):
            following = v.load(values, (slot, start + lanes), lanes)
            merged = v.maximum(v.slide(current, following), v.minimum(current, value))
            v.store(values, (slot, start), merged)
            current = following
    else:
        values[slot, unsigned(top.ends[slot])] = value
        top.ends[slot] += 1
        if top.ends[slot] == values.shape[1]:
            finish(top, slot)


@inline
def push_marked(top: TopK, slot: int, values: Array, marked: int) -> None:
    """Push the float32 `values` whose bits are set in `marked`."""
    if top.k <= 16:
        # These fit one vector, which can stay in a register.
        current, lowest = v.load(top.values, (slot, 0), 16), v.splat(np.float32(-np.inf), 16)
        while marked:
            value = values[unsigned(v.lowest_bit(marked))]
            current = v.maximum(v.slide(current, lowest), v.minimum(current, value))
            marked &= marked - 1
        v.store(top.values, (slot, 0), current)
    while marked:
        push(top, slot, values[unsigned(v.lowest_bit(marked))])
        marked &= marked - 1


@inline
def finish(top: TopK, slot: int) -> None:
    if top.ends[slot] > max(top.k, _MOST_SORTED):
        top.values[slot, 0] = select(top.values[slot], signed(1), top.ends[slot], top.k)
        top.ends[slot] = top.k + 1


@subroutine
def select(values: Array, start: int, end: int, place: int) -> float:
    """Quickselect: put at `place` the value that sorting would, with the smaller ones before it."""
    random = end
    while True:
        random = random * 6364136223846793005 + 1
        pivot: float = values[start + ((random >> 32 & 0x7FFFFFFF) * (end - start) >> 31)]
        below = partition(values, start, end, pivot, np.False_)
        if below > place:
            end = below
            continue
        start = partition(values, below, end, pivot, np.True_)
        if start > place:
            return pivot


@inline
def partition(values: Array, start: int, end: int, pivot: float, or_equal: np.bool_) -> int:
    """Move the values below `pivot` to the front, with no branch, and return where they end."""
    boundary = unsigned(start)
    for i in range(unsigned(start), unsigned(end)):
        value = values[i]
        values[i] = values[boundary]
        values[boundary] = value
        boundary += unsigned(value <= pivot if or_equal else value < pivot)
    return signed(boundary)


@inline
def first_bits(count: int) -> int:
    """An integer whose lowest `count` bits are set, for a count from 1 to 64."""
    return ~(-2 << (count - 1))
