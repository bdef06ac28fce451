"""From a loss's rule for one output to a kernel over a batch, and the softmax."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.kernels.graph.operations import (
    Operation,
    new_array,
    new_padded_array,
    operation,
    with_contiguous_rows,
)
from nearnet.kernels.ops.elementwise import Rule, as_floats, load_each, named_after
from nearnet.kernels.ops.rows import lane_numbers, load_part, store_part
from nearnet.kernels.runtime.jit import inline
from nearnet.kernels.simd.exponential import exp
from nearnet.kernels.simd.vectors import (
    lanes_in,
    largest,
    load,
    maximum,
    splat,
    store,
    total,
    where,
)

# `(outputs, *arguments, shares, losses)` writes each row's loss, and returns the gradient. Both are
# multiplied by the row's share.
LossKernel = Callable[..., Array]


def elementwise_loss(rule: Rule) -> LossKernel:
    """Compile `rule(output, *arguments) -> (loss, grad)`. A row's loss is the sum along it."""
    compiled_rule, count = inline(rule), rule.__code__.co_argcount

    def apply(shares: Array, losses: Array, grad: Array, *matrices: Array) -> None:
        lanes, columns = lanes_in(grad, 1), matrices[0].shape[1]
        for row in range(len(grad)):
            sums = splat(grad.dtype.type(0), lanes)
            for start in range(0, columns, lanes):
                rest = columns - start
                loss, slope = compiled_rule(*load_each(matrices, (row, start), rest, count))
                sums += where(lane_numbers(sums) < rest, loss, 0)
                store(grad, (row, start), slope * shares[row])
            losses[row] = shares[row] * total(sums)

    kernel = Operation(named_after(rule, apply))

    def measure(outputs: Array, *arguments: Any, shares: Array, losses: Array) -> Array:
        grad = new_padded_array(outputs.shape, outputs.dtype)
        kernel(shares, losses, grad, outputs, *(_like(outputs, one) for one in arguments))
        return grad[:, : outputs.shape[1]]

    return measure


def _like(outputs: Array, argument: Any) -> Array:
    if np.ndim(argument) < 2:
        argument = np.full(outputs.shape[1], argument, outputs.dtype)
    if argument.shape != outputs.shape:
        argument = np.broadcast_to(argument, outputs.shape)
    return with_contiguous_rows(argument, outputs.dtype)


def softmax_loss(rule: Rule) -> LossKernel:
    """Compile `rule(p, log_p, target) -> (loss, grad)`, for the arguments (labels, smoothing).

    The labels are a column of class codes, or a probability for each class.
    """
    compiled_rule = inline(rule)

    def apply(
        off_and_on: Array,
        logits: Array,
        labels: Array,
        shares: Array,
        losses: Array,
        maxima: Array,
        powers: Array,
        sums: Array,
    ) -> None:
        """The gradient overwrites `powers`. The label's target is `on`, and any other `off`."""
        lanes, number = lanes_in(logits, 1), logits.dtype.type
        off, on = splat(off_and_on[0], lanes), splat(off_and_on[1], lanes)
        for row in range(len(logits)):
            losses[row] = np.log(sums[row])
        for row in range(len(logits)):
            scale, parts = number(1) / sums[row], splat(number(0), lanes)
            for start in range(0, logits.shape[1], lanes):
                classes = lane_numbers(parts) + start
                if labels.shape[1] == 1:
                    target = where(classes == labels[row, 0], on, off)
                else:
                    target = off + (on - off) * load_part(labels, row, start, 0.0)
                log_p = load_part(logits, row, start, 0.0) - maxima[row] - losses[row]
                loss, slope = compiled_rule(
                    load(powers, (row, start), lanes) * scale, log_p, target
                )
                parts += where((classes < logits.shape[1]) & (target > 0), loss, 0)
                store(powers, (row, start), slope * shares[row])
            losses[row] = shares[row] * total(parts)

    kernel = Operation(named_after(rule, apply), whole=["off_and_on"])

    def measure(
        logits: Array, labels: Array, smoothing: float, *, shares: Array, losses: Array
    ) -> Array:
        off = smoothing / logits.shape[1]
        maxima, powers, sums = _exponentiate(logits)
        off_and_on = np.array([off, off + 1 - smoothing], logits.dtype)
        kernel(off_and_on, logits, labels, shares, losses, maxima, powers, sums)
        return powers[:, : logits.shape[1]]

    return measure


def softmax(logits: ArrayLike) -> Array:
    """Turn each row of logits into probabilities that sum to 1."""
    logits = as_floats(logits)
    if logits.ndim != 2:
        return softmax(logits.reshape(-1, logits.shape[-1])).reshape(logits.shape)
    out = new_array(logits.shape, logits.dtype)
    _normalize(*_exponentiate(as_outputs(logits))[1:], out)
    return out


@operation()
def _normalize(powers: Array, sums: Array, out: Array) -> None:
    lanes = lanes_in(out, 1)
    for row in range(len(out)):
        for start in range(0, out.shape[1], lanes):
            store_part(out, row, start, load(powers, (row, start), lanes) / sums[row])


def _exponentiate(logits: Array) -> tuple[Array, Array, Array]:
    """Return each row's largest logit m, the powers e**(logit - m), at most 1, and their sum."""
    maxima, sums = np.empty(len(logits), logits.dtype), np.empty(len(logits), logits.dtype)
    powers = new_padded_array(logits.shape, logits.dtype)
    _find_powers(logits, maxima, powers, sums)
    return maxima, powers, sums


@operation()
def _find_powers(logits: Array, maxima: Array, powers: Array, sums: Array) -> None:
    """Three short loops, because the processor can then work on several rows at once."""
    lanes = lanes_in(logits, 1)
    for row in range(len(logits)):
        highest = load_part(logits, row, 0, -np.inf)
        for start in range(lanes, logits.shape[1], lanes):
            highest = maximum(highest, load_part(logits, row, start, -np.inf))
        maxima[row] = largest(highest)
    for row in range(len(logits)):
        for start in range(0, logits.shape[1], lanes):
            store(powers, (row, start), exp(load_part(logits, row, start, -np.inf) - maxima[row]))
    for row in range(len(logits)):
        parts = load(powers, (row, 0), lanes)
        for start in range(lanes, logits.shape[1], lanes):
            parts += load(powers, (row, start), lanes)
        sums[row] = total(parts)


def as_outputs(values: ArrayLike) -> Array:
    outputs = as_floats(values)
    if outputs.ndim != 2 or not outputs.size:
        raise NearnetError(f"outputs must have the shape (rows, columns), not {outputs.shape}")
    return with_contiguous_rows(outputs, outputs.dtype)


def shares_of(weights: Array) -> Array:
    """Scale each batch's weights, along the last axis, to sum to 1, unless they are all 0."""
    totals = weights.sum(axis=-1, keepdims=True)
    shares: Array = weights / np.where(totals > 0, totals, 1)
    return shares
