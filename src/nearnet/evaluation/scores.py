"""How good predicted classes are, in the figures that `train`, `evaluate` and the report show."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from math import inf
from statistics import fmean
from typing import Any

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.evaluation.decisions import Ranking, Referral, ThresholdScores, referrals
from nearnet.evaluation.intervals import Headline, Interval, ScoredRows

# A true class that was given no probability costs 34.5, where it would make the mean infinite.
LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class ClassTotals:
    """Sums over some rows. Those of a table's parts add up to those of the whole.

    `confusion[i, j]` counts the rows of class i that were predicted as class j, and `weights[i, j]`
    adds up their weights. `log_loss` is a weighted sum too.
    """

    confusion: Array
    weights: Array
    log_loss: float

    @classmethod
    def of(
        cls,
        truth: Array,
        predicted: Array,
        log_losses: Array,
        classes: int,
        weights: Array | None = None,
    ) -> "ClassTotals":
        cells = truth.astype(np.intp) * classes + predicted
        confusion = np.bincount(cells, minlength=classes**2).reshape(classes, classes)
        if weights is None:
            return cls(confusion, confusion, float(log_losses.sum()))
        weighted = np.bincount(cells, weights, classes**2).reshape(classes, classes)
        return cls(confusion, weighted, float(weights @ log_losses))

    def __add__(self, other: "ClassTotals") -> "ClassTotals":
        return ClassTotals(
            self.confusion + other.confusion,
            self.weights + other.weights,
            self.log_loss + other.log_loss,
        )


@dataclass(frozen=True)
class ClassScores:
    """One class against the rest. A figure is None where it would divide by zero."""

    label: str
    rows: int
    precision: float | None
    recall: float | None
    f1: float | None
    auc: float | None


@dataclass(frozen=True)
class Cost:
    """The mean cost of a row, where a mistake costs the weight of the row's true class.

    `baseline` is the cost of always answering `baseline_class`, the cheapest class to answer.
    """

    value: float
    interval: Interval
    baseline: float
    baseline_class: str


@dataclass(frozen=True)
class Scores:
    """The figures for one set of rows. `confusion[i, j]` counts class i predicted as class j.

    With two classes, `average_precision` and `thresholds` are for finding the `positive` one, which
    is predicted from `threshold` up.
    """

    rows: int
    accuracy: float
    accuracy_interval: Interval
    baseline: float
    baseline_class: str
    balanced_accuracy: float
    log_loss: float
    auc: float | None
    per_class: tuple[ClassScores, ...]
    confusion: Array
    auc_interval: Interval | None = None
    cost: Cost | None = None
    positive: str | None = None
    threshold: float | None = None
    average_precision: float | None = None
    thresholds: tuple[ThresholdScores, ...] = ()
    referrals: tuple[Referral, ...] = ()

    @property
    def headline(self) -> Headline:
        if self.cost:
            return Headline("Cost", self.cost.value, self.cost.interval, higher_is_better=False)
        return Headline("Accuracy", self.accuracy, self.accuracy_interval, higher_is_better=True)

    def clearly_worse_than(self, other: "Scores") -> bool:
        return self.headline.clearly_worse_than(other.headline)

    def as_dict(self) -> dict[str, Any]:
        """Return the figures as JSON types, with `rows` named `scored_rows`."""
        figures = asdict(self) | {"confusion": self.confusion.tolist()}
        return {"scored_rows": figures.pop("rows"), **figures}

    def weakest_first(self) -> list[ClassScores]:
        """Return the classes by rising F1. Those that never came up are last."""
        return sorted(self.per_class, key=lambda one: inf if one.f1 is None else one.f1)

    def mix_ups(self, limit: int) -> list[tuple[ClassScores, ClassScores, int]]:
        """Return the commonest mistakes, as (true class, predicted class, rows)."""
        true, predicted = np.nonzero(self.confusion)
        true, predicted = true[true != predicted], predicted[true != predicted]
        counts = self.confusion[true, predicted]
        return [
            (self.per_class[true[pair]], self.per_class[predicted[pair]], int(counts[pair]))
            for pair in np.argsort(-counts, kind="stable")[:limit]
        ]


def score(
    truth: Array,
    probabilities: Array,
    classes: Iterable[Any],
    *,
    predicted: Array | None = None,
    groups: Array | None = None,
    weights: Array | None = None,
    positive: int | None = None,
    threshold: float | None = None,
    class_weights: Array | None = None,
    totals: ClassTotals | None = None,
) -> Scores:
    """Score `probabilities` of shape (rows, classes) against the class codes in `truth`.

    `classes` may end with labels that the model does not know, which have no column. `predicted`
    holds the chosen codes where they are not the likeliest, as under `class_weights` or a
    `threshold` for the `positive` class. Rows that share a code in `groups` are not independent,
    which widens the intervals. Where the rows are a sample, `totals` are those of the whole table.

    >>> scores = score(np.array([0, 0, 1]), np.array([[0.9, 0.1], [0.4, 0.6], [0.2, 0.8]]), "ab")
    >>> round(scores.accuracy, 2), scores.balanced_accuracy, scores.auc
    (0.67, 0.75, 1.0)
    """
    if len(truth) == 0 or (weights is not None and not weights.any()):
        raise NearnetError("there are no labelled rows to score")
    labels, known = [str(label) for label in classes], probabilities.shape[1]
    truth = truth.astype(np.intp)
    predicted = probabilities.argmax(axis=1) if predicted is None else predicted
    losses, right = log_losses(truth, probabilities), truth == predicted
    totals = totals or ClassTotals.of(truth, predicted, losses, len(labels), weights)
    sample = ScoredRows.of(len(truth), weights, groups, int(totals.confusion.sum()))
    # A ranking cannot be added up from parts, so it rests on the rows at hand alone.
    aucs, auc, auc_interval = _aucs(truth, probabilities, sample._replace(share=1))
    sizes, weight = totals.weights.sum(axis=1), float(totals.weights.sum())
    accuracy, per_class = float(totals.weights.trace()) / weight, _per_class(totals, labels, aucs)
    costs = np.ones(len(labels))
    if class_weights is not None:
        costs[:known] = class_weights
    scores = Scores(
        rows=int(totals.confusion.sum()),
        accuracy=min(1, accuracy),
        accuracy_interval=sample.proportion_interval(min(1, accuracy), right - accuracy),
        baseline=float(sizes.max()) / weight,
        baseline_class=labels[sizes.argmax()],
        balanced_accuracy=fmean(one.recall for one in per_class if one.recall is not None),
        log_loss=totals.log_loss / weight,
        auc=auc,
        auc_interval=auc_interval,
        per_class=per_class,
        confusion=totals.confusion,
        referrals=referrals(probability_of(predicted, probabilities), right, sample.weights),
    )
    if np.ptp(costs[:known]):
        scores = replace(scores, cost=_cost(totals, labels, costs, costs[truth] * ~right, sample))
    if known != 2 or None in aucs:
        return scores
    positive = int(sizes[1] <= sizes[0]) if positive is None else positive
    miss, false_alarm = float(costs[positive]), float(costs[1 - positive])
    threshold = false_alarm / (miss + false_alarm) if threshold is None else threshold
    ranking = Ranking.of(probabilities[:, positive], truth == positive, sample.weights)
    return replace(
        scores,
        positive=labels[positive],
        threshold=threshold,
        average_precision=ranking.average_precision,
        thresholds=ranking.choices(threshold, miss, false_alarm),
    )


def log_losses(truth: Array, probabilities: Array) -> Array:
    """Return each row's log loss."""
    given = np.maximum(probability_of(truth, probabilities), LEAST_PROBABILITY)
    return np.asarray(np.abs(np.log(given)))


