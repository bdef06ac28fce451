"""One flat array for a model's weights, beside their gradients and the optimizer's state."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np
from numpy.typing import DTypeLike

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.kernels.runtime.memory import aligned_empty
from nearnet.nn.engine.updates import Optimizer
from nearnet.nn.parameters import Parameter, as_matrix

# Sizes are rounded up to 16 floats, so that each parameter starts on a cache line.
_LINE = 16

_owners: "WeakKeyDictionary[Optimizer | Parameter, ref[Any]]" = WeakKeyDictionary()


def lay_out(parameters: Sequence[Parameter], optimizer: Optimizer, dtype: DTypeLike) -> Array:
    """Move the parameters into new memory, clear the optimizer's state, and return the weights."""
    sizes = [-(-parameter.value.size // _LINE) * _LINE for parameter in parameters]
    memory = aligned_empty((2 + optimizer.slots, sum(sizes)), np.dtype(dtype).type)
    memory.fill(0)
    parts, start = [], 0
    for parameter, size in zip(parameters, sizes, strict=True):
        shape, own = parameter.value.shape, memory[:, start : start + parameter.value.size]
        parameter.move_to(own[1].reshape(shape), own[0].reshape(shape))
        parts.append((parameter, [as_matrix(row.reshape(shape)) for row in own]))
        start += size
    optimizer.attach(parts, memory[2:])
    weights: Array = memory[1]
    return weights


def take_ownership(model: Any, parts: Sequence[Optimizer | Parameter]) -> None:
    """Refuse parts that another model still uses: its weights would no longer be theirs."""
    for part in parts:
        if part in _owners and _owners[part]() not in (None, model):
            name = "this optimizer" if isinstance(part, Optimizer) else "one of these layers"
            raise NearnetError(
                f"{name} belongs to another Model; make a new one, or use copy.deepcopy"
            )
    _owners.update(dict.fromkeys(parts, ref(model)))
