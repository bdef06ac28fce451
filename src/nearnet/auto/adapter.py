"""One interface from any saved model to the workflows, which ask nothing else about its type."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetError
from nearnet.base.state import cached
from nearnet.base.types import Array
from nearnet.neighbors.shards import Shards
from nearnet.storage.model_file import load_to_predict
from nearnet.storage.shards import shards_of
from nearnet.tables.frames import positions
from nearnet.tables.phrases import quoted
from nearnet.tables.schema.schema import Column, Schema, Typed
from nearnet.tabular.inspection.inspector import Inspector
from nearnet.tabular.predictor import Explanation, TablePredictor
from nearnet.tabular.state import TableState
from nearnet.tabular.tasks.classification import Classification

COVERAGE = 0.9

_NEEDS_TABLE_MODEL = "needs a model from `nearnet train`, TableClassifier or TableRegressor"


def adapt(model: Any, coverage: float | None = None) -> "Adapter":
    """Wrap a fitted model, or the one that is saved at a path. Intervals hold this `coverage`."""
    if isinstance(model, Adapter):
        return model
    if isinstance(model, str | PathLike):
        model = load_to_predict(model)
    kind = TableAdapter if isinstance(model, TablePredictor) else Adapter
    return kind(model, COVERAGE if coverage is None else coverage)


class Answered(NamedTuple):
    """A model's `answers` for some rows: a probability for each class, or first the number.

    What is `predicted` is a class code or that number, which may have low and high `bounds`.
    """

    answers: Array
    predicted: Array
    bounds: Array | None = None
    is_training_row: Array | None = None

    def take(self, rows: Array) -> "Answered":
        return Answered._make(None if one is None else one[rows] for one in self)

    @classmethod
    def joined(cls, parts: Sequence["Answered"]) -> "Answered":
        fields = zip(*parts, strict=True)
        return cls._make(None if one[0] is None else np.concatenate(one) for one in fields)


@dataclass(frozen=True)
class Adapter:
    """An estimator that takes a matrix of finite numbers, such as a `KNeighborsClassifier`."""

    model: Any
    coverage: float = COVERAGE

    def __post_init__(self) -> None:
        model = self.model
        if not (hasattr(model, "predict") and hasattr(model, "n_features_in_")):
            raise NearnetError(f"this {self.describe()} is not a fitted classifier or regressor")
        is_multilabel = getattr(model, "out_activation_", "") == "logistic" and model.n_outputs_ > 1
        if is_multilabel or np.ndim(getattr(model, "classes_", [0])[0]):
            raise NearnetError("the commands need a model with one target for each row")

    @cached
    def schema(self) -> Schema:
        unnamed = positions(self.model.n_features_in_)
        names = tuple(getattr(self.model, "feature_names_in_", unnamed))
        return Schema(names, tuple(Column(name, "number") for name in names), ())

    @property
    def state(self) -> TableState | None:
        """All that a model of tables has learned. Other estimators have none."""
        return None

    @property
    def classes(self) -> Array | None:
        """The classes, or None if the model predicts numbers."""
        return getattr(self.model, "classes_", None)

    @property
    def class_rule(self) -> Classification | None:
        """How a table model picks a class from the probabilities."""
        task = self.state and self.state.task
        return task if isinstance(task, Classification) else None

    @property
    def target(self) -> str | None:
        return self.state.target if self.state else None

    @property
    def target_format(self) -> Column:
        """How a target of numbers is read."""
        return getattr(self.state and self.state.task, "column", Column("target", "number"))

    @property
    def id_column(self) -> str | None:
        return self.state.id_column if self.state else None

    @property
    def shards(self) -> Shards | None:
        return shards_of(self.model)

    @property
    def rows_held(self) -> int:
        """How many training rows the model holds."""
        if self.state:
            near = self.state.neighbours
            return len(near.rows if near else self.state.texts or ())
        last = self.model[-1] if hasattr(self.model, "steps") else self.model
        return getattr(last, "n_samples_fit_", 0)

    @property
    def width(self) -> int:
        """How many features a row has once it is encoded."""
        return len(self.state.encoding.sources if self.state else self.schema.names)

    @property
    def outputs(self) -> int:
        """About how many numbers an answer takes, by which chunks of rows are sized."""
        return 4 if self.classes is None else len(self.classes)

    @property
    def inspector(self) -> Inspector | None:
        return Inspector(self.state, self.model.n_jobs) if self.state else None

    def describe(self) -> str:
        return type(self.model).__name__

    def describe_decision(self) -> str | None:
        """Say how a class is picked, unless it is simply the likeliest."""
        weights = getattr(self.model, "class_weight", None)
        return None if weights is None else f"the model has class weights: {weights}"

    def read(self, frame: pl.DataFrame) -> Typed:
        typed = self.schema.replay(frame, check=False)
        if (is_missing := np.isnan(typed.numbers).any(axis=0)).any():
            raise NearnetError(
                f"column {quoted(self.schema.names[is_missing.argmax()])} has cells that are "
                f"missing or not numbers, which {_NEEDS_TABLE_MODEL}"
            )
        return typed

    def answer(self, typed: Typed, held_out: bool = False) -> Answered:
        """With `held_out`, a training row is answered without its own target."""
        rows: Any = typed.numbers
        if hasattr(self.model, "feature_names_in_"):
            rows = pl.from_numpy(rows, list(self.schema.names), orient="row")
        if not len(rows):
            answers = np.empty((0, 1 if self.classes is None else self.outputs))
        elif self.classes is not None:
            answers = self.model.predict_proba(rows)
        elif (answers := self.model.predict(rows).reshape(len(rows), -1)).shape[1] > 1:
            raise NearnetError("the commands need a model with one target for each row")
        return Answered(answers, self.decide(answers))

    def decide(self, answers: Array) -> Array:
        """Return the code of each row's predicted class, or its number."""
        return np.asarray(answers[:, 0] if self.classes is None else answers.argmax(axis=1))

    def nearest(self, typed: Typed, n: int) -> Explanation:
        raise NearnetError(f"`explain=` {_NEEDS_TABLE_MODEL}")

    def inspector_for(self, parameter: str) -> Inspector:
        if self.inspector is None:
            raise NearnetError(f"`{parameter}=` {_NEEDS_TABLE_MODEL}")
        return self.inspector


