import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn import metrics

from nearnet import nn
from nearnet.base.errors import NearnetError

widths = st.sampled_from([1, 2, 3, 8, 9, 16, 26, 300])
floats = st.sampled_from([np.float32, np.float64])


def assert_close(found, expected, dtype):
    tolerance = 50 * np.finfo(dtype).eps
    np.testing.assert_allclose(found, expected, tolerance, tolerance)


@given(widths, floats, st.sampled_from([0, 0.1]), st.sampled_from([0.1, 30]))
def test_cross_entropy_and_softmax_are_scipys(classes, dtype, smoothing, scale):
    random = np.random.default_rng(0)
    logits = (scale * random.normal(size=(11, classes))).astype(dtype)
    labels, weights = random.integers(classes, size=11), random.random(11)
    logs = special.log_softmax(logits.astype(float), axis=1)
    targets = np.eye(classes)[labels] * (1 - smoothing) + smoothing / classes
    loss, shares = nn.CrossEntropy(smoothing), weights[:, np.newaxis] / weights.sum()
    assert_close(loss.forward(logits, labels, weights), -(shares * targets * logs).sum(), dtype)
    assert_close(loss.backward(), shares * (np.exp(logs) - targets), dtype)
    assert_close(nn.softmax(logits), np.exp(logs), dtype)


@given(widths, floats, st.sampled_from([0.1, 30]))
def test_binary_cross_entropy_is_numpys(columns, dtype, scale):
    random = np.random.default_rng(0)
    logits = (scale * random.normal(size=(11, columns))).astype(dtype)
    labels, loss = random.integers(2, size=logits.shape), nn.BinaryCrossEntropy()
    expected = (np.logaddexp(0, logits, dtype=float) - labels * logits).sum() / 11
    assert_close(loss.forward(logits, labels), expected, dtype)
    assert_close(loss.backward(), (special.expit(logits) - labels) / 11, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_huge_logits_give_the_exact_loss_and_a_finite_gradient(dtype):
    loss = nn.CrossEntropy()
    assert loss.forward(np.array([[1000, 0]], dtype), [1]) == 1000
    assert loss.backward().tolist() == loss.backward().tolist() == [[1, -1]]
    binary = nn.BinaryCrossEntropy()
    assert binary.forward(np.array([[1000]], dtype), [0]) == 1000
    assert binary.backward().tolist() == [[1]]


@given(widths, st.sampled_from([0, 0.1]))
def test_probabilities_as_labels_weigh_each_label(classes, smoothing):
    random = np.random.default_rng(0)
    logits, targets = random.normal(size=(5, classes + 1)), random.dirichlet([1] * (classes + 1), 5)
    loss, logs = nn.CrossEntropy(smoothing), special.log_softmax(logits, axis=1)
    smooth = targets * (1 - smoothing) + smoothing / (classes + 1)
    assert_close(loss.forward(logits, targets), -(smooth * logs).sum() / 5, float)
    assert_close(loss.backward(), (np.exp(logs) - smooth) / 5, float)
    with pytest.raises(NearnetError, match="sum to 1"):
        loss.forward(logits, 2 * targets)


@pytest.mark.parametrize("columns", [1, 3, 26])
def test_losses_for_numbers_are_scikit_learns(columns):
    random = np.random.default_rng(0)
    outputs, weights = random.normal(size=(11, columns)), random.random(11)
    y = random.poisson(1, outputs.shape)
    flat, options = (y.ravel(), outputs.ravel()), {"sample_weight": weights.repeat(columns)}
    for loss, mean in [
        (nn.SquaredError(), metrics.mean_squared_error(*flat, **options) / 2),
        (nn.Quantile(0.9), metrics.mean_pinball_loss(*flat, alpha=0.9, **options)),
        (nn.Poisson(), metrics.mean_poisson_deviance(flat[0], np.exp(flat[1]), **options) / 2),
    ]:
        assert_close(loss.forward(outputs, y, weights), columns * mean, float)


def test_several_quantiles_of_one_target_are_learned():
    y = np.random.default_rng(0).random(2000)
    model = nn.Model([nn.Linear(1, 3)], nn.Quantile([0.1, 0.5, 0.9]), nn.Adam(0.003), 0)
    history = model.fit(np.zeros((2000, 1)), y, epochs=40, batch_size=100)
    np.testing.assert_allclose(model.predict([[0]]), [[0.1, 0.5, 0.9]], atol=0.03)
    assert not history.accuracy


@pytest.mark.parametrize("y", [[np.nan, 0], [1e300, 0], ["a", "b"], [0], np.zeros((2, 2))])
def test_targets_that_are_not_numbers_for_the_outputs_are_refused(y):
    with pytest.raises(NearnetError, match="targets"):
        nn.SquaredError().forward(np.zeros((2, 1), np.float32), y)


def test_gradients_agree_with_finite_differences():
    logits = np.random.default_rng(0).normal(size=(3, 3))
    assert nn.check_gradients(nn.CrossEntropy(0.2), logits, [0, 2, 2]) < 1e-7
    assert nn.check_gradients(nn.BinaryCrossEntropy(), logits, np.eye(3)) < 1e-7
    assert nn.check_gradients(nn.CrossEntropy(0.2), logits, nn.softmax(logits.T)) < 1e-7
    for loss in nn.SquaredError(), nn.Quantile(0.2), nn.Poisson():
        assert nn.check_gradients(loss, logits, 2 * np.eye(3)) < 1e-7


@pytest.mark.parametrize("labels", [[0, 3], [-1, 0], [0.5, 1], ["a", "b"], [0], [np.nan, 0]])
def test_labels_that_are_not_classes_are_refused(labels):
    with pytest.raises(NearnetError, match="label"):
        nn.CrossEntropy().forward(np.zeros((2, 3)), labels)
