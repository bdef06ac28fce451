import json

import numpy as np
import pytest
from sklearn import metrics

from nearnet.evaluation.regression import RegressionTotals, score_regression


def rows(count, seed=0, offset=0):
    random = np.random.default_rng(seed)
    predicted = random.normal(offset, 2, count)
    return predicted + random.normal(size=count), predicted


def test_figures_agree_with_scikit_learn():
    truth, predicted = rows(50, offset=1e9)
    weights, bounds = np.arange(50.0), np.c_[predicted - 1, predicted + 1]
    scores = score_regression(truth, predicted, weights=weights, bounds=bounds, coverage=0.7)
    peers = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    expected = [peer(truth, predicted, sample_weight=weights) for peer in peers]
    assert [scores.rmse, scores.mae, scores.r2] == pytest.approx(expected)
    assert scores.coverage == pytest.approx(np.average(abs(truth - predicted) <= 1, None, weights))


def test_intervals_hold_the_true_figures():
    trials = [score_regression(*rows(200, seed)) for seed in range(300)]
    for name, true in (("rmse", 1), ("mae", np.sqrt(2 / np.pi)), ("r2", 0.8)):
        intervals = [getattr(scores, f"{name}_interval") for scores in trials]
        assert 0.91 <= np.mean([low <= true <= high for low, high in intervals]) <= 0.99


def test_duplicates_do_not_narrow_the_interval():
    truth, predicted = rows(40)
    thrice = score_regression(truth.repeat(3), predicted.repeat(3), groups=np.arange(120) // 3)
    assert thrice.rmse_interval == pytest.approx(score_regression(truth, predicted).rmse_interval)


def test_the_totals_of_parts_give_the_figures_of_the_whole():
    truth, predicted = np.sort(rows(100, offset=1e6))
    parts = [slice(0), slice(30), slice(30, None)]
    empty, first, second = (RegressionTotals.of(truth[part], predicted[part]) for part in parts)
    sampled = score_regression(truth[::5], predicted[::5], totals=empty + first + second)
    whole = score_regression(truth, predicted)
    assert (sampled.rows, sampled.rmse, sampled.r2) == pytest.approx((100, whole.rmse, whole.r2))


def test_equal_true_values_give_strict_json():
    scores = score_regression(np.full(3, 0.1), np.full(3, 0.1))
    figures = json.loads(json.dumps(scores.as_dict(), allow_nan=False))
    assert (figures["rmse"], figures["r2"], figures["scored_rows"]) == (0, None, 3)
