"""The matrix product, skipping the zeros of `a`.

ReLU zeroes about half of a layer's outputs, and the same half of their gradients. Here a bit mask
lists the non-zero entries of a row of `a`, and only the matching rows of a panel of `b` are added
up. Each multiplication then needs a load of its own, but there are half as many. The terms are
added in the same order as in the dense product, so the choice between the two changes only speed.
"""

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.ops.panels import copy_into, stack_matrix, window
from nearnet.kernels.ops.rows import element, load_part
from nearnet.kernels.runtime.cpu import ISA
from nearnet.kernels.runtime.jit import inline, subroutine
from nearnet.kernels.simd.vectors import (
    bits,
    count_true,
    fma,
    lanes_in,
    load,
    load_first,
    lowest_bit,
    splat,
    store,
    where,
)

# Eight independent sums keep two multipliers busy.
_REGISTERS = 8
_ROWS, _DEPTH = 256, 64
_UNROLLED = 4
# Up to this depth, the masks that are found for the first panel serve all the others.
_KEPT_DEPTH = 1024
_LEAST_ROWS = 12
_SAMPLES = 32
# The time that a panel takes, as a share of the dense product's: a fixed part, and one that grows
# with the share of entries that are not zero. NEON has more multipliers than loads to feed them.
_FIXED_COST, _ENTRY_COST = {"generic": (0.25, 2.0), "avx2": (0.2, 1.0)}.get(ISA, (0.12, 1.1))
_PANEL_COST = 3


@subroutine
def plan_skipping(a: Array, columns: int) -> tuple[int, float]:
    """Count the leading columns of `a @ b` that skipping does quicker, and the time saved."""
    width = lanes_in(a, _REGISTERS)
    if len(a) < _LEAST_ROWS or columns < width // 2:
        return 0, 0.0
    cost = width * (_FIXED_COST + _PANEL_COST / len(a) + _ENTRY_COST * density(a))
    if cost > width:
        return 0, 0.0
    done = columns if columns % width >= cost else columns - columns % width
    return done, len(a) * (done - cost * ((done + width - 1) // width))


@inline
def density(a: Array) -> float:
    """Estimate the share of entries that are not zero, from registers along the diagonal."""
    if a.strides[1] != a.itemsize:
        a = a.T
    lanes: int = min(lanes_in(a, 1), a.shape[1])
    zeros: int = 0
    for sample in range(_SAMPLES):
        row, left = len(a) * sample // _SAMPLES, (a.shape[1] - lanes) * sample // _SAMPLES
        zeros += count_true(load_part(a, row, left, 1.0) == 0)
    return 1 - zeros / (_SAMPLES * lanes)


@subroutine
def multiply_skipping(a: Array, b: Array, bias: Array, out: Array) -> None:
    """Set `out = a @ b + bias`. Any of the three matrices may be transposed."""
    width = lanes_in(out, _REGISTERS)
    panel, sums = stack_matrix(out.dtype, _DEPTH, width), stack_matrix(out.dtype, _ROWS, width)
    masks = stack_matrix(np.uint32, 32, _ROWS)
    for top in range(0, len(out), _ROWS):
        for left in range(0, out.shape[1], width):
            part = window(out, top, left, _ROWS, width)
            is_direct = part.strides[1] == part.itemsize and part.shape[1] == width
            start = load_first(bias, (0, left), width, bias.shape[1] - left)
            for front in range(0, len(b), _DEPTH):
                factors, low = window(a, top, front, _ROWS, _DEPTH), front % _KEPT_DEPTH // 32
                if left == 0 or len(b) > _KEPT_DEPTH:
                    _find_entries(factors, masks, low)
                copy_into(window(panel, 0, 0, _DEPTH, width), window(b, front, left, _DEPTH, width))
                is_last = front + _DEPTH >= len(b)
                target = part if is_last and is_direct else window(sums, 0, 0, _ROWS, width)
                for row in range(len(part)):
                    total = load(sums, (row, 0), width) if front else start
                    entries = np.int64(element(masks, (low + 1, row))) << 32
                    entries |= np.int64(element(masks, (low, row)))
                    while entries:
                        for _ in range(_UNROLLED):
                            k = lowest_bit(entries)
                            factor = element(factors, (row, k))
                            total = fma(factor, load(panel, (k, 0), width), total)
                            entries &= entries - 1
                            if not entries:
                                break
                    store(target, (row, 0), total)
            if not is_direct:
                copy_into(part, window(sums, 0, 0, _ROWS, width))


@inline
def _find_entries(a: Array, masks: Array, low: int) -> None:
    """Set a bit for each entry that is not 0, in two rows of `masks`, for 32 columns each."""
    lanes = lanes_in(a, 1)
    for half in range(2):
        part = window(a, 0, 32 * half, len(a), 32)
        if part.strides[1] == part.itemsize:
            for row in range(len(a)):
                zeros = bits(load_first(part, (row, 0), 32, part.shape[1]) == 0)
                masks[low + half, row] = ~zeros
            continue
        for top in range(0, len(a), 2 * lanes):
            found, bit = splat(np.uint32(0), lanes_in(a, 2)), splat(np.uint32(1), lanes_in(a, 2))
            for k in range(part.shape[1]):
                numbers = load_first(part.T, (k, top), lanes_in(a, 2), len(a) - top)
                found |= where(numbers == 0, 0, bit)
                bit += bit
            store(masks, (low + half, top), found)
