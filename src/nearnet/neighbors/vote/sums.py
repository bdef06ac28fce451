"""Sums that come out the same to the bit, whatever the order or grouping of their terms.

Each value is cut into digits of 26 bits, at fixed powers of two. Digits of one place add up
without rounding, as integers do, and only the final sum of the places rounds.
"""

from math import frexp
from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, unsigned
from nearnet.kernels.runtime.steps import at_once
from nearnet.neighbors.vote.interpreting import run_kernel

# This leaves room in a float64 for the digits of 2**27 rows at one distance from a query.
_BITS = 26
_SMALLEST_EXPONENT = -1074
_UNITS = np.ldexp(1.0, np.arange(_SMALLEST_EXPONENT, 1024, _BITS))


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


def places_for(values: Array) -> range:
    """Return the places that it takes to hold all these values exactly."""
    sizes = np.abs(values)
    largest = float(sizes.max(initial=0))
    smallest = float(sizes.min(initial=largest)) or float(sizes[sizes > 0].min(initial=largest))
    lowest = max(0, (frexp(smallest)[1] - 53 - _SMALLEST_EXPONENT) // _BITS)
    return range(lowest, (frexp(largest)[1] - 1 - _SMALLEST_EXPONENT) // _BITS + 1)


def split(values: Array, places: range | None = None) -> Sums:
    """Cut each value of a matrix into digits.

    >>> digits = split(np.array([[1e20], [0.1], [-1e20]])).digits
    >>> Sums(digits.sum(axis=0, keepdims=True)).totals()
    array([[0.1]])
    """
    places = places or places_for(values)
    digits = np.empty((*values.shape, len(places)))
    units = _UNITS[places.start : places.stop]
    run_kernel(at_once, values.size, _split, values.ravel(), units, digits.reshape(-1, len(places)))
    return Sums(digits, places.start)


@kernel
def _split(values: Array, units: Array, digits: Array) -> None:
    for i in range(len(values)):
        rest = values[i]
        for place in range(len(units) - 1, 0, -1):
            digit = np.trunc(rest / units[unsigned(place)]) * units[unsigned(place)]
            digits[i, unsigned(place)], rest = digit, rest - digit
        digits[i, 0] = rest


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
