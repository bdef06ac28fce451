"""Whole scripts in new processes, with an empty kernel cache and a full one."""

import os
import pkgutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import nearnet
from benchmarks.harness import Comparison, print_table
from nearnet.kernels.runtime.cpu import FEATURES
from nearnet.kernels.runtime.jit import KERNELS
from nearnet.kernels.runtime.threads import thread_count
from nearnet.precompile.compiling import kernel_name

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
    if only in "compile":
        print_table("nearnet compile", [_compile()])


def _compile() -> Comparison:
    """Time the command, and check that it misses no kernel and that no script compiles after it."""
    with tempfile.TemporaryDirectory() as cache:
        seconds = _seconds("from nearnet.cli import main; assert not main(['compile'])", cache)
        entries = set(Path(cache).iterdir())
        size = sum(entry.stat().st_size for entry in entries)
        missed = _every_kernel() - {entry.name.rpartition("-")[0] for entry in entries}
        assert not missed, f"no workload calls {sorted(missed)}"
        for script, model, _, _ in CASES.values():
            _seconds(script.format(module="nearnet", model=model), cache)
        later = set(Path(cache).iterdir()) - entries
        assert not later, f"these were compiled afterwards: {sorted(later)}"
    note = f"{len(entries)} entries, {size / 1e6:.0f} MB; none missed"
    return Comparison(f"Every kernel, on {thread_count(None)} cores", seconds, note=note)


def _every_kernel() -> set[str]:
    for module in pkgutil.walk_packages(nearnet.__path__, "nearnet."):
        if module.name.split(".")[1] not in ("cluster", "onnx"):
            import_module(module.name)
    names = {kernel_name(kernel) for kernel in KERNELS}
    return {name for name in names if "+avx512bf16" in FEATURES or "bfloat16" not in name}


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
        note = f"{first / peer:.1f} times as long; the second run takes {later:.2f} s"
        yield Comparison(name, first, {f"scikit-learn's {their_model}": peer}, note)


def _seconds(script: str, cache: str) -> float:
    start = time.perf_counter()
    environment = os.environ | {"NEARNET_CACHE_DIR": cache}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    return time.perf_counter() - start
