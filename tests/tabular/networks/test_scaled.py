import numpy as np
import pytest

from nearnet import nn
from nearnet.tabular.networks.scaled import ScaledLinear

RANDOM = np.random.default_rng(0)
X, y = RANDOM.normal(size=(200, 301)), RANDOM.integers(70, size=200)


def fused(linear):
    return ScaledLinear(nn.Parameter(np.ones((301, 1))), linear.weight, linear.bias)


def test_gradients_agree_with_finite_differences():
    layer = fused(nn.Linear(301, 9))
    layer.scale.value = X[:1].T
    assert nn.check_gradients(layer, X[:3]) < 1e-6


@pytest.mark.parametrize("threads", [1, 3])
def test_it_trains_as_scale_and_linear_do(threads):
    weights = []
    for layers in [nn.Scale(301), nn.Linear(301, 70)], [fused(nn.Linear(301, 70))]:
        model = nn.Model(layers, optimizer=nn.Adam(0.05), random_state=0)
        nn.Trainer(model, X, y, batch_size=64, threads=threads).run(3)
        weights.append(model.weights)
    np.testing.assert_allclose(*weights, atol=1e-9)
