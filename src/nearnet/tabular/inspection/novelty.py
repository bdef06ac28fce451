"""How unlike the training rows a row is.

A row may be odd in two ways: in one cell, or in a combination of cells that are each ordinary. Each
has a score, which is ranked among those of rows held out. The higher of the two ranks is ranked
again, so that new rows like the training rows spread evenly from 0 to 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearnet.base.types import Array
from nearnet.tables.schema.schema import Typed
from nearnet.tabular.inspection.histograms import Histogram, columns_of
from nearnet.tabular.inspection.mixture import Mixture

_ORDINARY = 0.998


@dataclass(frozen=True)
class Novelty:
    """`held_out` has three sorted rows: the cell scores, the mixture's scores, and the higher rank.

    Later dates are to be expected. So the mixture reads only the `features` of other columns, and
    only the numeric and categorical `columns` that are listed give cell scores.
    """

    columns: Array
    features: Array
    mixture: Mixture
    held_out: Array

    def __post_init__(self) -> None:
        if self.held_out.shape[:-1] != (3,) or self.features.shape != self.mixture.axes.shape[:1]:
            raise ValueError("the parts of the novelty score do not fit together")

    def calibrated(self, surprises: Array, features: Array) -> "Novelty":
        """Return this with the scores of some rows that the mixture was not fitted to."""
        scores = self._scores(surprises, features)
        ranked = replace(self, held_out=np.sort(np.vstack([scores, scores[0]])))
        highest = ranked._ranks(scores).max(axis=0)
        return replace(self, held_out=np.sort(np.vstack([scores, highest])))

    def surprises(self, typed: Typed, histograms: Sequence[Histogram], rows: int) -> Array:
        """Return the score of each cell, by row, after a column of zeros."""
        cells = columns_of(typed)
        scores = [histograms[place].surprise(cells[place], rows) for place in self.columns]
        return np.column_stack([np.zeros(len(typed.numbers)), *scores])

    def rank(self, surprises: Array, features: Array) -> Array:
        """Return the share of held-out rows that were less unusual than each row."""
        highest = self._ranks(self._scores(surprises, features)).max(axis=0)
        return np.asarray(self.held_out[2].searchsorted(highest) / self.held_out.shape[1])

    def odd_columns(self, surprises: Array, features: Array, sources: Array) -> Array:
        """Return the place of the column that makes each row odd, or -1 if it is not odd.

        About one ordinary row in 250 is odd. Few held-out rows set a loose limit, so it is raised.
        """
        rows = self.held_out.shape[1]
        limits = self.held_out[:2, int(_ORDINARY * rows), np.newaxis] * (1 + 20 / rows)
        by_cell, by_mixture = self._scores(surprises, features) > limits
        places = np.full(len(features), -1)
        if by_mixture.any():
            scores = self.mixture.feature_scores(self._points(features[by_mixture]))
            places[by_mixture] = sources[self.features[scores.argmax(axis=1)]]
        places[by_cell] = self.columns[surprises[by_cell].argmax(axis=1) - 1]
        return places

    def _scores(self, surprises: Array, features: Array) -> Array:
        scores = surprises.max(axis=1), self.mixture.scores(self._points(features))
        return np.array(scores, np.float32)

    def _ranks(self, scores: Array) -> Array:
        ranks = [known.searchsorted(own) for known, own in zip(self.held_out, scores, strict=False)]
        return np.array(ranks, np.float32)

    def _points(self, features: Array) -> Array:
        return tamed(features[:, self.features])


def tamed(features: Array) -> Array:
    """Shorten long tails, which would make every other value look ordinary, but bound nothing."""
    return np.ascontiguousarray(np.arcsinh(features), np.float32)
