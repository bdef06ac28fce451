"""The neighbours' other paths, beside scikit-learn doing the same job."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import neighbors
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import GridSearchCV

from benchmarks.data import Split, blobs, real_table
from benchmarks.harness import Comparison, best_time, print_table
from nearnet import KNeighborsClassifier, sweep_k
from nearnet.kernels.runtime.threads import thread_count

THREADS = thread_count(None)


def fit_and_predict(model: Any, X: Any, y: Any, queries: Any) -> Callable[[], Any]:
    return lambda: model.fit(X, y).predict(queries)


def fit_and_call(method: str, model: Any, X: Any, y: Any, queries: Any) -> Callable[[], Any]:
    return lambda: getattr(model.fit(X, y), method)(queries)


def predict_one_row(model: Any, X: Any, y: Any, queries: Any) -> Callable[[], Any]:
    model.fit(X, y).predict(queries)
    return partial(model.predict, queries[:1])


@dataclass
class Case:
    name: str
    load: Callable[[], Split]
    parameters: dict[str, Any] = field(default_factory=dict)
    job: Callable[..., Callable[[], Any]] = fit_and_predict


def table(rows: int, columns: int, queries: int, change: Callable = np.asarray, classes: int = 10):
    def load() -> Split:
        X, y, tests, truth = blobs(rows, columns, queries, classes)
        return change(X), y, change(tests), truth

    return load


def documents(rows: int, columns: int, queries: int, words: int = 40) -> Callable[[], Split]:
    """Bags of words whose frequencies follow Zipf's law."""

    def load() -> Split:
        random, count = np.random.default_rng(0), rows + queries
        used = (columns ** random.random(count * words)).astype(int) - 1
        places = np.arange(count).repeat(words), used
        X = sparse.csr_matrix((random.random(len(used)), places), (count, columns))
        y = random.integers(10, size=count)
        return X[:rows], y[:rows], X[rows:], y[rows:]

    return load


def named_frames() -> Split:
    X, y, queries, truth = blobs(20_000, 12, 4_000)
    names = [f"column {number}" for number in range(12)]
    labels = pd.Series(y).map("class {}".format)
    return pd.DataFrame(X, columns=names), labels, pd.DataFrame(queries, columns=names), truth


def two_outputs() -> Split:
    X, y, queries, truth = blobs(20_000, 12, 4_000)
    return X, np.column_stack([y, y % 3]), queries, truth


def distance_matrices() -> Split:
    X, y, queries, truth = blobs(2_000, 4, 1_000)
    return pairwise_distances(X), y, pairwise_distances(queries, X), truth


def with_outliers(X: np.ndarray) -> np.ndarray:
    return X * np.where(np.arange(len(X)) % 100, 1, 1e6).astype(X.dtype)[:, None]


def doubles(X: np.ndarray) -> np.ndarray:
    return X.astype(np.float64)


