from itertools import product
from math import comb

import numpy as np
import polars as pl

from nearnet import TableClassifier, load, save
from nearnet.tabular.inspection.inspector import Inspector
from nearnet.tabular.inspection.reasons import reasons
from nearnet.tabular.inspection.shapley import background_rows
from nearnet.tabular.inspection.synthetic import SyntheticRows


def exact_values(state, row):
    """Shapley's formula, over every subset of the columns, on the model itself."""
    background = background_rows(SyntheticRows(state.profile, state.encoding))
    width = len(state.schema.columns)
    subsets = np.array(list(product([False, True], repeat=width)))
    rows = np.where(subsets[:, np.newaxis, state.encoding.sources], row, background)
    worth = state.ensemble.answers(rows.reshape(-1, len(row)))[:, 1].reshape(len(subsets), -1)
    sizes, worth = subsets.sum(axis=1), worth.mean(axis=1)
    weights = np.array([1 / (width * comb(width - 1, size)) for size in range(width)])
    return [weights[sizes[~has]] @ (worth[has] - worth[~has]) for has in subsets.T]


def test_values_are_near_the_exact_ones_and_add_up(model, draw):
    X = draw(30, 1)[0]
    found = model.contributions(X)
    assert found.columns == ["base", *X.columns]
    np.testing.assert_allclose(found.sum_horizontal(), model.predict_proba(X)[:, 1], atol=1e-12)
    exact = np.array([exact_values(model.fitted_, row) for row in model.encode(X)])
    ours = found[[column.name for column in Inspector(model.fitted_).columns]].to_numpy()
    assert np.linalg.norm(ours - exact) < 0.12 * np.linalg.norm(exact)


def test_the_top_reason_names_the_cause(model, draw):
    X = draw(400, 2)[0].filter((pl.col("age") > 68) ^ (pl.col("plan") == "basic"))
    X = X.filter(~pl.col("age").is_between(60, 68))
    typed, answers = model.schema_.replay(X), model.predict_proba(X)
    words = reasons(Inspector(model.fitted_), X, typed, answers, 6)
    causes = [f"age {age} (+0." if age > 68 else "plan basic (+0." for age in X["age"]]
    assert all(map(str.startswith, words[:, 0], causes))
    assert set(words[:, 5]) == {""}


def test_a_row_gets_the_same_values_alone_and_after_saving(model, draw, tmp_path):
    X = draw(40, 3)[0]
    save(model, tmp_path / "model")
    alone = load(tmp_path / "model").contributions(X[33])
    np.testing.assert_allclose(alone, model.contributions(X)[33], atol=1e-7)
    assert model.contributions(X[:0]).shape == (0, 6)


def test_among_many_classes_the_predicted_one_is_explained():
    X = pl.DataFrame(np.random.default_rng(0).random((150, 2)), ["base", "noise"])
    model = TableClassifier("knn").fit(X, (3 * X["base"]).cast(int))
    found = model.contributions(X)
    assert found.columns == ["base", "base (2)", "noise"]
    np.testing.assert_allclose(found.sum_horizontal(), model.predict_proba(X).max(axis=1))
    assert found["base (2)"].mean() > 10 * found["noise"].abs().mean()
