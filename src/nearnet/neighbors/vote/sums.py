"""Sums that come out the same to the bit, whatever the order or grouping of their terms.

Each value is cut into digits of 26 bits, at fixed powers of two. Digits of one place add up
without rounding, as integers do, and only the final sum of the places rounds.
"""

from math import frexp
from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel

# This leaves room in a float64 for the digits of 2**27 rows at one distance from a query.
_BITS = 26
_SMALLEST_EXPONENT = -1074


class Sums(NamedTuple):
    """`digits[i, column, j]` is a whole multiple of the unit of place `lowest + j`."""

    digits: Array
    lowest: int = 0

    def totals(self) -> Array:
        """Return the sums as floats, of shape (entries, columns)."""
        totals = np.zeros(self.digits.shape[:2])
        for place in range(self.digits.shape[2]):
            totals += self.digits[:, :, place]
        return totals


NO_SUMS = Sums(np.empty((0, 0, 0)))


def split(values: Array) -> Sums:
    """Cut each value of a matrix into as many digits as it takes to hold them all exactly.

    >>> digits = split(np.array([[1e20], [0.1], [-1e20]])).digits
    >>> Sums(digits.sum(axis=0, keepdims=True)).totals()
    array([[0.1]])
    """
    sizes = np.abs(values)
    largest = float(sizes.max(initial=0))
    smallest = float(sizes.min(initial=largest, where=sizes > 0))
    lowest = max(0, (frexp(smallest)[1] - 53 - _SMALLEST_EXPONENT) // _BITS)
    highest = (frexp(largest)[1] - 1 - _SMALLEST_EXPONENT) // _BITS
    units = np.ldexp(1.0, np.arange(lowest, highest + 1) * _BITS + _SMALLEST_EXPONENT)
    digits = np.empty((*values.shape, len(units)))
    _split(np.require(values, np.float64, "CW").ravel(), units, digits.reshape(-1, len(units)))
    return Sums(digits, lowest)


@kernel
def _split(values: Array, units: Array, digits: Array) -> None:
    for i, rest in enumerate(values):
        for place in range(len(units) - 1, -1, -1):
            digits[i, place] = np.trunc(rest / units[place]) * units[place]
            rest -= digits[i, place]


def concatenate_sums(parts: list[Sums]) -> Sums:
    """Put the entries of several sums one after another, with every place that any of them has."""
    lowest = min(part.lowest for part in parts)
    places = max(part.lowest + part.digits.shape[2] for part in parts) - lowest
    count = sum(len(part.digits) for part in parts)
    digits, start = np.zeros((count, parts[0].digits.shape[1], places)), 0
    for own, first in parts:
        digits[start : start + len(own), :, first - lowest :][:, :, : own.shape[2]] = own
        start += len(own)
    return Sums(digits, lowest)


@inline
def total(digits: Array, entry: int, column: int) -> float:
    result = 0.0
    for place in range(digits.shape[2]):
        result += digits[entry, column, place]
    return result
