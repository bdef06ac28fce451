"""The members of a fitted table model, and how their answers are blended into one."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from nearnet.base.state import cached
from nearnet.base.types import Array
from nearnet.kernels.runtime.threads import blocks, thread_count
from nearnet.tables.phrases import counted
from nearnet.tabular.neighbors.member import Neighbours
from nearnet.tabular.neighbors.voter import Voter
from nearnet.tabular.networks.inference import Bag
from nearnet.tabular.networks.network import Network
from nearnet.tabular.regression.spread import Spread
from nearnet.tabular.regression.trend import Trend
from nearnet.tabular.tasks.class_calibration import ClassCalibration
from nearnet.tabular.tasks.classification import Classification
from nearnet.tabular.tasks.regression import Affine, Regression

_CELLS_AT_ONCE = 2**22


@runtime_checkable
class Member(Protocol):
    """A further member of the blend, beside the networks and the neighbours."""

    def answers(self, features: Array, threads: int) -> Array:
        """Return an array of shape (rows, task.outputs)."""

    def describe(self) -> str: ...


@dataclass(frozen=True)
class Blend:
    """How the members' answers become one, in this order:

    1. add up each member's answers times its share, where the networks count as one member
       whose outputs are the mean of theirs if `averages_outputs` (false only in format 1);
    2. apply the `calibration`;
    3. average that, at a weight of 1, with the target of each training row that lies at distance
       0, at `duplicate_weight`.
    """

    network_shares: Array
    neighbour_share: float
    other_shares: Array
    calibration: ClassCalibration | Affine
    duplicate_weight: float
    averages_outputs: bool = True


@dataclass(frozen=True)
class Ensemble:
    """From features to answers. Any of the three kinds of member may be absent.

    A model of numbers also has a `trend` beyond the training range, and a `spread` for intervals.
    """

    task: Classification | Regression
    networks: tuple[Network, ...]
    neighbours: Neighbours | None
    others: tuple[Member, ...]
    blend: Blend
    trend: Trend | None = None
    spread: Spread | None = None

    def __post_init__(self) -> None:
        blend, near = self.blend, self.neighbours
        if (
            blend.network_shares.shape != (len(self.networks),)
            or blend.other_shares.shape != (len(self.others),)
            or any(one.biases[-1].shape != (self.task.outputs,) for one in self.networks)
            or isinstance(self.task, Regression) != bool(self.trend and self.spread)
            or not self.task.accepts(blend.calibration, None if near is None else near.rows)
        ):
            raise ValueError("the members of the blend do not fit its target")

    def answers(self, features: Array, n_jobs: int | None = None, leave_out: bool = False) -> Array:
        """Return each row's probabilities, or its mean and spread, as float64.

        With `leave_out`, the training rows that equal a row are not among its neighbours.
        """
        k = 0 if self.neighbours is None else self.neighbours.k
        size = max(64, _CELLS_AT_ONCE // max(self.task.outputs, k))
        first = self._answers(features[:size], n_jobs, leave_out)
        if len(features) <= size:
            return first
        out = np.empty((len(features), first.shape[1]))
        out[:size] = first
        for part in blocks(len(out), size)[1:]:
            out[part] = self._answers(features[part], n_jobs, leave_out)
        return out

    def interval(self, answers: Array, coverage: float) -> Array:
        """Return the low and the high end for each row of a model of numbers."""
        assert self.spread is not None
        assert isinstance(self.task, Regression)
        ends = answers[:, :1] + answers[:, 1:] * self.spread.quantiles(coverage)
        return np.asarray(ends.clip(self.task.low, self.task.high))

    def _answers(self, features: Array, n_jobs: int | None, leave_out: bool) -> Array:
        if not len(features):
            return np.empty((0, self.task.outputs + (self.spread is not None)))
        if self.trend is None or self.spread is None or not isinstance(self.task, Regression):
            return self._blended(features, features, n_jobs, leave_out)
        within = self.trend.within(features)
        means = self._blended(features, within, n_jobs, leave_out)[:, 0]
        added = self.trend.beyond(features, within)
        sizes = self.spread.sizes(self.task, within, means, thread_count(n_jobs))
        # A trend may not go on, so the further it is followed, the less sure is the answer.
        sizes = sizes + abs(added) / 4
        return np.column_stack([(means + added).clip(self.task.low, self.task.high), sizes])

    def _blended(
        self, features: Array, within: Array, n_jobs: int | None, leave_out: bool
    ) -> Array:
        """Only the neighbours get unclipped features, or a far row would equal the outermost."""
        task, blend = self.task, self.blend
        threads = thread_count(n_jobs) if len(features) > 1 else 1
        mixed, duplicates = np.zeros((len(features), task.outputs)), None
        for bag, share in self._bags:
            mixed += share * task.from_outputs(bag.outputs(within, threads))
        for place, member in enumerate(self.others):
            mixed += blend.other_shares[place] * member.answers(within, threads)
        if self._voter is not None:
            votes, duplicates = self._voter.vote(features, n_jobs, leave_out)
            mixed += blend.neighbour_share * votes
        answers = blend.calibration.apply(mixed)
        if duplicates is not None:
            totals, weights = (blend.duplicate_weight * one for one in duplicates)
            answers = (answers + totals) / (1 + weights[:, np.newaxis])
        return blend.calibration.finish(answers)

    @cached
    def _voter(self) -> Voter | None:
        return None if self.neighbours is None else Voter(self.task, self.neighbours)

    @cached
    def _bags(self) -> list[tuple[Bag, float]]:
        shares = self.blend.network_shares
        if self.blend.averages_outputs and self.networks:
            return [(Bag(self.networks), float(shares.sum()))]
        return [(Bag([one]), share) for one, share in zip(self.networks, shares, strict=True)]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def describe(self) -> str:
        """Name the members, with the share of the blend that each has."""
        blend, names = self.blend, [member.describe() for member in self.others]
        parts = list(zip(names, blend.other_shares, strict=True))
        if self.neighbours is not None:
            parts.insert(0, (self.neighbours.describe(), blend.neighbour_share))
        if self.networks:
            parts.insert(0, (counted(len(self.networks), "network"), blend.network_shares.sum()))
        (*names, last), shares = zip(*parts, strict=True)
        if not names:
            return str(last)
        weights = " : ".join(f"{100 * share / sum(shares):.0f}" for share in shares)
        return f"a blend of {', '.join(names)} and {last}, weighted {weights}"
