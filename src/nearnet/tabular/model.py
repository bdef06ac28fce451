"""The half of `TableClassifier` that predicts.

It stands apart so that a command can answer without importing scikit-learn, which takes longer
than all the rest of a small job.
"""

from typing import NamedTuple

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array, Data
from nearnet.tables.frames import positions
from nearnet.tables.phrases import counted
from nearnet.tables.schema.schema import Schema
from nearnet.tabular.fitted import Fitted


class Explanation(NamedTuple):
    """The nearest training rows of each row, nearest first, as arrays of shape (rows, n)."""

    rows: Array
    labels: Array
    distances: Array


class TableModel:
    """Answers for the rows of a table, from what a fit has left in `fitted_`."""

    fitted_: Fitted
    n_jobs: int | None = None

    def predict(self, X: Data) -> Array:
        chosen = self.decide(self.predict_proba(X))
        return np.asarray(self.classes_[chosen])

    def predict_proba(self, X: Data) -> Array:
        """Return each class's probability, in the order of `classes_`."""
        return self._state.predictor.probabilities(self.encode(X), self.n_jobs)

    def encode(self, X: Data) -> Array:
        """Return the rows as the float32 features that both models take."""
        return self._state.encoding.apply(self.schema_.replay(X))

    def decide(self, probabilities: Array) -> Array:
        """Return the code of the likeliest class, or of the one that the threshold picks."""
        positive, threshold = self._state.positive, self._state.threshold
        if positive is None or threshold is None:
            return np.asarray(probabilities.argmax(axis=1))
        return np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)

    def explain(self, X: Data, n: int = 5) -> Explanation:
        """Return the `n` training rows nearest to each row, with their labels and distances.

        Rows are given by position from 0, as `iloc` takes them, or by `id` if `train` had one.
        """
        return self.explain_encoded(self.encode(X), n, first=0)

    def explain_encoded(self, features: Array, n: int, first: int = 1) -> Explanation:
        """Like `explain`, with rows numbered from `first`. Files count from 1."""
        fitted = self._state
        if (neighbours := fitted.predictor.neighbours) is None:
            raise NearnetError(
                'only a model that keeps its training rows can explain: train "auto" or "knn"'
            )
        if not 1 <= n <= len(neighbours.rows):
            rows = counted(len(neighbours.rows), "training row")
            raise NearnetError(f"cannot show the {n} nearest of {rows}")
        distances, numbers, codes = neighbours.nearest(features, n, self.n_jobs)
        names = numbers + first
        if fitted.ids:
            names = np.array([fitted.ids[row] for row in numbers.flat], object).reshape(names.shape)
        return Explanation(names, fitted.classes[codes], distances)

    def describe(self) -> str:
        """Say in a line what was fitted."""
        predictor, parts = self._state.predictor, []
        share = predictor.blend.neighbour_share
        if predictor.networks:
            parts.append((counted(len(predictor.networks), "network"), 1 - share))
        if (near := predictor.neighbours) is not None:
            how = f"{near.space.metric.capitalize()} distance on {near.space.name}"
            parts.append((f"{counted(near.k, 'neighbour')} by {how}", share))
        if len(parts) == 1:
            return parts[0][0]
        return " and ".join(f"{name} ({share:.0%})" for name, share in parts)

    @property
    def _state(self) -> Fitted:
        return self.fitted_

    @property
    def classes_(self) -> Array:
        return self._state.classes

    @property
    def schema_(self) -> Schema:
        return self._state.schema

    @property
    def target_(self) -> str:
        return self._state.target

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.names)

    @property
    def feature_names_in_(self) -> Array:
        if list(self.schema_.names) == positions(self.n_features_in_):
            raise AttributeError("the training columns had no names")
        return np.array(self.schema_.names, object)
