"""Operations that move, widen or count within the lanes of `vectors.py`."""

from typing import Any

from llvmlite import ir
from numba import types

from nearnet.kernels.runtime.cpu import FEATURES
from nearnet.kernels.simd.vector_type import (
    VectorType,
    call_llvm,
    llvm_suffix,
    pick_lanes,
    primitive,
)


@primitive
def repeat(typer: Any, vector: Any, times: Any) -> Any:
    """The whole vector so many times over, like `np.tile`."""
    lanes = list(range(vector.lanes)) * times.literal_value

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return pick_lanes(builder, values[0], lanes)

    return VectorType(vector.element, len(lanes))(vector, times), emit


@primitive
def deinterleave(typer: Any, vector: Any, size: Any) -> Any:
    """Cut a vector into runs of `size` lanes, and return the even runs and the odd runs."""
    result = types.UniTuple(VectorType(vector.element, vector.lanes // 2), 2)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        even = [lane for lane in range(vector.lanes) if lane // size.literal_value % 2 == 0]
        odd = [lane + size.literal_value for lane in even]
        halves = [pick_lanes(builder, values[0], lanes) for lanes in (even, odd)]
        return context.make_tuple(builder, result, halves)

    return result(vector, size), emit


@primitive
def as_mask(typer: Any, number: Any, lanes: Any) -> Any:
    """The mask that `bits` would turn into `number`."""
    mask = VectorType(types.boolean, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        packed = builder.trunc(values[0], ir.IntType(mask.lanes))
        return builder.bitcast(packed, context.get_value_type(mask))

    return mask(types.int64, lanes), emit


@primitive
def count_ones(typer: Any, vector: Any) -> Any:
    """The population count of each lane: how many of its bits are set."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, f"llvm.ctpop.{llvm_suffix(vector)}", values[0].type, values[0])

    return vector(vector), emit


@primitive
def to_float64(typer: Any, vector: Any) -> Any:
    """Widen floats or bytes. Numba has no float16, so uint16 stands for the bits of finite ones."""
    result = VectorType(types.float64, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, doubles = values[0], context.get_value_type(result)
        if vector.element == types.uint16:
            value = _from_float16(builder, value)
        elif isinstance(vector.element, types.Integer):
            return (builder.sitofp if vector.element.signed else builder.uitofp)(value, doubles)
        return builder.fpext(value, doubles)

    return result(vector), emit


def _from_float16(builder: Any, bits: Any) -> Any:
    halves, words, singles = (
        ir.VectorType(kind, bits.type.count)
        for kind in (ir.HalfType(), ir.IntType(32), ir.FloatType())
    )
    if "+f16c" in FEATURES:
        return builder.fpext(builder.bitcast(bits, halves), singles)
    # Put the fields where float32 has them, and then correct the exponent's bias.
    moved = builder.and_(builder.shl(builder.sext(bits, words), words(13)), words(~0x70000000))
    return builder.fmul(builder.bitcast(moved, singles), singles(2.0**112))
