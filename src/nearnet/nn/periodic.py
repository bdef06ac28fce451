"""Learned waves of each number, which let a network find sharp thresholds in it.

This is the PBLD embedding of RealMLP (Holzmüller et al., arXiv 2407.04491), less its last bias,
which the next layer's would repeat.
"""

from functools import partial

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.kernels.exponential import cos_of_turns
from nearnet.kernels.jit import inline
from nearnet.kernels.operations import new_array, operation, with_contiguous_rows
from nearnet.kernels.rows import load_part, store_part, store_some
from nearnet.kernels.vectors import Vector, fma, lanes_in, load_first, splat
from nearnet.nn.layers import Layer
from nearnet.nn.parameters import Parameter

OUTPUTS = 3


class Periodic(Layer):
    """Keep all `width` columns, and append three mixtures of waves of each of the first `numeric`.

    With `w = weight.value.reshape(frequencies, 5, numeric)`, column `width + o * numeric + j` is
    the sum over f of `w[f, 2 + o, j] * cos(2 pi (w[f, 0, j] * x[j] + w[f, 1, j]))`.
    The frequencies start with the standard deviation `sigma`.
    """

    def __init__(
        self,
        width: int,
        numeric: int,
        frequencies: int = 16,
        sigma: float = 0.1,
        lr_factor: float = 0.1,
    ) -> None:
        if not (1 <= numeric <= width and frequencies >= 1):
            raise NearnetError(f"numeric must be from 1 to {width}, and frequencies at least 1")
        self.width, self.numeric, self.frequencies = width, numeric, frequencies
        self.sigma, self.lr_factor, self.n_out = sigma, lr_factor, width + OUTPUTS * numeric
        self.weight = Parameter(partial(_draw, frequencies, numeric, sigma), lr_factor=lr_factor)

    def forward(self, x: Array) -> Array:
        self.saved = x = self._check(x, self.width)
        y = new_array((len(x), self.n_out), x.dtype)
        _waves(self._by_wave(self.weight.value), x, y)
        return y

    def backward(self, grad: Array) -> Array:
        x, weight = self.saved, self._by_wave(self.weight.value)
        grad = self._check(grad, self.n_out)
        if len(grad) != len(x):
            raise NearnetError(f"a gradient of {len(grad)} rows does not fit {len(x)} rows")
        out = self.weight.grad
        _weight_gradient(x, grad, weight, self._by_wave(out), gradient=out)
        if self.is_first:
            return grad[:, :0]
        x_grad = new_array(x.shape, x.dtype)
        _input_gradient(weight, x, grad, x_grad)
        return x_grad

    def _by_wave(self, matrix: Array) -> Array:
        return matrix.reshape(self.frequencies, 2 + OUTPUTS, self.numeric)

    def _check(self, matrix: Array, width: int) -> Array:
        if np.shape(matrix)[1:] != (width,):
            raise NearnetError(f"expected {width} columns, not the shape {np.shape(matrix)}")
        return with_contiguous_rows(np.asarray(matrix), self.weight.value.dtype)


def _draw(frequencies: int, numeric: int, sigma: float, random: np.random.Generator) -> Array:
    shape, bound = (frequencies, numeric), frequencies**-0.5
    mixes = random.uniform(-bound, bound, (frequencies, OUTPUTS * numeric))
    return np.hstack([random.normal(0, sigma, shape), random.uniform(-0.5, 0.5, shape), mixes])


@inline
def _load_wave(weight: Array, wave: int, start: int) -> tuple[Vector, ...]:
    """The frequency, the phase and the three mixing weights, for one register of columns."""
    lanes, count = lanes_in(weight, 1), weight.shape[2] - start
    return (
        load_first(weight, (wave, 0, start), lanes, count),
        load_first(weight, (wave, 1, start), lanes, count),
        load_first(weight, (wave, 2, start), lanes, count),
        load_first(weight, (wave, 3, start), lanes, count),
        load_first(weight, (wave, 4, start), lanes, count),
    )


