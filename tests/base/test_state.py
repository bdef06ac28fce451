from concurrent.futures import ThreadPoolExecutor
from time import sleep

import pytest

from nearnet.base.state import replacing_state, snapshot


class Model:
    def __init__(self):
        self.count = 0

    def step(self, fail=False):
        with replacing_state(self) as draft:
            count = draft.count
            sleep(0.001)
            draft.count = count + 1
            if fail:
                raise KeyboardInterrupt


def test_a_snapshot_keeps_the_state_that_it_saw():
    model = Model()
    before = snapshot(model)
    model.step()
    assert (before.count, model.count) == (0, 1)


def test_a_failure_changes_nothing():
    model = Model()
    with pytest.raises(KeyboardInterrupt):
        model.step(fail=True)
    assert vars(model) == {"count": 0}


def test_no_change_is_lost_among_threads():
    model = Model()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.step, [False] * 20))
    assert model.count == 20
