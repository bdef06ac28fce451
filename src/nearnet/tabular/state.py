"""All the state of a fitted table model. It never changes, so it is replaced in one step."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.evaluation.splits import fingerprints
from nearnet.kernels.runtime.threads import thread_count
from nearnet.neighbors.shards import Shards
from nearnet.tables.encoders.encoding import Encoding
from nearnet.tables.phrases import counted
from nearnet.tables.schema.schema import Schema, Typed
from nearnet.tabular.ensemble import Ensemble
from nearnet.tabular.inspection.profile import Profile
from nearnet.tabular.neighbors.member import Neighbours, Rows
from nearnet.tabular.tasks.classification import Classification
from nearnet.tabular.tasks.regression import Regression
from nearnet.tabular.text.similar import TrainingTexts
from nearnet.tabular.training_rows import TrainingRows, places_in


def _nothing() -> Array:
    return np.empty(0)


@dataclass(frozen=True)
class Tuning:
    """The curves behind the fit's choices. A score is the accuracy, or R² for numbers.

    The curves of a member that was not fitted are empty.
    """

    k: Array = field(default_factory=_nothing)
    k_score: Array = field(default_factory=_nothing)
    epochs: Array = field(default_factory=_nothing)
    training_loss: Array = field(default_factory=_nothing)
    validation_loss: Array = field(default_factory=_nothing)
    validation_score: Array = field(default_factory=_nothing)


@dataclass(frozen=True)
class TableState:
    """The `schema` reads a table, the `encoding` makes its features, and the `ensemble` answers.

    `seen` holds the training rows' sorted `row_prints`, or nothing. `ids` holds the cells of
    `id_column` for each row of the training table, if the neighbours need them to explain.
    """

    schema: Schema
    encoding: Encoding
    ensemble: Ensemble
    target: str
    tuning: Tuning
    seen: Array
    id_column: str | None = None
    ids: tuple[str, ...] = ()
    array_dtype: Literal["float32", "float64"] | None = None  # if fitted to an array of numbers
    seen_share: float = 1.0  # of a huge table, `seen` has only the prints under this share of 2**64
    training_rows: TrainingRows | None = None
    profile: Profile | None = None
    texts: TrainingTexts | None = None  # if there is text, and the model keeps its rows
    score: str = ""  # as `train` measured it, in JSON

    def __post_init__(self) -> None:
        encoding, neighbours = self.encoding, self.neighbours
        numbers = getattr(self.texts or (neighbours and neighbours.rows), "numbers", np.zeros(1))
        if (
            not encoding.matches(self.schema)
            or (neighbours is not None and len(neighbours.space.weights) != len(encoding.sources))
            or any(one.width != len(encoding.sources) for one in self.ensemble.networks)
            or not (self.profile is None or self.profile.matches(self.schema, encoding))
            or not 0 < self.seen_share <= 1
            or (self.ids and not 0 <= numbers.min() <= numbers.max() < len(self.ids))
        ):
            raise ValueError("the model's columns, features and rows do not fit together")

    @property
    def task(self) -> Classification | Regression:
        return self.ensemble.task

    @property
    def neighbours(self) -> Neighbours | None:
        return self.ensemble.neighbours

    @property
    def holds_rows(self) -> bool:
        return self.neighbours is not None or self.texts is not None

    def nearest(self, typed: Typed, n: int, n_jobs: int | None) -> tuple[Array, Array, Array]:
        """Return the distances, numbers and targets of each row's `n` nearest training rows."""
        neighbours, threads = self.neighbours, thread_count(n_jobs)
        if (rows := self.texts or (neighbours.rows if neighbours else None)) is None:
            raise NearnetError(
                'only a model that keeps its training rows can explain: train "auto" or "knn"'
            )
        if not 1 <= n <= len(rows):
            raise NearnetError(
                f"cannot show the {n} nearest of {counted(len(rows), 'training row')}"
            )
        if self.texts is not None:
            return self.texts.nearest(typed, n, self.encoding, neighbours, threads)
        assert neighbours is not None
        return neighbours.nearest(self.encoding.apply(typed, threads), n, n_jobs)

    def answers(self, typed: Typed, n_jobs: int | None = None) -> Array:
        threads = thread_count(n_jobs) if len(typed.numbers) > 1 else 1
        return self.ensemble.answers(self.encoding.apply(typed, threads), n_jobs)

    def held_out_answers(self, typed: Typed, n_jobs: int | None = None) -> tuple[Array, Array]:
        """Like `answers`, but none rests on the row's own target. Also mark the training rows.

        Most get the answers that they got while held out. In a large table the others are answered
        by the networks as they are, and by the neighbours without the rows that equal them.
        """
        features = self.encoding.apply(typed, thread_count(n_jobs))
        if self.training_rows is None:
            return self.ensemble.answers(features, n_jobs), np.zeros(len(features), bool)
        is_known, places = self.training_rows.find(typed)
        answers = np.empty((len(features), self.training_rows.answers.shape[1]))
        answers[places >= 0] = self.training_rows.answers[places[places >= 0]]
        # Of a huge table only some rows are noted, so no row gets the vote of an equal one.
        is_huge = self.seen_share < 1 and len(self.training_rows.others) > 0
        for rows, leave_out in (~is_known, is_huge), (is_known & (places < 0), True):
            answers[rows] = self.ensemble.answers(features[rows], n_jobs, leave_out)
        return answers, is_known

    def interval(self, answers: Array, coverage: float) -> Array:
        return self.ensemble.interval(answers, coverage)

    def with_task(self, task: Classification | Regression) -> "TableState":
        """Return the same model with another rule of decision."""
        return replace(self, ensemble=replace(self.ensemble, task=task))

    def with_rows(self, rows: Rows | Shards, k: int | None = None) -> "TableState":
        """Return the same model with other rows for its neighbours, and perhaps another k."""
        assert self.neighbours is not None
        neighbours = replace(self.neighbours, rows=rows, k=k or self.neighbours.k)
        return replace(self, ensemble=replace(self.ensemble, neighbours=neighbours))

    def count_seen(self, typed: Typed, targets: Array) -> int:
        """Count the rows that equal a training row, in every column used and in their target."""
        is_seen = places_in(self.seen, row_prints(typed, targets)) >= 0
        return round(int(np.count_nonzero(is_seen)) / self.seen_share)


def row_prints(typed: Typed, targets: Array) -> Array:
    return fingerprints(*typed, targets[:, np.newaxis])
