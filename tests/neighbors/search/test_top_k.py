import numpy as np
import pytest

from nearnet.kernels.runtime.jit import kernel, signed
from nearnet.neighbors.search.top_k import TopK, finish, push_marked, reset


@kernel
def kth_smallest(top, values):
    slot = signed(1)
    reset(top, slot)
    for line in range(len(values)):
        push_marked(top, slot, values[line], signed(-1))
    finish(top, slot)
    return top.values[slot, 0]


@pytest.mark.parametrize("k", [1, 16, 17, 128, 129, 500, 640])
@pytest.mark.parametrize("distinct", [3, 10**6])
def test_the_kth_smallest_is_that_of_a_sort(k, distinct):
    values = np.random.default_rng(k).integers(distinct, size=(10, 64)).astype(np.float32)
    assert kth_smallest(TopK.allocate(2, k, np.float32), values) == np.sort(values, None)[k - 1]
