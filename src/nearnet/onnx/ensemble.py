"""A table model from its features on. Each function mirrors the record that it is given."""

from typing import Any

import numpy as np

from nearnet.base.types import Array
from nearnet.neighbors.search.metrics import Metric
from nearnet.onnx.graph import Value, refusal
from nearnet.onnx.layers import forward
from nearnet.onnx.neighbors import VoteSettings, average, vote
from nearnet.tabular.ensemble import Ensemble
from nearnet.tabular.neighbors.member import Neighbours, Rows
from nearnet.tabular.neighbors.space import Space
from nearnet.tabular.networks.network import Network
from nearnet.tabular.networks.piecewise_linear import PiecewiseLinear
from nearnet.tabular.regression.linear import Linear
from nearnet.tabular.regression.spread import Spread
from nearnet.tabular.regression.trend import FURTHEST, Trend
from nearnet.tabular.tasks.class_calibration import ClassCalibration
from nearnet.tabular.tasks.classification import Classification
from nearnet.tabular.tasks.regression import LARGEST_LOG, Regression

# A runtime's sines differ from NumPy's in the last digit. A training row must still match itself.
_NEGLIGIBLE = 1e-12


def classify(ensemble: Ensemble, task: Classification, features: Value) -> tuple[Value, Value]:
    """Return the chosen class's code, and the probabilities."""
    probabilities = _blended(ensemble, features, features)
    if task.positive is None or task.threshold is None:
        weighted = probabilities * task.class_weights if len(task.class_weights) else probabilities
        return weighted.op("ArgMax", axis=1, keepdims=0), probabilities
    positive = probabilities.take(np.array(task.positive), axis=1)
    chosen = (positive >= task.threshold).choose(np.array(task.positive), 1 - task.positive)
    return chosen, probabilities


def regress(ensemble: Ensemble, task: Regression, features: Value, coverage: float) -> list[Value]:
    """Return the mean, and the low and the high end of its interval, as one column each."""
    trend, spread = ensemble.trend, ensemble.spread
    assert trend is not None
    assert spread is not None
    within = _between(features, trend.low, trend.high)
    means, added = _blended(ensemble, features, within), _beyond(trend, features, within)
    sizes = _error_sizes(spread, task, within, means) + added.op("Abs") / 4
    means = (means + added).op("Clip", task.low, task.high)
    ends = (means + sizes * score for score in spread.quantiles(coverage).tolist())
    return [means, *(end.op("Clip", task.low, task.high) for end in ends)]


def _blended(ensemble: Ensemble, features: Value, within: Value) -> Value:
    task, blend, clipped = ensemble.task, ensemble.blend, _smooth_clip(within)
    outputs, shares = (
        [_outputs(one, clipped) for one in ensemble.networks],
        blend.network_shares.tolist(),
    )
    if outputs and blend.averages_outputs:
        outputs, shares = [features.graph.op("Mean", *outputs)], [sum(shares)]
    members = [_from_outputs(task, one) for one in outputs]
    members += [_other_member(one, within) for one in ensemble.others]
    shares += blend.other_shares.tolist()
    if ensemble.neighbours is not None:
        votes, totals, counts = _vote(ensemble.neighbours, task, features)
        members, shares = [*members, votes], [*shares, blend.neighbour_share]
    parts = (member * share for member, share in zip(members, shares, strict=True))
    mixed, calibration = features.graph.op("Sum", *parts), blend.calibration
    if isinstance(calibration, ClassCalibration):
        mixed = (mixed + calibration.floor) ** calibration.inverse_temperature
        answers = _normalised(mixed * calibration.class_bias)
    else:
        answers = mixed * calibration.factor + calibration.offset
    if ensemble.neighbours is not None:
        weight = blend.duplicate_weight
        answers = (answers + totals * weight) / (counts * weight + 1)
    if isinstance(calibration, ClassCalibration) and len(calibration.output_weights):
        return _normalised(answers * calibration.output_weights)
    return answers


