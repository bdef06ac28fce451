"""Dot products of bytes in the tile registers of Intel's AMX.

A tile is 16 rows of 16 words. Tiles 0 to 3 hold sums, 4 holds queries, and 5 to 7 take turns with
a panel's rows.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from nearnet.base.types import Array
from nearnet.kernels.runtime.cpu import ISA
from nearnet.kernels.runtime.jit import inline
from nearnet.kernels.simd.vector_type import call_llvm, element_pointer, primitive

HAS_TILES = ISA == "amx"
TILE = 16

# Palette 1; then, for each of the eight tiles, its bytes in a row and its number of rows.
_SHAPES = np.zeros(64, np.uint8)
_SHAPES[0], _SHAPES[16:32:2], _SHAPES[48:56] = 1, 4 * TILE, TILE


def _emit(builder: Any, name: str, *operands: Any) -> None:
    call_llvm(builder, f"llvm.x86.{name}", ir.VoidType(), *operands)


@primitive
def _on_tiles(typer: Any, name: Any, tiles: Any) -> Any:
    """An instruction whose operands are the tiles that a string of digits names."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        numbers = (ir.IntType(8)(int(digit)) for digit in tiles.literal_value)
        _emit(builder, name.literal_value, *numbers)

    return types.void(name, tiles), emit


@primitive
def _on_memory(typer: Any, array: Any, index: Any, name: Any, tile: Any, stride: Any) -> Any:
    """An instruction that moves a tile, or for tile -1 the shapes, at `array[index]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = element_pointer(context, builder, signature, values)
        operands = [builder.bitcast(pointer, ir.IntType(8).as_pointer())]
        if tile.literal_value >= 0:
            operands = [ir.IntType(8)(tile.literal_value), *operands, values[4]]
        _emit(builder, name.literal_value, *operands)

    return types.void(array, index, name, tile, types.int64), emit


@inline
def multiply_tiles(queries: Array, panel: Array, out: Array) -> None:
    """Write the products of signed `queries` (16, words) and an unsigned `panel` (words, 64).

    The words must fill whole tiles. The shapes are set each time, as other code may change them.
    """
    _on_memory(_SHAPES, 0, "ldtilecfg", -1, 0)
    _on_tiles("tilezero", "0")
    _on_tiles("tilezero", "1")
    _on_tiles("tilezero", "2")
    _on_tiles("tilezero", "3")
    for word in range(0, len(panel), TILE):
        _on_memory(queries, (0, word), "tileloadd64", 4, queries.strides[0])
        _on_memory(panel, (word, 0), "tileloadd64", 5, panel.strides[0])
        _on_tiles("tdpbsud", "045")
        _on_memory(panel, (word, TILE), "tileloadd64", 6, panel.strides[0])
        _on_tiles("tdpbsud", "146")
        _on_memory(panel, (word, 2 * TILE), "tileloadd64", 7, panel.strides[0])
        _on_tiles("tdpbsud", "247")
        _on_memory(panel, (word, 3 * TILE), "tileloadd64", 5, panel.strides[0])
        _on_tiles("tdpbsud", "345")
    _on_memory(out, (0, 0), "tilestored64", 0, out.strides[0])
    _on_memory(out, (0, TILE), "tilestored64", 1, out.strides[0])
    _on_memory(out, (0, 2 * TILE), "tilestored64", 2, out.strides[0])
    _on_memory(out, (0, 3 * TILE), "tilestored64", 3, out.strides[0])
    _on_tiles("tilerelease", "")
