"""The graph of each kind of model: its inputs, and `label` and `probabilities` or `prediction`."""

import json
from typing import Any, NamedTuple

import numpy as np

from nearnet import nn
from nearnet.base.state import snapshot
from nearnet.base.types import Array
from nearnet.neighbors.rows.segment import repeats_of
from nearnet.neighbors.vote.weighting import power_of
from nearnet.onnx.graph import Graph, Value, check_size, refusal
from nearnet.onnx.layers import forward, widths
from nearnet.onnx.neighbors import VoteSettings, average, vote
from nearnet.storage.checks import check_fitted
from nearnet.storage.schema import KINDS


class ExportOptions(NamedTuple):
    include_rows: bool
    coverage: float


def serialised(model: Any, options: ExportOptions) -> bytes:
    graph = Graph()
    if KINDS["Pipeline"].holds(type(model)):
        from nearnet.onnx.scalers import ScaledGraph

        graph, model = ScaledGraph(model.steps[:-1]), model.steps[-1][1]
    kind = type(model).__name__
    if kind not in _WRITERS or not type(model).__module__.startswith("nearnet."):
        raise refusal(
            kind, "only nearnet's own classifiers, regressors and `nn.Model` have a graph"
        )
    return _WRITERS[kind](graph, snapshot(model), options)


def _neighbours(graph: Graph, model: Any, options: ExportOptions) -> bytes:
    check_fitted(model, "_store")
    (k, weights), is_classifier = model._voting(), hasattr(model, "classes_")
    if is_classifier and model.outputs_2d_:
        raise refusal("neighbours with several outputs", "export one model for each")
    if callable(weights):
        name = getattr(weights, "__name__", type(weights).__name__)
        raise refusal(f"the weights function {name!r}", 'use "uniform", "distance" or a power')
    _check_permission(options)
    held = model._store.whole()
    voters = slice(None) if held.voters is None else held.voters
    rows, row_weights = held.rows[voters], None if held.weights is None else held.weights[voters]
    repeats = None if row_weights is None else repeats_of(row_weights)
    model._store.check_k(k, rows, rows.shape[0] if repeats is None else repeats.sum())
    dtype = np.result_type(rows.dtype, np.float32)
    check_size(rows.shape[0] * rows.shape[1] * dtype.itemsize)
    settings = VoteSettings(
        np.asarray(rows if isinstance(rows, np.ndarray) else rows.toarray(), dtype),
        held.targets[voters],
        held.metric,
        int(k),
        power_of(weights),
        model._class_weights()[0] if is_classifier else None,
        weights=row_weights,
        repeats=repeats,
    )
    queries = graph.input("X", dtype, rows.shape[1])
    if not is_classifier:
        return _finish_numbers(graph, model, average(queries, settings)[0], held.targets[0].size)
    probabilities = vote(queries, settings)[0]
    return _finish(graph, model, model.classes_, _likeliest(probabilities), probabilities)


def _perceptron(graph: Graph, model: Any, options: ExportOptions) -> bytes:
    check_fitted(model, "coefs_")
    stack = model._layers()
    logits = forward(stack.layers, graph.input("X", stack.dtype, model.n_features_in_))
    if not hasattr(model, "classes_"):
        return _finish_outputs(graph, model, model._loss(), logits, model.n_outputs_)
    classes = model.classes_
    if model._is_multilabel():
        return _finish(graph, model, classes, logits > 0, logits.op("Sigmoid"))
    if model.n_outputs_ == 1 and len(classes) == 2:
        logits = (logits * 0).op("Concat", logits, axis=1)
    return _finish(graph, model, classes, _likeliest(logits), logits.op("Softmax"))


