import _thread
import multiprocessing
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import neighbors
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearnet import KNeighborsClassifier, KNeighborsClassifierCV, load, save
from tests.neighbors import oracle

ALGORITHMS = ["auto", "brute", "kd_tree", "ball_tree"]
METRICS = ["euclidean", "cosine", "manhattan", "chebyshev", "hamming", "canberra"]


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def cloud(random):
    return (
        random.normal(size=(3000, 5)),
        random.integers(3, size=3000),
        random.normal(size=(1029, 5)),
    )


@parametrize_with_checks([KNeighborsClassifier(), KNeighborsClassifierCV()])
def test_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_tied_rows_share_one_vote_and_the_first_class_wins(order):
    model = KNeighborsClassifier(1).fit(np.eye(2)[order], np.array(["a", "b"])[order])
    assert model.predict_proba([[0, 0]]).tolist() == [[0.5, 0.5]]
    assert model.predict([[0, 0]]) == "a"


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 100), (np.float64, 1.7e9)])
def test_an_offset_does_not_change_the_neighbours(random, dtype, offset):
    X = (random.random((10_200, 50)) + offset).astype(dtype)
    found = KNeighborsClassifier().fit(X[200:], np.arange(10_000) % 2).kneighbors(X[:200])
    expected = oracle.nearest(oracle.distances(X[:20], X[200:]), 5)
    np.testing.assert_array_equal(np.array(found)[:, :20], expected)


@pytest.mark.parametrize(
    ("row", "query", "metric", "distance"),
    [
        ([1e8 + 1, 1e8], [1e8, 1e8 + 1], "euclidean", np.sqrt(2)),
        ([0.1, 0.007, 0.3], [0.1, 0.007, 0.3], "euclidean", 0),
        ([0.1, 0.7, 1.3], 3 * np.array([0.1, 0.7, 1.3]), "cosine", 0),
        ([1e200, 2e200], [1e-200, 2e-200], "cosine", 0),
        ([0, 0], [1, 2], "cosine", 1),
        ([1, 2], [0, 0], "cosine", 1),
        ([0, 0], [0, 0], "cosine", 1),
    ],
)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_distances_are_exact(row, query, metric, distance, container):
    model = KNeighborsClassifier(1, metric=metric).fit(container([row]), [0])
    assert model.kneighbors(container([query]))[0] == distance


def test_exact_matches_take_the_whole_vote():
    model = KNeighborsClassifier(3, weights="distance").fit([[1], [1], [1.001]], [0, 1, 1])
    assert model.predict_proba([[1]]).tolist() == [[0.5, 0.5]]


def test_nine_tied_rows_share_exactly_one_vote():
    model = KNeighborsClassifier(2).fit([[0.1]] + [[0.3]] * 9, ["a"] + ["b"] * 9)
    assert model.predict_proba([[0]]).tolist() == [[0.5, 0.5]]


def test_votes_that_differ_only_by_rounding_are_level():
    model = KNeighborsClassifier(3, weights=lambda distances: np.array([[0.3, 0.1, 0.2]]))
    model.fit([[1], [2], [3]], [0, 1, 1])
    assert model.predict_proba([[0]]).tolist() == [[0.5, 0.5]]
    assert model.predict([[0]]) == 0


def test_a_query_gets_the_same_answer_alone_and_among_others(cloud):
    X, y, queries = cloud
    model = KNeighborsClassifier(weights="distance").fit(X, y)
    np.testing.assert_array_equal(
        model.predict_proba(queries[:5]), model.predict_proba(queries)[:5]
    )


def test_fewer_neighbours_are_a_prefix_of_more(random):
    X = random.permutation(np.vstack([np.ones((20, 2)), random.random((500, 2))]))
    model = KNeighborsClassifier().fit(X, np.zeros(520))
    few, many = (model.kneighbors(X, k, return_distance=False) for k in (3, 10))
    np.testing.assert_array_equal(few, many[:, :3])


def test_leave_one_out_drops_the_row_but_not_its_copy():
    model = KNeighborsClassifier(1).fit([[0], [0], [5]], ["a", "b", "c"])
    assert model.kneighbors(return_distance=False).ravel().tolist() == [1, 0, 0]
    assert model.predict(None).tolist() == ["b", "a", "a"]
    assert model.score(None, ["a", "b", "c"]) == 0


