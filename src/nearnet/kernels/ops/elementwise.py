"""From a rule for one number to an operation on whole arrays.

    @elementwise
    def halve(x):
        return x * 0.5

The rule is really given vectors (see `vectors.py`), so it chooses with `where`, not with `if`.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numba import types

from nearnet.base.types import Array
from nearnet.kernels.graph.operations import Operation, new_array, with_contiguous_rows
from nearnet.kernels.graph.replay import flush_subnormals, restore_subnormals
from nearnet.kernels.ops.rows import whole_or_part
from nearnet.kernels.runtime.jit import inline
from nearnet.kernels.runtime.numba_private import cgutils
from nearnet.kernels.simd.registers import WORD, Matrix, Registers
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
        rows, columns = _shape_without_gaps(matrices)
        constants = _repeat_each(numbers, n_numbers, matrices)
        for row in range(rows):
            for start in range(0, columns, lanes_in(matrices[0], 1)):
                inputs = load_each(matrices, (row, start), columns - start, n_inputs)
                results = compiled_rule(*inputs, *constants)
                _store_each(matrices, (row, start), columns - start, results)
        restore_subnormals(mode)

    return Operation(named_after(rule, apply), whole=["numbers"])


def named_after(rule: Rule, kernel: Callable[..., None]) -> Callable[..., None]:
    """Give a kernel that is built around a rule that rule's name, by which the cache knows it."""
    kernel.__module__, kernel.__qualname__ = rule.__module__, rule.__qualname__
    return kernel


@primitive
def _shape_without_gaps(typer: Any, matrices: Any) -> Any:
    """The matrices' shape, as one long row if none has gaps between its rows."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [
            Matrix(context, builder, matrices[0], m)
            for m in cgutils.unpack_tuple(builder, values[0])
        ]
        rows, columns = parts[0].rows, parts[0].columns
        length = builder.mul(columns, WORD(matrices[0].dtype.bitwidth // 8))
        is_flat = reduce(
            builder.and_, (builder.icmp_signed("==", m.row_stride, length) for m in parts)
        )
        shape = [
            builder.select(is_flat, WORD(1), rows),
            builder.select(is_flat, builder.mul(rows, columns), columns),
        ]
        return context.make_tuple(builder, signature.return_type, shape)

    return types.UniTuple(types.intp, 2)(matrices), emit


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


def _pointers(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """From the arguments (matrices, index), find that element of each matrix."""
    matrices, index = signature.args[:2]
    return [
        element_pointer(context, builder, types.void(matrices[0], index), (matrix, values[1]))
        for matrix in cgutils.unpack_tuple(builder, values[0])
    ]


@primitive
def load_each(typer: Any, matrices: Any, index: Any, lanes: Any, count: Any) -> Any:
    """A register from each of the first `count` matrices, with zeros after so many `lanes`."""
    result = types.UniTuple(Registers.vector_of(matrices[0].dtype), count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        registers = Registers(context, builder, matrices[0].dtype)
        pointers = _pointers(context, builder, signature, values)[: len(result)]
        cell = cgutils.alloca_once(builder, context.get_value_type(result))
        for mask in whole_or_part(registers, values[2]):
            vectors = [registers.load(pointer, 0, mask) for pointer in pointers]
            builder.store(context.make_tuple(builder, result, vectors), cell)
        return builder.load(cell)

    return result(matrices, index, types.intp, count), emit


@primitive
def _store_each(typer: Any, matrices: Any, index: Any, lanes: Any, results: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        registers = Registers(context, builder, matrices[0].dtype)
        is_tuple = isinstance(results, types.BaseTuple)
        vectors = cgutils.unpack_tuple(builder, values[3]) if is_tuple else [values[3]]
        pointers = _pointers(context, builder, signature, values)[-len(vectors) :]
        for mask in whole_or_part(registers, values[2]):
            for pointer, vector in zip(pointers, vectors, strict=True):
                registers.store(pointer, 0, vector, mask)

    return types.void(matrices, index, types.intp, results), emit
