"""The questions that can be put to a fitted table model, beyond its answers."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.kernels.runtime.threads import blocks, parallel_map, thread_count
from nearnet.tables.phrases import listed, quoted
from nearnet.tables.schema.schema import Column, Typed
from nearnet.tabular.inspection.conformal import conformal_sets
from nearnet.tabular.inspection.histograms import RARE_BIN, columns_of
from nearnet.tabular.inspection.novelty import NEIGHBOURS, uncertainty
from nearnet.tabular.inspection.profile import Profile
from nearnet.tabular.inspection.shapley import Surrogate
from nearnet.tabular.inspection.shifts import event_shares, event_words, find_shift
from nearnet.tabular.inspection.synthetic import SyntheticRows
from nearnet.tabular.state import TableState
from nearnet.tabular.tasks.classification import Classification

_AVERAGED_ROWS = 200
_MOST_LEVELS_DRAWN, _MOST_SHIFTS_REPORTED, _MOST_SHIFTS_WEIGHED = 12, 5, 100
# A column matters if redrawing it moves the answer by this share of what redrawing them all does.
_SMALLEST_INFLUENCE = 0.1

_surrogates: WeakKeyDictionary[Profile, Surrogate] = WeakKeyDictionary()


class Effect(NamedTuple):
    """The mean answer with a column set to each of its `values`, which are numbers or levels."""

    column: Column
    values: Array
    answers: Array


@dataclass(frozen=True)
class Inspector:
    state: TableState
    n_jobs: int | None = None

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns that the model uses, in the order of every result here."""
        schema = self.state.schema
        return (*schema.numeric, *schema.categorical, *schema.textual)

    def contributions(
        self, typed: Typed, answers: Array, outputs: Array | None = None
    ) -> tuple[Array, Array]:
        """Return each row's base, and its Shapley values by column, which add up to its answer.

        Unless `outputs` says otherwise, that is the number, the second of two classes' probability,
        or the predicted class's.
        """
        task, threads = self.state.task, thread_count(self.n_jobs)
        if outputs is None:
            last = np.full(len(answers), task.outputs - 1)
            outputs = last if task.outputs <= 2 else task.decide(answers)
        if (surrogate := _surrogates.get(self._profile)) is None:
            surrogate = Surrogate.fit(self._answers, self._synthetic, threads)
            _surrogates[self._profile] = surrogate
        features = self.state.encoding.apply(typed, threads)
        return surrogate.base[outputs], surrogate.contributions(features, outputs, answers, threads)

    def sets(self, typed: Typed, probabilities: Array, coverage: float) -> Array:
        """Return each row's conformal set of classes, as booleans."""
        return conformal_sets(self._profile.true_scores, typed, probabilities, coverage)

    def novelty(self, typed: Typed) -> Array:
        """Return the share of held-out rows that were less unusual than each row."""
        neighbours = self.state.neighbours

        def rank(surprisals: Array, features: Array) -> Array:
            if neighbours is None:
                by_model = uncertainty(self._answers(features))
            else:
                n = min(NEIGHBOURS, len(neighbours.rows))
                by_model = neighbours.nearest(features, n, self.n_jobs)[0].mean(axis=1)
            return self._profile.novelty.rank(surprisals, features, by_model)

        return self._by_block(rank, typed)

    def odd_columns(self, typed: Typed) -> Array:
        """Return the name of the column that makes each row very unusual, or else ""."""
        if self.state.profile is None:
            return np.full(len(typed.numbers), "", object)
        find = partial(self._profile.novelty.odd_columns, sources=self.state.encoding.sources)
        names = np.array([*(column.name for column in self.columns), ""], object)
        return np.asarray(names[self._by_block(find, typed)])

    def effect(self, name: str) -> Effect | None:
        """Return the partial dependence on a column of numbers, dates or categories."""
        place = [column.name for column in self.columns].index(name)
        if place >= len(self._profile.histograms):
            return None
        column, (values, shares) = self.columns[place], self._profile.histograms[place].typical()
        if column.kind == "category":
            order = np.argsort(-shares, kind="stable")
            values = order[(shares[order] > 0) & (order != RARE_BIN)][:_MOST_LEVELS_DRAWN]
        else:
            # The extremes would squeeze all the other values into a corner of a plot.
            ends = shares[:-1].cumsum() / max(shares[:-1].sum(), 1e-9)
            first, last = ends.searchsorted([0.01, 0.99])
            values = values[:-1][first : last + 1] if last > first + 2 else values[:-1]
        if len(values) < 2:
            return None
        others = self._synthetic.draw(_AVERAGED_ROWS, np.random.default_rng(0))
        answers = self._answers(self._synthetic.with_values(others, place, values))
        if column.kind == "category":
            values = np.array(["", "(empty)", *column.levels], object)[values]
        return Effect(column, values, answers.reshape(len(values), len(others), -1).mean(axis=1))

    def count(self, typed: Typed, answers: Array) -> Array:
        """Count the rows in every histogram's bins. The counts of a table's parts add up."""
        if (profile := self.state.profile) is None:
            return np.zeros(0, np.intp)
        pairs = zip(profile.histograms, columns_of(typed), strict=True)
        counts, task = [histogram.count(cells) for histogram, cells in pairs], self.state.task
        if isinstance(task, Classification):
            return np.concatenate([*counts, np.bincount(task.decide(answers), None, task.outputs)])
        return np.concatenate([*counts, profile.predictions.count(answers[:, 0])])

    def shifts(self, counts: Array, skipped: Collection[str] = ()) -> list[str]:
        """Say how the rows that were counted differ from training, where that matters."""
        if not counts.any():
            return []
        histograms = self._profile.histograms
        *by_column, predicted = np.split(
            counts, np.cumsum([len(one.shares) for one in histograms], dtype=np.intp)
        )
        return [*self._column_shifts(by_column, skipped), *self._prediction_shifts(predicted)]

    def _by_block(self, function: Callable[[Array, Array], Array], typed: Typed) -> Array:
        profile, encoding = self._profile, self.state.encoding

        def apply(part: slice) -> Array:
            some = typed.take(part)
            surprisals = profile.novelty.surprisals(some, profile.histograms, profile.rows)
            return function(surprisals, encoding.apply(some))

        size = int(np.clip(2**21 // len(encoding.sources), 256, 2**13))
        parts = parallel_map(apply, blocks(len(typed.numbers), size), thread_count(self.n_jobs))
        return np.concatenate([np.empty(0, np.intp), *parts])

    def _column_shifts(self, counts: list[Array], skipped: Collection[str]) -> Iterator[str]:
        found = []
        for place, histogram in enumerate(self._profile.histograms):
            column, rows = self.columns[place], counts[place].sum()
            now, before = (
                event_shares(histogram, one) for one in (counts[place] / rows, histogram.shares)
            )
            if column.kind == "date":  # Later dates are to be expected.
                now[:-1] = before[:-1]
            shift = column.name not in skipped and find_shift(
                now, before, *self._sample_sizes(rows)
            )
            if shift:
                event = event_words(histogram, shift.event, column)
                words = (
                    f"column {quoted(column.name)} has shifted: it is {event} in {shift.words()}"
                )
                found.append((shift.divergence, place, words))
        found = sorted(found, reverse=True)[:_MOST_SHIFTS_WEIGHED]
        influences = self._influences([place for _, place, _ in found])
        least = _SMALLEST_INFLUENCE * min(1, (10 / len(self.columns)) ** 0.5)
        reported = [found[one] for one in np.argsort(-influences) if influences[one] >= least]
        yield from (words for _, _, words in reported[:_MOST_SHIFTS_REPORTED])
        if others := [self.columns[place].name for _, place, _ in reported[_MOST_SHIFTS_REPORTED:]]:
            yield f"other columns have shifted too: {listed(others)}"

    def _prediction_shifts(self, counts: Array) -> Iterator[str]:
        histogram, task, rows = self._profile.predictions, self.state.task, counts.sum()
        if not isinstance(task, Classification):
            now, before = (
                event_shares(histogram, one) for one in (counts / rows, histogram.shares)
            )
            if shift := find_shift(now, before, *self._sample_sizes(rows)):
                yield f"the prediction is {event_words(histogram, shift.event)} in {shift.words()}"
            return
        now, before, first = counts / rows, histogram.shares, 0
        if task.outputs == 2:
            # The threshold may have changed since training, so the old rows are decided afresh.
            second, shares = (one[:-1] for one in histogram.typical())
            before = np.bincount(task.decide(np.column_stack([1 - second, second])), shares, 2)
            first = task.positive or 0
        if shift := find_shift(now[first:], before[first:], *self._sample_sizes(rows)):
            yield f"{quoted(task.classes[first + shift.event])} is predicted for {shift.words()}"

    def _sample_sizes(self, rows: int) -> tuple[float, int, int]:
        """Return the independent rows now and in training, and the number of tests made.

        New rows are taken to come in groups as large as those in training.
        """
        profile = self._profile
        return rows * profile.units / profile.rows, profile.units, len(profile.histograms) + 1

    def _influences(self, places: list[int]) -> Array:
        """Return how far redrawing each column moves the answer, as a share of redrawing all."""
        if not places:
            return np.empty(0)
        rows = self._synthetic.draw(_AVERAGED_ROWS, np.random.default_rng(0))
        others, answers = np.roll(rows, 1, axis=0), self._answers(rows)
        redrawn = (np.where(self.state.encoding.sources == one, others, rows) for one in places)
        moves = [abs(self._answers(features) - answers).mean() for features in redrawn]
        return np.asarray(moves / (abs(np.roll(answers, 1, axis=0) - answers).mean() + 1e-300))

    def _answers(self, features: Array) -> Array:
        return self.state.ensemble.answers(features, self.n_jobs)[:, : self.state.task.outputs]

    @property
    def _synthetic(self) -> SyntheticRows:
        return SyntheticRows(self._profile, self.state.encoding)

    @property
    def _profile(self) -> Profile:
        if self.state.profile is None:
            raise NearnetError(
                "this model was saved by an earlier release, which kept no summary of the training "
                "table; train it again to get reasons, sets and novelty"
            )
        return self.state.profile
