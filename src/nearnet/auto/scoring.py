"""Scoring classes or numbers. Each part of a table gives a tally, and tallies add up."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearnet.auto.adapter import Adapter, Answered
from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.evaluation.regression import RegressionScores, RegressionTotals, score_regression
from nearnet.evaluation.scores import ClassTotals, Scores, log_losses, score
from nearnet.outofcore.folder import MOST_LABELS, too_many_labels
from nearnet.tables.frames import as_text
from nearnet.tables.parse.spelling import UNSEEN, Lookup
from nearnet.tables.phrases import quoted
from nearnet.tables.schema.columns import Column
from nearnet.tables.schema.targets import match_labels, read_amounts

WEIGHS_THE_ROWS = "weighs the rows"


def read_weights(name: str, frame: pl.DataFrame) -> Array:
    weights: Array = Column(name, "number").numbers(frame[name]).astype(np.float64)
    if len(faulty := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        cell = frame[name][int(faulty[0])]
        raise NearnetError(
            f"the weights in {quoted(name)} must be numbers of 0 or more, but one is "
            + ("empty" if cell is None else quoted(cell))
        )
    return weights


class Truth(NamedTuple):
    """The `targets` of those `rows` of a column that have one. Codes are places in `labels`."""

    labels: list[str]
    rows: Array
    targets: Array


@dataclass(frozen=True)
class _LabelTally:
    """Rows, weight and loss for each label and predicted class. Labels stay text until the end."""

    sums: pl.DataFrame

    @classmethod
    def of(cls, parts: Iterable[pl.DataFrame]) -> "_LabelTally":
        sums = pl.concat(parts).group_by("label", "predicted", maintain_order=True).sum()
        if sums["label"].n_unique() > MOST_LABELS:
            raise too_many_labels(sums["label"])
        return cls(sums)

    def __add__(self, other: "_LabelTally") -> "_LabelTally":
        return self.of([self.sums, other.sums])


@dataclass(frozen=True)
class ClassScorer:
    model: Adapter
    classes: Array

    def targets(self, column: pl.Series) -> Array:
        return Lookup([str(label) for label in self.classes]).codes(as_text(column).fill_null(""))

    def tally(self, column: pl.Series, answered: Answered, weights: Array | None) -> _LabelTally:
        codes, weights = self.targets(column), np.ones(len(column)) if weights is None else weights
        losses = log_losses(np.where(codes == UNSEEN, len(self.classes), codes), answered.answers)
        rows = {"label": as_text(column).fill_null(""), "predicted": answered.predicted}
        sums = {"rows": np.ones(len(codes), np.int64), "weight": weights, "loss": weights * losses}
        return _LabelTally.of([pl.DataFrame(rows | sums)])

    def resolve(self, tally: _LabelTally, kept: pl.Series) -> tuple[Truth, ClassTotals]:
        """Return the truth of the rows that were kept, and the totals of all."""
        sums = tally.sums
        labels, codes = match_labels(sums["label"], self.classes, sums["rows"].to_numpy())
        code_of = dict(zip(sums["label"], codes.tolist(), strict=True))
        truth = as_text(kept).fill_null("").replace_strict(code_of, default=-1).to_numpy()
        rows, sums = np.flatnonzero(truth >= 0), sums.filter(codes >= 0)
        cells, size = codes[codes >= 0] * len(labels) + sums["predicted"].to_numpy(), len(labels)
        counts, weights = (
            np.bincount(cells, sums[name].to_numpy(), size**2).reshape(size, size)
            for name in ("rows", "weight")
        )
        totals = ClassTotals(counts.astype(np.int64), weights, float(sums["loss"].sum()))
        return Truth([str(label) for label in labels], rows, truth[rows]), totals

    def score(self, labels: list[str], truth: Array, answered: Answered, **more: Any) -> Scores:
        if task := self.model.class_rule:
            weights = task.class_weights if len(task.class_weights) else None
            more |= {"positive": task.positive, "threshold": task.threshold}
            more |= {"class_weights": weights}
        answers, predicted = answered.answers, answered.predicted
        return score(truth, answers, labels, predicted=predicted, **more)


@dataclass(frozen=True)
class NumberScorer:
    model: Adapter

    def targets(self, column: pl.Series) -> Array:
        return np.asarray(self.model.target_format.numbers(column), np.float64)

    def tally(
        self, column: pl.Series, answered: Answered, weights: Array | None
    ) -> RegressionTotals:
        rows = np.flatnonzero(np.isfinite(truth := self.targets(column)))
        known, weights = answered.take(rows), None if weights is None else weights[rows]
        return RegressionTotals.of(truth[rows], known.predicted, known.bounds, weights)

    def resolve(self, tally: RegressionTotals, kept: pl.Series) -> tuple[Truth, RegressionTotals]:
        truth = read_amounts(kept, quoted(kept.name), like=self.model.target_format).values
        rows = np.flatnonzero(~np.isnan(truth))
        return Truth([], rows, truth[rows]), tally

    def score(
        self, labels: list[str], truth: Array, answered: Answered, **more: Any
    ) -> RegressionScores:
        if answered.bounds is not None:
            more |= {"bounds": answered.bounds, "coverage": self.model.coverage}
        return score_regression(truth, answered.predicted, **more)


def scorer_for(model: Adapter) -> ClassScorer | NumberScorer:
    return NumberScorer(model) if model.classes is None else ClassScorer(model, model.classes)
