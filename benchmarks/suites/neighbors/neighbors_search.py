"""The searches that take no vote: radius, the graph of all rows, bits, masks and compact rows.

Each time includes fitting, except under `among=`.
"""

import logging
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import cKDTree
from sklearn import neighbors

from benchmarks.data import blobs
from benchmarks.embeddings import sentence_embeddings
from benchmarks.harness import Comparison, best_time, print_table
from nearnet import NearestNeighbors
from nearnet.base.types import Array
from nearnet.kernels.runtime.threads import thread_count

THREADS = thread_count(None)
Jobs = dict[str, Callable[[], Any]]


def run(only: str) -> None:
    logging.getLogger("sklearnex").setLevel(logging.ERROR)
    tables = {
        "radius": compare_radii,
        "graph": compare_graphs,
        "bits": compare_bits,
        "inner product and compact rows": compare_row_types,
        "among": compare_masks,
        "hard queries": compare_hard_queries,
    }
    for name, compare in tables.items():
        if only in name:
            with suppress(FileNotFoundError, ImportError):
                print_table(f"Search: {name}", compare())
    if only in "memory":
        print_memory()


def race(case: str, ours: Callable[[], Any], peers: Jobs, agree: Callable[..., str]) -> Comparison:
    ours()  # Compiling could take the whole budget.
    our_time, found = best_time(ours, budget=0.3)
    results = {name: best_time(peer, budget=0.2) for name, peer in peers.items()}
    times = {name: seconds for name, (seconds, _) in results.items()}
    fastest = min(times, key=times.__getitem__)
    return Comparison(case, our_time, times, agree(found, results[fastest][1]))


def recall(found: Array, expected: Array) -> str:
    shared = (found[:, :, None] == expected[:, None]).any(axis=2).mean()
    return f"{shared:.1%} same neighbours"


def nearest(kind: type, X: Array, queries: Array | None, k: int = 10, **parameters: Any) -> Array:
    return kind(n_neighbors=k, n_jobs=THREADS, **parameters).fit(X).kneighbors(queries)[1]


def faiss_nearest(make: Callable[[int], Any], X: Array, queries: Array) -> Array:
    index = make(X.shape[1])
    index.add(X)
    return index.search(queries, 10)[1]


def compare_radii() -> Iterator[Comparison]:
    """The radius is the median distance to the k-th nearest row."""
    for rows, columns, count, k in (
        (300_000, 3, 50_000, 20),
        (100_000, 2, 10_000, 300),
        (100_000, 8, 10_000, 30),
        (50_000, 128, 4_000, 30),
    ):
        X, _, queries, _ = blobs(rows, columns, count)
        yield compare_radius("blobs", X, queries, k)
    X, _ = sentence_embeddings()
    yield compare_radius("sentences", X[4_000:], X[:4_000], 10)


def compare_radius(name: str, X: Array, queries: Array, k: int) -> Comparison:
    import faiss

    distances, _ = NearestNeighbors(n_neighbors=k).fit(X).kneighbors(queries[:200])
    radius = float(np.median(distances[:, -1]))

    def estimator(kind: type) -> int:
        lists = kind(radius=radius, n_jobs=THREADS).fit(X).radius_neighbors(queries)[1]
        return sum(map(len, lists))

    def scipy_tree() -> int:
        tree = cKDTree(X, balanced_tree=False, compact_nodes=False)
        return sum(map(len, tree.query_ball_point(queries, radius, workers=THREADS)))

    def faiss_flat() -> int:
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(X)
        return len(index.range_search(queries, radius**2)[2])

    peers = {"scikit-learn": partial(estimator, neighbors.NearestNeighbors)}
    peers |= {"SciPy": scipy_tree} if X.shape[1] <= 16 else {"faiss": faiss_flat}
    case = f"{name} {len(X):,} x {X.shape[1]}, {len(queries):,} queries"
    agree = "{:,} rows found, and by the peer {:,}".format
    return race(case, partial(estimator, NearestNeighbors), peers, agree)


def compare_graphs() -> Iterator[Comparison]:
    """Larger sets are made of blends of two sentences, to show where approximation wins."""
    from pynndescent import NNDescent
    from sklearnex.neighbors import NearestNeighbors as Intelex

    def approximate(X: Array) -> Array:
        return NNDescent(X, n_neighbors=15, n_jobs=THREADS, random_state=0).neighbor_graph[0]

    sentences, _ = sentence_embeddings()
    approximate(sentences[:3000])  # It compiles too.
    for size in (len(sentences), 50_000, 100_000):
        X = sentences if size == len(sentences) else blend(sentences, size)
        peers = {"pynndescent": partial(approximate, X)}
        if X is sentences:
            peers["intelex"] = partial(nearest, Intelex, X, X, 15, algorithm="brute")
        name = "sentences" if X is sentences else "blends"
        ours = partial(nearest, NearestNeighbors, X, X, 15)
        yield race(f"{name} {size:,} x 384, 15 neighbours", ours, peers, recall)


def blend(X: Array, size: int) -> Array:
    first, second = np.random.default_rng(0).integers(len(X), size=(2, size))
    blends = X[first] + np.float32(0.5) * X[second]
    return blends / np.linalg.norm(blends, axis=1, keepdims=True)


