"""`TableClassifier`'s defaults: fit time beside RealMLP, and log loss beside gradient boosting."""

import logging
import time
import warnings
from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks.data import data_file
from benchmarks.harness import Comparison, best_time, print_table
from nearnet import TableClassifier
from nearnet.evaluation.scores import score
from nearnet.kernels.runtime.threads import thread_count

TIMED = "wdbc", "segment", "phoneme"


def run(only: str = "") -> None:
    warnings.simplefilter("ignore")
    try:
        if only in "speed" and find_spec("pytabkit"):
            print_table("Fitting with the defaults (the aim is 10x)", _speed())
        if only in "loss":
            _log_loss()
    except FileNotFoundError as error:
        print(f"\nSkipped: {error}")


def _split(name: str) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame, pd.Series]:
    """Shuffle a table, cut it to 6,000 rows, and hold out every third."""
    frame = pd.read_csv(data_file(f"{name}.csv.gz"), keep_default_na=False, na_values=[""])
    frame = frame.iloc[np.random.RandomState(0).permutation(len(frame))[:6000]]
    labels, test = frame.pop("target"), np.arange(len(frame)) % 3 == 0
    return frame[~test], labels[~test], frame[test], labels[test]


def _speed() -> Iterator[Comparison]:
    from pytabkit import RealMLP_TD_Classifier

    logging.disable(logging.INFO)
    options = {"n_threads": thread_count(None), "device": "cpu", "random_state": 0}
    for name in TIMED:
        X, y, new_X, new_y = _split(name)
        TableClassifier().fit(X, y)  # so that compiling is not timed
        ours, model = best_time(lambda X=X, y=y: TableClassifier().fit(X, y))
        RealMLP_TD_Classifier(n_epochs=1, **options).fit(X, y)
        start = time.perf_counter()
        peer = RealMLP_TD_Classifier(**options).fit(X, y)
        theirs = time.perf_counter() - start
        errors = [np.mean(one.predict(new_X) != new_y.to_numpy()) for one in (model, peer)]
        note = "error {:.3f} against {:.3f}".format(*errors)
        yield Comparison(f"{name} {len(X):,} x {X.shape[1]}", ours, {"RealMLP": theirs}, note)


def _log_loss() -> None:
    print("\n### Log loss, and error, on a third of each table\n")
    print("| Table | nearnet | HistGradientBoosting |\n|---|---|---|")
    names, wins = pd.read_csv(data_file("peer_errors.csv"))["table"], 0
    columns = make_column_transformer(
        (SimpleImputer(strategy="median"), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    boosting = make_pipeline(columns, HistGradientBoostingClassifier(random_state=0))
    for name in names:
        X, y, new_X, new_y = _split(name)
        ours, theirs = (
            score(
                pd.Index(model.fit(X, y).classes_).get_indexer(new_y[new_y.isin(y)]),
                model.predict_proba(new_X[new_y.isin(y)]),
                model.classes_,
            )
            for model in (TableClassifier(), boosting)
        )
        wins += ours.log_loss < theirs.log_loss
        cells = (f"{one.log_loss:.4f} ({1 - one.accuracy:.1%})" for one in (ours, theirs))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(f"\nLower log loss on {wins} of {len(names)} tables.")
