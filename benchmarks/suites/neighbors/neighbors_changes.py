"""What adding, removing and filtering rows cost a search of 500,000 x 384."""

import gc
import time
import tracemalloc
from collections.abc import Callable

import numpy as np

from benchmarks.data import blobs
from nearnet import NearestNeighbors
from nearnet.base.types import Array

ROWS, COLUMNS, CHANGES, K = 500_000, 384, 100_000, 10
REQUESTS = 40


def run(only: str) -> None:
    X, _, queries, _ = blobs(ROWS + CHANGES // 2, COLUMNS, 1000, classes=100, spread=0.5)
    print(f"\n### Changing {ROWS:,} x {COLUMNS} rows\n\n| Case | Time | Ratio |\n|---|---|---|")
    if only in "one change":
        one_change(X, queries)
    if only in "many changes":
        many_changes(X, queries)
    if only in "memory":
        memory(X, queries)


def ready(rows: Array, queries: Array) -> NearestNeighbors:
    index = NearestNeighbors(n_neighbors=K, metric="cosine").fit(rows)
    index.kneighbors(queries)
    return index


def medians(*jobs: Callable[[int], object], turns: int = REQUESTS) -> list[float]:
    """Take the jobs in turn, so that a slow spell of the machine falls on them all."""
    times = np.empty((turns, len(jobs)))
    for turn in range(turns):
        for place, job in enumerate(jobs):
            start = time.perf_counter()
            job(turn)
            times[turn, place] = time.perf_counter() - start
    return np.median(times, axis=0).tolist()


def show(case: str, seconds: float, baseline: float) -> None:
    print(f"| {case} | {seconds * 1e3:.3g} ms | {seconds / baseline:.2f} |", flush=True)


def one_change(X: Array, queries: Array) -> None:
    still, index = ready(X[:ROWS], queries), ready(X[:ROWS], queries)
    numbers = np.random.default_rng(0).permutation(ROWS)
    few, most = numbers[-1000:], np.sort(numbers[1000:])

    def search(turn: int, model: NearestNeighbors = index, among: Array | None = None) -> object:
        return model.kneighbors(queries[turn : turn + 1], among=among)

    jobs = {
        "Search for one row": lambda turn: search(turn, still),
        "Add one row, then search": lambda turn: (index.add(X[[ROWS + turn]]), search(turn)),
        "Remove one row, then search": lambda turn: (index.remove(numbers[turn]), search(turn)),
        "Search among 1,000 rows": lambda turn: search(turn, still, few),
        "Search among all but 1,000": lambda turn: search(turn, still, most),
    }
    times = medians(*jobs.values())
    for case, seconds in zip(jobs, times, strict=True):
        show(case, seconds, times[0])


def change(index: NearestNeighbors, X: Array, rows_at_once: int) -> None:
    """Add rows and remove others in turn."""
    doomed = np.random.default_rng(0).permutation(ROWS)
    for start in range(0, CHANGES // 2, rows_at_once):
        index.add(X[ROWS + start : ROWS + start + rows_at_once])
        index.remove(doomed[start : start + rows_at_once])


def many_changes(X: Array, queries: Array) -> None:
    index = ready(X[:ROWS], queries)
    start = time.perf_counter()
    change(index, X, 1)
    each = (time.perf_counter() - start) / CHANGES
    print(f"| One of {CHANGES:,} changes, on average | {each * 1e3:.3g} ms | |")
    numbers = index.row_numbers_
    fresh = ready(X[numbers], queries)
    distances, places = fresh.kneighbors(queries)
    np.testing.assert_array_equal(index.kneighbors(queries), (distances, numbers[places]))
    for count, turns in ((1, REQUESTS), (500, 3)):
        changed, baseline = medians(
            lambda turn, count=count: index.kneighbors(queries[turn : turn + count]),
            lambda turn, count=count: fresh.kneighbors(queries[turn : turn + count]),
            turns=turns,
        )
        show(f"Then search for {count}, against a fresh index", changed, baseline)


def memory(X: Array, queries: Array) -> None:
    """Kernels cannot allocate, so Python's tracer sees every array."""

    def held() -> float:
        index.kneighbors(queries)
        gc.collect()
        return tracemalloc.get_traced_memory()[0] / X[: index.n_samples_fit_].nbytes

    tracemalloc.start()
    index = ready(X[:ROWS], queries)
    fresh = held()
    change(index, X, 100)
    changed = held()
    index.remove(index.row_numbers_[: ROWS * 4 // 5])
    print(
        f"\nThe model holds {fresh:.2f} times its live rows when fresh, {changed:.2f} after "
        f"{CHANGES:,} changes, and {held():.2f} once four fifths are removed."
    )
    tracemalloc.stop()
