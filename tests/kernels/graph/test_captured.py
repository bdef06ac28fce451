import numpy as np
import pytest

from nearnet.kernels.graph.captured import CapturedGraph, Step
from nearnet.kernels.graph.operations import tracing
from nearnet.kernels.ops.matmul import matmul


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("rows", [1, 3, 700])
def test_a_replay_takes_each_step_through_both_stages(threads, rows):
    random = np.random.default_rng(0)
    inputs, weight = random.normal(size=(4, rows, 9)), random.normal(size=(9, 5))
    outputs, sums = np.zeros((4, rows, 5)), np.zeros((4, 9, 5))
    with tracing() as calls:
        matmul(inputs[0], weight, outputs[0])
        matmul(inputs[0].T, outputs[0], sums[0])
    assert not outputs.any()
    graph = CapturedGraph([Step(calls, [sums[0]])], [inputs, outputs, sums], threads)
    graph.replay(np.zeros(4, np.int64))
    np.testing.assert_allclose(outputs, inputs @ weight)
    np.testing.assert_allclose(sums, inputs.mT @ inputs @ weight)


def test_a_replay_restores_the_callers_subnormals():
    tiny = np.full((1, 1), 1e-310)
    with tracing() as calls:
        matmul(tiny, np.ones((1, 1)))
    CapturedGraph([Step(calls)], []).replay(np.zeros(1, np.int64))
    assert (tiny * 2).tobytes() == np.array(2e-310).tobytes()


def test_calls_that_cannot_be_cut_alike_are_refused():
    with tracing() as calls:
        matmul(np.ones((9, 2)), np.ones((2, 2)))
        matmul(np.ones((3, 2)), np.ones((2, 2)))
    with pytest.raises(ValueError, match="same number of rows"):
        CapturedGraph([Step(calls)], [])
