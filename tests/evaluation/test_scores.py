import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from nearnet.base.errors import NearnetError
from nearnet.evaluation.scores import accuracy_interval, calibration, score


@given(seed=st.integers(0, 10**6), n_classes=st.integers(2, 6), n_rows=st.integers(12, 80))
def test_figures_agree_with_scikit_learn(seed, n_classes, n_rows):
    random = np.random.default_rng(seed)
    truth = random.permutation(np.arange(n_rows) % n_classes)
    votes = random.integers(1, 4, (n_rows, n_classes))  # few values, so that the AUC meets ties
    probabilities = votes / votes.sum(axis=1, keepdims=True)
    predicted = probabilities.argmax(axis=1)

    scores = score(truth, probabilities, range(n_classes))

    assert scores.accuracy == metrics.accuracy_score(truth, predicted)
    assert scores.balanced_accuracy == pytest.approx(
        metrics.balanced_accuracy_score(truth, predicted)
    )
    assert scores.log_loss == pytest.approx(metrics.log_loss(truth, probabilities))
    assert scores.auc == pytest.approx(
        metrics.roc_auc_score(np.eye(n_classes)[truth], probabilities)
    )
    assert scores.confusion.tolist() == metrics.confusion_matrix(truth, predicted).tolist()
    np.testing.assert_allclose(
        np.array(
            [[one.precision, one.recall, one.f1, one.rows] for one in scores.per_class], float
        ),
        np.transpose(
            metrics.precision_recall_fscore_support(
                truth, predicted, average=None, zero_division=np.nan
            )
        ),
    )


@pytest.mark.parametrize(("right", "rows"), [(0, 7), (7, 7), (1, 1), (29, 30), (500, 1000)])
def test_interval_is_wilsons(right, rows):
    expected = binomtest(right, rows).proportion_ci(method="wilson")
    assert accuracy_interval(np.arange(rows) < right) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("right", [35, 50])
def test_copies_of_a_row_do_not_narrow_the_interval(right):
    once = np.arange(50) < right
    thrice = accuracy_interval(once.repeat(3), groups=np.arange(50).repeat(3))
    assert thrice == pytest.approx(accuracy_interval(once))


def test_a_label_that_the_model_never_saw_counts_as_wrong():
    scores = score(np.array([0, 2]), np.array([[1.0, 0], [1, 0]]), ["a", "b", "new"])
    assert (scores.accuracy, scores.balanced_accuracy) == (0.5, 0.5)
    assert scores.log_loss == pytest.approx(-np.log(1e-15) / 2)
    assert [one.recall for one in scores.per_class] == [1, None, 0]
    assert [one.label for one in scores.weakest_first()] == ["new", "a", "b"]


def test_a_threshold_changes_the_counts_and_not_the_ranking():
    truth, probabilities = np.array([0, 1]), np.array([[0.9, 0.1], [0.7, 0.3]])
    plain = score(truth, probabilities, "ab")
    lowered = score(truth, probabilities, "ab", predicted=np.array([0, 1]))
    assert (plain.accuracy, lowered.accuracy) == (0.5, 1)
    assert (plain.auc, plain.log_loss) == (lowered.auc, lowered.log_loss)


def test_rows_of_one_class_give_strict_json():
    scores = score(np.zeros(3, np.int8), np.float32([[1, 0]] * 3), np.array([4, 5]))
    figures = json.loads(json.dumps(scores.as_dict(), allow_nan=False))
    assert (figures["auc"], figures["baseline_class"], figures["scored_rows"]) == (None, "4", 3)


def test_mix_ups_come_commonest_first():
    scores = score(np.array([0, 1, 1, 2]), np.eye(3)[[1, 2, 2, 2]], "abc")
    pairs = [(true.label, taken.label, rows) for true, taken, rows in scores.mix_ups(5)]
    assert pairs == [("b", "c", 2), ("a", "b", 1)]


def test_no_rows_is_an_error():
    with pytest.raises(NearnetError, match="no labelled rows"):
        score(np.empty(0, int), np.empty((0, 2)), "ab")


def test_calibration_skips_empty_bins_and_keeps_certainty():
    groups = calibration(np.array([0.02, 0.04, 1.0]), np.array([False, True, True]))
    np.testing.assert_allclose(groups, [[0.03, 1], [0.5, 1], [2, 1]])
