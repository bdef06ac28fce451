"""The pieces of a fit, each against a plain formula."""

import numpy as np
import pytest
from scipy.special import softmax

from nearnet.tabular.dataset import Dataset
from nearnet.tabular.neighbors import nca as metric
from nearnet.tabular.networks.inference import Bag
from nearnet.tabular.networks.network import smooth_clip
from nearnet.tabular.networks.piecewise_linear import PiecewiseLinear
from nearnet.tabular.networks.plans import plan_networks
from nearnet.tabular.networks.training import as_network, new_model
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


@pytest.mark.parametrize(("rows", "width", "classes"), [(1, 3, 2), (37, 6, 3), (130, 45, 40)])
def test_a_bag_gives_the_mean_outputs_of_the_models_that_it_was_copied_from(rows, width, classes):
    x = 2 * np.random.default_rng(0).normal(size=(130, width)).astype(np.float32)
    codes, task = np.arange(130) % classes, Classification(np.arange(classes))
    dataset = Dataset(task, 2, x, codes, codes, np.arange(130))
    models = [new_model(dataset, kind, 30, 0) for kind in plan_networks(130, width, 2, task)]
    for model in models:
        model.fit(smooth_clip(x), codes, epochs=10)
    bag = Bag([as_network(model) for model in models])
    expected = np.mean([model.logits(smooth_clip(x)) for model in models], axis=0)
    np.testing.assert_allclose(bag.outputs(x[:rows]), expected[:rows], atol=1e-4)
    assert (bag.outputs(x[-rows:]) == bag.outputs(x)[-rows:]).all()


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
