"""The first layer of a table's network, with a learned scale for each feature."""

from nearnet import nn
from nearnet.base.types import Array
from nearnet.kernels.graph.operations import operation
from nearnet.kernels.ops.matmul import matmul
from nearnet.kernels.ops.rows import load_part, store_part, sum_rows
from nearnet.kernels.simd.vectors import fma, lanes_in, splat, total
from nearnet.nn.ops import multiply


@nn.replayable
class ScaledLinear(nn.Layer):
    """`nn.Scale` and then `nn.Linear`, at two thirds of the cost. `scale` is one column.

    Apart, the scale's gradient needs `grad @ weight.T`. Together, both gradients follow from
    `x.T @ grad`: times the scale for the weight, and times the weight, summed, for the scale.
    """

    def __init__(self, scale: nn.Parameter, weight: nn.Parameter, bias: nn.Parameter) -> None:
        self.scale, self.weight, self.bias = scale, weight, bias

    def forward(self, x: Array) -> Array:
        self.saved = x
        return matmul(self._scaled(x), self.weight.value, bias=self.bias.value)

    def backward(self, grad: Array) -> Array:
        scale, weight = self.scale, self.weight
        matmul(self.saved.T, grad, weight.grad)
        _share_out(scale.value, weight.value, scale.grad, weight.grad)
        sum_rows(grad, self.bias.grad)
        return grad[:, :0] if self.is_first else self._scaled(matmul(grad, weight.value.T))

    def _scaled(self, x: Array) -> Array:
        return multiply(x, self.scale.value[:, 0])


@operation()
def _share_out(scale: Array, weight: Array, scale_grad: Array, weight_grad: Array) -> None:
    lanes = lanes_in(weight, 1)
    for row in range(len(weight)):
        sums = splat(weight.dtype.type(0), lanes)
        for start in range(0, weight.shape[1], lanes):
            part = load_part(weight_grad, row, start, 0.0)
            sums = fma(part, load_part(weight, row, start, 0.0), sums)
            store_part(weight_grad, row, start, part * scale[row, 0])
        scale_grad[row, 0] = total(sums)
