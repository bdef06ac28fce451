import numpy as np
import pytest

from nearnet.evaluation.decisions import Ranking, calibration, referrals


def test_each_threshold_is_scored_as_if_it_were_applied():
    random = np.random.default_rng(0)
    probabilities = random.random(300).round(1)
    positive = random.random(300) < probabilities
    choices = Ranking.of(probabilities, positive).choices(0.25, miss=3)
    assert [one.threshold for one in choices] == [0.2, 0.25, 0.5, 0.7, 0.9]
    for one in choices:
        flagged = probabilities >= one.threshold
        cost = np.mean(3 * (positive & ~flagged) + (flagged & ~positive))
        expected = flagged.mean(), flagged[positive].mean(), positive[flagged].mean(), cost
        assert (one.flagged, one.recall, one.precision, one.cost) == pytest.approx(expected)


def test_referrals_stop_once_the_rest_are_right():
    confidences, right = np.arange(100) / 100, np.arange(100) >= 8
    found = [
        (one.share, one.confidence, one.accuracy) for one in referrals(confidences, right, None)
    ]
    np.testing.assert_allclose(found, [(0.05, 0.05, 92 / 95), (0.1, 0.1, 1)])


@pytest.mark.parametrize("rows", [3, 300, 3000])
def test_a_calibrated_model_gives_a_rising_curve_of_all_its_rows(rows):
    random = np.random.default_rng(0)
    probabilities = random.beta(1, 2, rows)
    happened = random.random(rows) < probabilities
    stated, observed, sizes = calibration(probabilities, happened)
    assert (sizes.sum(), sizes @ observed) == pytest.approx((rows, happened.sum()))
    assert sizes @ stated == pytest.approx(probabilities.sum())
    assert (np.diff(observed) > -0.05).all()
    assert len(sizes) >= min(8, rows // 100)
