"""Layers that map each value on its own: y = f(x), so the gradient for x is grad * f'(x)."""

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline
from nearnet.kernels.simd.exponential import exp, expm1
from nearnet.kernels.simd.vectors import Vector, absolute, maximum, where
from nearnet.nn.layers import Layer
from nearnet.nn.ops import elementwise, replayable


class Activation(Layer):
    """A layer made of two rules: `function(x)`, and `gradient(y, grad)` from its output."""

    @staticmethod
    def function(x: Array) -> Array:
        raise NotImplementedError

    @staticmethod
    def gradient(y: Array, grad: Array) -> Array:
        raise NotImplementedError

    def forward(self, x: Array) -> Array:
        self.saved = y = self.function(x)
        return y

    def backward(self, grad: Array) -> Array:
        return self.gradient(self.saved, grad)


@replayable
class ReLU(Activation):
    """y = max(0, x)"""

    @staticmethod
    @elementwise
    def function(x: Vector) -> Vector:
        return maximum(0, x)

    @staticmethod
    @elementwise
    def gradient(y: Vector, grad: Vector) -> Vector:
        return where(y > 0, grad, 0)


@replayable
class Tanh(Activation):
    """y = tanh(x), from -1 to 1"""

    @staticmethod
    @elementwise
    def function(x: Vector) -> Vector:
        # This is (1 - e**-2x) / (1 + e**-2x), arranged so that the exponential cannot overflow.
        small = expm1(-2 * absolute(x))
        return where(x < 0, small, -small) / (small + 2)

    @staticmethod
    @elementwise
    def gradient(y: Vector, grad: Vector) -> Vector:
        return grad * (1 - y * y)


@inline
def sigmoid(x: Vector) -> Vector:
    """1 / (1 + e**-x), arranged so that the exponential cannot overflow."""
    small = exp(-absolute(x))
    return where(x < 0, small, 1) / (small + 1)


@replayable
class Sigmoid(Activation):
    """y = 1 / (1 + e**-x), from 0 to 1"""

    @staticmethod
    @elementwise
    def function(x: Vector) -> Vector:
        return sigmoid(x)

    @staticmethod
    @elementwise
    def gradient(y: Vector, grad: Vector) -> Vector:
        return grad * y * (1 - y)


@replayable
class SiLU(Activation):
    """y = x * sigmoid(x), a smooth ReLU. Its slope cannot be told from y, so it saves x."""

    def forward(self, x: Array) -> Array:
        self.saved = x
        return self.function(x)

    @staticmethod
    @elementwise
    def function(x: Vector) -> Vector:
        return x * sigmoid(x)

    @staticmethod
    @elementwise
    def gradient(x: Vector, grad: Vector) -> Vector:
        gate = sigmoid(x)
        return grad * gate * (1 + x * (1 - gate))
