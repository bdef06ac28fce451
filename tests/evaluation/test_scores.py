import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from nearnet.base.errors import NearnetError
from nearnet.evaluation.scores import ClassTotals, log_losses, score


def accuracy_interval(right, **options):
    return score(np.zeros(len(right)), np.eye(2)[1 - right], "ab", **options).accuracy_interval


def two_classes(rows, seed=0):
    random = np.random.default_rng(seed)
    chances = random.beta(1, 3, rows).round(2)
    return (random.random(rows) < chances).astype(int), np.c_[1 - chances, chances]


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


def test_a_weight_counts_as_that_many_rows():
    truth, probabilities = two_classes(200)
    weights = np.arange(200) % 4
    options = {"classes": "ab", "class_weights": np.array([1, 3])}
    weighted = score(truth, probabilities, weights=weights.astype(float), **options)
    repeated = score(truth.repeat(weights), probabilities.repeat(weights, axis=0), **options)
    for name in ("accuracy", "baseline", "balanced_accuracy", "log_loss", "auc"):
        assert getattr(weighted, name) == pytest.approx(getattr(repeated, name))
    assert weighted.cost.value == pytest.approx(repeated.cost.value)
    assert weighted.average_precision == pytest.approx(
        metrics.average_precision_score(truth, probabilities[:, 1], sample_weight=weights)
    )
    assert weighted.rows == 200


def test_class_weights_make_the_cost_the_headline():
    truth, predicted = np.array([0] * 8 + [1] * 2), np.array([1, 1] + [0] * 7 + [1])
    scores = score(truth, np.eye(2)[predicted], "ab", class_weights=np.array([1, 10]))
    assert scores.headline[:2] == ("Cost", pytest.approx(1.2))
    assert (scores.cost.baseline, scores.cost.baseline_class) == (pytest.approx(0.8), "b")
    assert scores.threshold == 1 / 11


def test_the_interval_of_the_auc_holds_the_true_one():
    true_auc = score(*two_classes(100_000), "ab").auc
    intervals = [score(*two_classes(300, seed), "ab").auc_interval for seed in range(1, 201)]
    assert 0.91 <= np.mean([low <= true_auc <= high for low, high in intervals]) <= 0.99


def test_a_perfect_auc_on_few_rows_has_a_wide_interval():
    truth = np.array([0] * 50 + [1] * 3)
    assert score(truth, np.eye(2)[truth], "ab").auc_interval[0] < 0.5


def test_the_totals_of_parts_give_the_figures_of_the_whole():
    truth, probabilities = two_classes(4000)
    columns = truth, probabilities.argmax(axis=1), log_losses(truth, probabilities)
    first, second = (ClassTotals.of(*(one[half::2] for one in columns), 2) for half in (0, 1))
    sampled = score(truth[:1000], probabilities[:1000], "ab", totals=first + second)
    whole = score(truth, probabilities, "ab")
    assert (sampled.rows, sampled.accuracy) == (4000, whole.accuracy)
    assert sampled.log_loss == pytest.approx(whole.log_loss)
    assert sampled.accuracy_interval == pytest.approx(whole.accuracy_interval, abs=1e-3)
