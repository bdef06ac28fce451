"""Layers with weights or randomness in them.

`forward(x)` maps a batch of rows to a batch of rows. `backward(grad)` is given the loss's gradient
for that output. It sets the gradient of each parameter, and returns the gradient for `x`.
"""

from functools import partial
from typing import Any

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array, Data
from nearnet.kernels.ops.random import random_mask
from nearnet.nn.ops import as_batch, matmul, multiply, replayable, sum_rows
from nearnet.nn.parameters import Parameter, describe, parameters_of

INITS = ("he", "glorot", "uniform", "zeros")


class Layer:
    """The base of layers. A model sets `random`, `training` and `is_first` on each of its own.

    `saved` is where `forward` leaves what `backward` needs. It is left out of pickles.
    """

    random: np.random.Generator | None = None
    training = False
    is_first = False
    saved: Any = None

    def forward(self, x: Array) -> Array:
        raise NotImplementedError

    def backward(self, grad: Array) -> Array:
        raise NotImplementedError

    def parameters(self) -> list[Parameter]:
        return parameters_of(self)

    def __repr__(self) -> str:
        return describe(self)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "saved": None}


@replayable
class Linear(Layer):
    """y = x @ weight + bias, where weight is (n_in, n_out). `x` may be a sparse matrix.

    `init` is "he" (normal, for ReLU), "glorot" (uniform, for tanh), "uniform" (weights and bias
    from -1 to 1) or "zeros".
    """

    def __init__(self, n_in: int, n_out: int, bias: bool = True, init: str = "he") -> None:
        if init not in INITS:
            raise NearnetError(f"init is {init!r}; use one of {', '.join(INITS)}")
        if min(n_in, n_out) < 1:
            raise NearnetError(f"a layer needs inputs and outputs, not {n_in} and {n_out}")
        self.n_in, self.n_out, self.init = n_in, n_out, init
        self.weight = Parameter(partial(_draw, init, (n_in, n_out)), decay_factor=1.0)
        bias_init = "uniform" if init == "uniform" else "zeros"
        self.bias = Parameter(partial(_draw, bias_init, (n_out,))) if bias else None

    def forward(self, x: Data) -> Array:
        self.saved = x = as_batch(x)
        return matmul(x, self.weight.value, bias=self.bias.value if self.bias else None)

    def backward(self, grad: Array) -> Array:
        x = self.saved
        matmul(x.T, grad, out=self.weight.grad)
        if self.bias:
            sum_rows(grad, out=self.bias.grad)
        if self.is_first:
            return grad[:, :0]  # Nothing needs the gradient for the data.
        return matmul(grad, self.weight.value.T)

    def __repr__(self) -> str:
        return describe(self, bias=bool(self.bias))


@replayable
class Scale(Layer):
    """y = x * weight, with one weight for each column, starting at 1."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.weight = Parameter(np.ones(width))

    def forward(self, x: Array) -> Array:
        self.saved = x
        return multiply(x, self.weight.value)

    def backward(self, grad: Array) -> Array:
        x = self.saved
        sum_rows(multiply(grad, x), out=self.weight.grad)
        return multiply(grad, self.weight.value)


@replayable
class Dropout(Layer):
    """In training, zero each value with probability `p`, and scale the rest to keep the mean."""

    def __init__(self, p: float = 0.5) -> None:
        if not 0 <= p < 1:
            raise NearnetError(f"dropout must be at least 0 and under 1, not {p}")
        self.p = p

    def forward(self, x: Array) -> Array:
        self.saved = None
        if not self.training or self.p == 0:
            return x
        keep = 1 - self.p
        self.saved = mask = random_mask(np.random.default_rng(self.random), x, keep, 1 / keep)
        return multiply(x, mask)

    def backward(self, grad: Array) -> Array:
        mask = self.saved
        return grad if mask is None else multiply(grad, mask)


def _draw(init: str, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    if init == "he":
        return random.normal(0, np.sqrt(2 / shape[0]), shape)
    if init == "zeros":
        return np.zeros(shape)
    bound = np.sqrt(6 / sum(shape)) if init == "glorot" else 1.0
    return random.uniform(-bound, bound, shape)