def test_every_one_of_many_tied_rows_shares_the_vote(random):
    X, y = random.integers(2, size=(200_000, 2)), random.integers(2, size=200_000)
    cells = X @ [1, 2]
    shares = np.bincount(cells, y) / np.bincount(cells)
    np.testing.assert_allclose(
        KNeighborsClassifier().fit(X, y).predict_proba(X)[:, 1], shares[cells]
    )


def test_the_model_keeps_its_own_rows(cloud):
    X, y, queries = cloud
    expected = KNeighborsClassifier().fit(X.copy(), y.copy()).predict(queries)
    model = KNeighborsClassifier().fit(X, y)
    X[:], y[:] = 0, 0
    np.testing.assert_array_equal(model.predict(queries), expected)


def test_k_may_be_the_row_count_but_no_more():
    X, y = np.eye(5), [0, 0, 0, 1, 1]
    assert KNeighborsClassifier(5).fit(X, y).predict(X).tolist() == [0] * 5
    with pytest.raises(ValueError, match="n_neighbors = 6, n_samples_fit = 5"):
        KNeighborsClassifier(6).fit(X, y).predict(X)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("metric", METRICS)
def test_text_labels_and_hints_change_nothing(random, metric, algorithm):
    X, y, names = (
        random.integers(3, size=(60, 3)),
        random.integers(3, size=60),
        np.array(list("abc")),
    )
    text = KNeighborsClassifier(metric=metric, algorithm=algorithm, leaf_size=2).fit(X, names[y])
    plain = KNeighborsClassifier(metric=metric).fit(X, y)
    np.testing.assert_array_equal(text.predict(X), names[plain.predict(X)])


def test_mapped_queries_are_converted_a_block_at_a_time(random, tmp_path):
    queries = np.memmap(tmp_path / "queries", np.uint8, "w+", shape=(100_000, 256))
    X = queries[:64] = random.integers(256, size=(64, 256), dtype=np.uint8)
    model = KNeighborsClassifier(1, n_jobs=1).fit(X, np.arange(64))
    model.predict(queries[:20_000])
    tracemalloc.start()
    predicted = model.predict(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert predicted[:64].tolist() == list(range(64))
    assert peak < queries.nbytes


@pytest.mark.parametrize(
    "parameters",
    [
        {"weights": "distance"},
        {"weights": lambda distances: np.exp(-distances)},
        {"p": 3, "metric_params": {"w": np.arange(5.0)}},
        {"metric": "correlation"},
        {"metric": "seuclidean", "metric_params": {"V": np.arange(1.0, 6)}},
        {"metric": "mahalanobis", "metric_params": {"VI": np.eye(5) + 0.3}},
        {"metric": DistanceMetric.get_metric("braycurtis")},
        {"metric": lambda a, b, cap: min(abs(a - b).sum(), cap), "metric_params": {"cap": 99}},
    ],
)
def test_agrees_with_scikit_learn_where_nothing_ties(cloud, parameters):
    X, y, queries = cloud[0][:80], np.column_stack([cloud[1][:80], cloud[1][80:160]]), cloud[2][:9]
    ours = KNeighborsClassifier(**parameters).fit(X, y)
    theirs = neighbors.KNeighborsClassifier(**parameters).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
    np.testing.assert_array_equal(ours.predict(queries), theirs.predict(queries))
    graphs = [model.kneighbors_graph(queries, mode="distance") for model in (ours, theirs)]
    np.testing.assert_allclose(graphs[0].toarray(), graphs[1].toarray())
    assert type(graphs[0]) is type(graphs[1])


def test_precomputed_distances_may_be_dense_or_a_graph(cloud):
    X, y, queries = cloud[0][:80], cloud[1][:80], cloud[2][:9]
    direct = KNeighborsClassifier().fit(X, y)
    model = KNeighborsClassifier(metric="precomputed").fit(pairwise_distances(X), y)
    np.testing.assert_array_equal(model.predict(None), direct.predict(None))
    for given in (pairwise_distances(queries, X), direct.kneighbors_graph(queries, 7, "distance")):
        np.testing.assert_array_equal(model.predict_proba(given), direct.predict_proba(queries))
    with pytest.raises(ValueError, match="5 neighbors per samples are required"):
        model.predict(direct.kneighbors_graph(queries, 4, "distance"))


def test_class_weights_multiply_the_vote():
    X, y = [[0], [1], [2], [3]], ["a", "a", "a", "b"]
    for class_weight, shares in (("balanced", [0.5, 0.5]), ({"a": 1, "b": 9}, [0.25, 0.75])):
        model = KNeighborsClassifier(4, class_weight=class_weight).fit(X, y)
        np.testing.assert_allclose(model.predict_proba([[0]]), [shares])
    assert KNeighborsClassifier(1, class_weight={"a": 0}).fit(X, y).predict([[0]]) == "a"


def test_data_frames_are_held_to_their_column_names():
    frame = pd.DataFrame({"x": [0, 1], "y": [0.5, 2]})
    model = KNeighborsClassifier(1).fit(frame, pd.Series(["a", "b"]))
    assert model.predict(frame).tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["y", "x"]])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
