"""One interface from any saved model to the workflows, which ask nothing else about its type."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.neighbors.shards import Shards
from nearnet.storage.model_file import load_to_predict
from nearnet.storage.shards import shards_of
from nearnet.tables.frames import positions
from nearnet.tables.phrases import quoted
from nearnet.tables.schema.schema import Column, Schema, Typed
from nearnet.tabular.predictor import Explanation, TablePredictor
from nearnet.tabular.state import TableState


def adapt(model: Any) -> "Adapter":
    """Wrap a fitted model, or the one that is saved at a path."""
    if isinstance(model, Adapter):
        return model
    if isinstance(model, str | PathLike):
        model = load_to_predict(model)
    return TableAdapter(model) if isinstance(model, TablePredictor) else Adapter(model)


@dataclass(frozen=True)
class Adapter:
    """An estimator that takes a matrix of finite numbers, such as a `KNeighborsClassifier`.

    Its *answers* have a row for each input row, and a column for each class's probability.
    """

    model: Any

    def __post_init__(self) -> None:
        model = self.model
        is_multilabel = getattr(model, "out_activation_", "") == "logistic" and model.n_outputs_ > 1
        if np.ndim(getattr(model, "classes_", 0)) != 1 or is_multilabel:
            raise NearnetError("the commands need a classifier with one label for each row")

    @cached_property
    def schema(self) -> Schema:
        unnamed = positions(self.model.n_features_in_)
        names = tuple(getattr(self.model, "feature_names_in_", unnamed))
        return Schema(names, tuple(Column(name, "number") for name in names), ())

    @property
    def state(self) -> TableState | None:
        """All that a model of tables has learned. Other estimators have none."""
        return None

    @property
    def classes(self) -> Array:
        return np.asarray(self.model.classes_)

    @property
    def target(self) -> str | None:
        return self.state and self.state.target

    @property
    def id_column(self) -> str | None:
        return self.state and self.state.id_column

    @property
    def shards(self) -> Shards | None:
        return shards_of(self.model)

    @property
    def width(self) -> int:
        """How many numbers stand for a row."""
        return len(self.state.encoding.sources if self.state else self.schema.names)

    def describe(self) -> str:
        return type(self.model).__name__

    def read(self, frame: pl.DataFrame) -> Typed:
        typed = self.schema.replay(frame, check=False)
        if (is_missing := np.isnan(typed.numbers).any(axis=0)).any():
            raise NearnetError(
                f"column {quoted(self.schema.names[is_missing.argmax()])} has cells that are "
                "missing or not numbers, which only a model from `nearnet train` or "
                "TableClassifier can take"
            )
        return typed

    def answers(self, typed: Typed) -> Array:
        rows: Any = typed.numbers
        if hasattr(self.model, "feature_names_in_"):
            rows = pl.from_numpy(rows, list(self.schema.names), orient="row")
        return np.asarray(self.model.predict_proba(rows))

    def decide(self, answers: Array) -> Array:
        """Return the code of each row's predicted class."""
        return np.asarray(answers.argmax(axis=1))

    def nearest(self, typed: Typed, n: int) -> Explanation:
        raise NearnetError("`explain=` needs a model from `nearnet train` or TableClassifier")


class TableAdapter(Adapter):
    """A model of tables, which reads cells of any kind."""

    def __post_init__(self) -> None:
        self.model.schema_  # noqa: B018  (raises if the model is not fitted)

    @property
    def state(self) -> TableState:
        state: TableState = self.model.fitted_
        return state

    @cached_property
    def schema(self) -> Schema:
        return self.state.schema

    def describe(self) -> str:
        return str(self.model.describe())

    def read(self, frame: pl.DataFrame) -> Typed:
        return self.schema.replay(frame)

    def answers(self, typed: Typed) -> Array:
        return self.answers_for_features(self.state.encoding.apply(typed))

    def answers_for_features(self, features: Array) -> Array:
        return self.state.ensemble.answers(features, self.model.n_jobs)

    def decide(self, answers: Array) -> Array:
        return np.asarray(self.model.decide(answers))

    def nearest(self, typed: Typed, n: int) -> Explanation:
        found: Explanation = self.model.explain_encoded(self.state.encoding.apply(typed), n)
        return found
