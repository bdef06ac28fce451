"""Train and predict on a table over three times the two workers' combined memory limit.

It needs about 14 GB of free disk in the temporary folder. Run `cluster` first: under so tight a
limit, a worker has no memory to spare for compiling.
"""

import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from distributed import Client

from benchmarks.suites.system.cluster import two_workers
from nearnet import TableClassifier, cluster
from nearnet.cluster.dask_map import workers_of

MEMORY_LIMIT = 750 * 10**6
FILES, ROWS_PER_FILE, COLUMNS, CLASSES = 100, 45_000, 128, 10
TIME_LIMIT = 60


def run(only: str = "") -> None:
    """`only` may be "mlp" or "knn", which take about two minutes each."""
    with tempfile.TemporaryDirectory() as name, two_workers(MEMORY_LIMIT) as client:
        folder = Path(name)
        table, new, model = folder / "table", folder / "new", folder / "model.nearnet"
        for made in (table, new):
            made.mkdir()
        files = [(place, place * CLASSES // FILES) for place in range(FILES)]
        list(workers_of(client).map(partial(_write_file, table, ROWS_PER_FILE), files))
        for label in range(CLASSES):
            _write_file(new, 100, (FILES + label, label))
        rows, size = FILES * ROWS_PER_FILE, sum(file.stat().st_size for file in table.iterdir())
        print(
            f"\n### {rows:,} x {COLUMNS} float64, sorted by class: {size / 1e9:.2f} GB of Parquet, "
            f"{size / (2 * MEMORY_LIMIT):.1f}x the workers' combined limit\n\n"
            "| Step | Time | Largest worker | Client and scheduler | Result |\n"
            "|---|---|---|---|---|"
        )
        for kind, asked in {"mlp": table, "knn": new}.items():
            if only not in kind:
                continue
            with _measured(client, f"train {kind}") as report:
                classifier = TableClassifier(kind, time_limit=TIME_LIMIT)
                result = cluster.train(client, table, "label", model, classifier, test=new)
                report(f"{result.evaluation.scores.accuracy:.1%} right of new rows")
            with _measured(client, f"predict {kind}") as report:
                count = cluster.predict(client, model, asked, folder / "answers", ids=["label"])
                right = pl.scan_parquet(folder / "answers").select(
                    (pl.col("label") == pl.col("prediction")).mean()
                )
                report(f"{right.collect().item():.1%} right of {count:,} rows")


def _write_file(folder: Path, rows: int, file: tuple[int, int]) -> None:
    """Each file holds one class, a Gaussian cloud. Random float64 values do not compress."""
    place, label = file
    centre = 0.3 * np.random.default_rng(label).standard_normal((COLUMNS, 1))
    values = np.random.default_rng([1, place]).standard_normal((COLUMNS, rows))
    values += centre
    frame = pl.DataFrame({f"x{column}": own for column, own in enumerate(values)})
    frame = frame.with_columns(label=pl.lit(label))
    frame.write_parquet(folder / f"{place:03}.parquet", compression="uncompressed")


@contextmanager
def _measured(client: Client, step: str) -> Iterator[Callable[[str], None]]:
    """Print a step's time and peak resident memory, and fail if it lost a worker."""
    workers = client.run(lambda: psutil.Process().pid)
    processes = {"client": psutil.Process()} | {at: psutil.Process(i) for at, i in workers.items()}
    peaks, results, done = Counter(), [], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            for name, process in processes.items():
                with suppress(psutil.NoSuchProcess):
                    peaks[name] = max(peaks[name], process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    yield results.append
    done.set()
    seconds, own = time.perf_counter() - start, peaks.pop("client")
    memory = f"{max(peaks.values()) / 1e6:.0f} MB | {own / 1e6:.0f} MB"
    print(f"| {step} | {seconds:.0f} s | {memory} | {results[0]} |", flush=True)
    assert set(client.nthreads()) == set(workers), "a worker ran out of memory"
