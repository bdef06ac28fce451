"""What every encoder does, and the little that it may ask of an ONNX graph."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, TypeAlias

from nearnet.base.types import Array
from nearnet.tables.schema.schema import Typed

# A value in an ONNX graph: a `nearnet.onnx.graph.Value`, which `tables` may not import. Encoders
# use its arithmetic, `op`, `take`, `choose` and `graph.constant`, each of which adds a node.
Tensor: TypeAlias = Any


class GraphInputs(NamedTuple):
    """`Typed` inside a graph: the float64 matrix of numbers, and each category's `code + 2`."""

    numbers: Tensor
    slots: list[Tensor]


class Encoder(ABC):
    """Turns the columns of one kind into features. A row's features depend on no other row."""

    @property
    @abstractmethod
    def sources(self) -> Array:
        """For each feature, the place of its column among the columns of that kind."""

    @abstractmethod
    def write(self, typed: Typed, features: Array, start: int) -> None:
        """Fill the float32 `features` from column `start` on.

        `Encoding.apply` has checked the shapes, and made the numbers contiguous float64.
        """

    @abstractmethod
    def to_onnx(self, inputs: GraphInputs) -> list[Tensor]:
        """Return the same features as matrices of a graph, to be put side by side."""


def is_index(places: Array, count: int) -> bool:
    """Tell whether a kernel may use these as places in a row of `count` values."""
    is_vector = places.dtype.kind == "i" and places.ndim == 1
    return is_vector and bool(((places >= 0) & (places < count)).all())
