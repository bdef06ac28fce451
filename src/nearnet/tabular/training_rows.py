"""Recognising a training row, so that it can be answered without its own target.

A model that has learned a row tends to repeat its target. Asked which of today's customers will
leave, it would say that none will, since none of them has left yet.
"""

from dataclasses import dataclass

import numpy as np

from nearnet.base.types import Array
from nearnet.evaluation.splits import fingerprints
from nearnet.tables.schema.schema import Typed

_MOST_CELLS = 2**18  # of stored answers
MOST_ANSWERS_WITH_TEXT = 2**22  # cells, since a model repeats a text's target so much more surely
_ROWS_SAMPLED = 5000
# How many training rows a new row would equal by chance, were the columns independent. At
# _OFTEN or more no row is recorded, and at _SOMETIMES or more no row that has duplicates.
_OFTEN, _SOMETIMES = 0.25, 1e-3


@dataclass(frozen=True)
class TrainingRows:
    """Sorted fingerprints of the training rows that no new row is likely to equal.

    Those in `answered` have their held-out `answers` stored, and the `others` do not.
    """

    answered: Array
    answers: Array
    others: Array

    def __post_init__(self) -> None:
        if (
            self.answered.shape != self.answers.shape[:-1]
            or {self.answered.dtype, self.others.dtype} != {np.dtype(np.uint64)}
            or self.others.ndim != 1
        ):
            raise ValueError("the training rows and their held-out answers do not fit together")

    def find(self, typed: Typed) -> tuple[Array, Array]:
        """Return whether each row is a training row, and its place in `answers`, or -1."""
        prints = fingerprints(*typed)
        places = places_in(self.answered, prints)
        return (places >= 0) | (places_in(self.others, prints) >= 0), places


def places_in(ordered: Array, values: Array) -> Array:
    """Return each value's place in a sorted array, or -1."""
    if not len(ordered):
        return np.full(len(values), -1)
    places = np.searchsorted(ordered, values).clip(max=len(ordered) - 1)
    return np.where(ordered[places] == values, places, -1)


def note_training_rows(typed: Typed, rows: Array, answers: Array) -> TrainingRows:
    """Note a table's rows, with the held-out `answers` for some `rows` of them."""
    prints = fingerprints(*typed)
    distinct, counts = np.unique(prints, return_counts=True)
    matches = chance_matches(typed, len(prints))
    noted = distinct[(matches < _OFTEN) & ((counts == 1) | (matches < _SOMETIMES))]
    answered, firsts = np.unique(prints[rows], return_index=True)
    most = MOST_ANSWERS_WITH_TEXT if typed.texts.size else _MOST_CELLS
    stored = np.flatnonzero(places_in(noted, answered) >= 0)[: most // answers.shape[1]]
    others = np.setdiff1d(noted, answered[stored], assume_unique=True)
    return TrainingRows(answered[stored], answers[firsts[stored]], others)


def chance_matches(sample: Typed, rows: int) -> float:
    """Return how many of so many rows a new row would equal, if the columns were independent."""
    sample = sample.take(slice(None, None, -(-len(sample.numbers) // _ROWS_SAMPLED)))
    # Duplicates would make every value look as if it came again by nature.
    sample = sample.take(np.unique(fingerprints(*sample), return_index=True)[1])
    matches, size = float(rows), len(sample.numbers)
    if size**2 < rows:
        return rows / size
    for column in (column for matrix in sample for column in matrix.T):
        counts = np.unique(column, return_counts=True)[1]
        matches *= int(counts @ (counts - 1)) / max(1, size * (size - 1))
        if matches < _SOMETIMES:
            break
    return matches
