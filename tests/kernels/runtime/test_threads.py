import threading

import joblib
import pytest

from nearnet.kernels.runtime import threads
from nearnet.kernels.runtime.threads import parallel_map, thread_count, thread_limit


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(threads, "_usable_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.usefixtures("eight_cores")
def test_n_jobs_means_what_it_does_in_joblib():
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -2, -20, 3)] == [8, 8, 7, 1, 3]
    with pytest.raises(ValueError, match="n_jobs cannot be 0"):
        thread_count(0)


@pytest.mark.usefixtures("eight_cores")
def test_a_task_keeps_to_its_share():
    with thread_limit(2):
        assert [thread_count(n_jobs) for n_jobs in (None, 1, 5)] == [2, 1, 2]
    assert thread_count(None) == 8


def test_joblib_workers_keep_to_their_share():
    with joblib.parallel_config("loky", inner_max_num_threads=1, idle_worker_timeout=1):
        assert joblib.Parallel(2)([joblib.delayed(thread_count)(None)]) == [1]


def test_results_come_in_order_and_nested_work_stays_on_its_thread():
    together = threading.Barrier(3, timeout=30)

    def work(item):
        together.wait()
        return item, thread_count(4)

    assert parallel_map(work, range(6), 3) == [(item, 1) for item in range(6)]


def test_an_error_on_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda item: 1 / item, range(-50, 50), 3)
