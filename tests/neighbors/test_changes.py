"""Adding and removing rows. After any changes, a model answers as the naive rule does."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from nearnet import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors, load, save
from nearnet.neighbors.rows import store
from tests.neighbors import oracle


class Twins:
    """Three models, and the plain arrays that they should agree with."""

    def __init__(self, random, metric, container, path):
        self.random, self.metric, self.container, self.path = random, metric, container, path
        self.index = NearestNeighbors(metric=metric)
        self.classifier = KNeighborsClassifier(metric=metric, weights=1, class_weight="balanced")
        self.regressor = KNeighborsRegressor(metric=metric)
        self.rows, self.labels, self.values = np.empty((0, 3)), np.empty(0, int), np.empty(0)
        self.weights, self.live = np.empty(0), np.empty(0, int)
        self.add(70)

    def draw_rows(self, count):
        return self.random.integers(4, size=(count, 3)) / self.random.choice([1, 3])

    def add(self, count=None):
        count = count or self.random.choice([1, 1, 2, 7])
        rows, values = self.draw_rows(count), self.random.standard_cauchy(count)
        labels = self.random.geometric(0.4, count) * self.random.choice([1, -1])
        weights = self.random.choice([0, 0.5, 1, 2], count) if self.random.random() < 0.3 else None
        numbers = np.arange(count) + len(self.rows)
        assert self.index.add(self.container(rows)).tolist() == numbers.tolist()
        self.classifier.add(self.container(rows), labels, weights)
        self.regressor.add(self.container(rows), values, weights)
        self.rows, self.live = np.vstack([self.rows, rows]), np.append(self.live, numbers)
        self.labels, self.values = np.append(self.labels, labels), np.append(self.values, values)
        self.weights = np.append(self.weights, np.ones(count) if weights is None else weights)

    def remove(self):
        gone = self.random.choice(self.live, self.random.choice([1, 1, 3]))
        for model in (self.index, self.classifier, self.regressor):
            model.remove(gone)
        self.live = np.setdiff1d(self.live, gone)

    def save(self):
        name = self.random.choice(["index", "classifier", "regressor"])
        save(getattr(self, name), self.path)
        setattr(self, name, load(self.path))

    def pickle(self):
        self.classifier = pickle.loads(pickle.dumps(self.classifier))

    def some(self):
        """Return an argument for `among`, and the numbers that it leaves."""
        if self.random.random() < 0.5:
            return None, self.live
        among = self.random.permutation(len(self.rows))[: -self.random.integers(1, 25)]
        return among, np.intersect1d(among, self.live)

    def search(self):
        queries, (among, numbers) = self.draw_rows(self.random.choice([1, 4])), self.some()
        k, matrix = 6, oracle.distances(queries, self.rows[numbers], self.metric)
        distances, places = oracle.nearest(matrix, len(numbers))
        found = self.index.kneighbors(self.container(queries), k, among=among)
        np.testing.assert_array_equal(found, (distances[:, :k], numbers[places[:, :k]]))
        radius = distances[0, 9]
        found = self.index.radius_neighbors(
            self.container(queries), radius, True, True, among=among
        )
        for *ours, all_distances, order in zip(*found, distances, places, strict=True):
            is_near = all_distances <= radius
            np.testing.assert_array_equal(ours, (all_distances[is_near], numbers[order[is_near]]))
        found = self.index.radius_neighbors(self.container(queries), radius, False, among=among)
        assert [one.tolist() for one in found] == [
            numbers[row <= radius].tolist() for row in matrix
        ]

    def search_own_rows(self):
        rows = self.rows[self.live]
        distances, places = oracle.nearest(
            oracle.leave_out(oracle.distances(rows, rows, self.metric)), 5
        )
        np.testing.assert_array_equal(self.index.kneighbors(), (distances, self.live[places]))

    def vote(self):
        queries, (among, numbers) = self.draw_rows(self.random.choice([1, 4])), self.some()
        classes, codes = np.unique(self.labels[self.live], return_inverse=True)
        sizes = np.bincount(codes, self.weights[self.live])
        voters = numbers.repeat(np.ceil(self.weights[numbers]).astype(int))
        matrix = oracle.distances(queries, self.rows[voters], self.metric)
        weights = np.minimum(self.weights[voters], 1)
        votes = oracle.votes(matrix, 5, 1) * weights @ (self.labels[voters, None] == classes)
        votes /= np.where(sizes > 0, sizes, 1)
        assert self.classifier.classes_.tolist() == classes.tolist()
        shares = self.classifier.predict_proba(self.container(queries), among=among)
        np.testing.assert_allclose(shares, votes / votes.sum(axis=1, keepdims=True))
        means = self.regressor.predict(self.container(queries), among=among)
        np.testing.assert_allclose(means, oracle.means(matrix, self.values[voters], 5, 0, weights))

    def refit(self):
        """A fresh fit gives the very same bits."""
        queries, live = self.container(self.draw_rows(5)), self.live
        for model, y, method in (
            (self.classifier, self.labels, "predict_proba"),
            (self.regressor, self.values, "predict"),
        ):
            fresh = type(model)(**model.get_params())
            fresh.fit(self.container(self.rows[live]), y[live], self.weights[live])
            np.testing.assert_array_equal(
                *(getattr(one, method)(queries) for one in (model, fresh))
            )


STEPS = ["add", "remove", "search", "vote"] * 3 + ["refit", "save", "pickle", "search_own_rows"]


@given(
    seed=st.integers(0, 10**6),
    steps=st.lists(st.sampled_from(STEPS), min_size=12, max_size=12),
    metric=st.sampled_from(["euclidean", "cosine", "manhattan"]),
    container=st.sampled_from([np.array, np.array, np.array, sparse.csr_array]),
)
def test_any_series_of_changes_and_searches(tmp_path_factory, seed, steps, metric, container):
    path = tmp_path_factory.getbasetemp() / "changing.nearnet"
    with pytest.MonkeyPatch.context() as patch:
        # So few rows would otherwise always be one segment.
        patch.setattr(store, "_TINY", 0)
        patch.setattr(store, "_MOST_MERGED_BY_SEARCH", 0)
        twins = Twins(np.random.default_rng(seed), metric, container, path)
        for step in [*steps, "search", "vote"]:
            getattr(twins, step)()


def test_segments_stay_few_and_dead_rows_go(monkeypatch):
    monkeypatch.setattr(store, "_TINY", 0)
    index = NearestNeighbors().fit(np.zeros((300, 1)))
    for number in range(600):
        index.add([[number]])
        index.remove(number)
        segments = index._store.segments
        assert len(segments) <= 4
        assert sum(len(segment.rows) for segment in segments) <= 300 * 8 / 7
    assert index.row_numbers_.tolist() == list(range(600, 900))


@pytest.mark.parametrize(
    ("numbers", "message"),
    [
        ([0, 1], "row 1 was removed"),
        ([0, 4], "row 4 never existed"),
        ([-1], "row -1 never existed"),
        ([0.5], "integers"),
        ([True, False], "integers"),
    ],
)
def test_an_unknown_number_changes_nothing(numbers, message):
    model = KNeighborsClassifier(1).fit(np.eye(4), list("abcd")).remove(1)
    with pytest.raises(ValueError, match=message):
        model.remove(numbers)
    assert (model.row_numbers_.tolist(), model.classes_.tolist()) == ([0, 2, 3], list("acd"))


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1, 2]], ["z"], "features"),
        ([[np.nan]], ["z"], "NaN"),
        ([[1]], ["z", "z"], "inconsistent"),
        ([[1]], [7], "same type"),
        ([[1]], [["y", "z"]], "2 outputs"),
    ],
)
def test_a_bad_addition_changes_nothing(X, y, message):
    model = KNeighborsClassifier(1).fit([[0], [1]], ["a", "b"])
    with pytest.raises(ValueError, match=message):
        model.add(X, y)
    assert model.classes_.tolist() == ["a", "b"]
    assert model.add([[5]], ["longer"]).tolist() == [2]
    assert model.predict([[0], [9]]).tolist() == ["a", "longer"]


def test_among_takes_numbers_or_a_mask():
    index = NearestNeighbors(n_neighbors=1).fit([[0], [1], [2]]).remove(0)
    for among in ({0, 2}, range(2, 3), [True, False, True], np.array([2, 2], np.uint8)):
        assert index.kneighbors([[0]], return_distance=False, among=among) == 2
    for among, message in (([3], "never existed"), ([True], "3 values"), ([], "n_samples_fit = 0")):
        with pytest.raises(ValueError, match=message):
            index.kneighbors([[0]], among=among)


def test_a_model_may_be_emptied_and_filled_again(tmp_path):
    model = KNeighborsClassifier(1).fit([[0], [1]], ["a", "b"]).remove([0, 1])
    save(model, tmp_path / "model")
    model = load(tmp_path / "model")
    with pytest.raises(ValueError, match="n_samples_fit = 0"):
        model.predict([[0]])
    assert model.add([[7]], ["c"]).tolist() == [2]
    assert model.predict_proba([[0]]).tolist() == [[1]]


def test_a_removed_row_is_in_no_file(tmp_path):
    X, y = np.random.default_rng(0).normal(size=(100, 2)), ["secret"] + ["plain"] * 99
    model = KNeighborsClassifier().fit(X, np.array(y, object))
    model.predict(X)
    save(model.remove(0), tmp_path / "model")
    for content in ((tmp_path / "model").read_bytes(), pickle.dumps(model)):
        assert X[1].tobytes() in content
        assert X[0].tobytes() not in content
        assert b"secret" not in content


def test_added_rows_lose_no_digits_and_widen_nothing_needlessly():
    index = NearestNeighbors(n_neighbors=1).fit(np.ones((2, 1), np.float32))
    index.add([[0.5]])
    assert index.rows_.dtype == np.float32
    index.add([[0.1]])
    assert index.kneighbors([[0.1]])[0] == 0


def test_other_threads_see_the_state_before_a_change_or_after_it():
    random, is_done = np.random.default_rng(0), threading.Event()
    small, large = random.normal(size=(20, 2)), random.normal(size=(3000, 2))
    model = KNeighborsClassifier(3).fit(small, ["small"] * 20)

    def ask():
        answers = set()
        while not is_done.is_set():
            answers.add(tuple(model.predict(np.full((len(answers) % 2 + 1, 2), 99.0))[:1]))
        return answers

    with ThreadPoolExecutor(2) as pool:
        asked = [pool.submit(ask) for _ in range(2)]
        try:
            for _ in range(30):
                model.fit(large, ["large"] * 3000)
                model.remove(model.add(np.full((3, 2), 99), ["added"] * 3))
                model.fit(small, ["small"] * 20)
        finally:
            is_done.set()
    assert set.union(*(one.result() for one in asked)) <= {("small",), ("large",), ("added",)}


@pytest.mark.parametrize(
    ("dtype", "metric", "size"),
    [(np.int8, "euclidean", 64), (np.float16, "cosine", 128), (bool, "hamming", 8)],
)
def test_compact_rows_stay_compact_until_wider_ones_come(dtype, metric, size, tmp_path):
    random = np.random.default_rng(0)
    X, y = random.integers(2, size=(300, 64)).astype(dtype), random.normal(size=300)
    model = KNeighborsRegressor(metric=metric).fit(X[:200], y[:200])
    model.add(X[200:].astype(float).tolist(), y[200:])
    save(model.remove(0), tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 300 * (size + 16) + 1500
    model = load(tmp_path / "model")
    np.testing.assert_array_equal(model.rows_, X[1:], strict=True)
    X = np.vstack([X[1:], np.full(64, 0.1)])
    model.add(X[-1:], [7])
    expected = oracle.means(oracle.distances(X[-3:], X, metric), np.append(y[1:], 7), 5)
    np.testing.assert_allclose(model.predict(X[-3:]), expected)


def test_a_few_added_rows_count_as_often_as_their_weights_say():
    X = np.arange(70_000.0)[:, None]
    model = KNeighborsRegressor(5).fit(X, np.zeros(len(X)))
    model.add([[-10], [-9]], [10, 20], [3, 3])
    assert model.predict([[-11]]) == (3 * 10 + 2 * 20) / 5
