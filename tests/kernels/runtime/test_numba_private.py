import multiprocessing
import os
import threading
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

from nearnet.kernels.runtime.jit import inline, kernel


class Pair(NamedTuple):
    left: np.ndarray
    right: np.ndarray


@inline
def clipped(x, low, high):
    return max(low, min(x, high, 100))


def clip(x, low, high):
    return clipped(x, low, high)


def first_product(pair, scale):
    return pair.left[0] * pair.right[0] * scale[0]


@pytest.mark.parametrize("x", [-5, 2, 7, 0.5, np.nan])
def test_min_and_max_are_pythons(x):
    assert kernel(clip)(x, 0, 3) == max(0, min(x, 3, 100))


def test_read_only_arrays_need_no_version_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setenv("NEARNET_CACHE_DIR", str(tmp_path))
    plain, fixed, compiled = np.array([2.0]), np.array([3.0]), kernel(first_product)
    fixed.flags.writeable = False
    assert compiled(Pair(fixed, plain), fixed) == 18
    assert compiled(Pair(plain, plain), plain) == 8
    assert compiled(Pair(fixed, fixed), plain) == 18
    assert len([*tmp_path.iterdir()]) == 1


def test_other_users_of_numba_can_still_allocate():
    kernel(clip)(1, 0, 3)
    assert numba.njit(lambda size: len([size] * size))(3) == 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_while_another_thread_compiles_can_compile():
    def compile_for_a_while():
        with global_compiler_lock:
            started.set()
            threading.Event().wait(0.2)

    started = threading.Event()
    threading.Thread(target=compile_for_a_while).start()
    started.wait()
    child = multiprocessing.get_context("fork").Process(target=kernel(clip), args=(1, 0, 3))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
