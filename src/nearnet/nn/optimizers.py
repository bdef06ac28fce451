"""Optimizers. Each is a rule that moves one weight, given its gradient and what it remembers.

Every optimizer takes these options, which reach its rule as `l2`, `keep` and `rate`.

l2 : adds l2 / 2 * sum(weight**2) to a batch's summed loss, like scikit-learn's `alpha`.
weight_decay : bypasses the gradient, as in AdamW. Each step keeps 1 - rate * weight_decay.
schedule : maps steps, counted from 0, to factors on `lr`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.kernels.simd.vectors import Vector, sqrt, where
from nearnet.nn.engine.updates import Optimizer, update_rule
from nearnet.nn.ops import replayable


@replayable
class SGD(Optimizer):
    """Step against the gradient. With `momentum`, that share of the last step carries over."""

    slots = 1

    def __init__(
        self, lr: float = 0.01, momentum: float = 0.0, nesterov: bool = False, **options: Any
    ) -> None:
        super().__init__(lr, **options)
        if not 0 <= momentum <= 1:
            raise NearnetError(f"momentum must be from 0 to 1, not {momentum}")
        self.momentum, self.nesterov = momentum, nesterov

    def constants(self, steps: Array, batch_weights: Array) -> Sequence[Any]:
        return self.momentum, self.nesterov

    @staticmethod
    @update_rule
    def update(
        grad: Vector,
        weight: Vector,
        velocity: Vector,
        l2: Vector,
        keep: Vector,
        rate: Vector,
        momentum: Vector,
        nesterov: Vector,
    ) -> Vector:
        grad += l2 * weight
        velocity = momentum * velocity - rate * grad
        # Nesterov's variant looks one step further along the new velocity.
        change = where(nesterov > 0, momentum * velocity - rate * grad, velocity)
        return keep * weight + change, velocity


@replayable
class Adam(Optimizer):
    """Step along the gradient's running mean, in units of its running root mean square."""

    slots = 2

    def __init__(
        self,
        lr: float = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        **options: Any,
    ) -> None:
        super().__init__(lr, **options)
        if not (0 <= beta_1 < 1 and 0 <= beta_2 < 1 and epsilon > 0):
            raise NearnetError("the betas must be at least 0 and under 1, and epsilon above 0")
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon

    def constants(self, steps: Array, batch_weights: Array) -> Sequence[Any]:
        # Both running means start at 0, and so are too small at first.
        correction = np.sqrt(1 - self.beta_2 ** (steps + 1)) / (1 - self.beta_1 ** (steps + 1))
        return correction, self.beta_1, self.beta_2, self.epsilon

    @staticmethod
    @update_rule
    def update(
        grad: Vector,
        weight: Vector,
        mean: Vector,
        square: Vector,
        l2: Vector,
        keep: Vector,
        rate: Vector,
        correction: Vector,
        beta_1: Vector,
        beta_2: Vector,
        epsilon: Vector,
    ) -> Vector:
        grad += l2 * weight
        mean = beta_1 * mean + (1 - beta_1) * grad
        square = beta_2 * square + (1 - beta_2) * grad * grad
        change = -rate * correction * mean / (sqrt(square) + epsilon)
        return keep * weight + change, mean, square
