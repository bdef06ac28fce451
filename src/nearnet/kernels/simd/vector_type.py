"""The Numba type of a SIMD vector, and the tools for defining operations on it in LLVM IR."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from nearnet.kernels.runtime.numba_private import cgutils

INT32 = ir.IntType(32)


class VectorType(types.Type):
    """`lanes` values of one type. LLVM spreads a long vector over several registers."""

    def __init__(self, element: Any, lanes: int) -> None:
        self.element = element
        self.lanes = lanes
        super().__init__(f"{element}x{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def primitive(define: Callable[..., Any]) -> Callable[..., Any]:
    """Make an operation for kernels from a function of its arguments' types.

    The function returns a signature and `emit(context, builder, signature, values)`, which writes
    the IR. Constant arguments, such as a number of lanes, arrive as literal types.
    """
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(define))


def first_vector(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, VectorType)), None)


def pick_lanes(builder: Any, value: Any, lanes: Sequence[int], other: Any = None) -> Any:
    """Rearrange lanes, numbered through `value` and on into `other`."""
    choice = ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(value, value if other is None else other, choice)


def concatenate(builder: Any, parts: Sequence[Any]) -> Any:
    """Join vectors of one length, end to end. Their number must be a power of two."""
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [pick_lanes(builder, low, range(2 * low.type.count), high) for low, high in pairs]
    return parts[0]


def as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: VectorType) -> Any:
    """Pass a vector through; cast a scalar to the vector's element type and repeat it."""
    if isinstance(kind, VectorType):
        return value
    scalar = context.cast(builder, value, kind, vector.element)
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    return pick_lanes(builder, builder.insert_element(empty, scalar, INT32(0)), [0] * vector.lanes)


def first_lanes(context: Any, builder: Any, count: Any, kind: Any, lanes: int) -> Any:
    """A mask of the first `count` lanes, where `count` is an integer of the type `kind`."""
    counts = as_vector(context, builder, count, kind, VectorType(types.int32, lanes))
    return builder.icmp_signed("<", counts.type(list(range(lanes))), counts)


def element_pointer(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
    """Find `array[index]`, given as the first two arguments, with no bounds or sign check."""
    array_kind, index_kind = signature.args[:2]
    array = context.make_array(array_kind)(context, builder, values[0])
    if isinstance(index_kind, types.BaseTuple):
        parts = list(zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True))
    else:
        parts = [(values[1], index_kind)]
    index = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    return cgutils.get_item_pointer(context, builder, array_kind, array, index)


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call an LLVM intrinsic, declaring it on first use."""
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, arguments)


def llvm_suffix(vector: VectorType) -> str:
    """Spell a vector type as the names of LLVM intrinsics do, such as `v8f32`."""
    letter = "f" if isinstance(vector.element, types.Float) else "i"
    return f"v{vector.lanes}{letter}{vector.element.bitwidth}"
