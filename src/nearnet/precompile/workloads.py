"""Small jobs on made-up rows that between them call every kernel, with each type that it takes.

A kernel is compiled for its arguments' types, and only running the product shows what those are.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from nearnet import nn
from nearnet.base.types import Array
from nearnet.kernels.ops.matmul import PRECISIONS, matmul, matmul_options
from nearnet.neighbors.classifier import KNeighborsClassifier
from nearnet.neighbors.regressor import KNeighborsRegressor
from nearnet.neighbors.sweep import sweep_k
from nearnet.neighbors.unsupervised import NearestNeighbors
from nearnet.nn.mlp.classifier import MLPClassifier
from nearnet.nn.mlp.regressor import MLPRegressor
from nearnet.tabular.classifier import TableClassifier
from nearnet.tabular.regressor import TableRegressor

Workload = Callable[[], None]

_FLOATS = ("float32", "float64")
_COMPACT_TYPES = ("float16", "int8", "uint8")
# Cosine shares the kernels of Euclidean distance, but for one.
_METRICS = ("cosine", "manhattan", "chebyshev", "minkowski", "hamming", "inner_product")
# The filter keeps rows in float32, int16 or int8, according to their width.
_WIDTHS = (4, 24, 64)
# One query is scanned for, fifty are filtered for, and thousands repay an index.
_BATCHES = (1, 50, 3000)


def workloads() -> list[Workload]:
    """List first the kernels that others share, so that no two processes compile the same."""
    dense = [(metric, dtype) for dtype in (*_FLOATS, *_COMPACT_TYPES) for metric in _METRICS]
    searches = [partial(_dense_search, *case) for case in dense]
    return [
        searches[0],
        *(partial(job, dtype) for job in (_perceptrons, _layers) for dtype in _FLOATS),
        _votes,
        *searches[1 : len(_METRICS)],
        _tables,
        *searches[len(_METRICS) :],
        *(partial(_sparse_search, metric) for metric in _METRICS),
        _packed_search,
    ]


def _rows(count: int, width: int, dtype: str, axes: int = 6) -> Array:
    """Make rows that lie near a few axes and include duplicates, as real ones do."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(count, axes)) @ random.normal(size=(axes, width))
    rows[-count // 8 :] = rows[np.arange(-(-count // 8)) % 8]
    return np.asarray((4 * rows + 64).round().clip(0, 127), dtype)


def _search(index: Any, rows: Any, batches: tuple[int, ...]) -> None:
    for batch in (*batches, 1):
        distances, _ = index.kneighbors(queries := rows[:batch])
        index.radius_neighbors(queries, distances[:, 1].min(), sort_results=True)
    index.kneighbors()


def _dense_search(metric: str, dtype: str) -> None:
    for width in _WIDTHS:
        rows = _rows(5200, width, dtype)
        for query_type in dict.fromkeys((dtype, *_FLOATS)):
            index = NearestNeighbors(metric=metric, p=3).fit(rows)
            _search(index, rows.astype(query_type), _BATCHES)


def _sparse_search(metric: str) -> None:
    for dtype in _FLOATS:
        rows = sparse.random_array((80, 40), density=0.2, format="csr", dtype=dtype, rng=0)
        _search(NearestNeighbors(metric=metric, p=3).fit(rows), rows, (50,))


def _packed_search() -> None:
    rows = _rows(400, 64, "float32") > 64
    for metric in ("hamming", "jaccard"):
        _search(NearestNeighbors(metric=metric).fit(rows), rows, (50,))


def _votes() -> None:
    rows, codes = _rows(200, 4, "float32"), np.arange(200) % 3
    for model in (KNeighborsClassifier, KNeighborsRegressor):
        for weights in (None, 1 + codes / 2):
            fitted = model(weights="distance").fit(rows, codes, weights)
            for queries in (rows, rows[:1], rows[:1], None):
                fitted.predict(queries)
                getattr(fitted, "predict_proba", fitted.predict)(queries)
    sweep_k(rows, codes, task="classification")
    sweep_k(rows, rows[:, 0], task="regression")


def _perceptrons(dtype: str) -> None:
    rows, codes = _rows(64, 4, dtype) / 64, np.arange(64) % 3
    small: dict[str, Any] = {"hidden_layer_sizes": 8, "max_iter": 2}
    models = [
        MLPClassifier(dropout=0.1, early_stopping=True, **small),
        MLPClassifier(solver="sgd", **small),
        MLPClassifier(solver="lbfgs", **small),
    ]
    # A step of this size is cut into micro-batches.
    MLPClassifier(max_iter=1).fit(_rows(200, 8, dtype), np.arange(200) % 3)
    for X in (rows, sparse.csr_array(rows)):
        for model, labels in product(models, (codes, codes > 0)):
            model.fit(X, labels).predict_proba(X)
        for loss, targets in product(("squared_error", "poisson"), (codes, rows)):
            MLPRegressor(loss=loss, **small).fit(X, targets).predict(X)


def _layers(dtype: str) -> None:
    rows = _rows(64, 64, dtype) / 64
    shares = np.eye(3, dtype=dtype)[np.arange(64) % 3]
    for loss, targets in ((nn.CrossEntropy(), shares), (nn.Quantile([0.1, 0.5, 0.9]), rows[:, 0])):
        layers = [nn.Scale(64), nn.SiLU(), nn.Tanh(), nn.Sigmoid(), nn.Linear(64, 3)]
        network = nn.Model(layers, loss)
        network.fit(rows, targets, 1)
        network.predict(rows)
    # Only large networks multiply in these ways.
    for precision, skip_zeros in product(PRECISIONS, (False, True)):
        with matmul_options(precision, skip_zeros):
            matmul(rows, rows)


def _tables() -> None:
    rows, steps = _rows(240, 6, "float64"), np.arange(240)
    table: dict[str, Any] = {f"number {place}": column for place, column in enumerate(rows.T)}
    table["category"] = [f"kind {step % 7}" for step in steps]
    table["day"] = np.datetime64("2020-01-01") + steps * 37 % 101
    table["note"] = [f"note {step} of {step % 5} in a set of {step % 11}" for step in steps]
    for model, targets in (
        (TableClassifier, steps % 3),
        (TableClassifier, steps % 2),
        (TableRegressor, rows[:, 0]),
        (TableRegressor, np.exp(rows[:, 0] / 9)),
    ):
        fitted = model(text=["note"]).fit(table, targets)
        for count in (1, 1, 240):
            part = {name: column[:count] for name, column in table.items()}
            fitted.predict(part)
        first = {name: column[:2] for name, column in table.items()}
        for method in (fitted.explain, fitted.contributions, fitted.novelty):
            method(first)
