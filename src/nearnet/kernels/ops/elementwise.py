"""From a rule for one number to an operation on whole arrays.

    @elementwise
    def halve(x):
        return x * 0.5

The rule is really given vectors (see `vectors.py`), so it chooses with `where`, not with `if`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from nearnet.base.types import Array
from nearnet.kernels.graph.operations import Operation, new_array, with_contiguous_rows
from nearnet.kernels.graph.replay import flush_subnormals, restore_subnormals
from nearnet.kernels.runtime.jit import inline
from nearnet.kernels.simd.registers import Registers
from nearnet.kernels.simd.vector_type import as_vector, element_pointer, primitive
from nearnet.kernels.simd.vectors import Vector, lanes_in

Rule = Callable[..., Vector]

_FLOATS = frozenset(map(np.dtype, (np.float32, np.float64)))
_NO_NUMBERS = np.empty(0)


def elementwise(rule: Rule) -> Callable[..., Array]:
    """Make a function that applies `rule` to arrays of one shape, and returns a new one."""
    apply = in_place(rule, rule.__code__.co_argcount)

    def function(first: Any, *others: Any) -> Array:
        first = as_floats(first)
        if first.ndim != 2:
            flat = (np.reshape(array, (1, -1)) for array in (first, *others))
            return function(*flat).reshape(first.shape)
        inputs = [with_contiguous_rows(first, first.dtype)]
        for array in others:
            inputs.append(with_contiguous_rows(np.asarray(array), first.dtype))
            if inputs[-1].shape != first.shape:
                raise ValueError(f"the shapes {first.shape} and {inputs[-1].shape} differ")
        out = new_array(first.shape, first.dtype)
        apply(_NO_NUMBERS, *inputs, out)
        return out

    return function


def as_floats(values: Any) -> Array:
    """Return an array of float32 if `values` are that, and otherwise of float64."""
    array = np.asarray(values)
    return array if array.dtype in _FLOATS else array.astype(np.float64)


def in_place(rule: Rule, n_inputs: int) -> Operation:
    """Make an operation on `(numbers, *matrices)` from `rule(*elements, *numbers)`.

    The rule reads the first `n_inputs` matrices, and its results overwrite the last ones.
    """
    n_numbers = rule.__code__.co_argcount - n_inputs
    compiled_rule = inline(rule)

    def apply(numbers: Array, *matrices: Array) -> None:
        mode = flush_subnormals()
        rows, columns = matrices[0].shape
        gaps = False
        for matrix in matrices:
            gaps |= matrix.strides[0] != columns * matrix.itemsize
        if not gaps:
            rows, columns = 1, rows * columns
        lanes = lanes_in(matrices[0], 1)
        rest = columns % lanes
        constants = _repeat_each(numbers, n_numbers, matrices)
        for row in range(rows):
            for start in range(0, columns - rest, lanes):
                inputs = load_each(matrices, (row, start), None, n_inputs)
                _store_each(matrices, (row, start), None, compiled_rule(*inputs, *constants))
            if rest:
                end = row, columns - rest
                inputs = load_each(matrices, end, rest, n_inputs)
                _store_each(matrices, end, rest, compiled_rule(*inputs, *constants))
        restore_subnormals(mode)

    return Operation(named_after(rule, apply), whole=["numbers"])


def named_after(rule: Rule, kernel: Callable[..., None]) -> Callable[..., None]:
    """Give a kernel that is built around a rule that rule's name, by which the cache knows it."""
    kernel.__module__, kernel.__qualname__ = rule.__module__, rule.__qualname__
    return kernel


@primitive
def _repeat_each(typer: Any, numbers: Any, count: Any, matrices: Any) -> Any:
    vector = Registers.vector_of(matrices[0].dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = []
        for position in range(count.literal_value):
            index = context.get_constant(types.intp, position)
            pointer = element_pointer(
                context, builder, types.void(numbers, types.intp), (values[0], index)
            )
            vectors.append(
                as_vector(context, builder, builder.load(pointer), numbers.dtype, vector)
            )
        return context.make_tuple(builder, signature.return_type, vectors)

    return types.Tuple([vector] * count.literal_value)(numbers, count, matrices), emit


def _places(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Registers, Any, Any]:
    """From the arguments (matrices, index, lanes to touch or None), find pointers and a mask."""
    matrices, index, lanes = signature.args[:3]
    registers = Registers(context, builder, matrices[0].dtype)
    pointers = [
        element_pointer(context, builder, types.void(matrices[0], index), (matrix, values[1]))
        for matrix in cgutils.unpack_tuple(builder, values[0])
    ]
    return registers, pointers, None if lanes == types.none else registers.first_lanes(values[2])


@primitive
def load_each(typer: Any, matrices: Any, index: Any, lanes: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        registers, pointers, mask = _places(context, builder, signature, values)
        vectors = [registers.load(pointer, 0, mask) for pointer in pointers[: count.literal_value]]
        return context.make_tuple(builder, signature.return_type, vectors)

    result = types.UniTuple(Registers.vector_of(matrices[0].dtype), count.literal_value)
    return result(matrices, index, lanes, count), emit


@primitive
def _store_each(typer: Any, matrices: Any, index: Any, lanes: Any, results: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        registers, pointers, mask = _places(context, builder, signature, values)
        is_tuple = isinstance(results, types.BaseTuple)
        vectors = cgutils.unpack_tuple(builder, values[3]) if is_tuple else [values[3]]
        for pointer, vector in zip(pointers[-len(vectors) :], vectors, strict=True):
            registers.store(pointer, 0, vector, mask)

    return types.void(matrices, index, lanes, results), emit
