"""Fit plus predict, beside the fastest exact-search libraries."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial import cKDTree
from sklearn import neighbors
from sklearn.preprocessing import normalize

from benchmarks.data import Split, blobs, fashion, real_table
from benchmarks.embeddings import split_embeddings
from benchmarks.harness import Comparison, best_time, print_table
from nearnet import KNeighborsClassifier
from nearnet.base.types import Array
from nearnet.kernels.runtime.cpu import ISA
from nearnet.kernels.runtime.threads import thread_count

THREADS = thread_count(None)
TRIAL_QUERIES = 400


@dataclass
class Case:
    name: str
    load: Callable[[], Split]
    k: int = 10
    metric: str = "euclidean"
    dtype: type = np.float32
    always: tuple[str, ...] = ()  # peers to time even if they are far behind


CASES = [
    Case("fashion", fashion, always=("intelex brute",)),
    *(
        Case(name, partial(real_table, name))
        for name in ("sleep", "fars", "connect4", "shuttle", "skin")
    ),
    Case("blobs", partial(blobs, 100_000, 128, 10_000)),
    Case("blobs", partial(blobs, 1_000_000, 3, 200_000)),
    Case("blobs", partial(blobs, 200_000, 8, 20_000)),
    Case("blobs, cosine", partial(blobs, 100_000, 768, 5_000, 100, 0.5), metric="cosine"),
    Case("sentences, cosine", split_embeddings, metric="cosine"),
    Case("blobs, float64", partial(blobs, 100_000, 128, 10_000), dtype=np.float64),
    Case("blobs, k=1", partial(blobs, 100_000, 128, 10_000), k=1),
    Case("blobs, k=100", partial(blobs, 100_000, 128, 10_000), k=100),
]


def run(only: str) -> None:
    logging.getLogger("sklearnex").setLevel(logging.ERROR)
    print_table(f"Neighbours: fit and predict ({ISA}, {THREADS} threads)", comparisons(only))


def comparisons(only: str) -> Iterator[Comparison]:
    for case in CASES:
        if only in case.name:
            with suppress(FileNotFoundError):
                yield compare(case)


def compare(case: Case) -> Comparison:
    X, y, queries, _ = case.load()
    X, queries = X.astype(case.dtype, copy=False), queries.astype(case.dtype, copy=False)
    model = KNeighborsClassifier(case.k, metric=case.metric, n_jobs=THREADS)
    model.fit(X, y).predict(queries)  # Compiling could take the whole budget.
    ours, predicted = best_time(lambda: model.fit(X, y).predict(queries))
    check_exact(model, X, queries)
    peers = {name: partial(peer, case, X, y) for name, peer in list_peers(X.shape[1]).items()}
    times, answers = {}, {}
    always = {name: peers[name] for name in case.always if name in peers}
    for name, peer in (contenders(peers, queries) | always).items():
        times[name], answers[name] = best_time(partial(peer, queries))
    fastest = min(times, key=times.__getitem__)
    size = f"{len(X):,} x {X.shape[1]}, {len(queries):,} queries"
    note = f"{np.mean(answers[fastest] == predicted):.1%} same labels"
    return Comparison(f"{case.name} {size}", ours, times, note)


def check_exact(model: KNeighborsClassifier, X: Array, queries: Array) -> None:
    """Hold some of the answers to direct subtraction in float64."""
    distances, _ = model.kneighbors(queries[:2000])
    scale = normalize if model.metric == "cosine" else np.asarray
    rows = scale(X.astype(np.float64))
    for query, found in zip(
        scale(queries[:2000:400].astype(np.float64)), distances[::400], strict=True
    ):
        squares = np.concatenate(
            [np.square(part - query).sum(axis=1) for part in np.array_split(rows, 200)]
        )
        squares = np.sort(squares)[: len(found)]
        np.testing.assert_allclose(
            found, squares / 2 if model.metric == "cosine" else squares**0.5, 1e-9
        )


def contenders(peers: dict[str, Callable], queries: Array) -> dict[str, Callable]:
    """Try each peer on a few queries, and keep those that could be the fastest on them all."""
    projected = {}
    for name, peer in peers.items():
        fixed, _ = best_time(partial(peer, queries[:2]), budget=0.01)
        trial, _ = best_time(partial(peer, queries[:TRIAL_QUERIES]), budget=0.01)
        projected[name] = fixed + max(trial - fixed, 0) * len(queries) / TRIAL_QUERIES
    cutoff = max(4 * min(projected.values()), 2.0)
    return {name: peer for name, peer in peers.items() if projected[name] <= cutoff}


def list_peers(columns: int) -> dict[str, Callable]:
    """The installed peers. Trees are hopeless on wide data, and take minutes to show it."""
    peers = {"scikit-learn": partial(estimator, neighbors.KNeighborsClassifier, "auto")}
    trees = {"SciPy": scipy_tree}
    with suppress(ImportError):
        from sklearnex.neighbors import KNeighborsClassifier as Intelex

        peers["intelex brute"] = partial(estimator, Intelex, "brute")
        trees["intelex tree"] = partial(estimator, Intelex, "kd_tree")
    with suppress(ImportError):
        import faiss

        peers["faiss"] = partial(faiss_flat, faiss)
    with suppress(ImportError):
        from pykdtree.kdtree import KDTree

        trees["pykdtree"] = partial(pykdtree, KDTree)
    return peers | trees if columns <= 64 else peers


def estimator(kind: type, algorithm: str, case: Case, X: Array, y: Array, queries: Array) -> Array:
    model = kind(case.k, algorithm=algorithm, metric=case.metric, n_jobs=THREADS)
    return model.fit(X, y).predict(queries)


def faiss_flat(faiss, case: Case, X: Array, y: Array, queries: Array) -> Array:
    index = (faiss.IndexFlatIP if case.metric == "cosine" else faiss.IndexFlatL2)(X.shape[1])
    if case.metric == "cosine":
        X = X.copy()
        faiss.normalize_L2(X)
    index.add(X)
    return majority(y[index.search(queries, case.k)[1]])


def pykdtree(kind: type, case: Case, X: Array, y: Array, queries: Array) -> Array:
    return majority(y[kind(X).query(queries, case.k)[1]].reshape(len(queries), -1))


def scipy_tree(case: Case, X: Array, y: Array, queries: Array) -> Array:
    tree = cKDTree(X, balanced_tree=False, compact_nodes=False)
    return majority(y[tree.query(queries, case.k, workers=THREADS)[1]].reshape(len(queries), -1))


def majority(labels: Array) -> Array:
    classes = labels.max() + 1
    places = labels + classes * np.arange(len(labels))[:, None]
    return (
        np.bincount(places.ravel(), minlength=len(labels) * classes).reshape(-1, classes).argmax(1)
    )
