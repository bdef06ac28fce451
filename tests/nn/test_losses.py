import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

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


def test_gradients_agree_with_finite_differences():
    logits = np.random.default_rng(0).normal(size=(3, 3))
    assert nn.check_gradients(nn.CrossEntropy(0.2), logits, [0, 2, 2]) < 1e-7
    assert nn.check_gradients(nn.BinaryCrossEntropy(), logits, np.eye(3)) < 1e-7


@pytest.mark.parametrize("labels", [[0, 3], [-1, 0], [0.5, 1], ["a", "b"], [0], [np.nan, 0]])
def test_labels_that_are_not_classes_are_refused(labels):
    with pytest.raises(NearnetError, match="label"):
        nn.CrossEntropy().forward(np.zeros((2, 3)), labels)
