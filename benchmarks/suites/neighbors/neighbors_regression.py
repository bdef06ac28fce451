"""The regressor's fit plus predict, beside the classifier's peers and beside the classifier."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
from scipy.spatial import cKDTree
from sklearn import neighbors

from benchmarks.data import blobs, real_table
from benchmarks.harness import Comparison, best_time, print_table
from benchmarks.suites.neighbors.neighbors import THREADS, contenders
from nearnet import KNeighborsClassifier, KNeighborsRegressor
from nearnet.base.types import Array

K = 10
CASES = {
    "shuttle": partial(real_table, "shuttle"),
    "skin": partial(real_table, "skin"),
    "wide blobs": partial(blobs, 100_000, 128, 5_000),
    "narrow blobs": partial(blobs, 1_000_000, 3, 200_000),
}


def run(only: str) -> None:
    logging.getLogger("sklearnex").setLevel(logging.ERROR)
    print_table(f"Neighbours: regression ({THREADS} threads)", comparisons(only))


def comparisons(only: str) -> Iterator[Comparison]:
    for name, load in CASES.items():
        if only in name:
            with suppress(FileNotFoundError):
                yield compare(name, *load()[:3])


def compare(name: str, X: Array, codes: Array, queries: Array) -> Comparison:
    y = codes + np.random.default_rng(0).normal(size=len(codes))
    ours, predicted = best_time(partial(estimator, KNeighborsRegressor, "auto", X, y, queries), 0.5)
    twin, _ = best_time(partial(estimator, KNeighborsClassifier, "auto", X, codes, queries), 0.5)
    check_exact(X, y, queries[:5], predicted[:5])
    peers = {name: partial(peer, X, y) for name, peer in list_peers(X.shape[1]).items()}
    times, answers = {}, {}
    # A trial on few queries says little of a tree that takes long to build.
    trees = {name: peers[name] for name in ("pykdtree", "SciPy") if name in peers}
    for peer, predict in (contenders(peers, queries) | trees).items():
        times[peer], answers[peer] = best_time(partial(predict, queries), 0.5)
    # A peer picks among the rows that tie with the k-th, where we take their mean.
    same = np.isclose(answers[min(times, key=times.__getitem__)], predicted, atol=1e-4).mean()
    note = f"{same:.1%} same answers; {ours / twin:.2f} of our classifier's time"
    return Comparison(
        f"{name} {len(X):,} x {X.shape[1]}, {len(queries):,} queries", ours, times, note
    )


def check_exact(X: Array, y: Array, queries: Array, predicted: Array) -> None:
    """Hold some of the answers to direct subtraction in float64, with ties shared."""
    for query, answer in zip(queries.astype(np.float64), predicted, strict=True):
        distances = np.linalg.norm(X - query, axis=1)
        kth = np.partition(distances, K - 1)[K - 1]
        closer, tied = y[distances < kth], y[distances == kth]
        np.testing.assert_allclose(answer, (closer.sum() + (K - len(closer)) * tied.mean()) / K)


def list_peers(columns: int) -> dict[str, Callable]:
    peers = {"scikit-learn": partial(estimator, neighbors.KNeighborsRegressor, "auto")}
    trees = {"SciPy": scipy_tree}
    with suppress(ImportError):
        from sklearnex.neighbors import KNeighborsRegressor as Intelex

        peers["intelex brute"] = partial(estimator, Intelex, "brute")
        trees["intelex tree"] = partial(estimator, Intelex, "kd_tree")
    with suppress(ImportError):
        import faiss

        peers["faiss"] = lambda X, y, queries: y[faiss.knn(queries, X, K)[1]].mean(axis=1)
    with suppress(ImportError):
        from pykdtree.kdtree import KDTree

        trees["pykdtree"] = lambda X, y, queries: y[KDTree(X).query(queries, K)[1]].mean(axis=1)
    return peers | trees if columns <= 64 else peers


def estimator(kind: type, algorithm: str, X: Array, y: Array, queries: Array) -> Array:
    return kind(K, algorithm=algorithm, n_jobs=THREADS).fit(X, y).predict(queries)


def scipy_tree(X: Array, y: Array, queries: Array) -> Array:
    tree = cKDTree(X, balanced_tree=False, compact_nodes=False)
    return y[tree.query(queries, K, workers=THREADS)[1]].mean(axis=1)
