"""Keeping the k smallest of a stream of values, with the largest of them at position 0.

Up to a few hundred are kept in descending order, where a vector takes in a value with no branch
to mispredict. More are kept as a heap.
"""

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels import vectors as v
from nearnet.kernels.jit import inline

_MOST_SORTED = 400


def room_for(k: int) -> int:
    """The width of array that k values need: whole vectors, and one more to slide in from."""
    return k + 32 - k % 16


@inline
def forget(kept: Array, slot: int, k: int) -> None:
    for place in range(kept.shape[1]):
        kept[slot, place] = np.inf if place < k else -np.inf


@inline
def keep(kept: Array, slot: int, k: int, value: float) -> None:
    """Let `value` take the place of the largest in `kept[slot]`, if it is smaller."""
    if k <= _MOST_SORTED:
        lanes = v.lanes_in(kept, 1)
        current = v.load(kept, (slot, 0), lanes)
        for start in range(0, k, lanes):
            following = v.load(kept, (slot, start + lanes), lanes)
            merged = v.maximum(v.slide(current, following), v.minimum(current, value))
            v.store(kept, (slot, start), merged)
            current = following
    elif value < kept[slot, 0]:
        place = 0
        while 2 * place + 1 < k:
            child = 2 * place + 1
            child += kept[slot, child + 1] > kept[slot, child]
            if kept[slot, child] <= value:
                break
            kept[slot, place] = kept[slot, child]
            place = child
        kept[slot, place] = value
