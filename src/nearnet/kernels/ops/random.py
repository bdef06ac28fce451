"""Random orders and masks, several times quicker than NumPy's and seeded from its generator."""

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.graph.operations import new_array, operation
from nearnet.kernels.ops.elementwise import as_floats
from nearnet.kernels.ops.rows import lane_numbers, store_part
from nearnet.kernels.runtime.jit import inline, kernel
from nearnet.kernels.simd.vectors import Vector, lanes_in, splat, where

_HALF = np.uint64(32)


def draw_keys(random: np.random.Generator, count: int) -> Array:
    return np.asarray(random.bit_generator.random_raw(count))


@inline
def _next_key(key: np.uint64) -> np.uint64:
    """Knuth's linear congruential generator, whose upper half is the random part."""
    return key * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@kernel
def shuffle_into(rows: Array, keys: Array, orders: Array) -> None:
    """Start each line of `orders` with `rows` in the order that its key gives (Fisher-Yates)."""
    for line in range(len(keys)):
        key = keys[line]
        for position in range(len(rows)):
            key = _next_key(key)
            other = (key >> _HALF) * np.uint64(position + 1) >> _HALF
            orders[line, position] = orders[line, other]
            orders[line, other] = rows[position]


def random_mask(
    random: np.random.Generator, like: Array, probability: float, value: float
) -> Array:
    """An array like this matrix, with `value` at that probability, and 0 elsewhere.

    In a replay it is drawn afresh at each step, since each row's key moves on when it is used.
    """
    like = as_floats(like)
    mask = new_array(like.shape, like.dtype)
    _fill_mask(np.array([probability, value]), draw_keys(random, len(like)), mask)
    return mask


@operation(whole=["settings"])
def _fill_mask(settings: Array, keys: Array, mask: Array) -> None:
    lanes = lanes_in(mask, 1)
    limit = np.int32(min(settings[0] * 2**32 - 2**31, 2**31 - 1))
    kept = splat(mask.dtype.type(settings[1]), lanes)
    for row in range(len(mask)):
        keys[row] = _next_key(keys[row])
        counter = splat(np.int32(keys[row] >> _HALF), lanes)
        counter += lane_numbers(counter)
        for start in range(0, mask.shape[1], lanes):
            store_part(mask, row, start, where(_scramble(counter + start) < limit, kept, 0))


@inline
def _scramble(x: Vector) -> Vector:
    """MurmurHash3's last step. The masks undo the sign that `>>` shifts in."""
    x = (x ^ (x >> 16) & 0xFFFF) * 0x85EBCA6B
    x = (x ^ (x >> 13) & 0x7FFFF) * 0xC2B2AE35
    return x ^ (x >> 16) & 0xFFFF
