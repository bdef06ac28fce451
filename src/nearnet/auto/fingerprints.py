"""A hash of each row, by which a model knows its training rows without holding them.

Model files keep these hashes, so the arithmetic here must never change.
"""

import numpy as np

from nearnet.base.types import Array
from nearnet.tables.schema import Typed

_CELLS_AT_ONCE = 2**16


def fingerprints(typed: Typed, codes: Array) -> Array:
    """Return a uint64 for each row, equal where the features and the class code are equal.

    Numbers are compared as float32, so that a row is the same in CSV as in Parquet.

    >>> rows = Typed(np.array([[0.0], [-0.0], [0.0]]), np.empty((3, 0), np.int32))
    >>> len(set(fingerprints(rows, np.array([0, 0, 1]))))
    2
    """
    width = typed.numbers.shape[1] + typed.codes.shape[1] + 1
    salts = _mix(np.arange(1, width + 1, dtype=np.uint64))
    hashes = np.empty(len(codes), np.uint64)
    step = max(64, _CELLS_AT_ONCE // width)
    for start in range(0, len(codes), step):
        part = slice(start, start + step)
        with np.errstate(over="ignore"):
            numbers = typed.numbers[part].astype(np.float32) + np.float32(0)
        bits = np.where(np.isnan(numbers), -1, numbers.view(np.int32))
        cells = np.column_stack([bits, typed.codes[part], codes[part]]).astype(np.uint64)
        hashes[part] = _mix(cells + salts).sum(axis=1)
    return hashes


def _mix(values: Array) -> Array:
    """SplitMix64's finaliser, in place: each bit of a value comes to affect all the others."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    values ^= values >> np.uint64(31)
    return values
