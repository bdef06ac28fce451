"""The half of a table estimator that predicts.

It stands apart so that a command can answer without importing scikit-learn, which takes longer
than all the rest of a small job. Each method reads the state once, so that a `fit` on another
thread cannot change it midway.
"""

from typing import NamedTuple, cast

import numpy as np
import polars as pl

from nearnet.base.types import Array, Data
from nearnet.tables.frames import distinct_names, positions
from nearnet.tables.schema.schema import Schema, Typed
from nearnet.tabular.inspection.inspector import Inspector
from nearnet.tabular.state import TableState
from nearnet.tabular.tasks.classification import Classification


class Explanation(NamedTuple):
    """The nearest training rows of each row, nearest first, as arrays of shape (rows, n)."""

    rows: Array
    labels: Array
    distances: Array


class TablePredictor:
    """Answers for the rows of a table, from what a fit has left in `fitted_`."""

    fitted_: TableState
    n_jobs: int | None = None

    def predict(self, X: Data) -> Array:
        state = self._state
        return state.task.values(state.task.decide(self._answers(state, X)))

    def encode(self, X: Data) -> Array:
        """Return the rows as the float32 features that the members take."""
        state = self._state
        return state.encoding.apply(state.schema.replay(X))

    def decide(self, answers: Array) -> Array:
        """Return the code of the class that is predicted for each row, or the number."""
        return self._state.task.decide(answers)

    def explain(self, X: Data, n: int = 5) -> Explanation:
        """Return the `n` training rows nearest to each row, with their targets and distances.

        Rows are given by position from 0, as `iloc` takes them, or by `id` if `train` had one.
        """
        state = self._state
        return self._explain(state, state.schema.replay(X), n, first=0)

    def explain_typed(self, typed: Typed, n: int, first: int = 1) -> Explanation:
        """Like `explain`, with rows numbered from `first`. Files count from 1."""
        return self._explain(self._state, typed, n, first)

    def contributions(self, X: Data) -> pl.DataFrame:
        """Return Shapley values: "base", then a column for each input column that is used.

        A row adds up to the predicted number, to the second of two classes' probability, or to the
        predicted class's.
        """
        inspector = Inspector(state := self._state, self.n_jobs)
        typed = state.schema.replay(X)
        base, values = inspector.contributions(typed, state.answers(typed, self.n_jobs))
        by_name = dict(zip((column.name for column in inspector.columns), values.T, strict=True))
        columns = [base, *(by_name[name] for name in state.schema.features)]
        names = distinct_names(["base", *state.schema.features])
        return pl.DataFrame(dict(zip(names, columns, strict=True)))

    def novelty(self, X: Data) -> Array:
        """Return, from 0 to 1, the share of held-out training rows that were less unusual."""
        state = self._state
        return Inspector(state, self.n_jobs).novelty(state.schema.replay(X, check=False))

    def describe(self) -> str:
        """Say in a line what was fitted."""
        return self._state.ensemble.describe()

    def _answers(self, state: TableState, X: Data) -> Array:
        return state.answers(state.schema.replay(X), self.n_jobs)

    def _explain(self, state: TableState, typed: Typed, n: int, first: int) -> Explanation:
        distances, numbers, targets = state.nearest(typed, n, self.n_jobs)
        names = numbers + first
        if state.ids:
            names = np.array([state.ids[row] for row in numbers.flat], object).reshape(names.shape)
        return Explanation(names, state.task.values(targets), distances)

    @property
    def _state(self) -> TableState:
        return self.fitted_

    @property
    def schema_(self) -> Schema:
        return self._state.schema

    @property
    def target_(self) -> str:
        return self._state.target

    @property
    def n_features_in_(self) -> int:
        return self.schema_.width

    @property
    def feature_names_in_(self) -> Array:
        names = list(self.schema_.names)
        if len(names) != self.n_features_in_ or names == positions(len(names)):
            raise AttributeError("the training columns had no names")
        return np.array(self.schema_.names, object)

    @feature_names_in_.setter
    def feature_names_in_(self, names: object) -> None:
        """shap clears the names so as to pass arrays, which are taken by position in any case."""


class ClassPredictor(TablePredictor):
    """The predicting half of `TableClassifier`."""

    def predict_proba(self, X: Data) -> Array:
        """Return each class's calibrated probability, in the order of `classes_`."""
        return self._answers(self._state, X)

    def predict_set(self, X: Data, coverage: float = 0.9) -> Array:
        """Return booleans, rows by classes, that mark the true class in `coverage` of new rows.

        A row may get several classes, or none, where the model cannot tell.
        """
        state = self._state
        typed = state.schema.replay(X)
        return Inspector(state).sets(typed, state.answers(typed, self.n_jobs), coverage)

    @property
    def classes_(self) -> Array:
        return cast(Classification, self._state.task).classes


class NumberPredictor(TablePredictor):
    """The predicting half of `TableRegressor`."""

    def predict_interval(self, X: Data, coverage: float = 0.9) -> Array:
        """Return each row's low and high end, which hold the true value for this share of rows."""
        state = self._state
        return state.interval(self._answers(state, X), coverage)
