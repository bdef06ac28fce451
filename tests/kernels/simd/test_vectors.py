import numpy as np
import pytest

from nearnet.kernels.runtime.jit import kernel
from nearnet.kernels.simd import vectors as v


@kernel
def arithmetic(x, y, out):
    lanes = v.lanes_in(x, 2)
    for start in range(0, len(x), lanes):
        left = len(x) - start
        a, b = v.load_first(x, start, lanes, left), v.load_first(y, start, lanes, left)
        result = v.fma(a, 2, -b) + v.sqrt(v.absolute(a)) / (1.5 + b * b)
        result -= v.where(a < b, v.maximum(a, 0), v.minimum(v.floor(b), v.rint(a)))
        v.store_first(out, start, result, left)


@kernel
def summarise(x, out):
    a = v.load(x, (1, 0), 8)
    v.store(out, 0, v.convert(v.reinterpret(a, np.int32) >> 23, np.float64))
    v.prefetch(x, (1000, 0))
    mask = v.bits(a > v.splat(x[0, 0], 8))
    return v.total(a), v.largest(a), v.smallest(a), mask, v.lowest_bit(mask)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_lanewise_operations_match_numpy_and_stay_in_bounds(dtype):
    a, b = np.random.default_rng(0).normal(size=(2, 37)).astype(dtype) * 3
    out = np.full(40, 7, dtype)
    arithmetic(a, b, out)
    chosen = np.where(a < b, np.maximum(a, 0), np.minimum(np.floor(b), np.rint(a)))
    expected = 2 * a - b + np.sqrt(abs(a)) / (1.5 + b * b) - chosen
    np.testing.assert_allclose(out[:37], expected, atol=1e-5)
    assert (out[37:] == 7).all()


def test_reductions_masks_and_conversions():
    x = np.array([[3] * 8, [1, 2, 4, 1, 8, 1, 1, 0.5]], np.float32)
    exponents = np.empty(8)
    assert summarise(x, exponents) == (18.5, 8, 0.5, 0b10100, 2)
    np.testing.assert_array_equal(exponents - 127, np.log2(x[1]))
