"""What must hold of a model's arrays before a kernel, which checks nothing, may read them."""

from typing import Any

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.inputs import is_finite
from nearnet.base.types import Array


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def check_floats(array: Array, name: str, *shape: int | None) -> None:
    """Require finite float32 or float64 values. None in `shape` is any size but 0."""
    require(array.dtype in (np.float32, np.float64), f"{name} cannot be {array.dtype}")
    fits = array.ndim == len(shape) and all(
        size > 0 if wanted is None else size == wanted
        for size, wanted in zip(array.shape, shape, strict=True)
    )
    require(fits, f"{name} cannot have the shape {array.shape}")
    require(is_finite(array.reshape(-1, 1)), f"{name} holds NaN or infinity")


def check_codes(codes: Array, name: str, length: int, choices: int) -> None:
    """Require `length` whole numbers from 0 to `choices` - 1."""
    require(codes.dtype.kind == "i" and codes.shape == (length,), f"{name} must be {length} codes")
    require(not length or 0 <= codes.min() <= codes.max() < choices, f"{name} is out of range")


def check_fitted(model: Any, attribute: str) -> None:
    if not hasattr(model, attribute):
        raise NearnetError(f"this {type(model).__name__} is not fitted yet: call fit first")


def check_names(names: Array | None, width: int) -> None:
    fits = names is None or (names.shape == (width,) and set(map(type, names)) == {str})
    require(fits, f"there must be {width} column names")
