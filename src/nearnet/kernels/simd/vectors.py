"""SIMD vectors for kernels, in plain LLVM IR that lowers to AVX-512, AVX2 and NEON alike.

    for start in range(0, len(x), 16):
        store(out, start, fma(load(x, start, 16), slope, 1.0))

The usual operators work lane by lane, and a scalar operand stands for a vector of that value.
Comparisons give a mask, for `where` and `bits`. An index is an integer or a tuple; it is not
checked, and the array's last axis must be contiguous. Numbers of lanes must be constants.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from nearnet.kernels.runtime.cpu import REGISTER_BYTES
from nearnet.kernels.simd.vector_type import (
    INT32,
    VectorType,
    as_vector,
    call_llvm,
    element_pointer,
    first_lanes,
    first_vector,
    llvm_suffix,
    pick_lanes,
    primitive,
)

Vector: TypeAlias = Any


# Making, loading and storing


@primitive
def lanes_in(typer: Any, array: Any, registers: Any) -> Any:
    """The constant number of this array's elements that fill so many registers."""
    count = registers.literal_value * REGISTER_BYTES * 8 // array.dtype.bitwidth
    return types.literal(count)(array, registers), (
        lambda context, *_: context.get_constant(types.intp, count)
    )


@primitive
def splat(typer: Any, scalar: Any, lanes: Any) -> Any:
    """A vector with `scalar` in every lane."""
    vector = VectorType(types.unliteral(scalar), lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return as_vector(context, builder, values[0], scalar, vector)

    return vector(scalar, lanes), emit


def _vector_pointer(context: Any, builder: Any, signature: Any, values: Any, vector: Any) -> Any:
    pointer = element_pointer(context, builder, signature, values)
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


@primitive
def load(typer: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The `lanes` elements that start at `array[index]`."""
    vector = VectorType(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_vector_pointer(context, builder, signature, values, vector), align=1)

    return vector(array, index, lanes), emit


@primitive
def load_first(typer: Any, array: Any, index: Any, lanes: Any, count: Any) -> Any:
    """Like `load`, but touching only the first `count` elements; the other lanes are zero."""
    vector = VectorType(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _vector_pointer(context, builder, signature, values, vector)
        mask = first_lanes(context, builder, values[3], count, vector.lanes)
        zeros = ir.Constant(context.get_value_type(vector), None)
        name = f"llvm.masked.load.{llvm_suffix(vector)}.p0"
        return call_llvm(builder, name, zeros.type, pointer, INT32(1), mask, zeros)

    return vector(array, index, lanes, count), emit


@primitive
def store(typer: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector of the array's own element type, starting at `array[index]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _vector_pointer(context, builder, signature, values, vector)
        builder.store(values[2], pointer, align=1)

    return (types.void(array, index, vector), emit) if vector.element == array.dtype else None


@primitive
def store_first(typer: Any, array: Any, index: Any, vector: Any, count: Any) -> Any:
    """Like `store`, but touching only the first `count` elements."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _vector_pointer(context, builder, signature, values, vector)
        mask = first_lanes(context, builder, values[3], count, vector.lanes)
        name = f"llvm.masked.store.{llvm_suffix(vector)}.p0"
        call_llvm(builder, name, ir.VoidType(), values[2], pointer, INT32(1), mask)

    signature = types.void(array, index, vector, count)
    return (signature, emit) if vector.element == array.dtype else None


def _prefetcher(locality: int) -> Callable[..., None]:
    def define(typer: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            pointer = element_pointer(context, builder, signature, values)
            address = builder.bitcast(pointer, ir.IntType(8).as_pointer())
            options = map(INT32, (0, locality, 1))
            call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, *options)

        return types.void(array, index), emit

    return primitive(define)


# Each starts fetching `array[index]`, into the first-level cache or only into the second.
# An index out of bounds is harmless.
prefetch, prefetch_to_l2 = _prefetcher(3), _prefetcher(2)


# Lane-by-lane operations


def _lanewise(
    function: Callable[..., Any], arity: int, write: Callable[..., Any], *, gives_mask: bool = False
) -> None:
    """Teach Numba `function` on vectors, as `write(builder, vector type, *operands)`."""

    def result_type(*kinds: Any) -> Any:
        vector = first_vector(*kinds)
        if vector and all(
            kind == vector or isinstance(kind, types.Number | types.Boolean) for kind in kinds
        ):
            return VectorType(types.boolean, vector.lanes) if gives_mask else vector
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = first_vector(*signature.args)
        operands = [
            as_vector(context, builder, value, kind, vector)
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return write(builder, vector, *operands)

    typers = {
        1: lambda a: result_type(a),
        2: lambda a, b: result_type(a, b),
        3: lambda a, b, c: result_type(a, b, c),
    }
    type_callable(function)(lambda context: typers[arity])
    for first in range(arity):
        rest = [types.Any] * (arity - first - 1)
        lower_builtin(function, *[types.Number] * first, VectorType, *rest)(emit)


def _is_float(vector: VectorType) -> bool:
    return isinstance(vector.element, types.Float)


def _instruction(for_floats: str, for_integers: str) -> Callable[..., Any]:
    return lambda builder, vector, *operands: getattr(
        builder, for_floats if _is_float(vector) else for_integers
    )(*operands)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, vector, a, b: (
        builder.fcmp_ordered if _is_float(vector) else builder.icmp_signed
    )(symbol, a, b)


def _choice(symbol: str) -> Callable[..., Any]:
    return lambda builder, vector, a, b: builder.select(
        _comparison(symbol)(builder, vector, a, b), a, b
    )


def _llvm_function(name: str) -> Callable[..., Any]:
    return lambda builder, vector, *operands: call_llvm(
        builder, f"llvm.{name}.{llvm_suffix(vector)}", operands[0].type, *operands
    )


def _operation(arity: int, write: Callable[..., Any]) -> Callable[..., Vector]:
    def only_in_kernels(*operands: Vector) -> Vector:
        raise TypeError("vector operations run only inside kernels")

    _lanewise(only_in_kernels, arity, write)
    return only_in_kernels


for _name, _instructions in {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", ""),
    "and": ("", "and_"),
    "or": ("", "or_"),
    "xor": ("", "xor"),
    "lshift": ("", "shl"),
    "rshift": ("", "ashr"),
}.items():
    _lanewise(getattr(operator, f"__{_name}__"), 2, _instruction(*_instructions))
    _lanewise(getattr(operator, f"__i{_name}__"), 2, _instruction(*_instructions))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _lanewise(getattr(operator, _name), 2, _comparison(_symbol), gives_mask=True)
_lanewise(operator.neg, 1, _instruction("fneg", "neg"))

absolute = _operation(1, _llvm_function("fabs"))
sqrt = _operation(1, _llvm_function("sqrt"))
floor = _operation(1, _llvm_function("floor"))
rint = _operation(1, _llvm_function("rint"))
power = _operation(2, _llvm_function("pow"))
# a * b + c, fused where the processor can.
fma = _operation(3, _llvm_function("fmuladd"))
# Each gives its second operand if either is NaN.
minimum = _operation(2, _choice("<"))
maximum = _operation(2, _choice(">"))


@primitive
def where(typer: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Choose lane by lane, like `np.where`. One of the two choices may be a scalar."""
    vector = first_vector(chosen, otherwise)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if_true = as_vector(context, builder, values[1], chosen, vector)
        if_false = as_vector(context, builder, values[2], otherwise, vector)
        return builder.select(values[0], if_true, if_false)

    return vector(mask, chosen, otherwise), emit


@primitive
def convert(typer: Any, vector: Any, dtype: Any) -> Any:
    """Convert each lane, like `astype`. Integers are signed, and floats truncate to them."""
    result = VectorType(dtype.dtype, vector.lanes)
    widens = result.element.bitwidth > vector.element.bitwidth
    instruction = {
        (True, True): "fpext" if widens else "fptrunc",
        (True, False): "fptosi",
        (False, True): "sitofp",
        (False, False): "sext" if widens else "trunc",
    }[_is_float(vector), _is_float(result)]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(values[0], context.get_value_type(result))

    return result(vector, dtype), emit


@primitive
def reinterpret(typer: Any, vector: Any, dtype: Any) -> Any:
    """Read the same bits as another type, like `view`."""
    result = VectorType(dtype.dtype, vector.lanes * vector.element.bitwidth // dtype.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(vector, dtype), emit


@primitive
def slide(typer: Any, vector: Any, following: Any) -> Any:
    """Drop the first lane of `vector`, and append the first lane of `following`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return pick_lanes(builder, values[0], range(1, vector.lanes + 1), values[1])

    return vector(vector, following), emit


# From a vector to a scalar


def _reduction(write: Callable[..., Any]) -> Callable[..., Any]:
    """Combine the two halves of a vector until one lane is left: a fixed order everywhere."""

    def reduce(typer: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = values[0]
            while (half := value.type.count // 2) > 0:
                low = pick_lanes(builder, value, range(half))
                high = pick_lanes(builder, value, range(half, 2 * half))
                value = write(builder, vector, low, high)
            return builder.extract_element(value, INT32(0))

        return vector.element(vector), emit

    return primitive(reduce)


total = _reduction(_instruction("fadd", "add"))
largest = _reduction(_choice(">"))
smallest = _reduction(_choice("<"))


@primitive
def bits(typer: Any, mask: Any) -> Any:
    """A mask as an integer, with lane 0 in the lowest bit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@primitive
def lowest_bit(typer: Any, number: Any) -> Any:
    """The position of the lowest set bit of an integer that is not zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit


@primitive
def count_true(typer: Any, mask: Any) -> Any:
    """The number of lanes in which a mask holds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        packed = builder.bitcast(values[0], ir.IntType(mask.lanes))
        return builder.ctpop(builder.zext(packed, ir.IntType(64)))

    return types.int64(mask), emit
