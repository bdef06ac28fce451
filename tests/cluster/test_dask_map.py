import logging
import os
import socket

import pytest

from nearnet.base.errors import NearnetError, notice
from nearnet.cluster import dask_map
from nearnet.kernels.runtime.threads import thread_count


def test_results_come_in_order_from_other_processes(workers):
    results = list(workers.map(lambda item: (item, os.getpid()), range(30)))
    assert [item for item, _ in results] == list(range(30))
    assert os.getpid() not in {pid for _, pid in results}


def test_a_large_job_reaches_every_task(workers):
    table = bytes(range(256)) * 2**15
    assert list(workers.map(lambda place: table[place], [1, 300, 5])) == [1, 44, 5]


def test_a_task_keeps_to_its_workers_threads(client, workers):
    def threads(n_jobs):
        import polars
        import pyarrow

        return thread_count(n_jobs), polars.thread_pool_size(), pyarrow.cpu_count()

    assert set(workers.map(threads, [None, -1, 8])) == {(1, 1, 1)}
    assert list(workers.map(threads, [None])) == [(1, 1, 1)]
    assert dask_map.workers_of(client)[1:] == (2, 2 * 10**9 // 20)


def test_notices_and_errors_reach_the_caller(workers, caplog):
    def task(item):
        notice(f"saw {item}")
        if item == 2:
            raise NearnetError("row 2 is bad")

    caplog.set_level(logging.INFO, "nearnet")
    with pytest.raises(NearnetError, match="row 2 is bad"):
        list(workers.map(task, range(20)))
    assert caplog.messages == ["saw 0", "saw 1"]


def test_storage_that_a_worker_lacks_is_explained(workers, tmp_path):
    with pytest.raises(NearnetError, match=r"cannot find .*absent; every worker needs the same"):
        list(workers.map(os.stat, [tmp_path / "absent"]))


def test_a_worker_of_another_version_is_refused(workers, monkeypatch):
    monkeypatch.setattr(dask_map, "__version__", "99")
    with pytest.raises(NearnetError, match=r"has nearnet .*, not 99"):
        list(workers.map(abs, [1]))


@pytest.mark.parametrize("form", ["tcp://127.0.0.1:{}", "nonsense://127.0.0.1:{}"])
def test_an_unreachable_scheduler_is_named(monkeypatch, form):
    monkeypatch.setattr(dask_map, "CONNECT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as own:
        address = form.format(own.getsockname()[1])
    message = f"cannot reach a Dask scheduler at {address}"
    with pytest.raises(NearnetError, match=message), dask_map.connect(address):
        pass


def test_a_scheduler_without_workers_says_how_to_start_one(local_cluster, monkeypatch):
    monkeypatch.setattr(dask_map, "WORKER_SECONDS", 0.2)
    with (
        local_cluster(n_workers=0) as idle,
        dask_map.connect(idle.scheduler_address) as client,
        pytest.raises(NearnetError, match=f"`dask worker {idle.scheduler_address}`"),
    ):
        dask_map.workers_of(client)
