import pickle
from copy import deepcopy
from itertools import count

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearnet import TableClassifier, load, save
from nearnet.base.errors import NearnetError
from nearnet.tabular import deadline


def customers(rows, seed=0):
    random = np.random.default_rng(seed)
    spend, plan = random.lognormal(3, 1, rows), random.choice(["basic", "plus", "pro"], rows)
    labels = np.where((spend > 20) ^ (plan == "pro"), "stay", "leave")
    age = np.where(random.random(rows) < 0.1, np.nan, random.normal(40, 9, rows))
    member = random.choice(["yes", "no"], rows)
    return pd.DataFrame({"spend": spend, "plan": plan, "age": age, "member": member}), labels


@pytest.fixture(scope="module")
def model():
    return TableClassifier().fit(*customers(400))


@parametrize_with_checks([TableClassifier()])
@pytest.mark.filterwarnings("ignore::nearnet.base.errors.NearnetWarning")
def test_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ["auto", "knn", "mlp"])
def test_each_model_learns_a_raw_table(kind):
    model = TableClassifier(kind).fit(*customers(400))
    assert model.score(*customers(500, seed=1)) > 0.93
    ensemble = model.fitted_.ensemble
    assert bool(ensemble.networks) == (kind != "knn")
    assert (ensemble.neighbours is None) == (kind == "mlp")


def test_it_answers_as_shap_s_kernel_explainer_asks(model):
    """shap copies the method, clears its model's column names, and passes arrays of objects."""
    frame, predict = customers(5)[0], deepcopy(model.predict_proba)
    predict.__self__.feature_names_in_ = None
    assert np.array_equal(predict(frame.to_numpy()), model.predict_proba(frame))


def test_the_model_depends_on_neither_the_frame_library_nor_the_threads(model):
    frame, labels = customers(400)
    other = TableClassifier(n_jobs=1).fit(pl.from_pandas(frame), list(labels))
    new = customers(50, seed=1)[0]
    assert (other.predict_proba(new) == model.predict_proba(new)).all()


def test_a_row_gets_the_same_answer_alone_and_after_pickling(model):
    new = customers(1000, seed=1)[0]
    together = model.predict_proba(new)
    assert (pickle.loads(pickle.dumps(model)).predict_proba(new[-1:]) == together[-1:]).all()


def test_explain_names_rows_by_position_even_where_some_have_no_label():
    frame, labels = customers(100)
    labels = [None, *labels[1:]]
    rows, found, distances = TableClassifier("knn").fit(frame, labels).explain(frame[1:], 3)
    assert rows[:, 0].tolist() == list(range(1, 100))
    assert found.tolist() == np.array(labels)[rows].tolist()
    assert not distances[:, 0].any()
    assert (np.diff(distances) >= 0).all()


def test_a_row_is_its_own_nearest_under_a_column_of_many_levels():
    frame, labels = customers(600)
    frame["shop"] = [f"s{row % 150}" for row in range(600)]
    assert not TableClassifier("knn").fit(frame, labels).explain(frame, 1).distances.any()


def test_a_network_cannot_explain():
    frame, labels = customers(30)
    with pytest.raises(NearnetError, match="keeps its training rows"):
        TableClassifier("mlp").fit(frame, labels).explain(frame)


@pytest.mark.parametrize("kind", ["auto", "knn", "mlp"])
@pytest.mark.parametrize("labels", ["ab", "aab", "aaaaaaaaaabbbbbbbbbc"])
def test_a_handful_of_rows_and_a_class_of_one_are_enough(kind, labels):
    X = np.array([[ord(label) + row / 100] for row, label in enumerate(labels)])
    model = TableClassifier(kind).fit(X, list(labels))
    assert model.classes_.tolist() == sorted(set(labels))
    assert model.predict(X).tolist() == list(labels)


def test_a_table_of_four_patterns_gives_their_class_shares():
    random = np.random.default_rng(0)
    X = random.integers(2, size=(4000, 2))
    y = random.random(4000) < np.where(X[:, 0] == X[:, 1], 0.8, 0.3)
    chances = TableClassifier("knn").fit(X, y).predict_proba(np.array([[0, 0], [0, 1]]))
    np.testing.assert_allclose(chances[:, 1], [0.8, 0.3], atol=0.04)