METRICS = {
    **{name: {"metric": name} for name in ("euclidean", "cosine", "manhattan", "chebyshev")},
    "minkowski, p=3": {"p": 3},
}
CASES = [
    *(
        Case(f"{name}, {size}", load, parameters)
        for name, parameters in METRICS.items()
        for size, load in (("narrow", table(20_000, 6, 2_000)), ("wide", table(10_000, 60, 200)))
    ),
    Case("weighted minkowski", table(10_000, 30, 500), {"metric_params": {"w": np.arange(30.0)}}),
    Case("hamming", table(10_000, 40, 500, np.rint), {"metric": "hamming"}),
    *(
        Case(f"sparse {name}", documents(10_000, columns, 500), {"metric": name})
        for name in ("euclidean", "cosine", "manhattan")
        for columns in (500, 50_000)
    ),
    *(
        Case(f"library {name}", table(3_000, 20, 300), {"metric": name, "algorithm": "brute"})
        for name in ("canberra", "correlation")
    ),
    Case("precomputed", distance_matrices, {"metric": "precomputed"}),
    Case("float64", table(20_000, 40, 2_000, doubles)),
    Case("bytes", table(20_000, 100, 2_000, lambda X: (20 * X + 128).astype(np.uint8))),
    Case("column-major", table(20_000, 40, 2_000, np.asfortranarray)),
    Case("frames, text labels", named_frames),
    Case("two outputs", two_outputs),
    Case(
        "1,000 classes",
        table(20_000, 30, 2_000, classes=1_000),
        job=partial(fit_and_call, "predict_proba"),
    ),
    Case("distance weights", table(20_000, 30, 2_000), {"weights": "distance"}),
    Case("callable weights", table(20_000, 30, 2_000), {"weights": lambda d: np.exp(-d)}),
    Case("kneighbors", table(20_000, 30, 2_000), job=partial(fit_and_call, "kneighbors")),
    Case("graph", table(20_000, 30, 2_000), job=partial(fit_and_call, "kneighbors_graph")),
    *(Case(f"k={k:,}", table(20_000, 30, 500), {"n_neighbors": k}) for k in (300, 3_000)),
    Case("outliers", table(20_000, 30, 2_000, with_outliers)),
    Case("copies", table(50_000, 4, 5_000, np.sign)),
    Case("all tied", lambda: (np.eye(2_000), np.arange(2_000) % 3, np.zeros((50, 2_000)), None)),
    *(Case("few queries", table(300_000, 64, count)) for count in (1, 20)),
    Case("few queries", table(100_000, 128, 200)),
    Case("few queries", table(300_000, 4, 20)),
    *(Case("few rows", table(*shape)) for shape in ((20, 4, 200_000), (200, 64, 100_000))),
    *(
        Case("small", table(*shape, doubles))
        for shape in ((20, 4, 5), (120, 4, 30), (500, 30, 125), (1_500, 64, 375), (3_000, 8, 750))
    ),
    *(
        Case("one row", table(*shape, 500), job=predict_one_row)
        for shape in ((150, 4), (16_000, 16), (100_000, 8), (2_000, 64), (50_000, 384))
    ),
]


def run(only: str) -> None:
    cases = (case for case in CASES if only in case.name)
    print_table("Neighbours: other paths", map(compare, cases))
    if only in "sweep":
        print_table("Neighbours: choosing k from 1 to 50", compare_sweeps())


def compare(case: Case) -> Comparison:
    X, y, queries, _ = case.load()
    ours = case.job(KNeighborsClassifier(**case.parameters, n_jobs=THREADS), X, y, queries)
    ours()
    our_time, found = best_time(ours, budget=0.2)
    times = {}
    # Its threads cost more than they save on small jobs, so it gets the better of both.
    for n_jobs in (None, THREADS):
        peer = neighbors.KNeighborsClassifier(**case.parameters, n_jobs=n_jobs)
        times[n_jobs], expected = best_time(case.job(peer, X, y, queries), budget=0.2)
    count = 1 if case.job is predict_one_row else queries.shape[0]
    size = f"{X.shape[0]:,} x {X.shape[1]:,}, {count:,} to predict"
    peers = {"scikit-learn": min(times.values())}
    return Comparison(f"{case.name}: {size}", our_time, peers, agreement(found, expected))


def agreement(found: Any, expected: Any) -> str:
    """They differ where rows tie, and where scikit-learn's distances lose digits."""
    if isinstance(found, tuple):
        found, expected = found[1], expected[1]
    if sparse.issparse(found):
        found, expected = found.indices, expected.indices
    same = np.isclose(found, expected) if found.dtype.kind == "f" else found == expected
    return f"{same.mean():.1%} the same"


def compare_sweeps() -> Iterator[Comparison]:
    with suppress(FileNotFoundError):
        X, y, _, _ = real_table("letter")
        ks = range(1, 51)
        ours, curve = best_time(lambda: sweep_k(X, y, k=ks, n_jobs=THREADS))
        search = GridSearchCV(neighbors.KNeighborsClassifier(), {"n_neighbors": ks}, n_jobs=THREADS)
        theirs, _ = best_time(lambda: search.fit(X, y))
        note = f"best k {curve.best_k} and {search.best_params_['n_neighbors']}"
        yield Comparison(f"letter {len(X):,} x {X.shape[1]}", ours, {"GridSearchCV": theirs}, note)
