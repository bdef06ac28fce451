import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from nearnet import KNeighborsClassifier, KNeighborsClassifierCV, KNeighborsRegressor
from nearnet.onnx import neighbors as onnx_neighbors

METRICS = [
    {"metric": "euclidean"},
    {"metric": "cosine"},
    {"metric": "manhattan"},
    {"metric": "chebyshev"},
    {"metric": "hamming"},
    {"p": 3},
    {"p": 1.5, "metric_params": {"w": [0, 1, 9, 0.01, 2]}},
    {"p": np.inf, "metric_params": {"w": [0, 1, 9, 0.01, 2]}},
]
SHAPES = {
    "ties": lambda random, size: random.integers(0, 3, size).astype(np.float32),
    "decimals": lambda random, size: random.integers(0, 4, size) / 10,
    "offset": lambda random, size: (random.random(size) + 100).astype(np.float32),
    "timestamps": lambda random, size: random.random(size) + 1.7e9,
    "outliers": lambda random, size: random.standard_cauchy(size) ** 3,
    "tiny": lambda random, size: random.normal(size=size) * 1e-60,
}


@pytest.fixture(autouse=True, params=[0, 10**6], ids=["filtered", "all measured"], scope="module")
def _either_search(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnx_neighbors, "_FEW_CELLS", request.param)
        yield


def assert_agrees(session, model, queries):
    labels, probabilities = session.run(None, {"X": queries})
    np.testing.assert_allclose(probabilities, model.predict_proba(queries), atol=1e-9)
    assert labels.tolist() == model.predict(queries).tolist()


@pytest.mark.parametrize("metric", METRICS, ids=str)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_metric_votes_as_the_library_does(exported, metric, shape):
    random = np.random.default_rng(0)
    rows = SHAPES[shape](random, (150, 5))
    rows[-1] = 0
    for k, weights in ((4, "uniform"), (7, "distance")):
        model = KNeighborsClassifier(k, weights=weights, **metric)
        model.fit(rows[30:], random.choice(["a", "b", "c"], 120))
        assert_agrees(exported(model), model, rows[[*range(50), -1]])


@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from(sorted(SHAPES)),
    rows=st.integers(1, 60),
    width=st.integers(1, 40),
    weights=st.sampled_from(["uniform", "distance", 4]),
    p=st.sampled_from([1, 2]),
    class_weight=st.sampled_from([None, "balanced"]),
)
def test_any_size_and_k(exported, seed, shape, rows, width, weights, p, class_weight):
    random = np.random.default_rng(seed)
    X = SHAPES[shape](random, (rows + 9, width))
    k = int(random.integers(1, rows + 1))
    model = KNeighborsClassifier(k, weights=weights, p=p, class_weight=class_weight)
    model.fit(X[:rows], random.integers(0, 4, rows))
    assert_agrees(exported(model), model, X)


def test_rows_tied_for_last_place_share_its_vote(exported):
    model = KNeighborsClassifier(2).fit([[0.0]] + [[2.0]] * 9, ["b"] + ["a"] * 9)
    labels, probabilities = exported(model).run(None, {"X": np.array([[0.5]])})
    assert (labels.tolist(), probabilities.tolist()) == (["a"], [[0.5, 0.5]])


@pytest.mark.parametrize("count", [0, 1, 256, 257, 700])
def test_any_number_of_queries(exported, count):
    X = np.random.default_rng(0).normal(size=(700, 3))
    model = KNeighborsClassifierCV().fit(X[:90], X[:90, 0] > 0)
    labels, probabilities = exported(model).run(None, {"X": X[:count]})
    np.testing.assert_array_equal(labels, model.predict(X)[:count], strict=True)
    np.testing.assert_allclose(probabilities, model.predict_proba(X)[:count])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("size", [1e-160, 1e-200, 1e-310, 1e200])
def test_rows_whose_squares_leave_float64(exported, metric, size):
    rows = np.random.default_rng(0).normal(size=(50, 3))
    model = KNeighborsClassifier(3, metric=metric).fit(rows[:40] * size, np.arange(40) % 3)
    assert_agrees(session := exported(model), model, rows * size)
    if metric != "euclidean":
        usual = KNeighborsClassifier(3, metric=metric).fit(rows[:40], np.arange(40) % 3)
        found = session.run(["probabilities"], {"X": rows * size})[0]
        np.testing.assert_allclose(found, usual.predict_proba(rows))


def test_queries_far_beyond_float32(exported):
    random = np.random.default_rng(0)
    model = KNeighborsClassifier(3).fit(random.normal(size=(40, 2)), np.arange(40) % 3)
    assert_agrees(exported(model), model, np.array([[1e6, 0], [1e20, -1e20], [1e100, 1]]))


def test_sparse_rows_take_dense_queries(exported):
    rows = sparse.random_array((60, 12), density=0.2, rng=0)
    model = KNeighborsClassifier(3, metric="cosine").fit(rows, np.arange(60) % 2)
    assert_agrees(exported(model), model, rows.toarray())


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(("k", "row_weights"), [(4, None), (4, [0, 0.3, 1, 2.5]), (50, [1, 9])])
def test_numbers_and_row_weights(exported, weights, k, row_weights):
    random = np.random.default_rng(0)
    rows, queries = SHAPES["ties"](random, (2, 40, 3))
    row_weights = row_weights and random.choice(row_weights, 40)
    for y in (random.normal(size=40), random.normal(size=(40, 2))):
        model = KNeighborsRegressor(k, weights=weights).fit(rows, y, row_weights).remove(7)
        (predicted,) = exported(model).run(None, {"X": queries})
        np.testing.assert_allclose(predicted, model.predict(queries), strict=True)
    model = KNeighborsClassifier(k, weights=weights).fit(rows, np.arange(40) % 3, row_weights)
    assert_agrees(exported(model), model, queries)
