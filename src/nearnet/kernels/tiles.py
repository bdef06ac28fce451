"""The register-level pieces of the matrix product, in LLVM IR so that Python can unroll them."""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearnet.kernels.cpu import ISA, REGISTER_BYTES
from nearnet.kernels.vector_type import (
    INT32,
    VectorType,
    as_vector,
    call_llvm,
    llvm_suffix,
    pick_lanes,
    primitive,
)

# A tile of sums, one row of `b` and one number of `a` must all fit in the registers.
TILE_ROWS = 6
TILE_REGISTERS = 2 if ISA == "avx2" else 4

_WORD = ir.IntType(64)


class Memory:
    """Emits access to one register's worth of floats. Addresses and strides are in bytes."""

    def __init__(self, context: Any, builder: Any, element: Any) -> None:
        self.context, self.builder = context, builder
        self.vector = self.vector_of(element)
        self.register = context.get_value_type(self.vector)

    @staticmethod
    def vector_of(element: Any) -> VectorType:
        return VectorType(element, REGISTER_BYTES * 8 // element.bitwidth)

    def row(self, place: Any, number: Any) -> Any:
        """Point to a row of the matrix whose (address, stride) is `place`."""
        address, stride = cgutils.unpack_tuple(self.builder, place)[:2]
        start = self.builder.inttoptr(address, cgutils.voidptr_t)
        return self.builder.gep(start, [self.builder.mul(number, stride)])

    def rows(self, place: Any, count: int, present: Any) -> list[Any]:
        """Point to `count` rows. The last one present stands in for any beyond it."""
        last = self.builder.sub(present, _WORD(1))
        return [
            self.row(
                place, self.builder.select(self.builder.icmp_signed("<", last, row), last, row)
            )
            for row in map(_WORD, range(count))
        ]

    def first_lanes(self, count: Any) -> Any:
        counts = VectorType(types.int32, self.vector.lanes)
        limit = as_vector(self.context, self.builder, count, types.int64, counts)
        return self.builder.icmp_signed("<", limit.type(list(range(counts.lanes))), limit)

    def each_width(self, columns: Any) -> Iterator[list[Any]]:
        """Emit a branch for each number of registers that `columns` may fill; give its masks."""
        builder, lanes = self.builder, self.vector.lanes
        for full in range(TILE_REGISTERS):
            rest = builder.sub(columns, _WORD(full * lanes))
            fits = builder.icmp_unsigned("<", builder.sub(rest, _WORD(1)), _WORD(lanes))
            with builder.if_then(fits):
                yield [None] * full + [self.first_lanes(rest)]

    def broadcast(self, pointer: Any) -> Any:
        number = self.builder.load(pointer, typ=self.register.element, align=1)
        return as_vector(self.context, self.builder, number, self.vector.element, self.vector)

    def load(self, row: Any, register: int, mask: Any = None) -> Any:
        pointer = self._pointer(row, register)
        if mask is None:
            return self.builder.load(pointer, align=1)
        name = f"llvm.masked.load.{llvm_suffix(self.vector)}.p0"
        zeros = self.register(None)
        return call_llvm(self.builder, name, self.register, pointer, INT32(1), mask, zeros)

    def store(self, row: Any, register: int, value: Any, mask: Any = None) -> None:
        pointer = self._pointer(row, register)
        if mask is None:
            self.builder.store(value, pointer, align=1)
        else:
            name = f"llvm.masked.store.{llvm_suffix(self.vector)}.p0"
            call_llvm(self.builder, name, ir.VoidType(), value, pointer, INT32(1), mask)

    def _pointer(self, row: Any, register: int) -> Any:
        pointer = self.builder.gep(row, [_WORD(register * REGISTER_BYTES)])
        return self.builder.bitcast(pointer, self.register.as_pointer())


@primitive
def multiply_tile(
    typer: Any, like: Any, height: Any, a: Any, b: Any, start: Any, out: Any, shape: Any
) -> Any:
    """Set `out = start + a @ b` for up to `height` rows and TILE_REGISTERS registers of columns.

    Each matrix is (address, row stride), and `a` adds its column stride. `shape` is (rows, depth,
    columns). The rows of `b` must be readable to the end of their last register.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        memory = Memory(context, builder, like.dtype)
        rows, depth, columns = cgutils.unpack_tuple(builder, values[6])
        a_rows, start_rows, out_rows = (
            memory.rows(values[position], height.literal_value, rows) for position in (2, 4, 5)
        )
        a_step = builder.extract_value(values[2], 2)
        for masks in memory.each_width(columns):
            sums = [
                [memory.load(row, register, mask) for register, mask in enumerate(masks)]
                for row in start_rows
            ]
            sums = _add_products(memory, sums, a_rows, a_step, values[3], depth)
            for row, row_sums in zip(out_rows, sums, strict=True):
                for register, mask in enumerate(masks):
                    memory.store(row, register, row_sums[register], mask)

    return types.void(like, height, *map(_as_words, (a, b, start, out, shape))), emit


def _add_products(memory: Memory, sums: Any, a_rows: Any, a_step: Any, b: Any, depth: Any) -> Any:
    """Emit the inner loop: for each k in order, `sums[i] += a[i, k] * b[k]`."""
    builder = memory.builder
    cells = [[cgutils.alloca_once_value(builder, value) for value in row] for row in sums]
    fma = f"llvm.fmuladd.{llvm_suffix(memory.vector)}"
    with cgutils.for_range(builder, depth) as loop:
        a_offset, b_start = builder.mul(loop.index, a_step), memory.row(b, loop.index)
        b_row = [memory.load(b_start, register) for register in range(len(sums[0]))]
        for a_row, row_cells in zip(a_rows, cells, strict=True):
            factor = memory.broadcast(builder.gep(a_row, [a_offset]))
            for part, cell in zip(b_row, row_cells, strict=True):
                total = call_llvm(builder, fma, memory.register, factor, part, builder.load(cell))
                builder.store(total, cell)
    return [[builder.load(cell) for cell in row] for row in cells]


@primitive
def transpose_square(typer: Any, like: Any, source: Any, target: Any, shape: Any) -> Any:
    """Write a full square of registers, whose corner is the transpose of `shape` at `source`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        memory = Memory(context, builder, like.dtype)
        lanes = memory.vector.lanes
        rows, columns = cgutils.unpack_tuple(builder, values[3])
        mask = memory.first_lanes(columns)
        square = [memory.load(row, 0, mask) for row in memory.rows(values[1], lanes, rows)]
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
        for row, value in zip(memory.rows(values[2], lanes, _WORD(lanes)), square, strict=True):
            memory.store(row, 0, value)

    return types.void(like, *map(_as_words, (source, target, shape))), emit


@primitive
def copy_rows(typer: Any, like: Any, source: Any, target: Any, shape: Any) -> Any:
    """Copy up to TILE_REGISTERS registers of each row, padding the last with zeros."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        memory = Memory(context, builder, like.dtype)
        rows, columns = cgutils.unpack_tuple(builder, values[3])
        for masks in memory.each_width(columns):
            with cgutils.for_range(builder, rows) as loop:
                old, new = (memory.row(place, loop.index) for place in values[1:3])
                for register, mask in enumerate(masks):
                    memory.store(new, register, memory.load(old, register, mask))

    return types.void(like, *map(_as_words, (source, target, shape))), emit


@primitive
def stack_space(typer: Any, size: Any) -> Any:
    """The address of a constant number of aligned bytes, which last until the kernel returns."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            space = builder.alloca(ir.ArrayType(ir.IntType(8), size.literal_value))
        space.align = 64
        return builder.ptrtoint(space, _WORD)

    return types.int64(size), emit


@primitive
def address(typer: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, values[0]).data, _WORD)

    return types.int64(array), emit


def _as_words(numbers: Any) -> Any:
    return types.UniTuple(types.int64, len(numbers))
