"""Every other way of using the perceptrons, beside scikit-learn's doing the same."""

import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from benchmarks.data import blobs
from benchmarks.harness import Comparison, best_time, print_table
from nearnet import MLPClassifier, MLPRegressor

KINDS = MLPClassifier, neural_network.MLPClassifier
REGRESSORS = MLPRegressor, neural_network.MLPRegressor
BUDGET = 0.4


def table(rows: int = 10_000, columns: int = 30, classes: int = 5, dtype: type = np.float64) -> Any:
    X, y, _, _ = blobs(rows, columns, 0, classes, spread=2 / np.sqrt(columns))
    return X.astype(dtype), y


def words(rows: int = 4000, columns: int = 20_000) -> Any:
    random = np.random.default_rng(0)
    X = sparse.random_array((rows, columns), density=50 / columns, format="csr", rng=random)
    return X, (X @ random.normal(size=(columns, 5))).argmax(axis=1)


def frame(rows: int = 10_000) -> Any:
    X, y = table(rows)
    return pd.DataFrame(X).add_prefix("x"), pd.Series(y).map("class {}".format)


def tags() -> Any:
    X, _ = table()
    return X, (X[:, :12] > 0.5).astype(int)


def amounts(rows: int = 10_000, outputs: int = 1) -> Any:
    X, _ = table(rows)
    return X, np.exp(X[:, :outputs] / 2).squeeze()


def kinds_for(y: Any) -> tuple[type, type]:
    return REGRESSORS if np.asarray(y).dtype.kind == "f" else KINDS


FITS: dict[str, tuple[Callable[[], Any], dict[str, Any]]] = {
    "float64": (table, {}),
    "float64, ten times the rows": (partial(table, 100_000), {"max_iter": 2}),
    "float64, 256-256": (table, {"hidden_layer_sizes": (256, 256), "max_iter": 2}),
    "two classes": (partial(table, classes=2), {}),
    "1,000 classes": (partial(table, classes=1000), {"max_iter": 2}),
    "multilabel": (tags, {}),
    "sparse, 20,000 columns": (words, {"max_iter": 1}),
    "sparse, 500 columns": (partial(words, 10_000, 500), {"max_iter": 3}),
    "data frame, text labels": (frame, {}),
    "tanh": (table, {"activation": "tanh"}),
    "tanh, 256-256": (
        table,
        {"activation": "tanh", "hidden_layer_sizes": (256, 256), "max_iter": 2},
    ),
    "logistic": (table, {"activation": "logistic"}),
    "SGD": (table, {"solver": "sgd"}),
    "SGD, invscaling, 150 rows": (
        partial(table, 150),
        {"solver": "sgd", "learning_rate": "invscaling", "max_iter": 200},
    ),
    "batch 1": (partial(table, 1000), {"batch_size": 1, "max_iter": 2}),
    "L-BFGS": (table, {"solver": "lbfgs", "max_iter": 20}),
    "L-BFGS, 150 rows": (partial(table, 150, 4, 3), {"solver": "lbfgs", "max_iter": 50}),
    "early stopping": (table, {"early_stopping": True}),
    "early stopping, 300 rows": (partial(table, 300), {"early_stopping": True, "max_iter": 50}),
    "regressor": (amounts, {}),
    "regressor, 8 outputs": (partial(amounts, outputs=8), {}),
    "regressor, Poisson": (amounts, {"loss": "poisson"}),
    "regressor, L-BFGS": (amounts, {"solver": "lbfgs", "max_iter": 20}),
    "regressor, early stopping": (amounts, {"early_stopping": True}),
    "20 rows": (partial(table, 20, 4, 3), {"max_iter": 200, "n_iter_no_change": 10}),
    "20 rows, 5 epochs": (partial(table, 20, 4, 3), {"max_iter": 5}),
}

