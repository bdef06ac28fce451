"""The table estimators' speed with their defaults, beside CatBoost's and RealMLP's.

The cases are "fit", "predict" and "realmlp". Each model learns two thirds of a real table.
"""

import logging
import time
import warnings
from collections.abc import Iterator
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.data import labelled_table
from benchmarks.harness import Comparison, best_time, print_table
from nearnet import TableClassifier, TableRegressor
from nearnet.kernels.runtime.threads import thread_count

FITTED = "bank_churn", "credit_default", "online_shoppers"
PREDICTED = "telco_churn", "bank_churn"
BESIDE_REALMLP = {"wdbc": "Classifier", "concrete": "Regressor", "power_plant": "Regressor"}


def run(only: str = "") -> None:
    warnings.simplefilter("ignore")
    if only in "fit" and find_spec("catboost"):
        print_table("Fitting (the aim is 2x)", _fit())
    if only in "predict" and find_spec("catboost"):
        print_table("Predicting probabilities", _predict())
    if only in "realmlp" and find_spec("pytabkit"):
        print_table("Fitting (the aim is 10x)", _realmlp())


@cache
def _split(name: str) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame, pd.Series]:
    X, y = labelled_table(name)
    X = X.fillna(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), ""))
    test = np.arange(len(X)) % 3 == 0
    return X[~test], y[~test], X[test], y[test]


def _catboost(X: pd.DataFrame, y: pd.Series) -> Any:
    from catboost import CatBoostClassifier

    text = list(X.select_dtypes(exclude=["number", "bool"]))
    options = {"verbose": 0, "allow_writing_files": False, "thread_count": thread_count(None)}
    return CatBoostClassifier(cat_features=text, **options).fit(X, y)


def _losses(models: list[Any], X: pd.DataFrame, y: pd.Series) -> str:
    losses = (log_loss(y, model.predict_proba(X)) for model in models)
    return "log loss {:.4f} against {:.4f}".format(*losses)


def _fit() -> Iterator[Comparison]:
    for name in FITTED:
        X, y, new_X, new_y = _split(name)
        ours, model = best_time(partial(TableClassifier().fit, X, y))
        theirs, peer = best_time(partial(_catboost, X, y), budget=0.3)
        note = _losses([model, peer], new_X, new_y)
        yield Comparison(f"{name} {len(X):,} x {X.shape[1]}", ours, {"CatBoost": theirs}, note)


def _predict() -> Iterator[Comparison]:
    for name in PREDICTED:
        X, y, new_X, new_y = _split(name)
        peer, row = _catboost(X, y), new_X.to_dict("records")[0]
        many = pd.concat([new_X] * 25, ignore_index=True)
        # CatBoost takes no dictionary, so it gets the same cells as a list.
        inputs = {
            "one plain row": (row, list(row.values())),
            "a one-row frame": (new_X[:1],) * 2,
            f"{len(many):,} rows": (many, many),
        }
        predict = partial(peer.predict_proba, thread_count=thread_count(None))
        theirs = {
            case: best_time(partial(predict, own), 0.3)[0] for case, (_, own) in inputs.items()
        }
        for kind in "mlp", "auto":
            model = TableClassifier(kind).fit(X, y)
            expected, note = model.predict_proba(many), _losses([model, peer], new_X, new_y)
            for case, (rows, _) in inputs.items():
                ours, answers = best_time(partial(model.predict_proba, rows), 0.3)
                assert (answers == expected[: len(answers)]).all()
                yield Comparison(f"{name}, {kind}, {case}", ours, {"CatBoost": theirs[case]}, note)


def _realmlp() -> Iterator[Comparison]:
    import pytabkit

    logging.disable(logging.INFO)
    options = {"n_threads": thread_count(None), "device": "cpu", "random_state": 0}
    for name, task in BESIDE_REALMLP.items():
        X, y, new_X, new_y = _split(name)
        estimator = TableRegressor if task == "Regressor" else TableClassifier
        ours, model = best_time(partial(estimator().fit, X, y))
        realmlp = getattr(pytabkit, f"RealMLP_TD_{task}")
        realmlp(n_epochs=1, **options).fit(X, y)  # so that its imports are not timed
        start = time.perf_counter()
        peer = realmlp(**options).fit(X, y)
        theirs = time.perf_counter() - start
        error = root_mean_squared_error if task == "Regressor" else lambda a, b: np.mean(a != b)
        errors = (error(new_y.to_numpy(), one.predict(new_X)) for one in (model, peer))
        note = "error {:.3f} against {:.3f}".format(*errors)
        yield Comparison(f"{name} {len(X):,} x {X.shape[1]}", ours, {"RealMLP": theirs}, note)
