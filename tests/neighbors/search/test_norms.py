import numpy as np
import pytest

from nearnet.kernels.runtime.jit import kernel
from nearnet.kernels.simd import vectors as v
from nearnet.neighbors.search.norms import ROUGH_POWER_ERROR, rough_power


@kernel
def raise_roughly(values, p, out):
    for start in range(0, len(values), 16):
        v.store(out, start, rough_power(v.load(values, start, 16), p))


@pytest.mark.parametrize("p", [1.0001, 1.5, 3, 40])
def test_the_rough_power_stays_within_its_stated_error(p):
    values = (2 ** np.linspace(-120 / p, 100 / p, 2**20)).astype(np.float32)
    powers = np.empty_like(values)
    raise_roughly(values, float(p), powers)
    assert np.abs(powers.astype(np.float64) ** (1 / p) / values - 1).max() < 0.9 * ROUGH_POWER_ERROR
