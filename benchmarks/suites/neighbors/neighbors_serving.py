"""The neighbours as a server uses them: one row at a time from several callers, and memory."""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from benchmarks.data import blobs
from benchmarks.harness import Comparison, print_table
from nearnet import KNeighborsClassifier
from nearnet.base.types import Array

REQUESTS = 24


def run(only: str) -> None:
    if only in "latency":
        print_table("Neighbours: median latency of one row", compare_latencies())
    if only in "memory":
        print_memory()


def compare_latencies() -> Iterator[Comparison]:
    X, y, queries, _ = blobs(500_000, 768, 200, classes=100, spread=0.5)
    X /= np.sqrt(np.einsum("ij,ij->i", X, X))[:, None]
    model = KNeighborsClassifier(10, metric="cosine").fit(X, y)
    nearest = model.kneighbors(queries)[1][:REQUESTS]
    peers, note = {}, ""
    with suppress(ImportError):
        import faiss

        index = faiss.IndexFlatIP(X.shape[1])
        index.add(X)
        peers["faiss"] = lambda row: np.bincount(y[index.search(row, 10)[1][0]]).argmax()
        note = f"{np.mean(index.search(queries[:REQUESTS], 10)[1] == nearest):.1%} same neighbours"
    for callers in (1, 2, 4):
        ours = latency(model.predict, queries, callers)
        times = {name: latency(peer, queries, callers) for name, peer in peers.items()}
        yield Comparison(f"500,000 x 768, cosine, {callers} calling", ours, times, note)


def latency(answer: Callable[[Array], object], queries: Array, callers: int) -> float:
    def request(number: int) -> float:
        start = time.perf_counter()
        answer(queries[number : number + 1])
        return time.perf_counter() - start

    with ThreadPoolExecutor(callers) as pool:
        return float(np.median(list(pool.map(request, range(REQUESTS)))))


def print_memory() -> None:
    """Kernels cannot allocate, so Python's tracer sees every array."""
    X, y, queries, _ = blobs(1_000_000, 128, 100_000)
    KNeighborsClassifier(10).fit(X[:20_000], y[:20_000]).predict(queries[:1_000])
    tracemalloc.start()
    predicted = KNeighborsClassifier(10).fit(X, y).predict(queries)
    peak = tracemalloc.get_traced_memory()[1] - predicted.nbytes
    tracemalloc.stop()
    print(
        f"\nFit and predict at 1,000,000 x 128 with 100,000 queries peak at {peak / 1e6:,.0f} MB "
        f"beyond inputs and outputs, {peak / X.nbytes:.2f} times the training array."
    )
