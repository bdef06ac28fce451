import platform

import numpy as np
import pytest

from nearnet import nn


def lone_weight(optimizer, **factors):
    layer = nn.Linear(1, 1, bias=False)
    layer.weight = nn.Parameter([[2.0]], **factors)
    nn.Model([layer], optimizer=optimizer)
    return layer.weight


def test_schedule_factors_and_both_kinds_of_decay():
    optimizer = nn.SGD(0.1, l2=3.0, weight_decay=0.5, schedule=nn.InverseScaling(1))
    weight, expected = lone_weight(optimizer, lr_factor=2, decay_factor=0.5), 2.0
    for step in range(3):
        weight.grad = 0.7
        assert optimizer.step(batch_weight=10) == pytest.approx(0.15 / 2 * expected**2)
        rate = 0.2 / (step + 1)
        expected = expected * (1 - rate * 0.25) - rate * (0.7 + 0.15 * expected)
        assert weight.value.item() == pytest.approx(expected)


def test_cosine_decay_stays_at_zero():
    np.testing.assert_allclose(nn.CosineDecay(4)(np.array([0, 2, 4, 9])), [1, 0.5, 0, 0])


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="only x86 slows down")
def test_adams_moments_never_become_subnormal():
    """That is what would make late epochs slow."""
    X = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)
    model = nn.Model([nn.Linear(3, 2)], optimizer=nn.Adam(beta_2=0.9), random_state=0)
    model.step(X, np.arange(8) % 2)
    model.fit(0 * X, np.arange(8) % 2, epochs=2000)
    assert not model.optimizer.state[:, :6].any()
