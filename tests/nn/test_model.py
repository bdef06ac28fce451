import copy
import pickle
import threading

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris

from nearnet import nn
from nearnet.base.errors import NearnetError

X, y = load_iris(return_X_y=True)


class Swish:
    """A user's layer, in plain NumPy and with weights of its own."""

    def __init__(self, width):
        self.beta = nn.Parameter(np.ones(width))

    def forward(self, x):
        self.x, self.gate = x, 1 / (1 + np.exp(-self.beta.value * x))
        return x * self.gate

    def backward(self, grad):
        inner = grad * self.x * self.gate * (1 - self.gate)
        self.beta.grad = (inner * self.x).sum(axis=0)
        return grad * self.gate + inner * self.beta.value


def small_model(middle=None, **options):
    return nn.Model(
        [nn.Linear(4, 8), middle or nn.ReLU(), nn.Linear(8, 3)], random_state=0, **options
    )


def test_training_is_the_plain_numpy_loop(capsys):
    layers = [nn.Linear(4, 100, init="uniform"), nn.ReLU(), nn.Linear(100, 3, init="uniform")]
    model = nn.Model(layers, nn.CrossEntropy(), nn.SGD(lr=1e-3), random_state=0)
    w1, b1, w2, b2 = weights = [parameter.value.copy() for parameter in model.parameters]
    for _ in range(100):
        hidden = np.maximum(X @ w1 + b1, 0)
        powers = np.exp(hidden @ w2 + b2)
        p = powers / powers.sum(axis=1, keepdims=True)
        outer = (p - np.eye(3)[y]) / len(X)
        inner = outer @ w2.T * (hidden > 0)
        grads = X.T @ inner, inner.sum(axis=0), hidden.T @ outer, outer.sum(axis=0)
        for weight, grad in zip(weights, grads, strict=True):
            weight -= 1e-3 * grad
    history = model.fit(X, y, epochs=100, log_every=40)
    for parameter, weight in zip(model.parameters, weights, strict=True):
        np.testing.assert_allclose(parameter.value, weight, atol=1e-12)
    assert history.epochs == [40, 80, 100]
    assert history.loss[-1] == pytest.approx(-np.log(p[np.arange(150), y]).mean())
    assert history.accuracy[-1] == nn.accuracy(model.forward(X), y)
    assert len(capsys.readouterr().out.splitlines()) == 3
    assert len(history.plot().axes) == 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_users_layer_trains_beside_ours(dtype):
    model = small_model(Swish(8), optimizer=nn.Adam(0.03))
    assert nn.check_gradients(model, X[::15], y[::15]) < 1e-6
    assert model.fit(X.astype(dtype), y, epochs=40, batch_size=32).accuracy[-1] > 0.9
    assert (model.layers[1].beta.value != 1).any()
    many = model.predict_proba(np.tile(X, (9, 1)), threads=2)
    np.testing.assert_allclose(many[-150:], model.predict_proba(X), rtol=1e-5)
    assert many.dtype == dtype


def test_a_wrong_backward_rule_is_named():
    class Wrong(Swish):
        def backward(self, grad):
            result = super().backward(grad)
            self.beta.grad *= 1.01
            return result

    with pytest.raises(AssertionError, match=r"beta of layer 1 \(Wrong\)"):
        nn.check_gradients(small_model(Wrong(8)), X[::15], y[::15])


def test_no_bias_trains_without_one():
    model = nn.Model([nn.Linear(4, 3, bias=False)], random_state=0)
    model.fit(X, y, epochs=5)
    assert not model.forward(np.zeros((1, 4))).any()


def test_a_pickled_model_carries_on_alike_and_holds_no_rows():
    model = small_model()
    model.fit(X, y, epochs=3, batch_size=32)
    content = pickle.dumps(model)
    assert X[0].tobytes() not in content
    twin = pickle.loads(content)
    for each in model, twin:
        each.fit(X, y, epochs=3, batch_size=32)
    np.testing.assert_array_equal(twin.weights, model.weights)


@pytest.mark.parametrize("optimizer", [nn.SGD, nn.Adam])
def test_divergence_says_what_to_lower(optimizer):
    with pytest.raises(nn.DivergenceError, match="Lower the learning rate"):
        small_model(optimizer=optimizer(1e12)).fit(X, y)
    with pytest.raises(nn.DivergenceError, match="Lower the learning rate"):
        small_model(optimizer=optimizer(1e12)).step(X, y)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("rows", [1, 385, 5000])
def test_prediction_in_blocks_is_the_forward_pass(form, rows):
    model = nn.Model([nn.Linear(4, 700), nn.ReLU(), nn.Dropout(), nn.Linear(700, 70)])
    many = form(np.random.default_rng(0).normal(size=(rows, 4)))
    np.testing.assert_array_equal(model.logits(many, threads=3), model.forward(many))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X[:, :3], y), r"layer 0, Linear\(4, 8\): cannot multiply"),
        ((X, y[1:]), "150 rows"),
        ((X, y + 1), "from 0 to 2"),
        ((X * np.nan, y), "NaN"),
        ((X[0], y), "rows, columns"),
    ],
)
def test_bad_data_is_refused(arguments, message):
    for method in nn.Model.fit, nn.Model.step:
        with pytest.raises(ValueError, match=message):
            method(small_model(), *arguments)


def test_layers_and_parameters_cannot_be_used_twice():
    first, second = nn.Linear(3, 3), nn.Linear(3, 3)
    with pytest.raises(NearnetError, match="new object"):
        nn.Model([first, first])
    second.weight = first.weight
    with pytest.raises(NearnetError, match="share"):
        nn.Model([first, second])


