"""The inner loops of the dense matrix product, in LLVM IR so that Python can unroll them."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from nearnet.kernels.runtime.cpu import ISA, REGISTER_BYTES
from nearnet.kernels.runtime.numba_private import cgutils
from nearnet.kernels.simd.registers import WORD, Matrix, Registers
from nearnet.kernels.simd.vector_type import call_llvm, primitive

# A tile of sums, one row of `b` and one number of `a` must all fit in the registers: AVX2 has 16,
# and AVX-512 and NEON have 32.
TILE_ROWS = 6
TILE_REGISTERS = 2 if ISA == "avx2" else 4
# Only AVX-512 loads part of a register as quickly as all of it.
READS_PART_REGISTERS = REGISTER_BYTES == 64

# Emits `sums + a * b`, given (builder, a, b, sums).
MultiplyAdd = Callable[[Any, Any, Any, Any], Any]


def panel_product(multiply_add: MultiplyAdd) -> Callable[..., None]:
    """Make a primitive that sets `out = start + a @ b`, for up to TILE_REGISTERS of columns.

    A `start` of one row serves every row. Only `a` may be transposed. Unless READS_PART_REGISTERS,
    the rows of `b` must be readable to the end of their last register.
    """

    def define(typer: Any, a: Any, b: Any, start: Any, out: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            registers = Registers(context, builder, out.dtype)
            panel = _Panel(registers, multiply_add, signature.args, values)
            for full in range(TILE_REGISTERS):
                rest = builder.sub(panel.out.columns, WORD(full * registers.lanes))
                fits = builder.icmp_unsigned("<", builder.sub(rest, WORD(1)), WORD(registers.lanes))
                with builder.if_then(fits):
                    panel.multiply(full, rest)

        return types.void(a, b, start, out), emit

    return primitive(define)


def _fma(builder: Any, a: Any, b: Any, sums: Any) -> Any:
    bits = 32 if sums.type.element == ir.FloatType() else 64
    return call_llvm(builder, f"llvm.fmuladd.v{sums.type.count}f{bits}", sums.type, a, b, sums)


multiply_panel = panel_product(_fma)


class _Panel:
    """Emits the product for rows that fill `full` registers, and `rest` lanes of one more."""

    def __init__(
        self, registers: Registers, multiply_add: MultiplyAdd, kinds: Any, values: Any
    ) -> None:
        self.multiply_add = multiply_add
        self.registers, self.builder = registers, (builder := registers.builder)
        self.a, self.b, self.start, self.out = (
            Matrix(registers.context, builder, *pair) for pair in zip(kinds, values, strict=True)
        )
        is_shared = builder.icmp_signed("==", self.start.rows, WORD(1))
        self.start.row_stride = builder.select(is_shared, WORD(0), self.start.row_stride)

    def multiply(self, full: int, rest: Any) -> None:
        builder, end = self.builder, self.out.rows
        bulk = builder.sub(end, builder.urem(end, WORD(TILE_ROWS)))
        with cgutils.for_range_slice(builder, WORD(0), bulk, WORD(TILE_ROWS)) as (top, _):
            self._tile(top, TILE_ROWS, None, full, rest)
        # Fewer than eight sums would only wait for each other, so a lower tile is no quicker.
        height = 8 // TILE_REGISTERS
        with cgutils.for_range_slice(builder, bulk, end, WORD(height)) as (top, _):
            self._tile(top, height, end, full, rest)

    def _tile(self, top: Any, height: int, end: Any, full: int, rest: Any) -> None:
        registers, masks = self.registers, [None] * full + [self.registers.first_lanes(rest)]
        sums = [
            [registers.load(row, register, mask) for register, mask in enumerate(masks)]
            for row in self.start.rows_from(top, height, end)
        ]
        sums = self._add_products(sums, self.a.rows_from(top, height, end), masks)
        out_rows = self.out.rows_from(top, height, end)
        for row, row_sums in zip(out_rows, sums, strict=True):
            for register in range(full):
                registers.store(row, register, row_sums[register])
        registers.store_each(out_rows, full, [row_sums[full] for row_sums in sums], rest)

    def _add_products(
        self, sums: list[list[Any]], a_rows: list[Any], masks: list[Any]
    ) -> list[list[Any]]:
        """For each k in order, `sums[i] += a[i, k] * b[k]`."""
        builder, registers = self.builder, self.registers
        cells = [[cgutils.alloca_once_value(builder, value) for value in row] for row in sums]
        with cgutils.for_range(builder, self.a.columns) as loop:
            offset, b_start = builder.mul(loop.index, self.a.column_stride), self.b.row(loop.index)
            b_row = [
                registers.load(b_start, register, mask if READS_PART_REGISTERS else None)
                for register, mask in enumerate(masks)
            ]
            for a_row, row_cells in zip(a_rows, cells, strict=True):
                factor = registers.broadcast(builder.gep(a_row, [offset]))
                for part, cell in zip(b_row, row_cells, strict=True):
                    terms = factor, part, builder.load(cell)
                    builder.store(self.multiply_add(builder, *terms), cell)
        return [[builder.load(cell) for cell in row] for row in cells]
