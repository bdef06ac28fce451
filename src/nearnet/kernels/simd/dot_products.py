"""Dot products of short integers, which processors do several times faster than those of floats.

Numbers travel packed in 32-bit words: two int16, or four int8.
"""

from typing import Any

from llvmlite import ir
from numba import types

from nearnet.kernels.runtime.cpu import FEATURES, ISA, REGISTER_BYTES
from nearnet.kernels.simd.vector_type import INT32, call_llvm, concatenate, pick_lanes, primitive

_LANES = REGISTER_BYTES // 4
_HALVES = ir.VectorType(ir.IntType(16), 2 * _LANES)

HAS_BYTE_PRODUCTS = ISA != "generic"
# Without VNNI, each word of sums holds two int16, for its first and last two bytes. They wrap
# around, and the two products that go into one must not add up to more than 32,767.
BYTE_SUMS_ARE_SHORT = not (REGISTER_BYTES == 64 and "+avx512vnni" in FEATURES)


def _add_pairs(builder: Any, sums: Any, left: Any, right: Any) -> Any:
    left, right = builder.bitcast(left, _HALVES), builder.bitcast(right, _HALVES)
    if ISA != "generic":
        name = "llvm.x86.avx2.pmadd.wd" if ISA == "avx2" else "llvm.x86.avx512.pmaddw.d.512"
        return builder.add(sums, call_llvm(builder, name, sums.type, left, right))
    wide = ir.VectorType(INT32, 2 * _LANES)
    products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
    even, odd = (pick_lanes(builder, products, range(first, 2 * _LANES, 2)) for first in (0, 1))
    return builder.add(sums, builder.add(even, odd))


def _add_quads(builder: Any, sums: Any, left: Any, right: Any) -> Any:
    if not BYTE_SUMS_ARE_SHORT:
        return call_llvm(builder, "llvm.x86.avx512.vpdpbusd.512", sums.type, sums, left, right)
    name = "llvm.x86.avx2.pmadd.ub.sw" if ISA == "avx2" else "llvm.x86.avx512.pmaddubs.w.512"
    octets = ir.VectorType(ir.IntType(8), 4 * _LANES)
    operands = (builder.bitcast(words, octets) for words in (left, right))
    products = call_llvm(builder, name, _HALVES, *operands)
    return builder.bitcast(builder.add(builder.bitcast(sums, _HALVES), products), sums.type)


@primitive
def add_products(typer: Any, sums: Any, words: Any, word: Any, like: Any) -> Any:
    """Add to each lane of `sums` the dot product of that lane of `words` with `word`.

    The numbers are as wide as those of the array `like`. Of bytes, `words` holds unsigned ones.
    """
    add = _add_quads if like.dtype.bitwidth == 8 else _add_pairs

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        single = ir.Constant(ir.VectorType(INT32, 1), ir.Undefined)
        right = pick_lanes(
            builder, builder.insert_element(single, values[2], INT32(0)), [0] * _LANES
        )
        registers = [range(first, first + _LANES) for first in range(0, sums.lanes, _LANES)]
        parts = [
            add(
                builder,
                pick_lanes(builder, values[0], lanes),
                pick_lanes(builder, values[1], lanes),
                right,
            )
            for lanes in registers
        ]
        return concatenate(builder, parts)

    return sums(sums, words, types.int32, like), emit
