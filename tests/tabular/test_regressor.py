import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearnet import TableRegressor, load, save
from nearnet.base.errors import NearnetError, NearnetWarning


def houses(rows, seed=0):
    """Prices are a product, and their noise grows with them. Also return the true means."""
    random = np.random.default_rng(seed)
    area, town = random.uniform(30, 200, rows), random.choice(["Oslo", "Bodø", "Voss"], rows)
    means = area**1.5 * np.where(town == "Oslo", 400, 100)
    prices = means * random.lognormal(-(0.5**2) / 2, 0.5, rows)
    return (
        pd.DataFrame({"area": area, "town": town, "floor": random.integers(9, size=rows)}),
        prices,
        means,
    )


@pytest.fixture(scope="module")
def model():
    return TableRegressor().fit(*houses(1200)[:2])


@parametrize_with_checks([TableRegressor()])
@pytest.mark.filterwarnings("ignore::nearnet.base.errors.NearnetWarning")
def test_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


def test_a_skewed_target_is_learned_without_understating_its_total(model):
    frame, _, means = houses(3000, seed=1)
    predicted = model.predict(frame)
    assert model.fitted_.task.link == "log"
    assert np.median(abs(predicted / means - 1)) < 0.08
    # The exponential of a mean logarithm would give 0.88.
    _, seen, seen_means = houses(1200)
    luck = seen.sum() / seen_means.sum()
    assert predicted.sum() / means.sum() == pytest.approx(luck, abs=0.03)


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_their_share_of_cheap_and_dear_rows(model, coverage):
    frame, prices, means = houses(3000, seed=1)
    low, high = model.predict_interval(frame, coverage).T
    covered, is_dear = (low <= prices) & (prices <= high), means > np.median(means)
    assert covered[is_dear].mean() == pytest.approx(coverage, abs=0.05)
    assert covered[~is_dear].mean() == pytest.approx(coverage, abs=0.05)
    assert low.min() >= 0


def test_intervals_follow_a_column_that_sets_only_the_noise():
    random = np.random.default_rng(0)
    X = random.uniform(size=(3000, 2))
    y = X[:, 0] + random.normal(size=3000) * np.where(X[:, 1] > 0.5, 0.5, 0.1)
    model = TableRegressor("knn").fit(X[:1500], y[:1500])
    widths, is_noisy = np.ptp(model.predict_interval(X[1500:]), axis=1), X[1500:, 1] > 0.5
    assert widths[is_noisy].mean() > 3 * widths[~is_noisy].mean()


@pytest.mark.parametrize("kind", ["auto", "knn", "mlp"])
def test_a_linear_trend_carries_on_beyond_the_training_range(kind):
    random = np.random.default_rng(0)
    X = random.uniform(0, 10, (300, 2))
    model = TableRegressor(kind).fit(X, 50 + 3 * X[:, 0] + random.normal(size=300))
    far = np.array([[20, 5], [-10, 5], [5, 20], [5, 5]])
    np.testing.assert_allclose(model.predict(far), [110, 20, 65, 65], atol=5)
    widths = np.ptp(model.predict_interval(far), axis=1)
    assert widths[0] > 3 * widths[3]
    with pytest.warns(NearnetWarning, match="another unit"):
        assert model.predict([[300, 5]]) < 250


def test_bounded_and_mostly_zero_targets_stay_within_their_bounds():
    random = np.random.default_rng(0)
    X, far = random.normal(size=(300, 2)), 3 * random.normal(size=(200, 2))
    shares = TableRegressor().fit(X, 1 / (1 + np.exp(-3 * X[:, 0])))
    assert 0 <= shares.predict_interval(far).min() <= shares.predict_interval(far).max() <= 1
    claims = (random.random(300) < 0.1 + 0.2 * (X[:, 0] > 0)) * random.exponential(900, 300)
    model = TableRegressor().fit(X, claims)
    assert model.predict(far).min() >= 0
    assert not model.predict_interval(X)[:, 0].any()
    assert model.predict(X).mean() == pytest.approx(claims.mean(), rel=0.15)


def test_one_mistyped_target_does_not_spoil_the_other_answers(notices):
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = 10 + X[:, 0]
    model = TableRegressor("knn").fit(X[:150], np.where(np.arange(150) == 5, 1e6, y[:150]))
    assert np.median(abs(model.predict(X[150:]) - y[150:])) < 0.3
    assert "far beyond all other values in 1 row" in notices()


def test_a_saved_model_answers_alike_and_a_row_alike_alone(model, tmp_path):
    frame = houses(500, seed=1)[0]
    save(model, tmp_path / "m.nearnet")
    reopened = load(tmp_path / "m.nearnet")
    assert type(reopened) is TableRegressor
    assert (reopened.predict_interval(frame[-1:]) == model.predict_interval(frame)[-1:]).all()


def test_explain_shows_comparable_rows_with_their_values(model):
    frame, prices, _ = houses(1200)
    rows, values, _ = model.explain(frame[:5], 3)
    assert rows[:, 0].tolist() == [0, 1, 2, 3, 4]
    assert (values == prices[rows]).all()


def test_a_coverage_is_a_share(model):
    with pytest.raises(NearnetError, match="between 0 and 1"):
        model.predict_interval(houses(3)[0], 90)
