"""The scalers of a scikit-learn `Pipeline`, in the order and the float type that it uses."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nearnet.base.sklearn_private import INNER_SCALER
from nearnet.onnx.graph import Graph, Value, refusal
from nearnet.storage.saved_pipeline import check_scaler_fitted, is_scaler, is_skipped


class ScaledGraph(Graph):
    """A graph whose input `X` passes through these steps before the model meets it."""

    def __init__(self, steps: Sequence[tuple[str, Any]]) -> None:
        super().__init__()
        self._scalers = []
        for name, step in steps:
            if is_scaler(step) and type(step).__name__ in _TRANSFORMS:
                check_scaler_fitted(step)
                self._scalers.append(step)
            elif not is_skipped(step):
                known = f"a graph computes {', '.join(_TRANSFORMS)}"
                raise refusal(f"the step {name!r} ({type(step).__name__})", known)

    def input(self, name: str, dtype: DTypeLike, *shape: int, about: str = "") -> Value:
        if self._scalers and not shape:
            raise refusal("scalers before a table of named columns", "it scales its own columns")
        x = super().input(name, dtype, *shape, about=about)
        for scaler in self._scalers:
            x = _TRANSFORMS[type(scaler).__name__](scaler, x)
        return x

    def serialised(
        self, outputs: Mapping[str, tuple[Value, Sequence[int]]], metadata: dict[str, str]
    ) -> bytes:
        if self._scalers and hasattr(first := self._scalers[0], "feature_names_in_"):
            metadata = metadata | {"columns": json.dumps(first.feature_names_in_.tolist())}
        return super().serialised(outputs, metadata)


def _shifted_and_divided(x: Value, centres: Any, scales: Any) -> Value:
    x = x if centres is None else x - centres.astype(x.dtype)
    return x if scales is None else x / scales.astype(x.dtype)


def _standard(scaler: Any, x: Value) -> Value:
    return _shifted_and_divided(x, scaler.mean_ if scaler.with_mean else None, scaler.scale_)


def _robust(scaler: Any, x: Value) -> Value:
    # Its scales are float64 even for float32 rows, so NumPy divides in float64.
    x = _shifted_and_divided(x, scaler.center_, None)
    return _shifted_and_divided(x.astype(np.float64), None, scaler.scale_).astype(x.dtype)


def _min_max(scaler: Any, x: Value) -> Value:
    scaled: Value = x * scaler.scale_.astype(x.dtype) + scaler.min_.astype(x.dtype)
    return scaled.op("Clip", *scaler.feature_range) if scaler.clip else scaled


def _max_abs(scaler: Any, x: Value) -> Value:
    x = _shifted_and_divided(x, None, scaler.scale_)
    return x.op("Clip", -1, 1) if scaler.clip else x


def _normalized(scaler: Any, x: Value) -> Value:
    if scaler.norm == "l2":
        norms = (x * x).sum().op("Sqrt")
    else:
        norms = x.op("Abs").sum() if scaler.norm == "l1" else x.op("Abs").max()
    least = 10 * float(np.spacing(np.ones((), x.dtype)))
    return x.op("Div", (norms < least).choose(1, norms))


def _power(scaler: Any, x: Value) -> Value:
    def box_cox(positive: Value, powers: Any) -> Value:
        # Near a power of 0 the usual formula cancels, and two terms of its series do not.
        logarithm, is_small = positive.op("Log"), np.abs(powers) < 1e-6
        series = logarithm + logarithm * logarithm * (powers / 2)
        usual = (positive**powers - 1) / np.where(is_small, 1, powers)
        return x.graph.constant(is_small).choose(series, usual)

    values, powers = x.astype(np.float64), scaler.lambdas_.astype(np.float64)
    if scaler.method == "box-cox":
        values = box_cox(values, powers)
    else:
        sizes = values.op("Abs") + 1
        values = (values >= 0).choose(box_cox(sizes, powers), 0 - box_cox(sizes, 2 - powers))
    x = values.astype(x.dtype)
    return _standard(getattr(scaler, INNER_SCALER), x) if scaler.standardize else x


_TRANSFORMS: dict[str, Callable[[Any, Value], Value]] = {
    "StandardScaler": _standard,
    "MinMaxScaler": _min_max,
    "MaxAbsScaler": _max_abs,
    "RobustScaler": _robust,
    "Normalizer": _normalized,
    "PowerTransformer": _power,
}
