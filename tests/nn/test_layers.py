import numpy as np
import pytest
from scipy import sparse, special

from nearnet import nn
from nearnet.base.errors import NearnetError

X = np.random.default_rng(0).normal(size=(9, 13))


def make_layers():
    return [
        nn.Linear(13, 5),
        nn.Linear(13, 70, bias=False, init="glorot"),
        nn.Scale(13),
        nn.Dropout(0.3),
        nn.ReLU(),
        nn.Tanh(),
        nn.Sigmoid(),
        nn.SiLU(),
    ]


@pytest.fixture(params=range(8), ids=[type(layer).__name__ for layer in make_layers()])
def layer(request):
    return make_layers()[request.param]


def test_gradients_agree_with_finite_differences(layer):
    assert nn.check_gradients(layer, X) < 1e-7


def test_backward_changes_nothing_and_can_be_repeated(layer):
    layer.training, x = True, X.copy()
    y = layer.forward(x)
    grad, kept = np.cos(y), y.copy()
    first = [layer.backward(grad).copy(), *(p.grad.copy() for p in layer.parameters())]
    second = [layer.backward(grad), *(p.grad for p in layer.parameters())]
    np.testing.assert_equal([*second, x, y, grad], [*first, X, kept, np.cos(kept)])


def test_a_gradient_of_the_wrong_shape_is_refused(layer):
    layer.training = True
    rows, columns = layer.forward(X).shape
    for shape in (rows + 1, columns), (rows, columns + 1):
        with pytest.raises(ValueError, match=r"shape|rows"):
            layer.backward(np.ones(shape))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (nn.ReLU, lambda x: np.maximum(x, 0)),
        (nn.Tanh, np.tanh),
        (nn.Sigmoid, special.expit),
        (nn.SiLU, lambda x: x * special.expit(x)),
    ],
)
def test_activations_at_every_size_of_input(kind, expected, dtype):
    x = np.outer([-1, 0, 1, np.nan], np.logspace(-20, 20, 321)).astype(dtype)
    y = kind().forward(x)
    assert y.dtype == dtype
    np.testing.assert_allclose(y, expected(x.astype(float)), 8 * np.finfo(dtype).eps, 1e-30)


@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, sparse.csc_array, np.ndarray.tolist]
)
def test_linear_takes_any_matrix(form):
    layer = nn.Linear(13, 5, init="uniform")
    np.testing.assert_allclose(layer.forward(form(X)), X @ layer.weight.value + layer.bias.value)
    layer.backward(X[:, :5])
    np.testing.assert_allclose(layer.weight.grad, X.T @ X[:, :5])


@pytest.mark.parametrize(
    ("init", "deviation"), [("he", 0.1), ("glorot", 500**-0.5 * 2**0.5), ("uniform", 3**-0.5)]
)
def test_initial_weights(init, deviation):
    layer = nn.Model([nn.Linear(200, 300, init=init)], random_state=0).layers[0]
    assert layer.weight.value.std() == pytest.approx(deviation, rel=0.02)
    assert layer.bias.value.any() == (init == "uniform")


def test_dropout_keeps_the_mean_and_rests_outside_training():
    layer, ones = nn.Dropout(0.2), np.ones((200, 200))
    assert layer.forward(ones) is ones
    layer.training, layer.random = True, np.random.default_rng(0)
    y = layer.forward(ones)
    assert (y.mean(), (y == 0).mean()) == pytest.approx((1, 0.2), abs=0.01)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Linear(2, 0),
        lambda: nn.Linear(2, 2, init="xavier"),
        lambda: nn.Dropout(1),
    ],
)
def test_bad_arguments_are_refused(make):
    with pytest.raises(NearnetError):
        make()