class TableAdapter(Adapter):
    """A model of tables, which reads cells of any kind."""

    def __post_init__(self) -> None:
        self.model.schema_  # noqa: B018  (raises if the model is not fitted)
        if not 0 < self.coverage < 1:
            raise NearnetError(f"`coverage=` must lie between 0 and 1, not {self.coverage}")

    @property
    def state(self) -> TableState:
        state: TableState = self.model.fitted_
        return state

    @cached
    def schema(self) -> Schema:
        return self.state.schema

    def describe(self) -> str:
        return str(self.model.describe())

    def describe_decision(self) -> str | None:
        if (rule := self.class_rule) is None:
            return None
        if rule.positive is not None and rule.threshold is not None:
            label = quoted(rule.classes[rule.positive])
            return f"{label} is predicted from a probability of {rule.threshold:g} up"
        # Only a model of format 1 has these: its class weights are part of the calibration.
        old = getattr(self.state.ensemble.blend.calibration, "output_weights", np.empty(0))
        weights = rule.class_weights if len(rule.class_weights) else old
        if len(set(weights)) < 2:
            return None
        heaviest = np.argsort(-weights, kind="stable")[:5]
        named = ", ".join(f"{quoted(rule.classes[one])} {weights[one]:.3g}" for one in heaviest)
        effect = "the probabilities" if weights is old else "the prediction, not the probabilities"
        return f"class weights ({named}{', ...' * (len(weights) > 5)}) move {effect}"

    def read(self, frame: pl.DataFrame) -> Typed:
        return self.schema.replay(frame)

    def answer(self, typed: Typed, held_out: bool = False) -> Answered:
        if held_out:
            answers, is_training_row = self.state.held_out_answers(typed, self.model.n_jobs)
        else:
            answers, is_training_row = self.state.answers(typed, self.model.n_jobs), None
        bounds = None if self.class_rule else self.state.interval(answers, self.coverage)
        return Answered(answers, self.decide(answers), bounds, is_training_row)

    def answers_for_features(self, features: Array) -> Array:
        return self.state.ensemble.answers(features, self.model.n_jobs)

    def decide(self, answers: Array) -> Array:
        return self.state.task.decide(answers)

    def nearest(self, typed: Typed, n: int) -> Explanation:
        found: Explanation = self.model.explain_typed(typed, n)
        return found
