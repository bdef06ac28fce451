"""All the state of a fitted `TableClassifier`."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from nearnet.base.types import Array
from nearnet.evaluation.splits import fingerprints
from nearnet.tables.encoders.encoding import Encoding
from nearnet.tables.schema.schema import UNSEEN, Schema, Typed
from nearnet.tabular.predictor import Predictor


def _nothing() -> Array:
    return np.empty(0)


@dataclass(frozen=True)
class Tuning:
    """The curves behind the fit's choices. Those of a model that was not fitted are empty."""

    k: Array = field(default_factory=_nothing)
    k_accuracy: Array = field(default_factory=_nothing)
    epochs: Array = field(default_factory=_nothing)
    training_loss: Array = field(default_factory=_nothing)
    validation_loss: Array = field(default_factory=_nothing)
    validation_accuracy: Array = field(default_factory=_nothing)


@dataclass(frozen=True)
class Fitted:
    """`positive` is a class code, and only two classes have one.

    `seen` holds the training rows' sorted `row_prints`, or nothing. `ids` holds the cells of
    `id_column` for each row of the training table, if the neighbours need them to explain.
    """

    schema: Schema
    encoding: Encoding
    predictor: Predictor
    classes: Array
    target: str
    positive: int | None
    threshold: float | None
    tuning: Tuning
    seen: Array
    id_column: str | None = None
    ids: tuple[str, ...] = ()
    array_dtype: Literal["float32", "float64"] | None = None  # if fitted to an array of numbers
    seen_share: float = 1.0  # of a huge table, `seen` has only the prints under this share of 2**64

    def __post_init__(self) -> None:
        encoding, neighbours = self.encoding, self.predictor.neighbours
        levels = [len(column.levels) - UNSEEN for column in self.schema.categorical]
        numbers = getattr(neighbours and neighbours.rows, "numbers", np.zeros(1))
        if (
            len(encoding.centres) != len(self.schema.numeric)
            or [len(table) for table in encoding.tables] != levels
            or (neighbours is not None and len(neighbours.space.weights) != len(encoding.sources))
            or any(one.width != len(encoding.sources) for one in self.predictor.networks)
            or self.classes.shape != self.predictor.blend.floor.shape
            or not 0 < self.seen_share <= 1
            or self.positive not in (None, 0, 1)
            or (self.ids and not 0 <= numbers.min() <= numbers.max() < len(self.ids))
        ):
            raise ValueError("the model's columns, features, classes and rows do not fit together")

    def count_seen(self, typed: Typed, codes: Array) -> int:
        """Count the rows that equal a training row, in every column used and in their class."""
        if not len(self.seen):
            return 0
        prints = row_prints(typed, codes)
        places = np.searchsorted(self.seen, prints).clip(max=len(self.seen) - 1)
        return round(int(np.count_nonzero(self.seen[places] == prints)) / self.seen_share)


def row_prints(typed: Typed, codes: Array) -> Array:
    return fingerprints(*typed, codes[:, np.newaxis])