PREDICTIONS: dict[str, tuple[Callable[[], Any], str]] = {
    "one row": (partial(table, 1), "predict"),
    "one row, probabilities": (partial(table, 1), "predict_proba"),
    "one row of a data frame": (partial(frame, 1), "predict"),
    "one sparse row": (partial(words, 1), "predict"),
    "regressor, one row": (partial(amounts, 1), "predict"),
    "regressor, a million rows": (partial(amounts, 10**6), "predict"),
    "100 rows": (partial(table, 100), "predict_proba"),
    "2,000 rows": (partial(table, 2000), "predict_proba"),
    "50,000 sparse rows": (partial(words, 50_000), "predict"),
    "a million rows": (partial(table, 10**6), "predict"),
    "a million rows, float32": (partial(table, 10**6, dtype=np.float32), "predict_proba"),
    "a million rows of a data frame": (partial(frame, 10**6), "predict"),
}


def run(only: str) -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    for title, cases in {
        "fit": {name: partial(compare_fit, *case) for name, case in FITS.items()},
        "partial_fit": {f"{n:,} rows a call": partial(compare_steps, n) for n in (1, 200, 5000)},
        "predict": {name: partial(compare_answers, *case) for name, case in PREDICTIONS.items()},
        "GridSearchCV": {f"n_jobs=2, {n} epochs": partial(compare_search, n) for n in (20, 200)},
    }.items():
        chosen = {name: case for name, case in cases.items() if only in f"{title} {name}"}
        if chosen:
            print_table(f"Network: {title}", comparisons(chosen))


def comparisons(cases: dict[str, Callable[[], Any]]) -> Iterator[Comparison]:
    for name, case in cases.items():
        yield Comparison(name, *case())


def race(jobs: list[Callable[[], Any]]) -> tuple[float, dict[str, float], list[Any]]:
    jobs[0]()  # Compiling could take the whole budget.
    (ours, theirs), results = zip(*(best_time(job, BUDGET) for job in jobs), strict=True)
    return ours, {"scikit-learn": theirs}, list(results)


def compare_fit(load: Callable[[], Any], options: dict[str, Any]) -> Any:
    X, y = load()
    options = {"max_iter": 10, "n_iter_no_change": 1000, "random_state": 0, **options}
    *times, (ours, theirs) = race([partial(kind(**options).fit, X, y) for kind in kinds_for(y)])
    assert ours.n_iter_ == theirs.n_iter_
    np.testing.assert_allclose(ours.loss_, theirs.loss_, rtol=0.1, atol=0.02)
    return *times, f"loss {ours.loss_:.3f} and {theirs.loss_:.3f}"


def compare_steps(rows: int) -> Any:
    X, y = table(rows)
    models = [kind(random_state=0).partial_fit(X, y, classes=range(5)) for kind in KINDS]
    np.testing.assert_allclose(models[0].loss_, models[1].loss_, rtol=0.05)
    return race([partial(model.partial_fit, X, y) for model in models])[:2]


def compare_answers(load: Callable[[], Any], method: str) -> Any:
    X, _ = load()
    training = load.func(*[200], **load.keywords)
    models = [kind(max_iter=3, random_state=0).fit(*training) for kind in kinds_for(training[1])]
    jobs = [partial(getattr(model, method), X) for model in models]
    *times, (ours, theirs) = race(jobs)
    assert np.mean(ours == theirs if ours.dtype.kind != "f" else abs(ours - theirs) < 1e-4) > 0.9999
    if X.shape[0] < 10_000:
        return times
    return *times, "peak memory {:.0f} MB and {:.0f} MB".format(*map(peak_megabytes, jobs))


def peak_megabytes(job: Callable[[], Any]) -> float:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def compare_search(epochs: int) -> Any:
    X, y = table(6000)
    grid = {"alpha": [1e-4, 1e-2], "hidden_layer_sizes": [(50,), (100, 50)]}

    def search(kind: type, n_jobs: int) -> float:
        model = kind(max_iter=epochs, n_iter_no_change=epochs, random_state=0)
        search = GridSearchCV(model, grid, cv=4, n_jobs=n_jobs, refit=False)
        return best_time(partial(search.fit, X, y), budget=3)[0]

    alone = search(MLPClassifier, 1)
    ours, theirs = (search(kind, 2) for kind in KINDS)
    return ours, {"scikit-learn": theirs}, f"{alone / ours:.2f}x its own speed with n_jobs=1"
