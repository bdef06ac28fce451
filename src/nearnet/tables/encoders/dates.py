"""Where a date falls in its day, week and year, as a point on a circle."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearnet.base.types import Array
from nearnet.tables.encoders.encoder import Encoder, GraphInputs, Tensor, is_index
from nearnet.tables.encoders.numbers import is_known
from nearnet.tables.schema.schema import Column, Typed

_PERIODS = (1.0, 7.0, 365.2425)  # days


@dataclass(frozen=True)
class CycleEncoder(Encoder):
    """Gives the sines, and then the cosines, of `2 pi * days / period`; 0 if a date is missing."""

    columns: Array
    periods: Array

    def __post_init__(self) -> None:
        if not is_index(self.columns, 2**31) or self.columns.shape != self.periods.shape:
            raise ValueError("the dates and their periods do not fit together")

    @classmethod
    def fit(cls, numbers: Array, columns: Sequence[Column]) -> Self:
        """Pair each date with every period that has come round twice in it."""
        places, periods = [], []
        for place in (place for place, column in enumerate(columns) if column.kind == "date"):
            days = numbers[~np.isnan(numbers[:, place]), place]
            for period in _PERIODS:
                if len(days) and np.ptp(days) >= 2 * period and np.ptp(days % period) > 0:
                    places.append(place)
                    periods.append(period)
        return cls(np.array(places, np.intp), np.array(periods))

    @property
    def sources(self) -> Array:
        return np.tile(self.columns, 2)

    def write(self, typed: Typed, features: Array, start: int) -> None:
        angles = 2 * np.pi * (typed.numbers.take(self.columns, axis=1) / self.periods)
        waves = np.concatenate([np.sin(angles), np.cos(angles)], axis=1)
        waves[np.isnan(waves)] = 0
        features[:, start : start + waves.shape[1]] = waves

    def to_onnx(self, inputs: GraphInputs) -> list[Tensor]:
        days = inputs.numbers.take(self.columns, axis=1)
        angles = days / self.periods * (2 * np.pi)
        half = (angles / 2).op("Sin")  # Few runtimes have a float64 cosine.
        return [is_known(days).choose(wave, 0) for wave in (angles.op("Sin"), 1 - half * half * 2)]
