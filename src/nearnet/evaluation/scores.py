"""How good predictions are, in the figures that `train`, `evaluate` and the report show."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from math import inf, sqrt
from statistics import NormalDist, fmean
from typing import Any

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array

# A true class that was given no chance at all costs 34.5, where it would make the mean infinite.
LEAST_PROBABILITY = 1e-15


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
class Scores:
    """The figures for one set of rows. `confusion[i, j]` counts class i predicted as class j."""

    rows: int
    accuracy: float
    accuracy_interval: tuple[float, float]
    baseline: float
    baseline_class: str
    balanced_accuracy: float
    log_loss: float
    auc: float | None
    per_class: tuple[ClassScores, ...]
    confusion: Array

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
) -> Scores:
    """Score `probabilities` of shape (rows, classes) against the class codes in `truth`.

    `classes` may end with labels that the model does not know, which have no column. `predicted`
    holds the chosen codes where they are not the likeliest, as under a threshold. Rows that share
    a code in `groups` are not independent, which widens the interval.

    >>> scores = score(np.array([0, 0, 1]), np.array([[0.9, 0.1], [0.4, 0.6], [0.2, 0.8]]), "ab")
    >>> round(scores.accuracy, 2), scores.balanced_accuracy, scores.auc
    (0.67, 0.75, 1.0)
    """
    if len(truth) == 0:
        raise NearnetError("there are no labelled rows to score")
    labels = [str(label) for label in classes]
    truth = truth.astype(np.intp)
    predicted = probabilities.argmax(axis=1) if predicted is None else predicted
    confusion = np.bincount(truth * len(labels) + predicted, minlength=len(labels) ** 2)
    confusion = confusion.reshape(len(labels), len(labels))
    known = min(len(labels), probabilities.shape[1])
    aucs = [_auc(probabilities[:, code], truth == code) for code in range(known)]
    log_loss = float(log_losses(truth, probabilities).mean())
    interval = accuracy_interval(truth == predicted, groups)
    return scores_from(confusion, labels, log_loss, aucs, interval)


def scores_from(
    confusion: Array,
    labels: Sequence[str],
    log_loss: float,
    aucs: Sequence[float | None],
    interval: tuple[float, float],
) -> Scores:
    """Complete the figures from totals, which may be pooled from parts. `aucs` may stop short."""
    sizes, picks = confusion.sum(axis=1).tolist(), confusion.sum(axis=0).tolist()
    per_class = tuple(
        ClassScores(
            labels[code],
            sizes[code],
            precision=_share(hits, picks[code]),
            recall=_share(hits, sizes[code]),
            f1=_share(2 * hits, sizes[code] + picks[code]),
            auc=aucs[code] if code < len(aucs) else None,
        )
        for code, hits in enumerate(confusion.diagonal().tolist())
    )
    areas = [figures.auc for figures in per_class if figures.auc is not None]
    return Scores(
        rows=sum(sizes),
        accuracy=int(confusion.trace()) / sum(sizes),
        accuracy_interval=interval,
        baseline=max(sizes) / sum(sizes),
        baseline_class=labels[sizes.index(max(sizes))],
        balanced_accuracy=fmean(one.recall for one in per_class if one.recall is not None),
        log_loss=log_loss,
        auc=fmean(areas) if areas else None,
        per_class=per_class,
        confusion=confusion,
    )


def log_losses(truth: Array, probabilities: Array) -> Array:
    """Return each row's log loss."""
    losses: Array = np.abs(np.log(np.maximum(chance_of(truth, probabilities), LEAST_PROBABILITY)))
    return losses


def chance_of(codes: Array, probabilities: Array) -> Array:
    """Return the probability that each row gave to its entry in `codes`: 0 if it has no column."""
    known = codes < probabilities.shape[1]
    chances = probabilities[np.arange(len(codes)), np.where(known, codes, 0)]
    return np.where(known, chances, 0).astype(np.float64)


def accuracy_interval(right: Array, groups: Array | None = None) -> tuple[float, float]:
    """Return Wilson's 95% interval for the share of True in `right`.

    >>> np.round(accuracy_interval(np.arange(100) < 90), 3)
    array([0.826, 0.945])
    """
    rows = len(right) if groups is None else _independent_rows(right, groups)
    return wilson(float(right.mean()), rows)


def wilson(share: float, rows: float) -> tuple[float, float]:
    """Return the 95% interval for a share that was measured on so many independent rows."""
    pull = NormalDist().inv_cdf(0.975) ** 2 / rows
    centre = (share + pull / 2) / (1 + pull)
    reach = sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return min(share, max(0.0, centre - reach)), max(share, min(1.0, centre + reach))


def _independent_rows(right: Array, groups: Array) -> float:
    """Return how many independent rows would measure the accuracy as well as these groups do."""
    share = right.mean()
    surpluses = np.bincount(np.unique(groups, return_inverse=True)[1], weights=right - share)
    spread = surpluses @ surpluses
    if len(surpluses) == 1 or share in (0, 1):
        return len(surpluses)
    return float(len(right) / max(1, spread / (len(right) * share * (1 - share))))


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _auc(chances: Array, members: Array) -> float | None:
    """Return how often a member outranks a non-member, a tie counting half."""
    inside, outside = np.sort(chances[members]), np.sort(chances[~members])
    twice_won = outside.searchsorted(inside, "left") + outside.searchsorted(inside, "right")
    return _share(int(twice_won.sum()), 2 * len(inside) * len(outside))


def calibration(chances: Array, happened: Array, bins: int = 10) -> tuple[Array, Array, Array]:
    """Group rows by stated chance. Return each group's mean chance, true share and size."""
    slots = np.minimum(chances * bins, bins - 1).astype(np.intp)
    sizes = np.bincount(slots)
    used = sizes > 0
    stated, observed = (np.bincount(slots, weights=values)[used] for values in (chances, happened))
    return stated / sizes[used], observed / sizes[used], sizes[used]
