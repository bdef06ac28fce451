import numpy as np
import pytest

from nearnet.kernels.ops.elementwise import elementwise
from nearnet.kernels.simd import exponential


@elementwise
def exp(x):
    return exponential.exp(x)


@elementwise
def expm1(x):
    return exponential.expm1(x)


@elementwise
def log1p(x):
    return exponential.log1p(x)


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


@pytest.mark.parametrize(
    ("ours", "numpys", "end"), [(exp, np.exp, -80), (expm1, np.expm1, -80), (log1p, np.log1p, 1)]
)
def test_within_a_few_roundings_of_numpy(ours, numpys, end, dtype):
    x = (end * np.concatenate([np.linspace(0, 1, 2001), np.logspace(-20, 0, 500)])).astype(dtype)
    np.testing.assert_allclose(ours(x), numpys(x.astype(float)), rtol=4 * np.finfo(dtype).eps)


def test_exp_underflows_to_zero_and_keeps_nan(dtype):
    x = np.array([-800, -1e30, -np.inf, np.nan, 0], dtype)
    np.testing.assert_array_equal(exp(x), [0, 0, 0, np.nan, 1])
