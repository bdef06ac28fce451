"""Numbers, scaled by their median and interquartile range, with a flag where they are missing."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearnet.base.state import cached
from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, unsigned
from nearnet.kernels.runtime.threads import blocks
from nearnet.tables.encoders.encoder import Encoder, GraphInputs, Tensor, is_index
from nearnet.tables.schema.schema import Typed

# In interquartile ranges. It keeps every later sum finite in float32.
LARGEST_FEATURE = 1e9

_FEWEST_ALIKE = 16  # columns


@dataclass(frozen=True)
class NumberEncoder(Encoder):
    """Gives `(number - centre) / scale` for each column, then a flag for each of the `flagged`.

    A missing number gives 0, and sets its flag to 1.
    """

    centres: Array
    scales: Array
    flagged: Array

    def __post_init__(self) -> None:
        if not (
            self.centres.shape == self.scales.shape == (self.scales.size,)
            and self.scales.all()
            and is_index(self.flagged, len(self.centres))
        ):
            raise ValueError("a numeric column has no centre or no scale")

    @classmethod
    def fit(cls, numbers: Array, sample: Array) -> Self:
        """Take the scales from a `sample` of the rows, and flag every column that has a gap."""
        return cls(*_centres_and_scales(sample), np.flatnonzero(np.isnan(numbers).any(axis=0)))

    @property
    def sources(self) -> Array:
        return np.concatenate([np.arange(len(self.centres)), self.flagged])

    def write(self, typed: Typed, features: Array, start: int) -> None:
        _write_scaled(typed.numbers, *self._packed, features, start)

    def to_onnx(self, inputs: GraphInputs) -> list[Tensor]:
        scaled = scale_in_graph(inputs.numbers, self.centres, self.scales)
        if not len(self.flagged):
            return [scaled]
        return [scaled, is_known(inputs.numbers.take(self.flagged, axis=1)).op("Not")]

    @cached
    def _packed(self) -> tuple[Array, Array]:
        """Copies of one type, so that a loaded model's read-only arrays compile nothing new."""
        return np.array([self.centres, self.scales], np.float64), self.flagged.astype(np.int64)


@inline
def scale(number: float, centre: float, spread: float) -> float:
    value = (number - centre) / spread
    value = value if value == value else 0.0
    value = value if value < LARGEST_FEATURE else LARGEST_FEATURE
    return value if value > -LARGEST_FEATURE else -LARGEST_FEATURE


def scale_in_graph(numbers: Tensor, centres: Array, scales: Array) -> Tensor:
    scaled = is_known(numbers).choose((numbers - centres) / scales, 0)
    return scaled.op("Clip", -LARGEST_FEATURE, LARGEST_FEATURE)


def is_known(numbers: Tensor) -> Tensor:
    return numbers.op("Abs") < np.inf


@kernel
def _write_scaled(numbers: Array, scaling: Array, flagged: Array, out: Array, start: int) -> None:
    width = numbers.shape[1]
    for row in range(len(numbers)):
        for place in range(width):
            value = scale(numbers[row, place], scaling[0, place], scaling[1, place])
            out[row, unsigned(start + place)] = value
        for flag in range(len(flagged)):
            number = numbers[row, flagged[flag]]
            out[row, start + width + flag] = number != number


def _centres_and_scales(numbers: Array) -> tuple[Array, Array]:
    """Return each column's median, and its interquartile range or else its usual gap from that.

    Many columns of like range, such as pixels or an embedding, share one scale. Apart, those that
    hardly vary would be blown up to count as much as the rest.
    """
    centres, scales, ranges, spreads, is_graded = np.zeros((5, numbers.shape[1]))
    for part in blocks(numbers.shape[1], 64):
        # Quarters, whose differences cannot overflow.
        ordered = np.sort(numbers[:, part].T, axis=1).astype(np.float64) / 4
        last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)
        places = np.rint(np.outer(last, [0, 0.25, 0.5, 0.75, 1])).astype(np.intp)
        low, lower, median, upper, high = np.nan_to_num(np.take_along_axis(ordered, places, 1)).T
        gaps = np.nan_to_num(abs(ordered - median[:, np.newaxis]))
        usual = (gaps / np.maximum(np.count_nonzero(gaps, axis=1, keepdims=True), 1)).sum(axis=1)
        centres[part], scales[part] = 4 * median, np.where(upper > lower, upper - lower, usual / 2)
        ranges[part], spreads[part] = high - low, (gaps / len(numbers)).sum(axis=1)
        is_graded[part] = (np.diff(ordered, axis=1) > 0).sum(axis=1) > 1
    if len(ranges) >= _FEWEST_ALIKE:
        narrowest, narrow, widest = np.quantile(ranges, [0.02, 0.25, 1])
        if widest / 2.5 < narrow and widest / 20 < narrowest and is_graded.mean() > 0.9:
            scales[:] = 2 * np.quantile(spreads, 0.75)
    return centres, np.where(scales > 0, 4 * np.minimum(scales, 4e307), 1)
