"""The pieces of a fit, each against a plain formula."""

import numpy as np
import pytest
from scipy.special import softmax

from nearnet.tabular.blending import fit_blend, fit_copy_weight, fit_temperature
from nearnet.tabular.examples import Examples
from nearnet.tabular.neighbors import nca as metric
from nearnet.tabular.networks.piecewise_linear import Ramps
from nearnet.tabular.networks.training import as_network, new_model, plan


@pytest.mark.parametrize("count", [1, 4, 13, 16, 32])
def test_ramps_follow_their_formula(count):
    x = np.random.default_rng(0).uniform(-1.2, 1.2, (7, 11)).astype(np.float32)
    steps = np.arange(count)
    risen = np.clip((x[:, -3:, np.newaxis] + 1) / 2 * count - steps, 0, 1)
    expected = np.hstack([x, (risen - 1 + (steps + 0.5) / count).reshape(7, -1)])
    np.testing.assert_allclose(Ramps(3, count).forward(x), expected, atol=1e-5)


def test_a_network_gives_the_logits_of_the_model_that_it_was_copied_from():
    random = np.random.default_rng(0)
    x, codes = random.normal(size=(50, 6)).astype(np.float32), np.arange(50) % 3
    examples = Examples(x, codes, codes, np.arange(50), None, 3, 2)
    model = new_model(examples, plan(50, 6, 2, 3), steps=30, seed=0)
    model.fit(x, codes, epochs=20)
    np.testing.assert_allclose(as_network(model).logits(x), model.logits(x), atol=1e-4)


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
        metric._gradient(points, codes, units, 12).ravel(), expected, atol=1e-6
    )


def drawn(rows=4000):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (rows, 3))
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def test_the_temperature_undoes_a_known_one():
    logits, truth = drawn()
    assert fit_temperature(logits / 2, truth) == pytest.approx(2, rel=0.07)


def test_the_blend_finds_the_member_that_knows_and_calibrates_it():
    logits, truth = drawn()
    members = [softmax(logits[::-1], axis=1), softmax(logits / 2, axis=1)]
    blend, chances = fit_blend(4, members, truth, np.bincount(truth))
    assert blend.neighbour_share > 0.9
    assert abs(chances - softmax(logits, axis=1)).mean() < 0.02


def test_copies_count_only_as_far_as_they_agree():
    copies, rows, chances = np.arange(600) // 2, np.arange(600), np.full((600, 2), 0.5)
    noise = np.random.default_rng(0).integers(2, size=600)
    assert fit_copy_weight(copies, noise[copies], rows, chances) > 10
    assert fit_copy_weight(copies, noise, rows, chances) < 0.2
    assert fit_copy_weight(rows, noise, rows, chances) == 0
