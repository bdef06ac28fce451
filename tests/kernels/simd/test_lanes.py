import numpy as np
import pytest

from nearnet.kernels.runtime.jit import kernel
from nearnet.kernels.simd import vectors as v
from nearnet.kernels.simd.lanes import as_mask, count_ones, deinterleave, repeat, to_float64


@kernel
def rearrange(x, out):
    values = v.load(x, 0, 8)
    even, odd = deinterleave(values, 2)
    v.store(out, (0, 0), repeat(even, 2))
    v.store(out, (1, 0), repeat(odd, 2))
    v.store(out, (2, 0), v.where(as_mask(0b1000_0110, 8), count_ones(values), -1))


@kernel
def widen(x, out):
    for start in range(0, len(x), 8):
        v.store(out, start, to_float64(v.load(x, start, 8)))


def test_lanes_are_rearranged_masked_and_counted():
    out = np.empty((3, 8), np.int32)
    rearrange(np.array([0, 1, -1, 3, 4, 5, 6, 7], np.int32), out)
    assert out.tolist() == [[0, 1, 4, 5] * 2, [-1, 3, 6, 7] * 2, [-1, 1, 32, -1, -1, -1, -1, 3]]


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.uint8])
def test_every_compact_value_widens_exactly(dtype):
    values = np.arange(2**16, dtype=np.uint16).view(dtype)
    values = values[np.isfinite(values)]
    out = np.empty(len(values))
    widen(values.view(np.uint16) if dtype is np.float16 else values, out)
    np.testing.assert_array_equal(out, values)
