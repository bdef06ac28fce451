"""Exponentials and logarithms of vectors, to within a few roundings in float32 and float64.

Each covers only the range in which a careful softmax, sigmoid or tanh needs it.
"""

from collections.abc import Callable
from math import factorial, log
from typing import Any

import numpy as np
from llvmlite import ir

from nearnet.kernels.runtime.jit import inline
from nearnet.kernels.simd.vector_type import call_llvm, llvm_suffix, primitive
from nearnet.kernels.simd.vectors import Vector, fma, maximum, rint

_LOG2_E = 1 / log(2)
# log(2) in two parts, the first so short that its products with whole numbers are exact.
_LOG_2_HIGH, _LOG_2_LOW = 0.693359375, -2.121944400546905827679e-4


@inline
def exp(x: Vector) -> Vector:
    """e**x, for x <= 0. A result too small for a normal float is 0."""
    scale, excess = _split_exp(x)
    return fma(scale, excess, scale)


@inline
def expm1(x: Vector) -> Vector:
    """e**x - 1, for x <= 0, accurate near 0."""
    scale, excess = _split_exp(x)
    return fma(scale, excess, scale - 1)


@inline
def log1p(x: Vector) -> Vector:
    """log(1 + x), for x from 0 to 1, as 2 atanh(x / (2 + x))."""
    ratio = x / (x + 2)
    return 2 * ratio * _atanh_series(ratio * ratio)


@inline
def _split_exp(x: Vector) -> tuple[Vector, Vector]:
    """Write e**x as 2**n * (1 + excess), where 1 + excess = e**rest and rest is near 0."""
    x = maximum(-1000, x)
    n = rint(x * _LOG2_E)
    rest = fma(n, -_LOG_2_LOW, fma(n, -_LOG_2_HIGH, x))
    return _power_of_two(n), rest * _exp_series(rest)


def _series(coefficient: Callable[[int], float], terms: dict[int, int]) -> Callable[..., Vector]:
    """Make a power series, with a number of terms for each width of float."""

    def define(typer: Any, x: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kind, name = values[0].type, f"llvm.fmuladd.{llvm_suffix(x)}"
            *lower, total = (
                kind([coefficient(n)] * x.lanes) for n in range(terms[x.element.bitwidth])
            )
            for term in reversed(lower):
                total = call_llvm(builder, name, kind, total, values[0], term)
            return total

        return x(x), emit

    return primitive(define)


_exp_series = _series(lambda n: 1 / factorial(n + 1), {32: 7, 64: 13})
_atanh_series = _series(lambda n: 1 / (2 * n + 1), {32: 7, 64: 16})


@primitive
def _power_of_two(typer: Any, n: Any) -> Any:
    """2**n for whole n <= 0, by writing n into the exponent's bits."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, info = values[0].type, np.finfo(str(n.element))
        integers = ir.VectorType(ir.IntType(info.bits), n.lanes)
        bias = info.maxexp - 1
        # Adding 2**nmant leaves a whole number in the lowest bits.
        biased = builder.fadd(values[0], floats([2.0**info.nmant + bias] * n.lanes))
        bits = builder.shl(builder.bitcast(biased, integers), integers([info.nmant] * n.lanes))
        is_normal = builder.fcmp_ordered(">", values[0], floats([1.0 - bias] * n.lanes))
        return builder.select(is_normal, builder.bitcast(bits, floats), floats(None))

    return n(n), emit