def probability_of(codes: Array, probabilities: Array) -> Array:
    """Return the probability that each row gave to its entry in `codes`: 0 if it has no column."""
    known = codes < probabilities.shape[1]
    given = probabilities[np.arange(len(codes)), np.where(known, codes, 0)]
    return np.where(known, given, 0).astype(np.float64)


def _per_class(
    totals: ClassTotals, labels: Sequence[str], aucs: Sequence[float | None]
) -> tuple[ClassScores, ...]:
    rows = totals.confusion.sum(axis=1).tolist()
    sizes, picks = totals.weights.sum(axis=1).tolist(), totals.weights.sum(axis=0).tolist()
    return tuple(
        ClassScores(
            labels[code],
            rows[code],
            precision=_share(hits, picks[code]),
            recall=_share(hits, sizes[code]),
            f1=_share(2 * hits, sizes[code] + picks[code]),
            auc=aucs[code] if code < len(aucs) else None,
        )
        for code, hits in enumerate(totals.weights.diagonal().tolist())
    )


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _cost(
    totals: ClassTotals, labels: Sequence[str], costs: Array, of_rows: Array, sample: ScoredRows
) -> Cost:
    shares = totals.weights / totals.weights.sum()
    at_stake = costs * shares.sum(axis=1)
    mean = max(0.0, float(at_stake.sum() - costs @ shares.diagonal()))
    baseline = float(at_stake.sum() - at_stake.max())
    interval = sample.mean_interval(mean, of_rows - mean)
    return Cost(mean, interval, baseline, labels[at_stake.argmax()])


def _aucs(
    truth: Array, probabilities: Array, sample: ScoredRows
) -> tuple[list[float | None], float | None, Interval | None]:
    """Return the AUC of each class against the rest, their mean, and DeLong's interval for that.

    An AUC is how often a member of the class outranks a non-member, where a tie counts half.
    """
    aucs: list[float | None] = []
    influences, fewest = np.zeros(len(truth)), len(truth)
    for code, column in enumerate(probabilities.T):
        members = truth == code
        inside, outside = sample.weights * members, sample.weights * ~members
        if not (inside.any() and outside.any()):
            aucs.append(None)
            continue
        ranks = np.unique(column, return_inverse=True)[1]
        beats, beaten_by = _share_below(ranks, outside), 1 - _share_below(ranks, inside)
        auc = min(1.0, float(np.average(beats, weights=inside)))
        aucs.append(auc)
        influences += np.where(
            members, (beats - auc) / inside.sum(), (beaten_by - auc) / outside.sum()
        )
        fewest = min(fewest, int(members.sum()))
    if not (areas := [auc for auc in aucs if auc is not None]):
        return aucs, None, None
    mean = round(fmean(areas), 14)
    return aucs, mean, sample.proportion_interval(mean, influences / len(areas), most=fewest)


def _share_below(ranks: Array, weights: Array) -> Array:
    """Return, for each row, the share of `weights` at lower ranks, and half of that at its own."""
    at_rank = np.bincount(ranks, weights)
    return np.asarray((at_rank.cumsum() - at_rank / 2)[ranks] / at_rank.sum())