@inline
def _load_appended(grad: Array, row: int, start: int, numeric: int) -> tuple[Vector, ...]:
    lanes, count, first = lanes_in(grad, 1), numeric - start, grad.shape[1] - OUTPUTS * numeric
    return (
        load_first(grad, (row, first + start), lanes, count),
        load_first(grad, (row, first + start + numeric), lanes, count),
        load_first(grad, (row, first + start + 2 * numeric), lanes, count),
    )


@inline
def _slope(turns: Vector) -> Vector:
    """The derivative of cos(2 pi turns)."""
    return 2 * np.pi * cos_of_turns(turns + 0.25)


@operation(whole=["weight"])
def _waves(weight: Array, x: Array, y: Array) -> None:
    lanes, width, numeric = lanes_in(x, 1), x.shape[1], weight.shape[2]
    for row in range(len(x)):
        for start in range(0, width, lanes):
            store_part(y, row, start, load_part(x, row, start, 0.0))
        for start in range(0, numeric, lanes):
            numbers = load_first(x, (row, start), lanes, numeric - start)
            y_0 = y_1 = y_2 = splat(x.dtype.type(0), lanes)
            for wave in range(len(weight)):
                frequency, phase, mix_0, mix_1, mix_2 = _load_wave(weight, wave, start)
                height = cos_of_turns(fma(frequency, numbers, phase))
                y_0 = fma(mix_0, height, y_0)
                y_1 = fma(mix_1, height, y_1)
                y_2 = fma(mix_2, height, y_2)
            for output, part in enumerate((y_0, y_1, y_2)):
                store_some(y, (row, width + output * numeric + start), part, numeric - start)


@operation(whole=["x", "grad"])
def _weight_gradient(x: Array, grad: Array, weight: Array, out: Array) -> None:
    """Finding the waves again is quicker than keeping them for every row."""
    lanes, numeric = lanes_in(x, 1), weight.shape[2]
    for start in range(0, numeric, lanes):
        for wave in range(len(weight)):
            frequency, phase, mix_0, mix_1, mix_2 = _load_wave(weight, wave, start)
            by_frequency = by_phase = by_0 = by_1 = by_2 = splat(x.dtype.type(0), lanes)
            for row in range(len(x)):
                numbers = load_first(x, (row, start), lanes, numeric - start)
                grad_0, grad_1, grad_2 = _load_appended(grad, row, start, numeric)
                turns = fma(frequency, numbers, phase)
                height = cos_of_turns(turns)
                by_0 = fma(grad_0, height, by_0)
                by_1 = fma(grad_1, height, by_1)
                by_2 = fma(grad_2, height, by_2)
                by_turns = fma(grad_0, mix_0, fma(grad_1, mix_1, grad_2 * mix_2)) * _slope(turns)
                by_frequency = fma(by_turns, numbers, by_frequency)
                by_phase += by_turns
            for place, part in enumerate((by_frequency, by_phase, by_0, by_1, by_2)):
                store_some(out, (wave, place, start), part, numeric - start)


@operation(whole=["weight"])
def _input_gradient(weight: Array, x: Array, grad: Array, out: Array) -> None:
    lanes, numeric = lanes_in(x, 1), weight.shape[2]
    for row in range(len(x)):
        for start in range(0, x.shape[1], lanes):
            sums = load_part(grad, row, start, 0.0)
            numbers = load_first(x, (row, start), lanes, numeric - start)
            grad_0, grad_1, grad_2 = _load_appended(grad, row, start, numeric)
            for wave in range(len(weight) if start < numeric else 0):
                frequency, phase, mix_0, mix_1, mix_2 = _load_wave(weight, wave, start)
                by_height = fma(grad_0, mix_0, fma(grad_1, mix_1, grad_2 * mix_2))
                sums = fma(by_height * _slope(fma(frequency, numbers, phase)), frequency, sums)
            store_part(out, row, start, sums)
