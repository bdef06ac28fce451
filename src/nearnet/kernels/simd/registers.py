"""Loads and stores of single registers, for kernels that Python unrolls into LLVM IR."""

from typing import Any

from llvmlite import ir
from numba import types

from nearnet.kernels.runtime.cpu import REGISTER_BYTES
from nearnet.kernels.runtime.numba_private import cgutils
from nearnet.kernels.simd.vector_type import (
    INT32,
    VectorType,
    as_vector,
    call_llvm,
    first_lanes,
    llvm_suffix,
)

WORD = ir.IntType(64)


class Matrix:
    """The parts of a 2-D array. Strides are in bytes."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder, self.start = builder, builder.bitcast(array.data, cgutils.voidptr_t)
        self.rows, self.columns = cgutils.unpack_tuple(builder, array.shape)
        self.row_stride, self.column_stride = cgutils.unpack_tuple(builder, array.strides)

    def row(self, number: Any) -> Any:
        return self.builder.gep(self.start, [self.builder.mul(number, self.row_stride)])

    def rows_from(self, first: Any, count: int, end: Any = None) -> list[Any]:
        """Point to `count` rows. Given an `end`, the row before it stands in for any beyond."""
        builder = self.builder
        numbers = [builder.add(first, WORD(offset)) for offset in range(count)]
        if end is not None:
            last = builder.sub(end, WORD(1))
            numbers = [builder.select(builder.icmp_signed("<", n, last), n, last) for n in numbers]
        return [self.row(number) for number in numbers]


class Registers:
    """Emits access to one register's worth of floats, counted along a row."""

    def __init__(self, context: Any, builder: Any, element: Any) -> None:
        self.context, self.builder = context, builder
        self.vector = self.vector_of(element)
        self.kind, self.lanes = context.get_value_type(self.vector), self.vector.lanes

    @staticmethod
    def vector_of(element: Any) -> VectorType:
        return VectorType(element, REGISTER_BYTES * 8 // element.bitwidth)

    def first_lanes(self, count: Any) -> Any:
        return first_lanes(self.context, self.builder, count, types.int64, self.lanes)

    def broadcast(self, pointer: Any) -> Any:
        number = self.builder.load(pointer, typ=self.kind.element, align=1)
        return as_vector(self.context, self.builder, number, self.vector.element, self.vector)

    def load(self, row: Any, register: int, mask: Any = None) -> Any:
        pointer = self._pointer(row, register)
        if mask is None:
            return self.builder.load(pointer, align=1)
        name = f"llvm.masked.load.{llvm_suffix(self.vector)}.p0"
        return call_llvm(self.builder, name, self.kind, pointer, INT32(1), mask, self.kind(None))

    def store(self, row: Any, register: int, value: Any, mask: Any = None) -> None:
        pointer = self._pointer(row, register)
        if mask is None:
            self.builder.store(value, pointer, align=1)
        else:
            name = f"llvm.masked.store.{llvm_suffix(self.vector)}.p0"
            call_llvm(self.builder, name, ir.VoidType(), value, pointer, INT32(1), mask)

    def store_each(self, rows: list[Any], register: int, values: list[Any], count: Any) -> None:
        """Store `count` lanes in each row. Full ones avoid the masked store, slow on AMD."""
        is_full = self.builder.icmp_signed(">=", count, WORD(self.lanes))
        masks = None, self.first_lanes(count)
        with self.builder.if_else(is_full) as branches:
            for branch, mask in zip(branches, masks, strict=True):
                with branch:
                    for row, value in zip(rows, values, strict=True):
                        self.store(row, register, value, mask)

    def _pointer(self, row: Any, register: int) -> Any:
        pointer = self.builder.bitcast(row, self.kind.as_pointer())
        return self.builder.gep(pointer, [WORD(register)])
