"""The forward pass of a whole bag of networks, in one compiled call.

Layer by layer, one row would spend its time in Python, and many rows theirs on the piecewise-linear
encoding. Its bins, times their weights, are a piecewise-linear function of each rank, so here that
function is interpolated: two rows of a table in place of one for each bin.
"""

from collections.abc import Sequence

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, signed, unsigned
from nearnet.kernels.runtime.memory import aligned_empty
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.kernels.simd.vectors import fma, lanes_in, load, load_first, store
from nearnet.nn.activations import sigmoid
from nearnet.tabular.networks.network import Network, bend
from nearnet.tabular.networks.piecewise_linear import PiecewiseLinear

_PADDING = 32  # columns: two of the widest registers
_ROWS_AT_ONCE = 32
_ZERO, _ONE = np.float32(0), np.float32(1)
# Multiply-adds: enough to repay waking a thread, and few enough for Ctrl-C to wait.
_LEAST_WORK, _MOST_WORK = 1e7, 1e9


class Bag:
    """Gives the mean of some networks' outputs. A row's does not depend on the other rows."""

    def __init__(self, networks: Sequence[Network]) -> None:
        parts, layers, start = [], [], 0
        for network in networks:
            for depth, (weight, bias) in enumerate(
                zip(network.weights, network.biases, strict=True)
            ):
                ranked, bins = (0, 0) if depth else (network.ranked, network.bins)
                inputs = len(weight) - ranked * bins
                matrix = np.vstack([bias, weight[:inputs], _knots(weight[inputs:], ranked, bins)])
                matrix = np.pad(matrix, [(0, 0), (0, -len(bias) % _PADDING)])
                to_come = len(network.weights) - 1 - depth
                layers.append((start, inputs, matrix.shape[1], ranked, bins, depth, to_come))
                parts.append(matrix.ravel())
                start += matrix.size
        self._weights = aligned_empty((start,), np.float32)
        np.concatenate(parts, out=self._weights, casting="same_kind")
        self._layers = np.array(layers, np.int64)
        self._width, self._outputs = networks[0].width, len(networks[0].biases[-1])
        self._room = int(max(self._width + -self._width % _PADDING, self._layers[:, 2].max()))
        self._share = np.float32(1 / len(networks))

    def outputs(self, features: Array, threads: int = 1) -> Array:
        """Return float32 of shape (rows, outputs), for features that have not been clipped."""
        if features.shape[1:] != (self._width,):
            raise ValueError(f"the networks take {self._width} features, not {features.shape[1:]}")
        features = np.ascontiguousarray(features, np.float32)
        out = np.zeros((len(features), self._outputs), np.float32)

        def run(part: slice) -> None:
            scratch = np.empty(3 * _ROWS_AT_ONCE * self._room + _PADDING, np.float32)
            _forward(features[part], self._weights, self._layers, self._share, scratch, out[part])

        work = len(self._weights)
        if len(features) * work <= _LEAST_WORK:
            run(slice(None))
        else:
            rows = np.clip(len(features) / threads, _LEAST_WORK / work, _MOST_WORK / work)
            parallel_map(run, blocks(len(features), int(rows) + 1), threads)
        return out


def _knots(weights: Array, ranked: int, bins: int) -> Array:
    """Return what each rank adds to the first layer at each of the `bins` + 1 edges of its bins."""
    if not bins:
        return weights
    heights = np.tri(bins + 1, bins, -1) - PiecewiseLinear(ranked, bins).means
    knots = np.einsum("eb,rbo->reo", heights, weights.reshape(ranked, bins, -1))
    return np.asarray(knots.reshape(ranked * (bins + 1), -1))


@kernel
def _forward(
    features: Array, weights: Array, layers: Array, share: np.float32, scratch: Array, out: Array
) -> None:
    """`scratch` holds three blocks of rows: the clipped features, a layer's input, its output."""
    lanes, width = lanes_in(weights, 2), features.shape[1]
    room = (len(scratch) - _PADDING) // (3 * _ROWS_AT_ONCE)
    size = _ROWS_AT_ONCE * room
    aligned = -(signed(scratch.ctypes.data) // 4) % 16
    for top in range(0, len(features), _ROWS_AT_ONCE):
        count = min(_ROWS_AT_ONCE, len(features) - top)
        # Rows go four at a time, so the last is repeated to fill its tile.
        padded = (count + 3) // 4 * 4
        for row in range(padded):
            for left in range(0, width, lanes):
                x = load_first(features, (top + min(row, count - 1), left), lanes, width - left)
                store(scratch, aligned + row * room + left, bend(x))
        for layer in range(len(layers)):
            start, inputs, columns = layers[layer, 0], layers[layer, 1], layers[layer, 2]
            ranked, bins, depth = layers[layer, 3], layers[layer, 4], layers[layer, 5]
            source = aligned + (size * (1 + (depth + 1) % 2) if depth else 0)
            target = aligned + size * (1 + depth % 2)
            for left in range(0, columns, lanes):
                for row in range(0, padded, 4):
                    at = source + row * room, target + row * room + left
                    _multiply(weights, start + left, inputs, columns, scratch, at[0], at[1], room)
            for row in range(count):
                ranks, knots = source + row * room + inputs - ranked, start + (1 + inputs) * columns
                for left in range(0, columns, lanes):
                    y = load(scratch, target + row * room + left, lanes)
                    for rank in range(ranked):
                        place = (scratch[unsigned(ranks + rank)] + _ONE) * np.float32(bins / 2)
                        edge = min(max(signed(place), 0), bins - 1)
                        along = np.minimum(np.maximum(place - np.float32(edge), _ZERO), _ONE)
                        knot = knots + (rank * (bins + 1) + edge) * columns + left
                        low = load(weights, knot, lanes)
                        y += fma(load(weights, knot + columns, lanes) - low, along, low)
                    y = y * sigmoid(y) if layers[layer, 6] else y
                    store(scratch, target + row * room + left, y)
                for column in range(0 if layers[layer, 6] else out.shape[1]):
                    out[top + row, column] += share * scratch[target + row * room + column]


@inline
def _multiply(
    weights: Array, start: int, inputs: int, columns: int, rows: Array, x: int, y: int, room: int
) -> None:
    """Multiply four rows from `x` by a tile of columns, whose first line is the bias, into `y`."""
    lanes = lanes_in(weights, 2)
    a = b = c = d = load(weights, start, lanes)
    for i in range(inputs):
        line = load(weights, start + (1 + i) * columns, lanes)
        a = fma(line, rows[unsigned(x + i)], a)
        b = fma(line, rows[unsigned(x + room + i)], b)
        c = fma(line, rows[unsigned(x + 2 * room + i)], c)
        d = fma(line, rows[unsigned(x + 3 * room + i)], d)
    store(rows, y, a)
    store(rows, y + room, b)
    store(rows, y + 2 * room, c)
    store(rows, y + 3 * room, d)
