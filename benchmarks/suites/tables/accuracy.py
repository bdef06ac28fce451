"""The defaults' errors on four collections of real tables, beside those recorded for the peers.

Every row is predicted once, by 3-fold cross-validation. The cases are the collections, and
"encoder", which is the text collection with a pretrained text model.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from benchmarks.data import labelled_table, tables_of
from nearnet import TableClassifier, TableRegressor

TEXT_MODEL = "Xenova/all-MiniLM-L6-v2"


def _held_out(model: Any, X: pd.DataFrame, y: pd.Series, method: str = "predict") -> np.ndarray:
    return cross_val_predict(model, X, y, cv=PredefinedSplit(np.arange(len(y)) % 3), method=method)


def _error_rate(X: pd.DataFrame, y: pd.Series, **options: Any) -> float:
    return np.mean(_held_out(TableClassifier(**options), X, y) != y.to_numpy())


def _log_loss(X: pd.DataFrame, y: pd.Series) -> float:
    return log_loss(y, _held_out(TableClassifier(), X, y, "predict_proba"))


def _relative_rmse(X: pd.DataFrame, y: pd.Series) -> float:
    return root_mean_squared_error(y, _held_out(TableRegressor(), X, y)) / y.std()


class Case(NamedTuple):
    """`offset` is added to both sides of a ratio, lest a few rows of an easy table decide it."""

    collection: str
    measure: str
    error: Callable[[pd.DataFrame, pd.Series], float]
    offset: float


CASES = {
    "tables": Case("tables", "Error rate", _error_rate, 0.01),
    "business": Case("business", "Log loss", _log_loss, 0),
    "regression": Case("regression", "RMSE over the deviation", _relative_rmse, 0),
    "text": Case("text", "Error rate", _error_rate, 0.01),
    "encoder": Case(
        "text", "Error rate", lambda X, y: _error_rate(X, y, text_model=TEXT_MODEL), 0.01
    ),
}


def run(only: str = "") -> None:
    for name, case in CASES.items():
        if only in name:
            peers = tables_of(case.collection)
            ours = pd.Series({table: case.error(*labelled_table(table)) for table in peers.index})
            print(f"\n### {case.measure}: {name}\n\n{peers.assign(nearnet=ours).round(4)}\n")
            ratios = (peers + case.offset).rdiv(ours + case.offset, axis=0)
            for peer, column in ratios.items():
                mean, worst = np.exp(np.log(column).mean()), column.idxmax()
                print(f"{mean:.3f} of {peer}; at worst {column[worst]:.3f}, on {worst}")
