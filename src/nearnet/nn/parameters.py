"""An array that training changes, with its gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearnet.base.types import Array
from nearnet.kernels.ops.elementwise import as_floats

Initializer = Callable[[np.random.Generator], Array]


class Parameter:
    """A layer's weights. `initial` is an array, or a function from a random generator to one.

    The optimizer multiplies its learning rate by `lr_factor`, and its L2 penalty and weight decay
    by `decay_factor`. Assigning to `value` or `grad` copies into the array that is already there,
    which in a model is part of one flat buffer.

    A tape updates each parameter as soon as its gradient is known. So where one's gradient reads
    another's value, row for row, it must name that one as its `partner`, and they move together.
    """

    partner: "Parameter | None" = None

    def __init__(
        self, initial: ArrayLike | Initializer, *, lr_factor: float = 1.0, decay_factor: float = 0.0
    ) -> None:
        self.lr_factor = lr_factor
        self.decay_factor = decay_factor
        self._value: Array | Initializer = initial if callable(initial) else as_floats(initial)
        self._grad: Array | None = None

    def initialize(self, random: np.random.Generator | None = None) -> Array:
        """Draw the initial value, unless there is a value already."""
        if callable(self._value):
            self._value = as_floats(self._value(np.random.default_rng(random)))
        return self._value

    @property
    def value(self) -> Array:
        return self.initialize()

    @value.setter
    def value(self, new: ArrayLike) -> None:
        self.value[...] = new

    @property
    def grad(self) -> Array:
        if self._grad is None:
            self._grad = np.zeros(self.value.shape, self.value.dtype)
        return self._grad

    @grad.setter
    def grad(self, new: ArrayLike) -> None:
        self.grad[...] = new

    @property
    def group(self) -> Array:
        """The gradient by which a tape knows the calls that work on this parameter."""
        return (self.partner or self).grad

    def move_to(self, value: Array, grad: Array) -> None:
        """Live in these arrays from now on."""
        value[...] = self.value
        self._value, self._grad = value, grad

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_grad": None}


def as_matrix(values: Array) -> Array:
    """View a parameter's array as the rows that a tape shares out."""
    return values.reshape(-1, (values.shape or [1])[-1])


def parameters_of(layer: Any) -> list[Parameter]:
    """Find the parameters among a layer's attributes, also in lists and in layers inside it."""
    if isinstance(layer, Parameter):
        return [layer]
    if hasattr(layer, "backward"):
        layer = list(vars(layer).values())
    if isinstance(layer, list | tuple):
        return list(dict.fromkeys(found for part in layer for found in parameters_of(part)))
    return []
