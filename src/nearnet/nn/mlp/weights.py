"""From an estimator's `coefs_` and `intercepts_` to layers, and their initial values."""

from collections.abc import Sequence
from itertools import pairwise
from operator import is_
from typing import Any

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.nn.activations import ReLU, Sigmoid, Tanh
from nearnet.nn.layers import Dropout, Layer, Linear
from nearnet.nn.parameters import Parameter

ACTIVATIONS = {"identity": None, "logistic": Sigmoid, "tanh": Tanh, "relu": ReLU}


class Stack:
    """Layers that use the given arrays themselves, so that a user's edits to them count."""

    def __init__(
        self,
        coefs: Sequence[Array],
        intercepts: Sequence[Array],
        activation: str,
        dropout: float = 0.0,
    ) -> None:
        if not len(coefs) == len(intercepts) > 0 or any(np.ndim(a) != 2 for a in coefs):
            raise NearnetError("coefs_ must hold matrices, and intercepts_ a row for each")
        self.dtype, self.activation = float_type(coefs), activation
        self.layers: list[Layer] = []
        self._arrays = [np.asarray(array, self.dtype) for array in (*coefs, *intercepts)]
        width = len(coefs[0])
        for weight, bias in zip(self._arrays, self._arrays[len(coefs) :], strict=False):
            if weight.shape != (width, *bias.shape):
                raise NearnetError("the shapes of coefs_ and intercepts_ do not fit together")
            if self.layers and (kind := ACTIVATIONS[activation]):
                self.layers.append(kind())
            if self.layers and dropout:
                self.layers.append(Dropout(dropout))
            linear = Linear(width, width := len(bias))
            linear.weight, linear.bias = Parameter(weight, decay_factor=1), Parameter(bias)
            self.layers.append(linear)
        self.n_outputs = width

    def is_made_from(
        self, coefs: Sequence[Array], intercepts: Sequence[Array], activation: str
    ) -> bool:
        given = [*coefs, *intercepts]
        is_alike = activation == self.activation and len(given) == len(self._arrays)
        return is_alike and all(map(is_, given, self._arrays))


def float_type(coefs: Sequence[Array]) -> np.dtype[Any]:
    return np.dtype(np.float32 if np.asarray(coefs[0]).dtype == np.float32 else np.float64)


def draw_weights(
    widths: Sequence[int], activation: str, random: np.random.RandomState, dtype: Any
) -> tuple[list[Array], list[Array]]:
    """Glorot's uniform weights, the very ones that scikit-learn draws from the same generator."""
    coefs, intercepts = [], []
    for n_in, n_out in pairwise(widths):
        bound = np.sqrt((2 if activation == "logistic" else 6) / (n_in + n_out))
        coefs.append(random.uniform(-bound, bound, (n_in, n_out)).astype(dtype, copy=False))
        intercepts.append(random.uniform(-bound, bound, n_out).astype(dtype, copy=False))
    return coefs, intercepts
