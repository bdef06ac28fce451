"""Two single-thread Dask workers on this machine: search, and accuracy of training in rounds."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
from distributed import Client, LocalCluster

from benchmarks import data
from benchmarks.harness import Comparison, best_time, print_table
from nearnet import KNeighborsClassifier, TableClassifier, cluster
from nearnet.base.workers import Workers, searching_on
from nearnet.cluster.dask_map import workers_of
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.shards import Shards, write_shard
from nearnet.neighbors.vote.voting import vote

K = 10
# Rows, columns, queries and shards.
SEARCHES = [
    (100_000, 128, 2_000, 1),
    (100_000, 128, 40_000, 1),
    (400_000, 128, 10_000, 4),
    (60_000, 768, 12_000, 2),
    (500_000, 8, 300_000, 1),
    (500_000, 8, 100_000, 4),
]


@contextmanager
def two_workers(memory_limit: int | str = "2GB") -> Iterator[Client]:
    settings = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": memory_limit}
    settings["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(host="127.0.0.1", dashboard_address=None, **settings) as local,
        Client(local) as client,
    ):
        yield client


def run(only: str = "") -> None:
    warnings.filterwarnings("ignore", ".*equal a training row")
    with two_workers() as client:
        workers = workers_of(client)
        cases = {
            f"search {r:,} x {c}, {q:,} queries, shards: {s}": (r, c, q, s)
            for r, c, q, s in SEARCHES
        }
        searches = (_search(workers, name, *case) for name, case in cases.items() if only in name)
        print_table("Search: two single-thread workers, and one process of two threads", searches)
        for name in ("letter", "adult"):
            if only in f"network {name}":
                _network(client, name)


def _search(
    workers: Workers, name: str, rows: int, columns: int, queries: int, count: int
) -> Comparison:
    """Every time includes building the indexes; that of shards, reading and checking them too."""
    X, y, asked, _ = data.blobs(rows, columns, queries)
    with tempfile.TemporaryDirectory() as folder:
        parts = enumerate(np.array_split(np.arange(rows), count))
        files = tuple(write_shard(Path(folder), i, X[own], y[own], own) for i, own in parts)

        def search(n_jobs: int | None) -> np.ndarray:
            shards = Shards(Path(folder), files, columns, 10)
            counts = shards.count(asked, K, Metric("euclidean"), n_jobs)
            return vote(counts, K, "uniform", np.ones(10))

        with searching_on(workers):
            # The workers load their kernels.
            Shards(Path(folder), files, columns, 10).count(asked[:2000], K, Metric("euclidean"))
            ours, shared = best_time(lambda: search(None))
        alone, from_shards = best_time(lambda: search(2))
    model = KNeighborsClassifier(K, n_jobs=2)
    held, expected = best_time(lambda: model.fit(X, y).predict_proba(asked))
    assert np.array_equal(shared, expected)
    assert np.array_equal(from_shards, expected)
    note = f"takes {ours / alone:.2f}x and {ours / held:.2f}x their time"
    return Comparison(name, ours, {"the same shards": alone, "rows in memory": held}, note)


def _network(client: Client, name: str) -> None:
    try:
        frame = pl.read_csv(data.data_file(f"{name}.csv.gz")).sample(
            fraction=1, shuffle=True, seed=0
        )
    except FileNotFoundError as error:
        print(f"\nSkipped: {error}")
        return
    test, rows = frame[: frame.height // 5], frame[frame.height // 5 :]
    model = TableClassifier("mlp").fit(rows.drop("target"), rows["target"])
    print(f"\n{name}: one machine {model.score(test, test['target']):.2%}", end="")
    for order, table in {"shuffled": rows, "sorted by class": rows.sort("target")}.items():
        with tempfile.TemporaryDirectory() as folder:
            source, held_out = Path(folder, "table"), Path(folder, "test.parquet")
            source.mkdir()
            test.write_parquet(held_out)
            for place, part in enumerate(table.iter_slices(table.height // 8 + 1)):
                part.write_parquet(source / f"{place}.parquet")
            output, network = Path(folder, "model.nearnet"), TableClassifier("mlp")
            result = cluster.train(client, source, "target", output, network, test=held_out)
        print(f"; on the cluster, {order}, {result.evaluation.scores.accuracy:.2%}", end="")
    print()