def test_two_models_cannot_share_layers_or_an_optimizer():
    model = small_model()
    with pytest.raises(NearnetError, match="optimizer belongs to another Model"):
        small_model(optimizer=model.optimizer)
    with pytest.raises(NearnetError, match="layers belongs to another Model"):
        nn.Model(model.layers)
    assert model.step(X, y) > model.step(X, y)
    nn.Model(copy.deepcopy(model.layers))
    layers, optimizer = model.layers, model.optimizer
    del model
    nn.Model(layers, optimizer=optimizer)


def test_a_parameter_that_was_swapped_in_is_refused():
    model = small_model()
    model.layers[0].weight = nn.Parameter(np.ones((4, 8)))
    with pytest.raises(NearnetError, match="new Model"):
        model.fit(X, y)


def test_predict_follows_the_loss():
    model = small_model()
    np.testing.assert_array_equal(model.predict(X), model.forward(X).argmax(axis=1))
    model = nn.Model([nn.Linear(4, 1)], nn.BinaryCrossEntropy(), random_state=0)
    np.testing.assert_array_equal(model.predict(X - 3), model.forward(X - 3)[:, 0] > 0)
    model = nn.Model([nn.Linear(4, 1)], nn.SquaredError())
    np.testing.assert_array_equal(model.predict(X), model.forward(X)[:, 0])
    with pytest.raises(NearnetError, match="no probabilities"):
        model.predict_proba(X)


def test_a_repr_is_the_call_that_makes_the_model():
    layers = [nn.Linear(4, 8, bias=False), nn.Dropout(0.1), nn.Linear(8, 3, init="glorot")]
    model = nn.Model(layers, nn.CrossEntropy(0.1), nn.SGD(0.5, l2=2))
    assert repr(model).splitlines() == [
        "Model(",
        "    [",
        "        Linear(4, 8, bias=False),",
        "        Dropout(p=0.1),",
        "        Linear(8, 3, init='glorot'),",
        "    ],",
        "    loss=CrossEntropy(smoothing=0.1),",
        "    optimizer=SGD(lr=0.5, l2=2),",
        ")  # 59 weights of float64",
    ]
    assert repr(model.parameters[0]) == "Parameter(shape=(4, 8), dtype=float64)"


def test_a_shape_error_names_the_layer():
    model = nn.Model([nn.Linear(4, 8), nn.ReLU(), nn.Linear(9, 3)])
    for method in model.forward, model.predict:
        with pytest.raises(NearnetError, match=r"layer 2, Linear\(9, 3\).*\(150, 8\)"):
            method(X)
    with pytest.raises(NearnetError, match="layer 1, Swish"):
        small_model(Swish(7)).fit(X, y)


class Residual(nn.Layer):
    def __init__(self):
        self.inner = {"dropout": nn.Dropout()}

    def forward(self, x):
        return x + self.inner["dropout"].forward(x)

    def backward(self, grad):
        return grad + self.inner["dropout"].backward(grad)


def test_a_layer_inside_a_layer_follows_the_models_mode_and_seed():
    model, twin = small_model(Residual()), small_model(Residual())
    resting, training = model.forward(X), model.forward(X, training=True)
    assert not np.allclose(resting, training)
    np.testing.assert_array_equal(twin.forward(X, training=True), training)
    np.testing.assert_array_equal(model.logits(X), resting)
    assert nn.check_gradients(model, X[::15], y[::15]) < 1e-6


@pytest.mark.parametrize("middle", [nn.Dropout, Residual])
def test_predicting_between_the_passes_of_a_step_does_not_disturb_it(middle):
    grads = []
    for disturb in False, True:
        model = small_model(middle())
        model.loss.forward(model.forward(X, training=True), y)
        if disturb:
            thread = threading.Thread(target=model.predict, args=[X + 1])
            thread.start()
            thread.join()
        model.backward(model.loss.backward())
        grads.append([parameter.grad for parameter in model.parameters])
    np.testing.assert_equal(*grads)


@pytest.mark.parametrize(
    ("part", "value"), [("indices", 10**9), ("indices", -1), ("indptr", 10**9)]
)
def test_a_malformed_sparse_matrix_reaches_no_kernel(part, value):
    rows, model = sparse.csr_array(np.tile(X, (4, 1))), small_model()
    getattr(rows, part)[5] = value
    fit = lambda rows: model.fit(rows, np.tile(y, 4))  # noqa: E731
    for method in model.predict, model.forward, model.layers[0].forward, fit:
        with pytest.raises(NearnetError, match="malformed"):
            method(rows)


def test_an_optimizer_or_a_layer_put_in_later_takes_part():
    model = small_model()
    model.fit(X, y, epochs=2)
    model.optimizer, before = nn.SGD(0), model.weights.copy()
    model.layers.insert(2, nn.Dropout())
    assert len(set(model.fit(X, y, epochs=3).loss)) == 3
    np.testing.assert_array_equal(model.weights, before)


def test_no_class_is_made_up_for_what_has_none():
    class Distance:
        def forward(self, outputs, targets):
            self.errors = outputs - targets[:, np.newaxis]
            return np.abs(self.errors).mean()

        def backward(self):
            return np.sign(self.errors) / len(self.errors)

    model = nn.Model([nn.Linear(4, 1)], Distance())
    assert not model.fit(X, X[:, 0], epochs=2).accuracy
    with pytest.raises(NearnetError, match="method predict"):
        model.predict(X)
    with pytest.raises(NearnetError, match="NaN"):
        small_model().predict(X * np.nan)


def test_a_class_in_place_of_an_object_is_named():
    with pytest.raises(NearnetError, match=r"write ReLU\(\)"):
        small_model(nn.ReLU)
