import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize

from nearnet.tabular.deadline import Deadline
from nearnet.tabular.inspection.inspector import Inspector
from nearnet.tabular.inspection.reasons import reasons
from nearnet.tabular.text import svm
from nearnet.tabular.text.network import NetworkFit
from nearnet.tabular.text.problem import Problem
from nearnet.tabular.text.vocabulary import SparseMatrix
from nearnet.tabular.text.words import words_by_class


def problem_of(dense, targets, classes, weights=None):
    rows = sparse.csr_array(dense.astype(np.float32))
    matrix = SparseMatrix(
        rows.indptr.astype(np.int64), rows.indices.astype("u4"), rows.data, None, rows.shape[1]
    )
    weights = np.ones(len(dense), "f4") if weights is None else weights.astype("f4")
    parts, folds = [range(1), range(1, rows.shape[1])], np.arange(len(dense)) % 5
    codebook = np.array([[-1], [1]], "f4")[: 2 * (classes - 1)]
    return Problem(matrix, parts, codebook, targets, folds, weights)


def finished(fit):
    for job in fit.jobs:
        job(Deadline())
    return fit.results()


@pytest.mark.parametrize("classes", [1, 2])
def test_each_folds_linear_model_minimises_its_loss(classes, monkeypatch):
    monkeypatch.setattr(svm, "_EPOCHS", 60)
    random = np.random.default_rng(0)
    X, weights = (
        random.normal(size=(60, 12)) * (random.random((60, 12)) < 0.3) / 2,
        random.random(60),
    )
    values = X @ random.normal(size=12) + random.normal(0, 0.3, 60)
    y = values if classes == 1 else np.sign(values)
    problem = problem_of(X, values if classes == 1 else (values > 0).astype(int), classes, weights)
    terms = finished(svm.LinearFit(problem, 0))[1]
    known = problem.folds != 3

    def loss(w):
        gaps = y - X @ w if classes == 1 else np.maximum(1 - y * (X @ w), 0)
        return w @ w / 2 + svm._SETTINGS[0].cost * (weights * gaps**2)[known].sum()

    expected = X[~known] @ minimize(loss, np.zeros(12)).x
    np.testing.assert_allclose(terms[0].sum(axis=0)[~known, 0], expected, atol=2e-3)


def test_the_network_learns_what_no_linear_model_can():
    first, second = np.random.default_rng(0).integers(2, size=(2, 3000))
    X = (
        np.hstack(
            [np.ones((3000, 1)), np.eye(2)[first].repeat(8, 1), np.eye(2)[second].repeat(8, 1)]
        )
        / 4
    )
    problem = problem_of(X, first ^ second, 2)
    network, held_out = finished(NetworkFit(problem, problem.parts[1], 32, 0))
    assert ((held_out[:, 0] > 0) == first ^ second).all()
    assert held_out.shape == network.outputs(problem.matrix, problem.parts[1]).shape


def test_the_words_that_speak_for_a_class_or_counted_in_a_row(of_texts, tickets):
    state = of_texts.fitted_
    billing, login, _ = words_by_class(state.encoding, 0, tickets(200)[0], n=5)
    assert set(billing) == {"invoice", "refund", "charged", "payment", "receipt"}
    assert "password" in login
    typed = state.schema.replay(["Please help, the Courier is not there today", ""])
    given = reasons(Inspector(state), None, typed, state.answers(typed), 1)
    assert given[0, 0].startswith('text "courier" (+')
    assert given[1, 0].startswith("text empty")
