"""The rows that a fit learns from, and the time that it may take."""

from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.tables.schema import Schema, Typed


class Table(NamedTuple):
    """Labelled rows, read and ready to be split. `positions` are their places in the input."""

    schema: Schema
    target: str
    classes: Array
    typed: Typed
    codes: Array
    positions: Array
    groups: Array | None

    def take(self, rows: Array) -> "Table":
        return self._replace(
            typed=Typed(self.typed.numbers[rows], self.typed.codes[rows]),
            codes=self.codes[rows],
            positions=self.positions[rows],
            groups=None if self.groups is None else self.groups[rows],
        )


class Examples(NamedTuple):
    """Encoded rows with their class codes. The first `numeric` features are amounts."""

    features: Array
    codes: Array
    folds: Array
    numbers: Array  # each row's place in the table
    classes: int
    numeric: int
    grouped: bool = False  # whether rows of one fold are related, beyond being copies

    def take(self, rows: Array) -> "Examples":
        return self._replace(**{name: getattr(self, name)[rows] for name in self._fields[:4]})

    def sample(self, size: int, random: np.random.Generator) -> Array:
        """Return up to `size` row numbers, ascending."""
        rows = len(self.codes)
        return np.arange(rows) if rows <= size else np.sort(random.choice(rows, size, False))


@dataclass(frozen=True)
class Deadline:
    end: float = inf

    @classmethod
    def after(cls, seconds: float | None) -> "Deadline":
        return cls(inf if seconds is None else monotonic() + seconds)

    @property
    def left(self) -> float:
        return max(0.0, self.end - monotonic())

    def part(self, share: float) -> "Deadline":
        """Return the deadline for a step that may take this share of the time left."""
        return Deadline.after(share * self.left)
