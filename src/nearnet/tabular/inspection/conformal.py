"""Conformal sets: the classes whose score is at least that of most held-out rows' true classes.

A score is a probability, less a small part that differs from row to row (smoothing). An accurate
model gives most rows nearly the same probability. Unsmoothed, the slight difference between the
final model and those that held rows out would move all of those rows into the sets, or out.
"""

from math import floor
from numbers import Real

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.evaluation.scores import probability_of
from nearnet.evaluation.splits import fingerprints
from nearnet.tables.schema.schema import Typed

_SMOOTHING = 0.1
_MOST_SCORES = 2000


def true_scores(typed: Typed, truth: Array, probabilities: Array) -> Array:
    """Return the scores of held-out rows' true classes, in ascending order and thinned evenly."""
    scores = np.sort(probability_of(truth, _scores(typed, probabilities)))
    step = -(-len(scores) // _MOST_SCORES)
    return scores[step - 1 :: step]


def conformal_sets(held_out: Array, typed: Typed, probabilities: Array, coverage: float) -> Array:
    """Return booleans, rows by classes, given the `true_scores` of rows held out."""
    if not (isinstance(coverage, Real) and 0 < coverage < 1):
        raise NearnetError(f"`coverage=` must lie between 0 and 1, such as 0.9, not {coverage}")
    misses = min(len(held_out), floor((len(held_out) + 1) * (1 - coverage) + 1e-9))
    return np.asarray(_scores(typed, probabilities) >= (held_out[misses - 1] if misses else 0))


def _scores(typed: Typed, probabilities: Array) -> Array:
    # Drawn from the row's cells, the part is the same each time that the row comes.
    draws = fingerprints(*typed) / 2.0**64
    return np.asarray(probabilities * (1 - _SMOOTHING * draws[:, np.newaxis]))
