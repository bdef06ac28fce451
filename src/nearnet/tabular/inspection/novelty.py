"""How unlike the training rows a row is.

A row may be odd in one cell, in a combination of cells that are each ordinary, or to the model:
far from its nearest neighbours, or like none of many classes. Each way has a score, which is ranked
among those of rows held out. The most extreme rank is ranked again, so that new rows like the
training rows spread evenly from 0 to 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearnet.base.types import Array
from nearnet.tables.schema.schema import Typed
from nearnet.tabular.inspection.histograms import Histogram, columns_of
from nearnet.tabular.inspection.mixture import Mixture

NEIGHBOURS = 2  # whose mean distance is the model's score

_ORDINARY = 0.998
# Each score's share of the top ranks (weighted Bonferroni). The model's finds the most.
_WEIGHTS = np.array([[0.15], [0.25], [0.6]])


@dataclass(frozen=True)
class Novelty:
    """`held_out` has four sorted rows: the scores by cell, mixture and model, then all combined.

    Later dates are to be expected. So the mixture reads only the `features` of other columns, and
    only the numeric and categorical `columns` that are listed give cell scores.
    """

    columns: Array
    features: Array
    mixture: Mixture
    held_out: Array

    def __post_init__(self) -> None:
        if self.held_out.shape[:-1] != (4,) or self.features.shape != self.mixture.axes.shape[:1]:
            raise ValueError("the parts of the novelty score do not fit together")

    def calibrated(self, surprisals: Array, features: Array, by_model: Array) -> "Novelty":
        """Return this with the scores of some rows that the mixture was not fitted to."""
        scores = np.vstack([self._scores(surprisals, features), by_model], dtype=np.float32)
        combined = _combined(np.sort(scores), scores)
        return replace(self, held_out=np.sort(np.vstack([scores, combined])))

    def surprisals(self, typed: Typed, histograms: Sequence[Histogram], rows: int) -> Array:
        """Return each cell's surprisal. A first column of zeros gives every row a maximum."""
        cells = columns_of(typed)
        scores = [histograms[place].surprisal(cells[place], rows) for place in self.columns]
        return np.column_stack([np.zeros(len(typed.numbers)), *scores])

    def rank(self, surprisals: Array, features: Array, by_model: Array) -> Array:
        """Return the share of held-out rows that were less unusual than each row."""
        scores = np.vstack([self._scores(surprisals, features), by_model], dtype=np.float32)
        below = self.held_out[3].searchsorted(_combined(self.held_out[:3], scores))
        return np.asarray(below / self.held_out.shape[1])

    def odd_columns(self, surprisals: Array, features: Array, sources: Array) -> Array:
        """Return the place of the column that makes each row odd, or -1 if none does.

        About one ordinary row in 250 is odd. With few held-out rows, the limit is raised.
        """
        rows = self.held_out.shape[1]
        limits = self.held_out[:2, int(_ORDINARY * rows), np.newaxis] * (1 + 20 / rows)
        by_cell, by_mixture = self._scores(surprisals, features) > limits
        places = np.full(len(features), -1)
        if by_mixture.any():
            scores = self.mixture.feature_scores(
                compress_tails(features[by_mixture][:, self.features])
            )
            places[by_mixture] = sources[self.features[scores.argmax(axis=1)]]
        places[by_cell] = self.columns[surprisals[by_cell].argmax(axis=1) - 1]
        return places

    def _scores(self, surprisals: Array, features: Array) -> Array:
        scores = (
            surprisals.max(axis=1),
            self.mixture.scores(compress_tails(features[:, self.features])),
        )
        return np.array(scores, np.float32)


def compress_tails(features: Array) -> Array:
    """Shorten long tails, which would make every other value look ordinary, but bound nothing."""
    return np.ascontiguousarray(np.arcsinh(features), np.float32)


def uncertainty(answers: Array) -> Array:
    """The score of a model without neighbours. Being unsure between two classes is not unusual."""
    return np.asarray(1 - answers.max(axis=1)) if answers.shape[1] > 2 else np.zeros(len(answers))


def _combined(known: Array, scores: Array) -> Array:
    """Count the `known` scores as high as each of a row's. Return minus the least, weighted."""
    as_high = [len(row) - row.searchsorted(own) for row, own in zip(known, scores, strict=True)]
    # A score that is the same for every row must not put a floor under the others.
    counts = np.where(
        np.equal(as_high, known.shape[1]), known.shape[1] / _WEIGHTS.min(), as_high / _WEIGHTS
    )
    return np.asarray(-counts.min(axis=0), np.float32)
