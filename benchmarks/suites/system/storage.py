"""Saving, loading and exporting, beside scikit-learn's models in pickle, joblib and skl2onnx."""

import pickle
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import joblib
import numpy as np
from sklearn import neighbors, neural_network

import nearnet
from benchmarks.data import blobs
from benchmarks.harness import Comparison, best_time, print_table

# A case is its model's class name and parameters, and its rows and columns.
CASES = {
    "neighbours 150 x 4": ("KNeighborsClassifier", {}, 150, 4),
    "neighbours 200,000 x 8": ("KNeighborsClassifier", {}, 200_000, 8),
    "neighbours 20,000 x 32, Manhattan": ("KNeighborsClassifier", {"p": 1}, 20_000, 32),
    "neighbours 60,000 x 784": ("KNeighborsClassifier", {}, 60_000, 784),
    "network 16-100-10": ("MLPClassifier", {"max_iter": 2}, 2000, 16),
    "network 784-1024-1024-10": (
        "MLPClassifier",
        {"hidden_layer_sizes": (1024, 1024), "max_iter": 1},
        400,
        784,
    ),
}
QUERIES = 200


def run(only: str = "") -> None:
    warnings.simplefilter("ignore")
    import_module("nearnet.onnx.models")
    tables: dict[str, list[Comparison]] = {}
    with TemporaryDirectory() as folder:
        for case, (kind, parameters, rows, columns) in CASES.items():
            if only in case:
                X, y, queries, _ = blobs(rows, columns, QUERIES)
                peer = getattr(neighbors, kind, None) or getattr(neural_network, kind)
                ours, theirs = (
                    one(**parameters).fit(X, y) for one in (getattr(nearnet, kind), peer)
                )
                for title, *figures in (
                    *_files(ours, theirs, queries, Path(folder)),
                    *_graphs(ours, theirs, queries, Path(folder)),
                ):
                    tables.setdefault(title, []).append(Comparison(case, *figures))
    for title, comparisons in tables.items():
        print_table(title, comparisons)


def _time(job: Callable[[], Any]) -> float:
    return best_time(job, budget=0.2)[0]


def _files(ours: Any, theirs: Any, queries: Any, folder: Path) -> Iterator[tuple[Any, ...]]:
    path, pickled, dumped = (folder / name for name in ("ours", "pickled", "dumped"))

    def dump() -> None:
        with pickled.open("wb") as file:
            pickle.dump(theirs, file, protocol=5)

    def unpickle() -> Any:
        with pickled.open("rb") as file:
            return pickle.load(file)

    def afresh(file: Path, write: Callable[[], Any]) -> float:
        return _time(lambda: (file.unlink(missing_ok=True), write()))

    seconds = afresh(path, lambda: nearnet.save(ours, path))
    peers = {
        "pickle": afresh(pickled, dump),
        "joblib": afresh(dumped, lambda: joblib.dump(theirs, dumped)),
    }
    yield (
        "Saving to a new file; nearnet alone checks and sums it",
        seconds,
        peers,
        _sizes(path, pickled),
    )

    assert np.array_equal(nearnet.load(path).predict_proba(queries), ours.predict_proba(queries))
    peers = {"pickle": _time(unpickle), "joblib": _time(lambda: joblib.load(dumped))}
    yield "Loading; nearnet alone checks the file", _time(lambda: nearnet.load(path)), peers
    yield (
        f"Loading mapped, and predicting {QUERIES} rows",
        _time(lambda: nearnet.load(path, mmap=True).predict(queries)),
        {"joblib": _time(lambda: joblib.load(dumped, mmap_mode="c").predict(queries))},
    )


def _graphs(ours: Any, theirs: Any, queries: Any, folder: Path) -> Iterator[tuple[Any, ...]]:
    from onnxruntime import InferenceSession

    path, converted = folder / "ours.onnx", folder / "theirs.onnx"
    seconds = _time(lambda: nearnet.export_onnx(ours, path, include_rows=True))
    running, (labels, _) = best_time(partial(InferenceSession(path).run, None, {"X": queries}), 0.2)
    assert np.array_equal(labels, ours.predict(queries))
    exports, runs, note = {}, {}, ""
    # On the largest case its graph takes minutes to write and run.
    if find_spec("skl2onnx") and np.size(getattr(ours, "rows_", 0)) < 1e7:
        from skl2onnx import to_onnx

        convert = partial(to_onnx, theirs, queries, options={"zipmap": False})
        exports["skl2onnx"] = _time(lambda: converted.write_bytes(convert().SerializeToString()))
        runs["skl2onnx"] = _time(partial(InferenceSession(converted).run, None, {"X": queries}))
        note = _sizes(path, converted)
    yield "Exporting to ONNX", seconds, exports, note
    yield f"Predicting {QUERIES} rows in onnxruntime", running, runs


def _sizes(ours: Path, theirs: Path) -> str:
    return f"{ours.stat().st_size / 1e6:.3g} MB against {theirs.stat().st_size / 1e6:.3g} MB"
