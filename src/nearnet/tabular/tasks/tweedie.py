"""The loss for targets that cannot be negative, and whose errors grow with them."""

from nearnet.kernels.simd.exponential import exp
from nearnet.kernels.simd.vectors import Vector, maximum, minimum, sqrt
from nearnet.nn.engine.loss_kernels import elementwise_loss
from nearnet.nn.losses import Loss
from nearnet.nn.ops import replayable


@replayable
class Tweedie(Loss):
    """Half the Tweedie deviance of power 1.5, for an output that is the logarithm of the mean.

    Squared error on log(target) would aim at the geometric mean, and so understate every total.
    This gradient is 0 at the true mean, and a target of 0 is allowed.
    """

    @staticmethod
    @elementwise_loss
    def rule(output: Vector, target: Vector) -> Vector:
        root = exp(minimum(maximum(output, -12), 12) / 2)
        gap = root - sqrt(target)
        loss = 2 * gap * gap / root
        grad = root - target / root
        return loss, grad
