"""How the gaps between two rows, column by column, make one distance.

Each column gives a *term*, and the terms join into a *total*: the distance before its root is
taken. Kernels are compiled for one of these classes, so that choosing among them costs nothing
in a loop.
"""

from typing import NamedTuple

import numpy as np

from nearnet.kernels.runtime.jit import inline, method
from nearnet.kernels.simd import vectors as v
from nearnet.kernels.simd.vectors import Vector

# The most that `rough_power` moves a distance, as a share of it, for any p of at least 1.
ROUGH_POWER_ERROR = 0.01


class Norm(NamedTuple):
    """Manhattan distance, and the base of the others."""

    p: float = 1.0

    @method
    def term(self, gaps: Vector) -> Vector:
        return v.absolute(gaps)

    @method
    def term_between(self, left: Vector, right: Vector) -> Vector:
        return self.term(left - right)

    @method
    def join(self, totals: Vector, terms: Vector) -> Vector:
        return totals + terms

    @method
    def fold(self, totals: Vector) -> float:
        return np.float64(v.total(totals))

    @method
    def estimate(self, totals: Vector, gaps: Vector) -> Vector:
        """Take in one more column, in float32, where speed counts for more than the last digit."""
        # Multiplying by p, which is 1, moves the sum to the processor's idle multipliers.
        return v.fma(self.term(gaps), self.p, totals)

    @method
    def overlap(self, left: Vector, right: Vector) -> Vector:
        """How much less a column adds than its two values would, each against zero."""
        return self.term(left) + self.term(right) - self.term_between(left, right)

    @method
    def root(self, totals: Vector) -> Vector:
        return totals

    @method
    def unroot(self, distance: float) -> float:
        return distance


class Euclidean(Norm):
    def term(self, gaps: Vector) -> Vector:
        return gaps * gaps

    def estimate(self, totals: Vector, gaps: Vector) -> Vector:
        return v.fma(gaps, gaps, totals)

    def overlap(self, left: Vector, right: Vector) -> Vector:
        return (left + left) * right

    def root(self, totals: Vector) -> Vector:
        return v.sqrt(totals)

    def unroot(self, distance: float) -> float:
        return distance * distance


class Chebyshev(Norm):
    def join(self, totals: Vector, terms: Vector) -> Vector:
        return v.maximum(totals, terms)

    def fold(self, totals: Vector) -> float:
        return np.float64(v.largest(totals))

    def estimate(self, totals: Vector, gaps: Vector) -> Vector:
        return self.join(totals, self.term(gaps))


class Hamming(Norm):
    def term(self, gaps: Vector) -> Vector:
        sizes = v.absolute(gaps)
        return v.where(sizes > 0, 1, sizes)


class Minkowski(Norm):
    def term(self, gaps: Vector) -> Vector:
        return v.power(v.absolute(gaps), self.p)

    def estimate(self, totals: Vector, gaps: Vector) -> Vector:
        return totals + rough_power(v.absolute(gaps), self.p)

    def root(self, totals: Vector) -> Vector:
        return v.power(totals, 1 / self.p)

    def unroot(self, distance: float) -> float:
        return np.float64(distance**self.p)


class InnerProduct(Norm):
    """Minus the inner product, so that smaller is nearer. It is no norm, but is summed like one."""

    def term_between(self, left: Vector, right: Vector) -> Vector:
        return -(left * right)

    def overlap(self, left: Vector, right: Vector) -> Vector:
        return left * right


@inline
def rough_power(sizes: Vector, p: float) -> Vector:
    """Raise float32 values to the power p, within 2**-126 to 2**101.

    Read as an integer, a float is a piecewise-linear approximation of its own logarithm. A parabola
    corrects each piece on the way to the logarithm, and another on the way back.
    """
    linear = v.fma(v.convert(v.reinterpret(sizes, np.int32), np.float32), 2.0**-23, -127)
    part = linear - v.floor(linear)
    exponent = v.fma(part * 0.3466, 1 - part, linear) * p
    exponent = v.minimum(v.maximum(exponent, -126), 101)
    part = exponent - v.floor(exponent)
    corrected = v.fma(part * -0.34, 1 - part, exponent)
    return v.reinterpret(v.convert((corrected + 127) * 2.0**23, np.int32), np.float32)
