"""Optimizers. Each is a rule that moves one weight, given its gradient and what it remembers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.kernels.graph.operations import Operation, operation
from nearnet.kernels.ops.elementwise import Rule, in_place
from nearnet.kernels.simd.vectors import (
    Vector,
    fma,
    lanes_in,
    load_first,
    splat,
    sqrt,
    total,
    where,
)
from nearnet.nn.parameters import Parameter
from nearnet.nn.schedules import Schedule


def update_rule(rule: Rule) -> Operation:
    """Compile `rule(grad, weight, *state, l2, keep, rate, *constants) -> (weight, *state)`."""
    return in_place(rule, rule.__code__.co_varnames.index("l2"))


class Optimizer:
    """What the optimizers share. `schedule` maps steps, counted from 0, to factors on `lr`.

    Two things pull weights towards 0. `l2` adds l2 / 2 * sum(weight**2) to a batch's summed loss,
    like scikit-learn's `alpha`. `weight_decay` bypasses the gradient, as in AdamW: each step keeps
    1 - rate * weight_decay of the weight.
    """

    # How many numbers the rule remembers for each weight, in the rows of `state`.
    slots = 0
    state: Array
    update: Operation

    def __init__(
        self,
        lr: float,
        *,
        l2: float = 0.0,
        weight_decay: float = 0.0,
        schedule: Schedule | None = None,
    ) -> None:
        if not (lr >= 0 and l2 >= 0 and weight_decay >= 0):
            raise NearnetError("lr, l2 and weight_decay cannot be negative")
        self.lr, self.l2, self.weight_decay, self.schedule = lr, l2, weight_decay, schedule
        self.steps = 0

    def constants(self, steps: Array, batch_weights: Array) -> Sequence[Any]:
        """The rule's arguments after `rate`: each a number, or an array with one for each step."""
        raise NotImplementedError

    def step(self, batch_weight: float) -> float:
        """Update every parameter from its gradient, and return the L2 penalty before that."""
        penalties = np.zeros(self.penalty_count)
        self.apply(self.plan(np.array([batch_weight], np.float64))[0], penalties)
        return float(penalties.sum())

    def plan(self, batch_weights: Array) -> Array:
        """Count the coming steps as taken, and give each parameter its numbers for each."""
        steps = np.arange(self.steps, self.steps + len(batch_weights))
        constants = self.constants(steps, batch_weights)
        rates = np.array([self.lr * parameter.lr_factor for parameter, _ in self._parts])
        decays = np.array([parameter.decay_factor for parameter, _ in self._parts])
        if self.schedule is not None:
            rates = np.reshape(self.schedule(steps), (-1, 1)) * rates
        strengths = self.l2 / np.where(batch_weights, batch_weights, np.inf)
        settings = np.empty((len(steps), len(decays), 3 + len(constants)))
        settings[..., 0] = strengths[:, np.newaxis] * decays
        settings[..., 1] = 1 - rates * self.weight_decay * decays if self.weight_decay else 1
        settings[..., 2] = rates
        for place, constant in enumerate(constants, start=3):
            settings.T[place] = constant
        self.steps += len(steps)
        return settings

    def apply(self, settings: Array, penalties: Array) -> None:
        """Take one planned step. `penalties` gets the L2 penalty of each row of weights."""
        for (parameter, (grad, weight, *state)), numbers in zip(self._parts, settings, strict=True):
            group = parameter.group
            if self.l2 and parameter.decay_factor:
                _find_penalties(numbers, weight, penalties[: len(weight)], gradient=group)
                penalties = penalties[len(weight) :]
            self.update(numbers, grad, weight, *state, gradient=group)

    @property
    def penalty_count(self) -> int:
        return sum(len(arrays[0]) for p, arrays in self._parts if self.l2 and p.decay_factor)

    def attach(self, parts: list[tuple[Parameter, list[Array]]], state: Array) -> None:
        """Take charge of parameters, each with its (grad, weight, *state) as matrices."""
        self._parts, self.state = parts, state

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_parts": []}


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
        grad = fma(l2, weight, grad)
        velocity = momentum * velocity - rate * grad
        # Nesterov's variant looks one step further along the new velocity.
        change = where(nesterov > 0, momentum * velocity - rate * grad, velocity)
        return keep * weight + change, velocity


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
        return correction, 1 - self.beta_1, 1 - self.beta_2, self.epsilon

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
        pull_1: Vector,
        pull_2: Vector,
        epsilon: Vector,
    ) -> Vector:
        grad = fma(l2, weight, grad)
        mean = fma(pull_1, grad - mean, mean)
        square = fma(pull_2, grad * grad - square, square)
        return keep * weight - rate * correction * mean / (sqrt(square) + epsilon), mean, square


@operation(whole=["numbers"])
def _find_penalties(numbers: Array, weight: Array, penalties: Array) -> None:
    """penalty = l2 / 2 * sum(weight**2), whose gradient is the l2 * weight of the rules."""
    lanes = lanes_in(weight, 2)
    for row in range(len(weight)):
        squares = splat(weight.dtype.type(0), lanes)
        for start in range(0, weight.shape[1], lanes):
            part = load_first(weight, (row, start), lanes, weight.shape[1] - start)
            squares = fma(part, part, squares)
        penalties[row] = numbers[0] / 2 * total(squares)
