"""Piecewise-linear encoding, which lets a network draw sharp thresholds."""

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.graph.operations import new_array, operation, with_contiguous_rows
from nearnet.kernels.ops.rows import load_part, store_part, store_some
from nearnet.kernels.simd.vectors import fma, lanes_in, maximum, minimum
from nearnet.nn.layers import Layer
from nearnet.nn.ops import replayable


@replayable
class PiecewiseLinear(Layer):
    """Keep every column, and append `bins` features for each of the last `ranked`, in turn.

    Those columns are ranks, from -1 to 1. A bin's feature rises by 1 over its own part of that
    range and is level elsewhere, so a threshold is one weight away. For bin i of a rank r it is
    `clip(r * slopes[i] + starts[i], 0, 1) - means[i]`. This must be the first layer.

    >>> PiecewiseLinear(1, 2).forward(np.array([[-1.0], [0.5]]))
    array([[-1.  , -0.75, -0.25],
           [ 0.5 ,  0.25,  0.25]])
    """

    def __init__(self, ranked: int, bins: int) -> None:
        self.ranked, self.bins, steps = ranked, bins, np.arange(bins)
        self.slopes, self.starts = np.full(bins, bins / 2), bins / 2 - steps
        self.means = 1 - (steps + 0.5) / bins

    def forward(self, x: Array) -> Array:
        if x.shape[1] < self.ranked:
            raise ValueError(f"{x.shape[1]} columns cannot hold {self.ranked} ranks")
        y = new_array((len(x), x.shape[1] + self.ranked * self.bins), x.dtype)
        shapes = np.array([self.slopes, self.starts, self.means], x.dtype)
        _encode(shapes, with_contiguous_rows(x, x.dtype), y)
        return y

    def backward(self, grad: Array) -> Array:
        return grad[:, :0]


@operation(whole=["shapes"])
def _encode(shapes: Array, x: Array, y: Array) -> None:
    lanes, width, bins = lanes_in(x, 1), x.shape[1], shapes.shape[1]
    ranked = (y.shape[1] - width) // bins
    for row in range(len(x)):
        for left in range(0, width, lanes):
            store_part(y, row, left, load_part(x, row, left, 0.0))
    for left in range(0, bins, lanes):
        slopes, starts = load_part(shapes, 0, left, 0.0), load_part(shapes, 1, left, 0.0)
        means = load_part(shapes, 2, left, 0.0)
        for row in range(len(x)):
            for rank in range(ranked):
                risen = minimum(1, maximum(0, fma(x[row, width - ranked + rank], slopes, starts)))
                store_some(y, (row, width + rank * bins + left), risen - means, bins - left)
