import pytest

from nearnet.kernels.graph import pacing


@pytest.mark.parametrize("shared_cost", [1e-5, 4e-5])
def test_each_step_runs_once_and_nearly_all_in_the_quicker_way(shared_cost, monkeypatch):
    clock, done, alone_cost = [0.0], [0], 2e-5

    def replay(start, stop, alone):
        assert start == done[-1] < stop
        done.append(stop)
        clock[0] += (stop - start) * (alone_cost if alone else shared_cost)

    monkeypatch.setattr(pacing, "perf_counter", lambda: clock[0])
    pacing.Pacer().run(50_000, replay)
    assert done[-1] == 50_000
    assert len(done) < 60
    assert clock[0] < 1.05 * 50_000 * min(alone_cost, shared_cost)
