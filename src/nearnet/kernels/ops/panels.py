"""Panels: small matrices on the stack, where they are aligned, padded and close to the core."""

from typing import Any

from numba import types

from nearnet.base.types import Array
from nearnet.kernels.ops.rows import load_part, store_part
from nearnet.kernels.runtime.jit import subroutine
from nearnet.kernels.runtime.numba_private import cgutils, populate_array
from nearnet.kernels.simd.registers import WORD, Matrix, Registers
from nearnet.kernels.simd.vector_type import pick_lanes, primitive
from nearnet.kernels.simd.vectors import lanes_in, load, store


@primitive
def stack_matrix(typer: Any, dtype: Any, rows: Any, columns: Any) -> Any:
    """A matrix of a constant shape, which lasts until the kernel returns."""
    kind, shape = types.Array(dtype.dtype, 2, "C"), (rows.literal_value, columns.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            data = builder.alloca(context.get_data_type(kind.dtype), shape[0] * shape[1])
        data.align, size = 64, kind.dtype.bitwidth // 8
        array = context.make_array(kind)(context, builder)
        strides = [WORD(shape[1] * size), WORD(size)]
        sizes = list(map(WORD, shape))
        populate_array(array, data=data, shape=sizes, strides=strides, itemsize=size, meminfo=None)
        return array._getvalue()

    return kind(dtype, rows, columns), emit


@primitive
def window(typer: Any, matrix: Any, top: Any, left: Any, rows: Any, columns: Any) -> Any:
    """`matrix[top:, left:][:rows, :columns]`, but quicker to compile and to run.

    Its type says nothing of its strides, so one compiled subroutine serves all windows.
    """
    kind = matrix.copy(layout="A")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        old = context.make_array(matrix)(context, builder, values[0])
        sizes, strides = (cgutils.unpack_tuple(builder, part) for part in (old.shape, old.strides))
        shape = []
        for size, first, most in zip(sizes, values[1:3], values[3:], strict=True):
            rest = builder.sub(size, first)
            shape.append(builder.select(builder.icmp_signed("<", rest, most), rest, most))
        data = cgutils.get_item_pointer(context, builder, matrix, old, values[1:3])
        new = context.make_array(kind)(context, builder)
        size = old.itemsize
        populate_array(new, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
        return new._getvalue()

    return kind(matrix, *[types.intp] * 4), emit


@subroutine
def copy_into(target: Array, source: Array) -> None:
    """Copy the corner that two matrices share. Either may be transposed.

    A wider target gets zeros up to the end of each row's last register.
    """
    rows, columns = min(len(source), len(target)), min(source.shape[1], target.shape[1])
    if target.strides[1] != target.itemsize:
        source, target, rows, columns = source.T, target.T, columns, rows
    lanes, pair = lanes_in(target, 1), lanes_in(target, 2)
    if source.strides[1] != source.itemsize:
        for left in range(0, columns, lanes):
            for top in range(0, rows, lanes):
                square = window(source.T, left, top, lanes, lanes)
                _transpose_square(window(target, top, left, rows - top, lanes), square)
        return
    bulk = columns - columns % pair
    for row in range(rows):
        for left in range(0, bulk, pair):
            store(target, (row, left), load(source, (row, left), pair))
        for left in range(bulk, columns, lanes):
            store_part(target, row, left, load_part(source, row, left, 0.0))


@primitive
def _transpose_square(typer: Any, target: Any, source: Any) -> Any:
    """Transpose up to a square of registers. The last row of a short source is repeated."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        registers = Registers(context, builder, target.dtype)
        new, old = (
            Matrix(context, builder, target, values[0]),
            Matrix(context, builder, source, values[1]),
        )
        lanes = registers.lanes

        def transpose(old_end: Any, new_end: Any, mask: Any) -> None:
            square = [
                registers.load(row, 0, mask) for row in old.rows_from(WORD(0), lanes, old_end)
            ]
            # Swap the off-diagonal halves, then the quarters within each, and so on.
            gap = lanes // 2
            while gap:
                low = [lane - gap + lanes if lane & gap else lane for lane in range(lanes)]
                high = [lane + gap for lane in low]
                square = [
                    pick_lanes(
                        builder, square[row & ~gap], high if row & gap else low, square[row | gap]
                    )
                    for row in range(lanes)
                ]
                gap //= 2
            # Backwards, so that the last row is written after any that it stands in for.
            rows = new.rows_from(WORD(0), lanes, new_end)
            registers.store_each(rows[::-1], 0, square[::-1], new.columns)

        is_whole = builder.and_(
            *(builder.icmp_signed(">=", m.rows, WORD(lanes)) for m in (new, old))
        )
        with builder.if_else(is_whole) as (whole, part):
            with whole:
                transpose(None, None, None)
            with part:
                transpose(old.rows, new.rows, registers.first_lanes(old.columns))

    return types.void(target, source), emit
