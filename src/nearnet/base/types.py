"""Type names used throughout."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# Whatever scikit-learn accepts: arrays, nested lists, data frames and sparse matrices.
Data: TypeAlias = Any