def compare_bits() -> Iterator[Comparison]:
    """faiss is given its bits packed already. Ties are many, so distances are compared."""
    import faiss

    def ours(X: Array, queries: Array) -> Array:
        model = NearestNeighbors(n_neighbors=10, metric="hamming", n_jobs=THREADS).fit(X)
        return np.rint(model.kneighbors(queries)[0] * X.shape[1])

    def peer(X: Array, queries: Array) -> Array:
        index = faiss.IndexBinaryFlat(8 * X.shape[1])
        index.add(X)
        return index.search(queries, 10)[0]

    def agree(found: Array, expected: Array) -> str:
        return f"{np.mean(found == expected):.1%} same distances"

    for rows, columns in ((500_000, 64), (200_000, 256), (100_000, 1024)):
        X, _, queries, _ = (part > 0 for part in blobs(rows, columns, 2_000))
        packed = (np.packbits(part, axis=1) for part in (X, queries))
        case = f"Hamming {rows:,} x {columns} bits, 2,000 queries"
        yield race(case, partial(ours, X, queries), {"faiss": partial(peer, *packed)}, agree)


def compare_row_types() -> Iterator[Comparison]:
    """faiss is given float32, with which it is quickest."""
    import faiss

    X, _, queries, _ = blobs(100_000, 384, 2_000, classes=100, spread=0.5)
    lengths = np.random.default_rng(0).lognormal(0, 0.3, (len(X), 1)).astype(np.float32)
    for name, rows, tests, metric in (
        ("inner product, lengths that vary", X * lengths, queries, "inner_product"),
        ("float16", X.astype(np.float16), queries.astype(np.float16), "euclidean"),
        ("int8", (20 * X).astype(np.int8), (20 * queries).astype(np.int8), "euclidean"),
    ):
        make = faiss.IndexFlatL2 if metric == "euclidean" else faiss.IndexFlatIP
        peer = partial(faiss_nearest, make, rows.astype(np.float32), tests.astype(np.float32))
        ours = partial(nearest, NearestNeighbors, rows, tests, metric=metric)
        yield race(f"{name}, 100,000 x 384, 2,000 queries", ours, {"faiss": peer}, recall)


def compare_masks() -> Iterator[Comparison]:
    """The peer is the same search with no mask."""
    X, _, queries, _ = blobs(200_000, 128, 1_000)
    model = NearestNeighbors(n_neighbors=10, n_jobs=THREADS).fit(X)
    for count in (1_000, 1):
        search = partial(model.kneighbors, queries[:count])
        whole, _ = best_time(search, budget=0.2)
        for size in (100, 20_000, 100_000, 199_900):
            among = np.random.default_rng(0).permutation(len(X))[:size]
            ours, (_, found) = best_time(partial(search, among=among), budget=0.2)
            expected = among[nearest(NearestNeighbors, X[among], queries[:count])]
            case = f"{size:,} of 200,000 x 128, {count:,} to search"
            yield Comparison(case, ours, {"no mask": whole}, recall(found, expected))


def compare_hard_queries() -> Iterator[Comparison]:
    """Rows and queries on which a filter rules out little, beside scikit-learn's brute force."""
    X, _, queries, _ = blobs(50_000, 64, 1_000, spread=0)
    random = np.random.default_rng(0)
    tails = random.standard_cauchy((51_000, 64)).astype(np.float32)
    huge = np.where(np.arange(64), 1, 1e5).astype(np.float32)
    centres = 1e4 * random.standard_normal((4, 64), np.float32)[np.arange(len(X)) % 4]
    for name, rows, tests in (
        ("queries shifted by 100", X, queries + 100),
        ("queries shifted by 10,000", X, queries + 10_000),
        ("the same, on 8 columns", X[:, :8].copy(), queries[:, :8] + 10_000),
        ("queries 1,000 times as large", X, queries * 1000),
        ("queries 1,000 times as small", X, queries / 1000),
        ("heavy tails", tails[1_000:], tails[:1_000]),
        ("one huge column", X * huge, queries * huge),
        ("four tight clusters", X + centres, queries + centres[:1_000]),
        ("2,000 wide rows that all tie", np.eye(2_000), np.zeros((50, 2_000))),
    ):
        peer = partial(nearest, neighbors.NearestNeighbors, rows, tests, algorithm="brute")
        ours = partial(nearest, NearestNeighbors, rows, tests)
        yield race(name, ours, {"scikit-learn": peer}, recall)


def print_memory() -> None:
    """Kernels cannot allocate, so Python's tracer sees every array."""
    X = np.random.default_rng(0).integers(-128, 128, (1_001_000, 384), np.int8)
    X, queries = X[1_000:], X[:1_000]
    nearest(NearestNeighbors, X[:100_000], queries)
    tracemalloc.start()
    nearest(NearestNeighbors, X, queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(
        f"\n1,000,000 x 384 int8 rows and 1,000 queries peak at {peak / X.nbytes:.2f} "
        "times the rows' size, the model's copy included."
    )
