"""The rank of each number among the training rows, which no outlier or skew can distort."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearnet.base.state import cached
from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import kernel, unsigned
from nearnet.kernels.simd.vectors import count_true, lanes_in, load
from nearnet.tables.encoders.encoder import Encoder, GraphInputs, Tensor, is_index
from nearnet.tables.encoders.numbers import LARGEST_FEATURE, NumberEncoder, scale, scale_in_graph
from nearnet.tables.schema.schema import Typed

_MOST_COLUMNS, _QUANTILES = 100, 64


@dataclass(frozen=True)
class RankEncoder(Encoder):
    """Gives `np.interp((number - centre) / scale, knots, heights)` for each of its `columns`.

    The heights run from -1 to 1. Each column has at least two knots, strictly ascending.
    """

    columns: Array
    centres: Array
    scales: Array
    knots: tuple[Array, ...]
    heights: tuple[Array, ...]

    def __post_init__(self) -> None:
        if not (
            is_index(self.columns, 2**31)
            and self.columns.shape == self.centres.shape == self.scales.shape == (len(self.knots),)
            and [one.shape for one in self.knots] == [one.shape for one in self.heights]
            and all(one.ndim == 1 and 0 < len(one) - 1 <= _QUANTILES for one in self.knots)
            and all(np.diff(one).min() > 0 for one in self.knots)
        ):
            raise ValueError("the knots of the ranks do not fit together")

    @classmethod
    def fit(cls, sample: Array, scaling: NumberEncoder, min_rows: int) -> Self:
        """Rank the columns that have three or more values, unless the table is very wide.

        The end knots are values that `min_rows` rows reach, since an extreme may single one out.
        """
        columns, all_knots, all_heights = [], [], []
        for place, column in enumerate(sample.T if sample.shape[1] <= _MOST_COLUMNS else ()):
            known = column[~np.isnan(column)]
            with np.errstate(over="ignore"):
                values = (known - scaling.centres[place]) / scaling.scales[place]
            values = np.sort(values.clip(-LARGEST_FEATURE, LARGEST_FEATURE))
            if (inner := values[min_rows - 1 : len(values) + 1 - min_rows]).size:
                values = values.clip(inner[0], inner[-1])
            picks = np.rint(np.linspace(0, len(values) - 1, min(len(values), _QUANTILES + 1)))
            knots = np.unique(values[picks.astype(np.intp)])
            if len(knots) > 2:
                ranks = values.searchsorted(knots) + values.searchsorted(knots, "right")
                # Under the root, one very common value does not squeeze all the others together.
                heights = np.cumsum(np.sqrt(np.diff(ranks, prepend=ranks[0])))
                columns.append(place)
                all_knots.append(knots)
                all_heights.append(2 * heights / heights[-1] - 1)
        places = np.array(columns, np.intp)
        centres, scales = scaling.centres[places], scaling.scales[places]
        return cls(places, centres, scales, tuple(all_knots), tuple(all_heights))

    @property
    def sources(self) -> Array:
        return self.columns

    def write(self, typed: Typed, features: Array, start: int) -> None:
        _write_ranks(typed.numbers, *self._packed, features, start)

    def to_onnx(self, inputs: GraphInputs) -> list[Tensor]:
        """Find the knots by a binary search, of all the columns at once."""
        graph, segments = inputs.numbers.graph, self._packed[2]
        knots, heights, slopes = (graph.constant(part.ravel()) for part in segments)
        values = scale_in_graph(inputs.numbers.take(self.columns, 1), self.centres, self.scales)
        values, size = values.op("Max", segments[0, :, 0]), segments.shape[2]
        found = graph.constant(np.arange(len(self.columns)) * size)
        while size := size // 2:
            further = found + size
            found = (knots.take(further) <= values).choose(further, found)
        return [slopes.take(found) * (values - knots.take(found)) + heights.take(found)]

    @cached
    def _packed(self) -> tuple[Array, Array, Array]:
        """The columns, their scaling, and the knots, heights and slopes padded to a power of 2."""
        segments = np.zeros((3, len(self.knots), 2 * _QUANTILES))
        segments[0] = np.inf
        for place, (xs, ys) in enumerate(zip(self.knots, self.heights, strict=True)):
            slopes = np.diff(ys) / np.diff(xs).clip(1e-300)
            segments[:, place, : len(xs)] = xs, ys, np.append(slopes, 0)
        scaling = np.array([self.centres, self.scales], np.float64)
        return self.columns.astype(np.int64), scaling, segments


@kernel
def _write_ranks(
    numbers: Array, columns: Array, scaling: Array, segments: Array, out: Array, start: int
) -> None:
    lanes = lanes_in(segments, 1)
    for row in range(len(numbers)):
        for place in range(len(columns)):
            value = scale(numbers[row, columns[place]], scaling[0, place], scaling[1, place])
            value = value if value > segments[0, place, 0] else segments[0, place, 0]
            # Comparing with every knot is quicker than a binary search, whose steps must wait.
            passed = 0
            for first in range(0, _QUANTILES, lanes):
                passed += count_true(load(segments, (0, place, 1 + first), lanes) <= value)
            found = unsigned(passed)
            rise = segments[2, place, found] * (value - segments[0, place, found])
            out[row, start + place] = rise + segments[1, place, found]
