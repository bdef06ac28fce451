"""Micro-batches: parts of a batch that each find a whole gradient of their own.

A parameter's gradient needs every row's activations, and moving those between cores takes a small
network longer than the arithmetic. So it hands over gradients instead, which are smaller, and they
are added up in order. The number of micro-batches follows from the shapes alone, so threads still
cannot change a result.
"""

from collections.abc import Callable

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.graph.operations import Call, tracing
from nearnet.kernels.ops.elementwise import in_place
from nearnet.kernels.runtime.memory import aligned_empty
from nearnet.kernels.simd.vectors import Vector
from nearnet.nn.parameters import Parameter, as_matrix

_LEAST_WORK, _MOST_WORK = 2e5, 2e6
_LEAST_ROWS = 32


def step_work(weights: int, rows: int) -> int:
    """Estimate the time of a step, in multiply-adds."""
    return (weights + 500) * (3 * rows + 30)


def count_micro_batches(parameters: list[Parameter], weights: int, rows: int) -> int:
    """Return the fewest that are each short. A long step is better cut by rows, for any threads."""
    shapes = [p.value.shape for p in parameters if p.value.ndim == 2] or [(0, 1)]
    activations_per_row = shapes[0][0] + sum(shape[1] for shape in shapes)
    least_rows = max(_LEAST_ROWS, weights / activations_per_row)
    for count in 2, 4, 8, 16:
        is_short = _LEAST_WORK <= step_work(weights, rows) / count <= _MOST_WORK
        if is_short and rows >= count * least_rows:
            return count
    return 1


def trace_micro_batches(
    parameters: list[Parameter], parts: list[slice], passes: Callable[[slice], None]
) -> list[list[Call]]:
    """Return the calls of `passes` on each part, and trace those that add the gradients up.

    With only one part there are no micro-batches, and its calls join the caller's trace.
    """
    if len(parts) == 1:
        passes(parts[0])
        return []
    totals, micro_batches = [parameter.grad for parameter in parameters], []
    for number, part in enumerate(parts):
        grads = [aligned_empty(a.shape, a.dtype.type) if number else a for a in totals]
        try:
            _redirect_gradients(parameters, grads)
            with tracing() as calls:
                passes(part)
        finally:
            _redirect_gradients(parameters, totals)
        micro_batches.append(calls)
        for grad, total in zip(grads, totals, strict=True) if number else ():
            _add_to(np.empty(0), as_matrix(grad), as_matrix(total))
    return micro_batches


def _redirect_gradients(parameters: list[Parameter], grads: list[Array]) -> None:
    for parameter, grad in zip(parameters, grads, strict=True):
        parameter.move_to(parameter.value, grad)


def _add(part: Vector, total: Vector) -> Vector:
    return total + part


_add_to = in_place(_add, 2)
