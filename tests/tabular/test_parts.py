"""The pieces of a fit, each against a plain formula."""

import numpy as np
import pytest
from scipy.special import softmax

from nearnet.tabular.dataset import Dataset
from nearnet.tabular.neighbors import nca as metric
from nearnet.tabular.networks.piecewise_linear import PiecewiseLinear
from nearnet.tabular.networks.training import as_network, new_model, plan_networks
from nearnet.tabular.tasks.class_calibration import (
    fit_blend,
    fit_duplicate_weight,
    fit_inverse_temperature,
)
from nearnet.tabular.tasks.classification import Classification


@pytest.mark.parametrize("count", [1, 4, 13, 16, 32])
def test_the_piecewise_linear_encoding_follows_its_formula(count):
    x = np.random.default_rng(0).uniform(-1.2, 1.2, (7, 11)).astype(np.float32)
    steps = np.arange(count)
    risen = np.clip((x[:, -3:, np.newaxis] + 1) / 2 * count - steps, 0, 1)
    expected = np.hstack([x, (risen - 1 + (steps + 0.5) / count).reshape(7, -1)])
    np.testing.assert_allclose(PiecewiseLinear(3, count).forward(x), expected, atol=1e-5)


def test_a_network_gives_the_outputs_of_the_model_that_it_was_copied_from():
    random = np.random.default_rng(0)
    x, codes = random.normal(size=(50, 6)).astype(np.float32), np.arange(50) % 3
    dataset = Dataset(Classification(np.arange(3)), 2, x, codes, codes, np.arange(50))
    model = new_model(dataset, plan_networks(50, 6, 2, dataset.task), steps=30, seed=0)
    model.fit(x, codes, epochs=20)
    np.testing.assert_allclose(as_network(model).outputs(x), model.logits(x), atol=1e-4)


def test_the_metrics_gradient_agrees_with_finite_differences():
    random = np.random.default_rng(0)
    points, codes, units = random.normal(size=(12, 3)) * 2, np.arange(12) % 2, np.arange(12) // 3

    def loss(points):
        distances = np.linalg.norm(points[:, np.newaxis] - points, axis=2)
        picks = softmax(np.where(units[:, np.newaxis] == units, -np.inf, -distances), axis=1)
        return -np.log((picks * (codes[:, np.newaxis] == codes)).sum(axis=1) + 0.05).sum()

    nudges = 1e-6 * np.eye(36).reshape(36, 12, 3)
    expected = [(loss(points + nudge) - loss(points - nudge)) / 2e-6 for nudge in nudges]
    np.testing.assert_allclose(
        metric._gradient(points, codes[:, np.newaxis] == codes, units).ravel(), expected, atol=1e-6
    )


def drawn(rows=4000):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (rows, 3))
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def test_the_temperature_undoes_a_known_one():
    logits, truth = drawn()
    assert fit_inverse_temperature(logits / 2, truth) == pytest.approx(2, rel=0.07)


def test_the_blend_finds_the_member_that_knows_and_calibrates_it():
    logits, truth = drawn()
    members = [softmax(logits[::-1], axis=1), softmax(logits / 2, axis=1)]
    shares, calibration = fit_blend(members, truth, None, np.bincount(truth) / len(truth))
    probabilities = calibration.apply(np.einsum("m,mij->ij", shares, members))
    assert shares[1] > 0.9
    assert abs(probabilities - softmax(logits, axis=1)).mean() < 0.02


def test_duplicates_count_only_as_far_as_they_agree():
    duplicates, rows, probabilities = np.arange(600) // 2, np.arange(600), np.full((600, 2), 0.5)
    noise = np.random.default_rng(0).integers(2, size=600)
    assert fit_duplicate_weight(duplicates, noise[duplicates], rows, probabilities) > 10
    assert fit_duplicate_weight(duplicates, noise, rows, probabilities) < 0.2
    assert fit_duplicate_weight(rows, noise, rows, probabilities) == 0
