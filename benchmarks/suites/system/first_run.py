"""Whole scripts in new processes, with an empty kernel cache and a full one."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from benchmarks.harness import Comparison, print_table

_IRIS = """
import warnings
from sklearn.datasets import load_iris
from {module} import {model}
warnings.simplefilter("ignore")
X, y = load_iris(return_X_y=True)
assert {model}().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85
"""
_COSINE = """
import numpy as np
from {module} import {model}
X = np.random.default_rng(0).normal(size=(20_000, 128)).astype(np.float32)
y = np.arange(len(X)) % 9
model = {model}(1, metric="cosine").fit(X, y)
for batch in (1, 8, 2000):
    assert (model.predict(X[:batch]) == y[:batch]).all()
"""
# The script, our model, and scikit-learn's module and model.
CASES = {
    "Iris, neighbours": (_IRIS, "KNeighborsClassifier", "neighbors", "KNeighborsClassifier"),
    "Iris, network": (_IRIS, "MLPClassifier", "neural_network", "MLPClassifier"),
    "Iris, table": (_IRIS, "TableClassifier", "ensemble", "RandomForestClassifier"),
    "Cosine, 3 batches": (_COSINE, "KNeighborsClassifier", "neighbors", "KNeighborsClassifier"),
}
_REPEATS = 2


def run(only: str = "") -> None:
    print_table("A first run, with an empty cache", _compare(only))


def _compare(only: str) -> Iterator[Comparison]:
    for name, (script, model, their_module, their_model) in CASES.items():
        if only not in name:
            continue
        ours = script.format(module="nearnet", model=model)
        theirs = script.format(module=f"sklearn.{their_module}", model=their_model)
        times = []
        for _ in range(_REPEATS):
            with tempfile.TemporaryDirectory() as cache:
                times.append([_seconds(one, cache) for one in (theirs, ours, ours)])
        peer, first, later = map(min, zip(*times, strict=True))
        note = f"{first / peer:.1f} times as long; later runs take {later:.2f} s"
        yield Comparison(name, first, {f"scikit-learn's {their_model}": peer}, note)


def _seconds(script: str, cache: str) -> float:
    start = time.perf_counter()
    environment = os.environ | {"NEARNET_CACHE_DIR": cache}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    return time.perf_counter() - start
