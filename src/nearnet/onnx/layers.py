"""The built-in layers, as ONNX operators."""

from collections.abc import Callable, Iterable
from typing import Any

from nearnet import nn
from nearnet.onnx.graph import Value, refusal


def _linear(layer: nn.Linear, x: Value) -> Value:
    return x.op("Gemm", *(parameter.value for parameter in layer.parameters()))


_FORWARD: dict[type, Callable[[Any, Value], Value]] = {
    nn.Linear: _linear,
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
        (layer.n_in, layer.n_out) if isinstance(layer, nn.Linear) else (layer.width, layer.width)
        for layer in layers
        if isinstance(layer, nn.Linear | nn.Scale)
    ]
