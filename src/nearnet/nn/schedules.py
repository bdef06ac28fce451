"""Learning-rate schedules. Any function from an array of step numbers to factors will do."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearnet.base.types import Array

Schedule = Callable[[Array], Array]


@dataclass(frozen=True)
class InverseScaling:
    """1 / (step + 1) ** power"""

    power: float = 0.5

    def __call__(self, steps: Array) -> Array:
        return (steps + 1.0) ** -self.power


@dataclass(frozen=True)
class CosineDecay:
    """Half a cosine wave, from 1 at the first step to 0 after `steps` of them."""

    steps: int

    def __call__(self, steps: Array) -> Array:
        return np.asarray((1 + np.cos(np.pi * np.minimum(steps / self.steps, 1))) / 2)
