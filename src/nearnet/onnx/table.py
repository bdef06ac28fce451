"""A `TableClassifier` as an ONNX graph. Each function mirrors the record that it is given."""

import numpy as np
import polars as pl

from nearnet.base.types import Array
from nearnet.neighbors.search.metrics import Metric
from nearnet.onnx.graph import Graph, Value, refusal
from nearnet.onnx.layers import forward
from nearnet.onnx.neighbors import VoteSettings, vote
from nearnet.tables.encoders.encoder import GraphInputs
from nearnet.tables.encoders.encoding import Encoding
from nearnet.tables.parse.numerals import read_numbers
from nearnet.tables.parse.spelling import spelling
from nearnet.tables.schema.columns import Column
from nearnet.tables.schema.schema import MISSING, UNSEEN, Schema
from nearnet.tabular.ensemble import Ensemble
from nearnet.tabular.neighbors.member import Neighbours, Rows, Space
from nearnet.tabular.networks.network import Network
from nearnet.tabular.networks.piecewise_linear import PiecewiseLinear
from nearnet.tabular.state import TableState

_ABOUT = {
    "number": "a number; NaN if missing",
    "boolean": "1 for true and 0 for false; NaN if missing",
    "date": "days since 1970-01-01; NaN if missing",
    "category": "a category; empty if missing",
}
_USUAL_MARKS = (
    "",
    " ",
    "?",
    " ?",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "null",
    "NULL",
    "nan",
    "NaN",
)
# A runtime's sines differ from NumPy's in the last digit. A training row must still match itself.
_NEGLIGIBLE = 1e-12


def table_graph(graph: Graph, fitted: TableState) -> tuple[Value, Value]:
    """Add the inputs, and return the chosen class's code and the probabilities."""
    features = _features(graph, fitted.encoding, _read(graph, fitted.schema, fitted.array_dtype))
    probabilities = _probabilities(fitted.ensemble, features)
    task = fitted.task
    if task.positive is None or task.threshold is None:
        weighted = probabilities * task.class_weights if len(task.class_weights) else probabilities
        return weighted.op("ArgMax", axis=1, keepdims=0), probabilities
    chance = probabilities.take(np.array(task.positive), axis=1)
    chosen = (chance >= task.threshold).choose(np.array(task.positive), 1 - task.positive)
    return chosen, probabilities


def _read(graph: Graph, schema: Schema, array_dtype: str | None) -> GraphInputs:
    """Return the numbers as one matrix, and for each category the row of its table."""
    if array_dtype and not schema.categorical:
        places = {name: place for place, name in enumerate(schema.names)}
        matrix = graph.input("X", array_dtype, len(places))
        numbers = matrix.take([places[name] for name in schema.features], axis=1)
        return GraphInputs(_blanked(numbers, schema), [])
    inputs = {
        one.name: graph.input(
            one.name, object if one.kind == "category" else np.float64, about=_ABOUT[one.kind]
        )
        for one in schema.columns
    }
    slots = [_slots(inputs[one.name], one, schema.missing_marks) for one in schema.categorical]
    if not schema.numeric:
        return GraphInputs(None, slots)
    columns = [inputs[one.name].op("Unsqueeze", [1]) for one in schema.numeric]
    return GraphInputs(_blanked(graph.op("Concat", *columns, axis=1), schema), slots)


def _blanked(numbers: Value, schema: Schema) -> Value:
    marks = read_numbers(pl.Series(schema.missing_marks, dtype=pl.String))
    for mark in marks[np.isfinite(marks)]:
        numbers = numbers.op("Equal", float(mark)).choose(np.nan, numbers)
    return numbers.astype(np.float64)


def _slots(cells: Value, column: Column, marks: tuple[str, ...]) -> Value:
    """A graph cannot apply the spelling rule, so it lists what the rule makes of usual variants."""
    variants = {
        variant
        for level in column.levels
        for plain in (level, spelling(level))
        for variant in (
            plain,
            plain.lower(),
            plain.upper(),
            plain.title(),
            f" {plain}",
            f"{plain} ",
        )
    }
    variants |= {f"{level}.0" for level in column.levels if level[-1:].isdigit()}
    codes = {cell: column.lookup.code(cell) for cell in sorted(variants.union(_USUAL_MARKS))}
    codes |= dict.fromkeys(marks, MISSING)
    return cells.op(
        "LabelEncoder",
        domain="ai.onnx.ml",
        keys_strings=list(codes),
        values_int64s=[code - UNSEEN for code in codes.values()],
        default_int64=0,
    )


def _features(graph: Graph, encoding: Encoding, inputs: GraphInputs) -> Value:
    pieces = (piece for encoder, _ in encoding.layout for piece in encoder.to_onnx(inputs))
    return graph.op("Concat", *(piece.astype(np.float32) for piece in pieces), axis=1)


def _smooth_clip(x: Value) -> Value:
    return x / (x * x / 9 + 1).op("Sqrt")


def _logits(network: Network, x: Value) -> Value:
    first, *others = network.layers()
    if not isinstance(first, PiecewiseLinear):
        return forward([first, *others], x)
    slopes, starts, means = np.array([first.slopes, first.starts, first.means], np.float32)
    ranks = x.op("Slice", [network.width - first.ranked], [network.width], [1]).op("Unsqueeze", [2])
    bins = (ranks * slopes + starts).op("Clip", 0, 1) - means
    return forward(others, x.op("Concat", bins.op("Flatten"), axis=1))


def _place(space: Space, features: Value) -> Value:
    values = features.astype(np.float64)
    values = (_smooth_clip(values) if space.clipped else values) * space.weights + space.offsets
    return (values @ space.projection if space.projection.size else values).astype(np.float32)


def _vote(neighbours: Neighbours, features: Value, classes: int) -> tuple[Value, Value]:
    if not isinstance(rows := neighbours.rows, Rows):
        raise refusal("a sharded model", 'its training rows lie in shards; train it as "mlp"')
    rule = Metric(neighbours.space.metric), neighbours.k, neighbours.power
    settings = VoteSettings(rows.points, rows.targets, *rule, np.ones(classes), _NEGLIGIBLE)
    return vote(_place(neighbours.space, features), settings)


def _probabilities(ensemble: Ensemble, features: Value) -> Value:
    blend, clipped = ensemble.blend, _smooth_clip(features)
    calibration = blend.calibration
    mixed = features.graph.constant(calibration.floor)
    for network, share in zip(ensemble.networks, blend.network_shares.tolist(), strict=True):
        mixed += _logits(network, clipped).op("Softmax").astype(np.float64) * share
    if ensemble.neighbours is not None:
        votes, duplicates = _vote(ensemble.neighbours, features, ensemble.task.outputs)
        mixed += votes * blend.neighbour_share
    probabilities = _scaled(mixed**calibration.inverse_temperature, calibration.class_bias)
    if ensemble.neighbours is not None:
        probabilities += duplicates * blend.duplicate_weight
    weights = calibration.output_weights
    return _scaled(probabilities, weights if len(weights) else np.ones(1))


def _scaled(probabilities: Value, weights: Array) -> Value:
    probabilities = probabilities * weights
    return probabilities / probabilities.sum()
