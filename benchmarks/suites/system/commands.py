"""Each command from start to exit, beside a script that does the same job with scikit-learn."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from sklearn.datasets import load_iris

from benchmarks.data import blobs
from benchmarks.harness import Comparison, best_time, print_table

# The peer fits one untuned network, where `nearnet train` tunes and blends several models.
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
PEER_EVALUATE = """
import sys, joblib, pandas as pd
from sklearn import metrics
model, X = joblib.load(sys.argv[1]), pd.read_csv(sys.argv[2]); y = X.pop("label")
p = model.predict_proba(X); guess = model.classes_[p.argmax(1)]
print(metrics.classification_report(y, guess), metrics.confusion_matrix(y, guess))
print(metrics.log_loss(y, p), metrics.roc_auc_score(y, p, multi_class="ovr"))
"""
# One search serves every k, which is far quicker than the usual GridSearchCV.
PEER_SWEEP = """
import sys, numpy as np, pandas as pd
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale
X = pd.read_csv(sys.argv[1]); y = pd.factorize(X.pop("label"))[0]
rows = NearestNeighbors(n_neighbors=min(50, len(y) - 1), n_jobs=-1).fit(scale(X)).kneighbors()[1]
print((np.eye(y.max() + 1)[y[rows]].cumsum(1).argmax(2) == y[:, None]).mean(0))
"""


def run(only: str = "") -> None:
    with TemporaryDirectory() as name:
        if only in "start":
            print_table("Start-up (the aim for training is 0.4x or more)", _start_up(Path(name)))
        for word, rows in {"tiny": 40, "usual": 3_000, "large": 30_000}.items():
            if only in word:
                print_table(f"Commands on {rows:,} x 20", _commands(Path(name), rows))


def python(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def _seconds(*arguments: object, budget: float = 1.0) -> float:
    return best_time(lambda: python(*arguments), budget)[0]


def _start_up(folder: Path) -> Iterator[Comparison]:
    iris = load_iris()
    pl.DataFrame(iris.data).with_columns(label=iris.target).write_csv(folder / "iris.csv")
    train = ("-m", "nearnet", "train", folder / "iris.csv", "-o", folder / "iris.nearnet")
    python(*train)
    yield Comparison("--help", _seconds("-m", "nearnet", "--help"))
    peer = {"import sklearn.neighbors": _seconds("-c", "import sklearn.neighbors", budget=3)}
    yield Comparison("train on Iris", _seconds(*train, budget=5), peer)


def labelled_table(rows: int) -> pl.DataFrame:
    X, y, *_ = blobs(rows, 20, 0, classes=5, spread=0.5)
    return pl.DataFrame(X.round(4)).with_columns(label=pl.Series(list("abcde")).gather(y))


def _commands(folder: Path, rows: int) -> Iterator[Comparison]:
    """Answers are for new rows, since most training rows' are stored in the model."""
    data, new, amounts, model, regressor, theirs, out = (
        folder / name for name in ("d.csv", "new.csv", "r.csv", "m", "r", "m.joblib", "out.csv")
    )
    table = labelled_table(2 * rows)
    table[:rows].write_csv(data)
    table[rows:].write_csv(new)
    table[:rows].with_columns(label=pl.nth(0) * pl.nth(1) + pl.nth(2)).write_csv(amounts)
    cases: dict[str, tuple[tuple[object, ...], tuple[object, ...] | None]] = {
        "train": (("train", data, "-o", model), (PEER_TRAIN, data, theirs)),
        "predict": (("predict", model, new, "-o", out), (PEER_PREDICT, theirs, new, folder / "p")),
        "predict --reasons 3": (("predict", model, new, "-o", out, "--reasons", 3), None),
        "evaluate": (("evaluate", model, new), (PEER_EVALUATE, theirs, new)),
        "sweep": (("sweep", data), (PEER_SWEEP, data)),
        "info": (("info", model), None),
        "export": (("export", model, "-o", folder / "m.onnx", "--include-rows"), None),
        "train, regression": (("train", amounts, "-t", "label", "-o", regressor), None),
        "predict, regression": (("predict", regressor, new, "-o", out), None),
    }
    for name, (command, peer) in cases.items():
        if rows < 10_000:
            python("-m", "nearnet", *command)  # compiles what is new
        ours = _seconds("-m", "nearnet", *command, budget=0.8)
        peers = {"scikit-learn": _seconds("-c", *peer, budget=0.8)} if peer else {}
        yield Comparison(name, ours, peers)
