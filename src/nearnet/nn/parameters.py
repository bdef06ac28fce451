"""An array that training changes, with its gradient, and how a model finds its parts."""

import inspect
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
    """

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

    def move_to(self, value: Array, grad: Array) -> None:
        """Copy the value into `value`, and use these two arrays from now on."""
        value[...] = self.value
        self._value, self._grad = value, grad

    def __repr__(self) -> str:
        if callable(self._value):
            return "Parameter(not drawn yet)"
        return f"Parameter(shape={self._value.shape}, dtype={self._value.dtype})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_grad": None}


def as_matrix(values: Array) -> Array:
    """View a parameter's array as the rows that threads share out."""
    return values.reshape(-1, (values.shape or [1])[-1])


def parts_of(whole: Any) -> list[Any]:
    """Find the layers and parameters in a layer, also in lists, dicts and layers inside it."""
    found: dict[int, Any] = {}
    waiting = [whole]
    while waiting:
        if isinstance(part := waiting.pop(), list | tuple | dict):
            waiting += reversed(part.values() if isinstance(part, dict) else part)
        elif isinstance(part, Parameter):
            found[id(part)] = part
        elif is_layer(part) and id(part) not in found:
            found[id(part)] = part
            waiting += [value for name, value in reversed(vars(part).items()) if name != "saved"]
    return list(found.values())


def is_layer(part: Any) -> bool:
    return hasattr(part, "backward") and hasattr(part, "forward") and not isinstance(part, type)


def parameters_of(whole: Any) -> list[Parameter]:
    return [part for part in parts_of(whole) if isinstance(part, Parameter)]


def describe(part: Any, **extras: Any) -> str:
    """Write the call that makes a layer, loss or optimizer, from attributes of the same names."""
    values, shown = {**vars(part), **extras}, []
    arguments = inspect.signature(type(part)).parameters
    for name, argument in arguments.items():
        if name in values and argument.default is argument.empty:
            shown.append(repr(values[name]))
        elif name in values and repr(values[name]) != repr(argument.default):
            shown.append(f"{name}={values[name]!r}")
    shown += [f"{name}={values[name]!r}" for name in extras if name not in arguments]
    return f"{type(part).__name__}({', '.join(shown)})"