def _from_outputs(task: Classification | Regression, outputs: Value) -> Value:
    outputs = outputs.astype(np.float64)
    if isinstance(task, Classification):
        return outputs.op("Softmax")
    if task.link == "log":
        return outputs.op("Clip", -LARGEST_LOG, LARGEST_LOG).op("Exp") * task.mean
    return outputs * task.deviation + task.mean


def _outputs(network: Network, x: Value) -> Value:
    first, *others = network.layers()
    if not isinstance(first, PiecewiseLinear):
        return forward([first, *others], x)
    slopes, starts, means = np.array([first.slopes, first.starts, first.means], np.float32)
    ranks = x.op("Slice", [network.width - first.ranked], [network.width], [1]).op("Unsqueeze", [2])
    bins = (ranks * slopes + starts).op("Clip", 0, 1) - means
    return forward(others, x.op("Concat", bins.op("Flatten"), axis=1))


def _other_member(member: Any, features: Value) -> Value:
    if not isinstance(member, Linear):
        raise refusal(member.describe(), "this member of the blend has no graph")
    values = _between(features.astype(np.float64), member.low, member.high)
    return _from_outputs(member.task, values @ member.weights + member.bias)


def _vote(
    neighbours: Neighbours, task: Classification | Regression, features: Value
) -> tuple[Value, Value, Value]:
    """Return the answers, and the summed targets and the weight of the rows at distance 0."""
    if not isinstance(rows := neighbours.rows, Rows):
        raise refusal("a sharded model", 'its training rows lie in shards; train it as "mlp"')
    settings = VoteSettings(
        rows.points,
        rows.targets,
        Metric(neighbours.space.metric),
        neighbours.k,
        neighbours.power,
        np.ones(task.outputs) if isinstance(task, Classification) else None,
        _NEGLIGIBLE,
        rows.weights if len(rows.weights) else None,
    )
    points = _place(neighbours.space, features)
    if isinstance(task, Regression):
        return average(points, settings)
    votes, duplicates = vote(points, settings)
    return votes, duplicates, duplicates.sum()


def _place(space: Space, features: Value) -> Value:
    values = features.astype(np.float64)
    values = (_smooth_clip(values) if space.clipped else values) * space.weights + space.offsets
    return (values @ space.projection if space.projection.size else values).astype(np.float32)


def _beyond(trend: Trend, features: Value, within: Value) -> Value:
    most = FURTHEST * (trend.high.astype(np.float64) - trend.low)
    excess = _between(features.astype(np.float64) - within.astype(np.float64), -most, most)
    return (excess * (excess > 0).choose(trend.above, trend.below)).sum()


def _error_sizes(spread: Spread, task: Regression, features: Value, means: Value) -> Value:
    # Interpolation, as the sum of how far along each segment the mean lies times its rise.
    logs: Value = means * 0 + spread.log_sizes[0]
    if len(spread.means) > 1:
        widths = np.maximum(np.diff(spread.means), np.finfo(float).tiny)
        along = ((means - spread.means[:-1]) / widths).op("Clip", 0, 1)
        logs += (along * np.diff(spread.log_sizes)).sum()
    if spread.networks:
        standardised = ((means - task.mean) / task.deviation).op("Clip", -1e6, 1e6)
        clipped = _smooth_clip(features.op("Concat", standardised.astype(np.float32), axis=1))
        outputs = means.graph.op("Mean", *(_outputs(one, clipped) for one in spread.networks))
        logs += outputs.op("Clip", -5, 5).astype(np.float64)
    return logs.op("Exp")


def _between(x: Value, low: Array, high: Array) -> Value:
    return x.op("Max", low.astype(x.dtype)).op("Min", high.astype(x.dtype))


def _smooth_clip(x: Value) -> Value:
    return x / (x * x / 9 + 1).op("Sqrt")


def _normalised(weights: Value) -> Value:
    return weights / weights.sum()
