"""The rows that a fit learns from, and the time that it may take."""

from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import Literal, NamedTuple

from numba.core import event

from nearnet.base.types import Array
from nearnet.tables.schema.schema import Schema, Typed


class Table(NamedTuple):
    """Labelled rows, read and ready to be split. `positions` are their places in the input."""

    schema: Schema
    target: str
    classes: Array
    typed: Typed
    codes: Array
    positions: Array
    groups: Array | None
    array_dtype: Literal["float32", "float64"] | None = None

    def take(self, rows: Array) -> "Table":
        return self._replace(
            typed=self.typed.take(rows),
            codes=self.codes[rows],
            positions=self.positions[rows],
            groups=None if self.groups is None else self.groups[rows],
        )


class Examples(NamedTuple):
    """Encoded rows with their class codes. The last `ranked` features are ranks.

    Equal rows have the same number in `copies`. No one of the `groups` is in two `folds`.
    """

    features: Array
    codes: Array
    folds: Array
    copies: Array
    groups: Array | None
    classes: int
    ranked: int

    def take(self, rows: Array) -> "Examples":
        groups = None if self.groups is None else self.groups[rows]
        features, codes, folds, copies = (one[rows] for one in self[:4])
        return Examples(features, codes, folds, copies, groups, self.classes, self.ranked)


_compiling = event.TimingListener()
event.register("numba:compiler_lock", _compiling)


def _now() -> float:
    """Read a clock that stops while kernels compile, lest a first run leave no time to learn."""
    return monotonic() - (float(_compiling.duration) if _compiling.done else 0)


@dataclass(frozen=True)
class Deadline:
    end: float = inf

    @classmethod
    def after(cls, seconds: float | None) -> "Deadline":
        return cls(inf if seconds is None else _now() + seconds)

    @property
    def left(self) -> float:
        return max(0.0, self.end - _now())

    def part(self, share: float) -> "Deadline":
        """Return the deadline for a step that may take this share of the time left."""
        return Deadline.after(share * self.left)
