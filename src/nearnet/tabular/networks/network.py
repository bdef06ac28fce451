"""A trained network as plain arrays, and the clipping of its inputs."""

from dataclasses import dataclass
from itertools import pairwise

from nearnet import nn
from nearnet.base.types import Array
from nearnet.kernels.ops.elementwise import elementwise
from nearnet.kernels.runtime.jit import inline
from nearnet.kernels.simd.vectors import Vector, sqrt
from nearnet.tabular.networks.piecewise_linear import PiecewiseLinear


@inline
def bend(x: Vector) -> Vector:
    return x / sqrt(1 + x * x / 9)


@elementwise
def smooth_clip(x: Vector) -> Vector:
    """Bend large values towards 3 or -3, so that an outlier is only somewhat unusual."""
    return bend(x)


@dataclass(frozen=True)
class Network:
    """Linear layers with SiLU between them, after a `PiecewiseLinear` if there are `bins`."""

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    ranked: int
    bins: int

    def __post_init__(self) -> None:
        if (
            [weight.shape[1:] for weight in self.weights] != [bias.shape for bias in self.biases]
            or any(one.shape[1] != len(other) for one, other in pairwise(self.weights))
            or not (self.bins == self.ranked == 0 or self.bins > 0 < self.ranked <= self.width)
        ):
            raise ValueError("the network's layers do not fit together")

    @property
    def width(self) -> int:
        """The number of features that it takes."""
        return len(self.weights[0]) - self.ranked * self.bins

    def layers(self) -> list[nn.Layer]:
        layers: list[nn.Layer] = [PiecewiseLinear(self.ranked, self.bins)] if self.bins else []
        for weight, bias in zip(self.weights, self.biases, strict=True):
            linear = nn.Linear(*weight.shape)
            linear.weight, linear.bias = nn.Parameter(weight), nn.Parameter(bias)
            layers += [linear, nn.SiLU()]
        return layers[:-1]
