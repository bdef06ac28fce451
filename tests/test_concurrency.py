"""Threads fit, predict, save and fork at random on one estimator, which has two possible states.

`NEARNET_STRESS_SECONDS=600 pytest tests/test_concurrency.py` shares that time among the estimators.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_regressor

import nearnet
from tests.base.forking import succeeds_in_a_child

pytestmark = pytest.mark.filterwarnings("ignore")

SECONDS = float(os.environ.get("NEARNET_STRESS_SECONDS", 0))
ESTIMATORS = [name for name in nearnet.__all__ if name[0].isupper() and "Nearnet" not in name]
SMALL = {"hidden_layer_sizes": 8, "max_iter": 3, "random_state": 0, "n_jobs": 2}
THREADS = 3


def rows_for(name, count, seed):
    X = np.random.default_rng(seed).normal(size=(count, 4))
    if name.startswith("Table"):
        return pd.DataFrame(X, columns=list("abcd")).assign(kind=np.where(X[:, 0] > 0, "p", "q"))
    return X


def answer(model, rows):
    method = next(one for one in ("predict_proba", "predict", "kneighbors") if hasattr(model, one))
    found = getattr(model, method)(rows)
    return found.toarray() if sparse.issparse(found) else np.array(found)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_answer_is_that_of_one_whole_fit(name, tmp_path):
    model = getattr(nearnet, name)()
    model.set_params(**{key: SMALL[key] for key in SMALL.keys() & model.get_params().keys()})
    # The two differ in their rows and classes, so that a mixture would read out of bounds.
    datasets = [
        (
            rows_for(name, count, count),
            np.arange(count) % classes * (1.5 if is_regressor(model) else 1),
        )
        for count, classes in ((24, 2), (45, 3))
    ]
    queries = [rows_for(name, count, 0) for count in (1, 65)]
    fits = [clone(model).fit(*data) for data in datasets]
    expected = [[answer(one, rows) for one in fits] for rows in queries]
    # A child cannot finish an import that another thread had begun.
    nearnet.save(model.fit(*datasets[0]), path := tmp_path / "model")
    nearnet.load(path)

    def check(model, which):
        found = answer(model, queries[which])
        assert any(np.array_equal(found, one) for one in expected[which])

    def save(which):
        nearnet.save(model, path)
        check(nearnet.load(path, mmap=os.name == "posix"), which)

    def fork(which):
        assert not hasattr(os, "fork") or succeeds_in_a_child(lambda: check(model, which))

    actions = [lambda which: model.fit(*datasets[which]), save, fork]
    actions += [lambda which: check(model, which)] * 5
    end = time.monotonic() + SECONDS / len(ESTIMATORS)

    def work(seed):
        random = np.random.default_rng(seed)
        while True:
            for action in random.permutation(actions):
                action(random.integers(2))
            if time.monotonic() > end:
                return

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS)))
    assert [*tmp_path.iterdir()] == [path]