def _layers(graph: Graph, model: nn.Model, options: ExportOptions) -> bytes:
    shapes = widths(model.layers)
    X = graph.input("X", model.weights.dtype, shapes[0][0] if shapes else 0)
    logits, loss = forward(model.layers, X), type(model.loss)
    if not shapes:
        raise refusal("a model with no weights", "its width is unknown")
    if not model._predicts_classes():
        return _finish_outputs(graph, model, model.loss, logits, shapes[-1][-1])
    classes = np.arange(shapes[-1][-1])
    if loss is nn.BinaryCrossEntropy:
        return _finish(graph, model, classes, logits > 0, logits.op("Sigmoid"))
    if loss is not nn.CrossEntropy and hasattr(loss, "probabilities"):
        raise refusal(f"the loss {loss.__name__}", "it has its own rule for probabilities")
    return _finish(graph, model, classes, _likeliest(logits), logits.op("Softmax"))


def _table(graph: Graph, model: Any, options: ExportOptions) -> bytes:
    from nearnet.onnx.ensemble import classify, regress
    from nearnet.onnx.table import table_features

    check_fitted(model, "fitted_")
    state = model.fitted_
    if state.neighbours is not None:
        _check_permission(options, '; a model trained as "mlp" holds none')
    if state.task.name == "classification":
        graph.reserve("label", "probabilities")
        answers = classify(state.ensemble, state.task, table_features(graph, state))
        return _finish(graph, model, model.classes_, *answers)
    graph.reserve(*(names := ("prediction", "low", "high")))
    columns = regress(state.ensemble, state.task, table_features(graph, state), options.coverage)
    outputs = {name: (one.op("Squeeze", [1]), ()) for name, one in zip(names, columns, strict=True)}
    return graph.serialised(outputs, {"coverage": json.dumps(options.coverage), **_columns(model)})


_WRITERS = {
    "KNeighborsClassifier": _neighbours,
    "KNeighborsClassifierCV": _neighbours,
    "KNeighborsRegressor": _neighbours,
    "MLPClassifier": _perceptron,
    "MLPRegressor": _perceptron,
    "Model": _layers,
    "TableClassifier": _table,
    "TableRegressor": _table,
}


def _check_permission(options: ExportOptions, advice: str = "") -> None:
    if not options.include_rows:
        raise refusal(
            "the neighbours",
            "the graph would hold the training rows, for anyone with the file to read. Permit that "
            f"with `include_rows=True`{advice}",
        )


def _likeliest(scores: Value) -> Value:
    return scores.op("ArgMax", axis=1, keepdims=0)


def _finish(graph: Graph, model: Any, classes: Array, chosen: Value, probabilities: Value) -> bytes:
    """`chosen` has a class code for each row, or else a yes or no for each class."""
    labels, width = _as_labels(classes), [len(classes)]
    if chosen.dtype == bool:
        label = chosen.astype(np.int64), width
    else:
        label = graph.constant(labels).take(chosen), []
    metadata = {"classes": json.dumps(labels.tolist()), **_columns(model)}
    return graph.serialised({"label": label, "probabilities": (probabilities, width)}, metadata)


def _finish_numbers(graph: Graph, model: Any, values: Value, count: int) -> bytes:
    """`values` has `count` columns. As from `predict`, one alone comes out as a vector."""
    if count == 1:
        values = values.op("Squeeze", np.array([1]))
    return graph.serialised({"prediction": (values, [count] if count > 1 else [])}, _columns(model))


def _finish_outputs(graph: Graph, model: Any, loss: Any, outputs: Value, count: int) -> bytes:
    if type(loss) is nn.Poisson:
        outputs = outputs.op("Exp")
    elif type(loss).predict is not nn.Loss.predict:
        raise refusal(f"the loss {type(loss).__name__}", "it has its own rule for predictions")
    return _finish_numbers(graph, model, outputs, count)


def _columns(model: Any) -> dict[str, str]:
    names = getattr(model, "feature_names_in_", None)
    return {} if names is None else {"columns": json.dumps(names.tolist())}


def _as_labels(classes: Array) -> Array:
    """Return the classes as bool, int64, float64 or text."""
    kind = (
        np.array(classes.tolist()).dtype.kind if classes.dtype.kind in "Ou" else classes.dtype.kind
    )
    if kind in "bif":
        return classes.astype({"b": bool, "i": np.int64, "f": np.float64}[kind])
    return classes.astype(str).astype(object)