def test_threads_pickles_and_forks_give_the_same_answers(cloud):
    X, y, queries = cloud
    model = KNeighborsClassifier(n_jobs=2).fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(model.predict, [queries] * 8))
    answers.append(pickle.loads(pickle.dumps(model)).predict(queries))
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            answers.append(pool.apply_async(model.predict, (queries,)).get(60))
    assert (np.array(answers) == KNeighborsClassifier(n_jobs=1).fit(X, y).predict(queries)).all()


def test_an_interrupt_stops_the_search_and_leaves_the_model_whole(cloud):
    X, y, queries = cloud
    weighed = []

    def interrupt(distances):
        weighed.append(len(distances))
        if len(weighed) == 1:
            _thread.interrupt_main()
        return np.ones_like(distances)

    model = KNeighborsClassifier(weights=interrupt, n_jobs=2).fit(X, y)
    with pytest.raises(KeyboardInterrupt):
        model.predict(np.tile(queries, (1000, 1)))
    assert sum(weighed) < 500 * len(queries)
    np.testing.assert_array_equal(
        model.predict(queries), KNeighborsClassifier().fit(X, y).predict(queries)
    )


@pytest.mark.parametrize("spoiled", [np.nan, np.inf])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array, pd.DataFrame])
def test_a_value_that_is_not_finite_is_refused_wherever_it_is(container, spoiled):
    X = np.ones((300_000, 2))
    X[-1, -1] = spoiled
    with pytest.raises(ValueError, match=r"Input X contains (NaN|infinity)"):
        KNeighborsClassifier().fit(container(X), np.arange(len(X)) % 2)


def test_a_metric_that_needs_dense_rows_is_refused_at_fit():
    with pytest.raises(ValueError, match="Metric 'canberra' not valid for sparse input"):
        KNeighborsClassifier(metric="canberra").fit(sparse.eye(5), np.arange(5) % 2)


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsClassifierCV])
@pytest.mark.parametrize(("value", "labels"), [(np.nan, 9), (0.0, 8)])
def test_a_failed_fit_leaves_the_model_as_it_was(cloud, kind, value, labels):
    X, y, queries = (part[:50] for part in cloud)
    model = kind().fit(X, y)
    expected = model.predict_proba(queries)
    with pytest.raises(ValueError, match=r"NaN|inconsistent"):
        model.fit(np.full((9, 2), value), np.arange(labels) % 2)
    np.testing.assert_array_equal(model.predict_proba(queries), expected)
    with pytest.raises(ValueError, match="expecting 5 features"):
        model.predict(queries[:, :2])


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_what_the_kernels_trust_cannot_be_edited(container):
    model = KNeighborsClassifier(1).fit(container(np.eye(3)), [0, 1, 1])
    for name in ("rows_", "codes_"):
        with pytest.raises(AttributeError, match=name):
            setattr(model, name, np.ones(1))
    for array in (model.codes_, model.rows_ if container is np.array else model.rows_.indices):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 10**6
    model.n_features_in_ = 1
    with pytest.raises(ValueError, match="rows have 3"):
        model.predict(np.ones((1, 1)))


@pytest.mark.parametrize("change", [{"class_weight": {0: 9}}, {"metric": "cosine"}, {"weights": 3}])
def test_a_saved_model_answers_as_the_live_one_after_set_params(cloud, change, tmp_path):
    X, y, queries = (part[:50] for part in cloud)
    model = KNeighborsClassifier(class_weight={1: 2}).fit(X, y).set_params(**change)
    save(model, tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(queries), model.predict_proba(queries))
        assert copy.get_params() == model.get_params()
