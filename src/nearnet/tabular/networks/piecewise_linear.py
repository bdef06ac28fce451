"""The layer that lets a network draw sharp thresholds."""

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.graph.operations import new_array, operation, with_contiguous_rows
from nearnet.kernels.ops.rows import load_part, store_part, store_some
from nearnet.kernels.simd.vectors import fma, lanes_in, maximum, minimum
from nearnet.nn.layers import Layer


class Ramps(Layer):
    """Keep every column, and append `count` ramps for each of the last `ranked`, in turn.

    Those columns are ranks, from -1 to 1. Each ramp rises by 1 over its own part of that range and
    is level elsewhere, so a threshold is one weight away. Ramp i of a rank r is
    `clip(r * slopes[i] + starts[i], 0, 1) - means[i]`. It must be the first layer.

    >>> Ramps(1, 2).forward(np.array([[-1.0], [0.5]]))
    array([[-1.  , -0.75, -0.25],
           [ 0.5 ,  0.25,  0.25]])
    """

    def __init__(self, ranked: int, count: int) -> None:
        self.ranked, self.count, steps = ranked, count, np.arange(count)
        self.slopes, self.starts = np.full(count, count / 2), count / 2 - steps
        self.means = 1 - (steps + 0.5) / count

    def forward(self, x: Array) -> Array:
        if x.shape[1] < self.ranked:
            raise ValueError(f"{x.shape[1]} columns cannot hold {self.ranked} ranks")
        y = new_array((len(x), x.shape[1] + self.ranked * self.count), x.dtype)
        shapes = np.array([self.slopes, self.starts, self.means], x.dtype)
        _ramps(shapes, with_contiguous_rows(x, x.dtype), y)
        return y

    def backward(self, grad: Array) -> Array:
        return grad[:, :0]


@operation(whole=["shapes"])
def _ramps(shapes: Array, x: Array, y: Array) -> None:
    lanes, width, count = lanes_in(x, 1), x.shape[1], shapes.shape[1]
    ranked = (y.shape[1] - width) // count
    for row in range(len(x)):
        for left in range(0, width, lanes):
            store_part(y, row, left, load_part(x, row, left, 0.0))
    for left in range(0, count, lanes):
        slopes, starts = load_part(shapes, 0, left, 0.0), load_part(shapes, 1, left, 0.0)
        means = load_part(shapes, 2, left, 0.0)
        for row in range(len(x)):
            for rank in range(ranked):
                risen = minimum(1, maximum(0, fma(x[row, width - ranked + rank], slopes, starts)))
                store_some(y, (row, width + rank * count + left), risen - means, count - left)