def test_balanced_weights_and_a_threshold_find_a_rare_class():
    random = np.random.default_rng(0)
    y = random.random(6000) < 0.02
    X = random.normal(size=(6000, 2)) + 1.5 * y[:, np.newaxis]
    for options in ({"class_weight": "balanced"}, {"threshold": 0.02}):
        predicted = TableClassifier(**options).fit(X[:1500], y[:1500]).predict(X[1500:])
        assert predicted[y[1500:]].mean() > 0.7
        assert predicted[~y[1500:]].mean() < 0.3


def rare(rows, seed=0):
    random = np.random.default_rng(seed)
    y = random.random(rows) < 0.1
    return random.normal(size=(rows, 2)) + y[:, np.newaxis], y


def test_class_weights_move_the_decision_and_not_the_probabilities():
    X, y = rare(300)
    plain, weighted = (TableClassifier("knn", class_weight=w).fit(X, y) for w in (None, {True: 9}))
    new = rare(500, seed=1)[0]
    probabilities = plain.predict_proba(new)
    assert (weighted.predict_proba(new) == probabilities).all()
    assert (weighted.predict(new) == (probabilities[:, 1] > 0.1)).all()


def test_a_parameter_set_after_the_fit_changes_no_answer(tmp_path):
    X, y = rare(100)
    model = TableClassifier("knn").fit(X, y)
    before = model.predict(X + 0.5)
    save(model.set_params(class_weight={True: 99}, threshold=0.01), tmp_path / "m.nearnet")
    for one in model, pickle.loads(pickle.dumps(model)), load(tmp_path / "m.nearnet"):
        assert (one.predict(X + 0.5) == before).all()


@pytest.mark.parametrize("kind", ["knn", "mlp"])
def test_row_weights_give_the_probabilities_of_the_weighted_population(kind):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(600, 2)), np.arange(600) % 2 == random.integers(2, size=600)
    model = TableClassifier(kind).fit(X, y, sample_weight=np.where(y, 0.4, 0.1))
    assert model.predict_proba(X + 0.1)[:, 1].mean() == pytest.approx(0.8, abs=0.04)


def test_a_table_of_counts_gives_their_shares():
    table = {"dose": ["low", "low", "high", "high"]}
    model = TableClassifier().fit(table, ["ill", "well"] * 2, sample_weight=[90, 210, 20, 180])
    np.testing.assert_allclose(model.predict_proba(table)[::2, 0], [0.3, 0.1], atol=0.02)


def test_weights_in_the_place_of_groups_are_refused():
    with pytest.raises(NearnetError, match="sample_weight="):
        TableClassifier().fit(*rare(30), np.linspace(0.5, 2, 30))


def test_cosine_is_chosen_for_embeddings_whose_length_means_nothing():
    random = np.random.default_rng(0)
    y = np.arange(300) % 10
    X = random.normal(size=(10, 200))[y] + 3 * random.normal(size=(300, 200))
    model = TableClassifier("knn").fit(X * random.lognormal(0, 1.5, (300, 1)), y)
    assert "Cosine distance on unscaled columns" in model.describe()


def test_the_neighbours_learn_to_ignore_noise():
    X = np.random.default_rng(0).normal(size=(1500, 20))
    y = X[:, 0] * X[:, 1] > 0
    assert TableClassifier("knn").fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.9


def test_tuning_is_not_fooled_by_rows_of_one_group():
    random = np.random.default_rng(0)
    groups = random.permutation(400) // 8
    X = random.normal(size=(50, 4))[groups] + random.normal(0, 0.01, (400, 4))
    y = random.integers(2, size=50)[groups]
    assert TableClassifier("knn").fit(X, y).fitted_.tuning.k_score[0] == 1
    assert TableClassifier("knn").fit(X, y, groups).fitted_.tuning.k_score[0] < 0.7


def test_a_time_limit_shortens_the_training(model, monkeypatch):
    monkeypatch.setattr(deadline, "_now", count().__next__)
    hurried = TableClassifier(time_limit=150, n_jobs=1).fit(*customers(400))
    assert hurried.fitted_.tuning.epochs[-1] < model.fitted_.tuning.epochs[-1] / 2
    assert hurried.score(*customers(500, seed=1)) > 0.8


def test_a_given_k_is_used():
    assert TableClassifier("knn", k=7).fit(*customers(60)).fitted_.ensemble.neighbours.k == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 31}, "k is 31, but there are only 30 rows"),
        ({"positive": "go"}, 'positive names "go", but the classes are "leave", "stay"'),
        ({"class_weight": {"go": 2}}, 'class_weight names "go"'),
        ({"class_weight": {"stay": -1}}, "not negative"),
        ({"model": "tree"}, "'model' parameter"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        TableClassifier(**options).fit(*customers(30))
