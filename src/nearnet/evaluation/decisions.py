"""What acting on probabilities would do: flagging rows from a threshold up, or referring them."""

from dataclasses import dataclass

import numpy as np

from nearnet.base.types import Array

THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
REFERRED_SHARES = (0.05, 0.1, 0.2, 0.3, 0.5)


@dataclass(frozen=True)
class ThresholdScores:
    """The result of flagging each row whose probability is at least `threshold`.

    `flagged`, `false_alarms` and `missed` are shares of all the rows, and `cost` is for each row.
    """

    threshold: float
    flagged: float
    recall: float
    precision: float | None
    false_alarms: float
    missed: float
    cost: float


@dataclass(frozen=True)
class Referral:
    """The `share` of rows under this `confidence` goes to a person. `accuracy` is the rest's."""

    share: float
    confidence: float
    accuracy: float


@dataclass(frozen=True)
class Ranking:
    """Rows from the highest probability down, where equal probabilities make one step.

    At each of the `thresholds`, `flagged` is the share of rows so far, and `found` the share that
    are both flagged and positive.
    """

    thresholds: Array
    flagged: Array
    found: Array

    @classmethod
    def of(cls, probabilities: Array, positive: Array, weights: Array | None = None) -> "Ranking":
        weights = np.ones(len(positive)) if weights is None else weights
        counted = weights > 0
        values, steps = np.unique(-probabilities[counted], return_inverse=True)
        flagged, found = (
            np.bincount(steps, part[counted]).cumsum() for part in (weights, weights * positive)
        )
        return cls(-values, flagged / flagged[-1], found / flagged[-1])

    @property
    def precision(self) -> Array:
        return np.asarray(self.found / self.flagged)

    @property
    def recall(self) -> Array:
        return np.asarray(self.found / self.found[-1])

    @property
    def average_precision(self) -> float:
        """The area under precision against recall. At random, it is the share of positives."""
        return float(np.diff(self.recall, prepend=0) @ self.precision)

    def at(self, threshold: float, miss: float = 1, false_alarm: float = 1) -> ThresholdScores:
        """Score one threshold, given the costs of the two kinds of mistake."""
        steps = int(np.count_nonzero(self.thresholds >= threshold))
        flagged, found = (
            float(one[steps - 1]) if steps else 0.0 for one in (self.flagged, self.found)
        )
        positives = float(self.found[-1])
        alarms, missed = max(0.0, flagged - found), positives - found
        precision = found / flagged if flagged else None
        cost = miss * missed + false_alarm * alarms
        return ThresholdScores(
            threshold, flagged, found / positives, precision, alarms, missed, cost
        )

    def choices(
        self, in_use: float, miss: float = 1, false_alarm: float = 1
    ) -> tuple[ThresholdScores, ...]:
        """Score the threshold `in_use`, and each useful round one that flags different rows."""
        rare = min(float(self.found[-1]), 1 - float(self.found[-1]))
        current = self.at(in_use, miss, false_alarm)
        by_rows = {current.flagged: current}
        for threshold in THRESHOLDS:
            choice = self.at(threshold, miss, false_alarm)
            if threshold >= rare / 4 and 0 < choice.flagged < 1 and abs(threshold - in_use) > 1e-3:
                by_rows.setdefault(choice.flagged, choice)
        return tuple(sorted(by_rows.values(), key=lambda choice: choice.threshold))


def referrals(confidences: Array, right: Array, weights: Array) -> tuple[Referral, ...]:
    """Leave ever more of the least confident rows to a person, until the rest are all right."""
    ranking, found = Ranking.of(confidences, right, weights), []
    accuracies = ranking.precision
    steps = np.searchsorted(ranking.flagged, 1 - np.array(REFERRED_SHARES) - 1e-9)
    for step in dict.fromkeys([len(accuracies) - 1, *steps.tolist()]):
        share = 1 - float(ranking.flagged[step])
        found.append(Referral(share, float(ranking.thresholds[step]), float(accuracies[step])))
        if accuracies[step] > 1 - 1e-12:
            break
    return tuple(found[1:])


def calibration(probabilities: Array, happened: Array) -> tuple[Array, Array, Array]:
    """Bin rows by probability. Return each bin's mean probability, true share and size.

    Neighbouring bins are joined until the true share is known to about three points, or to a
    fifth of itself where it is small, so that noise does not make the curve zigzag.
    """
    slots = np.minimum(probabilities * 20, 19).astype(np.intp)
    variances = probabilities * (1 - probabilities)
    terms = np.ones(len(slots)), probabilities, happened, variances
    groups: list[Array] = []
    for sums in np.stack([np.bincount(slots, term) for term in terms], axis=1):
        if groups and not _is_precise(groups[-1]):
            groups[-1] += sums
        elif sums[0]:
            groups.append(sums)
    # A last group that is nearly precise enough says more alone than when it is joined.
    if len(groups) > 1 and not _is_precise(2 * groups[-1]):
        groups[-2:] = [groups[-2] + groups[-1]]
    rows, stated, observed, _ = np.transpose(groups)
    return stated / rows, observed / rows, rows


def _is_precise(sums: Array) -> bool:
    rows, stated, _, variance = sums
    return bool(rows >= 20 and np.sqrt(variance) <= min(0.04 * rows, max(0.2 * stated, 1)))


def worst_in_turn(rows: Array, codes: Array, losses: Array, n: int) -> Array:
    """Pick `n` of the `rows`, letting each class in turn give its worst. List the worst first.

    >>> worst_in_turn(np.arange(4), np.array([1, 1, 1, 0]), np.array([7, 9, 8, 2]), 3)
    array([1, 2, 3])
    """
    rows = rows[np.lexsort([-losses[rows], codes[rows]])]
    turns = np.arange(len(rows)) - codes[rows].searchsorted(codes[rows])
    chosen = rows[np.lexsort([-losses[rows], turns])[:n]]
    return chosen[np.argsort(-losses[chosen], kind="stable")]
