from itertools import product

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from nearnet import TableClassifier, TableRegressor
from nearnet.tabular import training_rows


def noisy(rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 6))
    return X, X[:, 0] + 1.5 * random.normal(size=rows)


def held_out(model, X):
    return model.fitted_.held_out_answers(model.schema_.replay(X))


@pytest.mark.parametrize(("kind", "stored"), [("auto", 2**18), ("mlp", 2**18), ("knn", 100)])
@pytest.mark.parametrize("repeats", [1, 2])
def test_a_training_row_scores_as_a_new_one_would(kind, stored, repeats, monkeypatch):
    monkeypatch.setattr(training_rows, "_MOST_CELLS", stored)
    (X, y), (new, new_y) = noisy(500), noisy(3000, seed=1)
    model = TableClassifier(kind).fit(np.tile(X, (repeats, 1)), np.tile(y > 0, repeats))
    answers, is_known = held_out(model, np.vstack([X, new]))
    assert is_known.tolist() == [True] * 500 + [False] * 3000
    assert (answers[500:] == model.predict_proba(new)).all()
    honest = roc_auc_score(new_y > 0, answers[500:, 1])
    assert roc_auc_score(y > 0, answers[:500, 1]) == pytest.approx(honest, abs=0.06)


def test_neighbours_leave_out_a_rows_own_number(monkeypatch):
    monkeypatch.setattr(training_rows, "_MOST_CELLS", 100)
    X, y = noisy(300)
    model = TableRegressor("knn").fit(X, y, sample_weight=1.5 + np.arange(300) % 2)
    assert np.std(model.predict(X) - y) < 0.1
    assert np.std(held_out(model, X)[0][:, 0] - y) > 1.4


def test_rows_that_repeat_by_nature_count_their_labels():
    X = np.array(list(product(range(4), repeat=4)))
    y = np.random.default_rng(0).random(256) < 0.5
    answers, is_known = held_out(TableClassifier("knn").fit(X, y), X)
    assert not is_known.any()
    assert roc_auc_score(y, answers[:, 1]) > 0.95
