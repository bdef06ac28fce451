"""Backward rules, checked against finite differences."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.nn.model import Model
from nearnet.nn.parameters import is_layer, parameters_of, parts_of

_STEP = 1e-6
_MOST_ENTRIES = 200


def check_gradients(
    subject: Any, x: ArrayLike, y: ArrayLike | None = None, tolerance: float = 1e-5
) -> float:
    """Check `backward` of a layer at `x`, or of a model or a loss at `x` with labels `y`.

    It works on a float64 copy in training mode, on up to 200 entries of each array. It returns the
    largest error relative to the gradient's size, or raises AssertionError if that is over
    `tolerance`. At a kink, such as ReLU's at 0, there is no gradient to agree with.
    """
    subject, x = deepcopy(subject), np.array(x, np.float64)
    loss: Any
    if isinstance(subject, Model):
        if y is None:
            raise NearnetError("checking a model needs labels")
        layers, loss = subject.layers, subject.loss
    else:
        layers, loss = ([subject], _Projection()) if y is None else ([], subject)
    random = np.random.default_rng(0)
    named = {}
    for position, layer in enumerate(layers):
        names = {id(value): name for name, value in vars(layer).items()}
        for number, parameter in enumerate(parameters_of(layer)):
            shape = parameter.initialize(random).shape
            parameter.move_to(np.empty(shape), np.zeros(shape))
            name = names.get(id(parameter), f"parameter {number}")
            named[f"{name} of layer {position} ({type(layer).__name__})"] = parameter

    def objective() -> float:
        out, same_draws = x.copy(), np.random.default_rng(1)
        for layer in filter(is_layer, parts_of(layers)):
            layer.random, layer.training, layer.is_first = same_draws, True, False
        for layer in layers:
            out = layer.forward(out)
        return float(loss.forward(out, y))

    # Twice, since a rule that adds to the last gradient would be wrong from the second step on.
    for _ in range(2):
        objective()
        grad = loss.backward()
        for layer in reversed(layers):
            grad = layer.backward(grad)
    gradients = {name: (parameter.value, parameter.grad) for name, parameter in named.items()}
    worst = 0.0
    for name, (values, analytic) in {**gradients, "the input": (x, np.array(grad))}.items():
        if analytic.shape != values.shape:
            raise AssertionError(f"the gradient for {name} is {analytic.shape}, not {values.shape}")
        entries = random.permutation(values.size)[:_MOST_ENTRIES]
        slopes = np.array([_slope(objective, values, entry) for entry in entries])
        error = np.abs(analytic.flat[entries] - slopes).max() / max(np.abs(slopes).max(), 1e-3)
        if not error <= tolerance:
            raise AssertionError(f"the gradient for {name} is wrong: relative error {error:.2g}")
        worst = max(worst, float(error))
    return worst


def _slope(objective: Callable[[], float], values: Array, entry: int) -> float:
    original = values.flat[entry]
    values.flat[entry] = original + _STEP
    above = objective()
    values.flat[entry] = original - _STEP
    below = objective()
    values.flat[entry] = original
    return (above - below) / (2 * _STEP)


class _Projection:
    """A stand-in loss, which weighs every output differently."""

    def forward(self, out: Array, labels: None) -> float:
        self._weights = np.random.default_rng(2).normal(size=out.shape)
        return float((out * self._weights).sum())

    def backward(self) -> Array:
        return self._weights
