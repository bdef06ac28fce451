"""The built-in layers, as ONNX operators."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from nearnet import nn
from nearnet.storage.onnx_graph import Value, refusal


def _linear(layer: nn.Linear, x: Value) -> Value:
    return x.op("Gemm", *(parameter.value for parameter in layer.parameters()))


def _periodic(layer: nn.Periodic, x: Value) -> Value:
    weight = layer.weight.value.reshape(layer.frequencies, 5, layer.numeric).transpose(1, 2, 0)
    numbers = x.op("Slice", [0], [layer.numeric], [1]).op("Transpose").op("Unsqueeze", [2])
    # The shape is (numeric, rows, frequencies). Few runtimes have a float64 cosine.
    turns = numbers * weight[0, :, np.newaxis] + (weight[1, :, np.newaxis] + 0.25)
    mixed = ((turns - turns.op("Round")) * (2 * np.pi)).op("Sin") @ weight[2:].transpose(1, 2, 0)
    return x.op("Concat", mixed.op("Transpose", perm=[1, 2, 0]).op("Flatten"), axis=1)


_FORWARD: dict[type, Callable[[Any, Value], Value]] = {
    nn.Linear: _linear,
    nn.Periodic: _periodic,
    nn.Scale: lambda layer, x: x * layer.weight.value,
    nn.Dropout: lambda layer, x: x,
    nn.ReLU: lambda layer, x: x.op("Relu"),
    nn.Tanh: lambda layer, x: x.op("Tanh"),
    nn.Sigmoid: lambda layer, x: x.op("Sigmoid"),
    nn.SiLU: lambda layer, x: x * x.op("Sigmoid"),
}


def forward(layers: Iterable[Any], x: Value) -> Value:
    for layer in layers:
        if type(layer) not in _FORWARD:
            raise refusal(f"the layer {type(layer).__name__}", "only built-in layers have a graph")
        x = _FORWARD[type(layer)](layer, x)
    return x


def widths(layers: Iterable[Any]) -> list[tuple[int, int]]:
    """Return how many columns come into and go out of each layer that has a fixed width."""
    return [
        (layer.n_in, layer.n_out)
        if isinstance(layer, nn.Linear)
        else (layer.width, getattr(layer, "n_out", layer.width))
        for layer in layers
        if isinstance(layer, nn.Linear | nn.Scale | nn.Periodic)
    ]
