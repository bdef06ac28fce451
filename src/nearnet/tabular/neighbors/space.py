"""The space in which a table model seeks neighbours."""

from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np

from nearnet.base.state import cached
from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import kernel
from nearnet.kernels.runtime.threads import blocks
from nearnet.kernels.simd.vectors import convert, fma, lanes_in, load_first, splat, store_first
from nearnet.tabular.networks.network import bend


@dataclass(frozen=True)
class Space:
    """Where neighbours are sought. A row's point is `features * weights + offsets`.

    The features go through `smooth_clip` first, if `clipped`, and the result is multiplied by
    `projection` unless that is empty. All three arrays are float64; points are float32.
    """

    name: str
    metric: Literal["euclidean", "manhattan", "cosine"]
    clipped: bool
    weights: Array
    offsets: Array
    projection: Array = field(default_factory=lambda: np.empty((0, 0)))

    def __post_init__(self) -> None:
        if self.offsets.shape != self.weights.shape or self.projection.shape[:-1] not in (
            (0,),
            self.weights.shape,
        ):
            raise ValueError("the parts of the neighbours' space do not fit together")

    @property
    def width(self) -> int:
        return self.projection.shape[1] or len(self.weights)

    def place(self, features: Array) -> Array:
        if features.shape[1:] != self.weights.shape:
            raise ValueError(f"the space takes {len(self.weights)} features, not {features.shape}")
        features = np.ascontiguousarray(features, np.float32)
        points, values = (
            np.empty((len(features), self.width), np.float32),
            np.empty(len(self.weights)),
        )
        for part in blocks(len(features), 2**28 // (len(values) * self.width) + 1):
            _place(features[part], self.clipped, *self._arrays, values, points[part])
        return points

    @cached
    def _arrays(self) -> tuple[Array, Array, Array]:
        as_read = partial(np.ascontiguousarray, dtype=np.float64)
        return as_read(self.weights), as_read(self.offsets), as_read(self.projection)


@kernel
def _place(
    features: Array,
    clipped: bool,
    weights: Array,
    offsets: Array,
    projection: Array,
    values: Array,
    points: Array,
) -> None:
    lanes, width, axes = lanes_in(values, 4), len(values), projection.shape[1]
    for row in range(len(features)):
        for left in range(0, width, lanes):
            x = convert(load_first(features, (row, left), lanes, width - left), np.float64)
            x = (bend(x) if clipped else x) * load_first(weights, left, lanes, width - left)
            x += load_first(offsets, left, lanes, width - left)
            store_first(values, left, x, width - left)
            if not axes:
                store_first(points, (row, left), convert(x, np.float32), width - left)
        for left in range(0, axes, lanes):
            sums = splat(0.0, lanes)
            for i in range(width):
                sums = fma(load_first(projection, (i, left), lanes, axes - left), values[i], sums)
            store_first(points, (row, left), convert(sums, np.float32), axes - left)
