import numpy as np
import pytest
from scipy.stats import chisquare

from nearnet.kernels.ops.random import draw_keys, random_mask, shuffle_into


def test_every_order_is_equally_likely():
    orders = np.zeros((24_000, 4), np.int64)
    shuffle_into(np.array([5, 6, 7, 8]), draw_keys(np.random.default_rng(0), len(orders)), orders)
    found, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(found) == 24
    assert (np.sort(found) == [5, 6, 7, 8]).all()
    assert chisquare(counts).pvalue > 0.01


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("probability", [0.1, 0.5, 0.9])
def test_masks_have_the_share_asked_for_and_independent_columns(dtype, probability):
    mask = random_mask(np.random.default_rng(0), np.empty((10_000, 37), dtype), probability, 2.0)
    assert set(np.unique(mask)) == {0, 2}
    np.testing.assert_allclose(mask.mean(axis=0) / 2, probability, atol=0.02)
    np.testing.assert_allclose(np.corrcoef(mask.T), np.eye(37), atol=0.05)
