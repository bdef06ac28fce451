"""The layers behind an estimator's `coefs_` and `intercepts_`."""

from collections.abc import Sequence
from itertools import pairwise
from operator import is_
from typing import Any

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.nn.activations import ReLU, Sigmoid, Tanh
from nearnet.nn.layers import Dropout, Layer, Linear
from nearnet.nn.model import Model
from nearnet.nn.parameters import Parameter

ACTIVATIONS = {"identity": None, "logistic": Sigmoid, "tanh": Tanh, "relu": ReLU}


class Perceptron:
    """Layers that use the given arrays themselves, so that a user's edits to them count.

    `model` is the last one trained, kept so that `partial_fit` need not lay it out again.
    """

    def __init__(
        self, coefs: Sequence[Array], intercepts: Sequence[Array], activation: str, dropout: float
    ) -> None:
        self.dtype = np.dtype(np.float32 if np.asarray(coefs[0]).dtype == np.float32 else float)
        self.settings: tuple[Any, ...] = activation, dropout
        self.model: Model | None = None
        self.model_settings: tuple[Any, ...] = ()
        self.layers: list[Layer] = []
        self._weights = [Parameter(np.asarray(a, self.dtype), decay_factor=1) for a in coefs]
        self._biases = [Parameter(np.asarray(a, self.dtype)) for a in intercepts]
        width = len(coefs[0])
        for weight, bias in zip(self._weights, self._biases, strict=True):
            if weight.value.shape != (width, *bias.value.shape) or bias.value.ndim != 1:
                raise NearnetError("the shapes of coefs_ and intercepts_ do not fit together")
            if self.layers and (kind := ACTIVATIONS[activation]):
                self.layers.append(kind())
            if self.layers and dropout:
                self.layers.append(Dropout(dropout))
            linear = Linear(width, len(bias.value))
            linear.weight, linear.bias, width = weight, bias, linear.n_out
            self.layers.append(linear)
        self._arrays = [*self.coefs, *self.intercepts]

    @property
    def coefs(self) -> list[Array]:
        return [weight.value for weight in self._weights]

    @property
    def intercepts(self) -> list[Array]:
        return [bias.value for bias in self._biases]

    def stands_for(
        self, coefs: Sequence[Array], intercepts: Sequence[Array], *settings: Any
    ) -> bool:
        arrays = [*coefs, *intercepts]
        same_count = len(arrays) == len(self._arrays)
        return same_count and settings == self.settings and all(map(is_, arrays, self._arrays))

    def new_model(self, loss: Any, optimizer: Any, settings: tuple[Any, ...] = ()) -> Model:
        """Move the weights into a model, after which `coefs` and `intercepts` are new arrays."""
        self.model = Model(self.layers, loss, optimizer, random_state=0, dtype=self.dtype)
        self.model_settings, self._arrays = settings, [*self.coefs, *self.intercepts]
        return self.model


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
