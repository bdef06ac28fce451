"""Reading files beside bare Polars, and each command from start to exit."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from sklearn.datasets import load_iris

import nearnet
from benchmarks.data import blobs
from benchmarks.harness import Comparison, best_time, print_table

# What a user of scikit-learn would write in place of the commands.
PEER_TRAIN = """
import sys, joblib, pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
X = pd.read_csv(sys.argv[1]); y = X.pop("label")
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
model = make_pipeline(StandardScaler(), MLPClassifier(random_state=0)).fit(X_train, y_train)
print(model.score(X_test, y_test)); joblib.dump(model.fit(X, y), sys.argv[2])
"""
PEER_PREDICT = """
import sys, joblib, pandas as pd
model, X = joblib.load(sys.argv[1]), pd.read_csv(sys.argv[2]).drop(columns="label")
p = model.predict_proba(X)
answers = {"prediction": model.classes_[p.argmax(1)], "confidence": p.max(1)}
pd.DataFrame(answers).to_csv(sys.argv[3])
"""
# A child's peak memory starts at its parent's size, so a small process in between measures it.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(only: str = "") -> None:
    with TemporaryDirectory() as name:
        for word, title, cases in (
            ("reading", "Reading 1,000,000 x 50 CSV (the aim is 0.5x or more)", _reading),
            ("start", "Start-up (the aim for training is 0.4x or more)", _start_up),
            ("commands", "Commands, from start to exit", _commands),
            ("streaming", "Streaming", _streaming),
        ):
            if only in word:
                print_table(title, cases(Path(name)))


def _reading(folder: Path) -> Iterator[Comparison]:
    random, rows, path = np.random.default_rng(0), 1_000_000, folder / "wide.csv"
    towns = pl.Series(["New York", "Rome", "Bath, Somerset", None])
    makers = {
        "decimal": lambda: pl.Series(random.normal(size=rows).round(5)),
        "whole": lambda: pl.Series(random.integers(1000, size=rows)),
        "text": lambda: towns.gather(random.integers(4, size=rows)),
    }
    for case, kinds in {
        "decimals and a label": ["decimal"] * 49 + ["text"],
        "whole numbers": ["whole"] * 50,
        "mixed, with quotes and blanks": ["decimal"] * 30 + ["whole"] * 8 + ["text"] * 12,
    }.items():
        pl.DataFrame({f"x{n}": makers[kind]() for n, kind in enumerate(kinds)}).write_csv(path)
        theirs, expected = best_time(lambda: pl.read_csv(path), 2)
        ours, frame = best_time(lambda: nearnet.read_table(path), 2)
        assert frame.equals(expected)
        yield Comparison(case, ours, {"polars.read_csv": theirs})


def _python(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def _seconds(*arguments: object, budget: float = 1.0) -> float:
    return best_time(lambda: _python(*arguments), budget)[0]


def _start_up(folder: Path) -> Iterator[Comparison]:
    iris = load_iris()
    pl.DataFrame(iris.data).with_columns(label=iris.target).write_csv(folder / "iris.csv")
    train = ("-m", "nearnet", "train", folder / "iris.csv", "-o", folder / "iris.nearnet")
    _python(*train)
    yield Comparison("--help", _seconds("-m", "nearnet", "--help"))
    peer = {"import sklearn.neighbors": _seconds("-c", "import sklearn.neighbors", budget=3)}
    yield Comparison("train on Iris", _seconds(*train, budget=5), peer)


def _table(rows: int) -> pl.DataFrame:
    X, y, *_ = blobs(rows, 20, 0, classes=5, spread=0.5)
    return pl.DataFrame(X.round(4)).with_columns(label=pl.Series(list("abcde")).gather(y))


def _commands(folder: Path) -> Iterator[Comparison]:
    data, model, theirs, out = (folder / name for name in ("d.csv", "m", "m.joblib", "out.csv"))
    for rows in (20, 5_000, 50_000):
        _table(rows).write_csv(data)
        train, predict = ("-c", PEER_TRAIN, data, theirs), ("-c", PEER_PREDICT, theirs, data, out)
        for command, peer in {
            ("train", data, "-o", model): train,
            ("predict", model, data, "-o", out): predict,
            ("evaluate", model, data): None,
            ("sweep", data): None,
            ("export", model, "-o", folder / "m.onnx", "--include-rows"): None,
        }.items():
            ours = _seconds("-m", "nearnet", *command, budget=0.5)
            peers = {"scikit-learn MLP": _seconds(*peer, budget=0.5)} if peer else {}
            yield Comparison(f"{command[0]}, {rows:,} x 20", ours, peers)


def _streaming(folder: Path) -> Iterator[Comparison]:
    table, data, model = _table(1_000_000), folder / "long.parquet", folder / "network"
    nearnet.save(
        nearnet.TableClassifier("mlp").fit(table[:2000, :-1], table[:2000]["label"]), model
    )
    pl.concat([table.lazy()] * 10).sink_parquet(data)
    command = (sys.executable, "-m", "nearnet", "predict", model, data, "-o", folder / "o.parquet")
    if os.name == "posix":
        seconds, peak = best_time(lambda: int(_python("-c", MEASURE, *command)), 0.1)
        megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
        case = "predict 10,000,000 x 20 Parquet rows, network"
        yield Comparison(case, seconds, note=f"peak {megabytes:.0f} MB")
