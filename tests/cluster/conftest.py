import os
import signal
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster

from nearnet.cluster.dask_map import workers_of


@pytest.fixture(scope="package")
def local_cluster(tmp_path_factory):
    """Make a cluster on loopback. Even with no dashboard, Dask would want the port 8787."""
    return partial(
        LocalCluster,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path_factory.mktemp("dask")),
        silence_logs=50,
    )


@pytest.fixture(scope="package")
def client(local_cluster):
    """Two worker processes, whose nannies replace them if they die."""
    with (
        local_cluster(n_workers=2, threads_per_worker=1, memory_limit="2GB") as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def workers(client):
    """The cluster, with shards so small that a test's table makes several."""
    client.wait_for_workers(2)
    return workers_of(client)._replace(shard_bytes=6000)


@pytest.fixture
def killing(workers, tmp_path):
    """Make workers of which one is killed in a task of the given name, after doing its work."""
    marker = tmp_path / "killed"

    def fatal(task, item):
        result = task(item)
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return result
        return os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

    def make(name):
        def map_with_a_death(task, items):
            is_victim = name in repr(task)
            return workers.map(partial(fatal, task) if is_victim else task, items)

        return workers._replace(map=map_with_a_death)

    yield make
    assert marker.exists(), "no worker was killed"


@pytest.fixture(scope="package")
def tied():
    """Rows of a few small whole numbers, so that most neighbours tie and many rows are copies."""
    random, rows = np.random.default_rng(0), 900
    a, b, c = random.integers(0, 7, (3, rows))
    colour = random.choice(["red", "green", "blue"], rows)
    score = a + b + 3 * (colour == "red") + random.integers(0, 3, rows)
    label = np.array(["low", "middle", "high"])[np.digitize(score, [6, 10])]
    columns = {"id": np.arange(rows) + 5000, "a": a, "b": b, "c": c, "colour": colour}
    return pl.DataFrame(columns | {"label": label})


@pytest.fixture
def folder_of(tmp_path, monkeypatch):
    """Write a frame as a folder of Parquet files, cut at these rows, in the current folder."""
    monkeypatch.chdir(tmp_path)

    def write(name, frame, cuts=(100, 150, 600)):
        Path(name).mkdir()
        for place, rows in enumerate(np.split(np.arange(frame.height), cuts)):
            frame[rows].write_parquet(f"{name}/part-{place}.parquet")
        return name

    return write
