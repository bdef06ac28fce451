"""From an optimizer's rule for one weight to a step for every parameter."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.kernels.graph.operations import Operation, operation
from nearnet.kernels.ops.elementwise import Rule, in_place
from nearnet.kernels.simd.vectors import fma, lanes_in, load_first, splat, total
from nearnet.nn.parameters import Parameter, describe
from nearnet.nn.schedules import Schedule


def update_rule(rule: Rule) -> Operation:
    """Compile `rule(grad, weight, *state, l2, keep, rate, *constants) -> (weight, *state)`."""
    return in_place(rule, rule.__code__.co_varnames.index("l2"))


class Optimizer:
    """What the optimizers share. `optimizers.py` explains the options."""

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
        rates = np.array([self.lr * parameter.lr_factor for parameter, _ in self.parts])
        decays = np.array([parameter.decay_factor for parameter, _ in self.parts])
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
        for (parameter, (grad, weight, *state)), numbers in zip(self.parts, settings, strict=True):
            if self.l2 and parameter.decay_factor:
                _find_penalties(numbers, grad, weight, penalties[: len(weight)])
                penalties = penalties[len(weight) :]
            self.update(numbers, grad, weight, *state)

    @property
    def penalty_count(self) -> int:
        return sum(len(arrays[0]) for p, arrays in self.parts if self.l2 and p.decay_factor)

    def attach(self, parts: list[tuple[Parameter, list[Array]]], state: Array) -> None:
        """Take charge of parameters, each with its (grad, weight, *state) as matrices."""
        self.parts, self.state = parts, state

    def __repr__(self) -> str:
        options = {name: vars(self)[name] for name in ("l2", "weight_decay", "schedule")}
        return describe(self, **{name: value for name, value in options.items() if value})

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "parts": []}


@operation(whole=["numbers"])
def _find_penalties(numbers: Array, grad: Array, weight: Array, penalties: Array) -> None:
    """penalty = l2 / 2 * sum(weight**2), whose gradient is the l2 * weight of the rules.

    `grad` tells a captured graph which parameter this call works on.
    """
    lanes = lanes_in(weight, 2)
    for row in range(len(weight)):
        squares = splat(weight.dtype.type(0), lanes)
        for start in range(0, weight.shape[1], lanes):
            part = load_first(weight, (row, start), lanes, weight.shape[1] - start)
            squares = fma(part, part, squares)
        penalties[row] = numbers[0] / 2 * total(squares)
