"""Arrays laid out for vectors."""

from math import prod

import numpy as np

from nearnet.base.types import Array

CACHE_LINE = 64


def aligned_empty(shape: tuple[int, ...], dtype: type) -> Array:
    """Like `np.empty`, but starting on a cache line, so that no vector straddles two."""
    raw = np.empty(prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % CACHE_LINE)
