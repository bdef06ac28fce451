"""Splitting and fitting a table that is shuffled on disk. Any stretch of it is a random sample."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.base import clone

from nearnet.auto.holdout.suspects import Suspect, find_suspects
from nearnet.auto.holdout.trials import Split
from nearnet.base.errors import NearnetError, notice
from nearnet.base.types import Array
from nearnet.base.workers import Workers
from nearnet.evaluation import splits
from nearnet.kernels.runtime.threads import thread_count
from nearnet.outofcore.networks import WholeTable
from nearnet.outofcore.table import SampledFolder, ShuffledTable, shuffle_table
from nearnet.storage.shards import shards_of, with_shards
from nearnet.tables.encoders.encoding import Encoding
from nearnet.tables.schema.schema import Typed
from nearnet.tabular.classifier import TableClassifier
from nearnet.tabular.dataset import Table
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.neighbors.member import Space
from nearnet.tabular.state import TableState, row_prints

MOST_HELD_OUT = 20_000
# Rows this few would teach the networks nothing new, so they are not trained again for them.
_NEGLIGIBLE_SHARE = 0.025
_MOST_SEEN = 2**20


class RowsOnDisk:
    """See `TrainingRows`. Rows are given as ranges of ranks. The workers write in `scratch`."""

    def __init__(
        self, folder: SampledFolder, model: TableClassifier, scratch: Path, workers: Workers
    ) -> None:
        self.sizes, self._scratch, self._workers = folder.sizes, scratch, workers
        # From the whole table, since a sample may miss a rare class.
        self._task = model.decision_rule(folder.classes, self.sizes)
        if len(self) < splits.FOLDS:
            raise NearnetError(f"{len(self)} labelled rows are too few to learn from in shards")
        seed = int(model.generator().integers(2**31))
        self._table = table = shuffle_table(folder, model.column_options(), seed, scratch, workers)
        self.sample = table.read([table.sample(table.ranks)])
        self.duplicates = splits.numbered(table.units(table.sample(table.ranks)))
        self._keeps_duplicates = not splits.too_few_distinct(self.duplicates)
        if self._keeps_duplicates and len(self._held_out()[1]) < self._wanted / 10:
            notice(
                "a few rows have too many duplicates to keep together: the score is for such rows"
            )
            self._keeps_duplicates = False
        if not self._keeps_duplicates:
            self._table = table.with_duplicates_split(workers)
        self._last_fit: tuple[range, TableState, tuple[Suspect, ...]] | None = None

    def __len__(self) -> int:
        return int(self.sizes.sum())

    def main_split(self) -> Split:
        known, unseen = self._held_out()
        share = len(unseen) / len(self)
        method = f"{share:.{2 if share <= _NEGLIGIBLE_SHARE else 0}%} of the rows, chosen by hash"
        method += ", with duplicate rows kept together" * self._keeps_duplicates
        return Split(method, [(known, unseen)])

    def last_rows(self) -> Split | None:
        return None

    def read(self, rows: range) -> Table:
        return self._table.read([rows])._replace(groups=self._table.units(rows))

    def names(self, positions: Array) -> Array:
        return positions + 1

    def fit(self, model: TableClassifier, rows: range, deadline: Deadline) -> None:
        """Fit the usual recipe to a sample, but with all `rows` in the networks and the shards."""
        table, tuned = self._table, clone(model)
        ranks, threads = table.sample(rows), thread_count(model.n_jobs)
        sample, tuned.k = table.read([ranks]), model.k and min(model.k, len(ranks))
        if self._is_nearly_all(rows) and len(rows) < len(self):
            deadline = deadline.part(1.8)  # No second fit will follow, so this one has its time.
        whole = WholeTable(table, rows, ranks, self._scratch, self._workers, threads)
        held_out = tuned.fit_table(sample, deadline.part(0.9), whole)
        state = tuned.fitted_.with_task(self._task)
        if (neighbours := state.neighbours) is not None:
            place = partial(_place, state.encoding, neighbours.space)
            shards = table.write_shards(rows, place, self._scratch, self._workers)
            state = state.with_rows(shards, min(model.k or neighbours.k, len(rows)))
        model.fitted_ = state
        self._last_fit = rows, state, find_suspects(held_out, sample, sample.positions + 1)

    def fit_all(self, model: TableClassifier, deadline: Deadline) -> tuple[Suspect, ...]:
        table = self._table
        if self._last_fit is None or not self._is_nearly_all(self._last_fit[0]):
            self.fit(model, table.ranks, deadline)
        assert self._last_fit is not None
        known, state, suspects = self._last_fit
        share = min(1.0, _MOST_SEEN / len(self))
        model.fitted_ = replace(state, seen=_seen(table, share, self._workers), seen_share=share)
        others = table.ranks[: known.start] or table.ranks[known.stop :]
        if others and (shards := shards_of(model)) and (neighbours := state.neighbours):
            place = partial(_place, state.encoding, neighbours.space)
            more = table.write_shards(others, place, self._scratch, self._workers)
            with_shards(model, replace(shards, shards=shards.shards + more.shards))
        return suspects

    def _is_nearly_all(self, rows: range) -> bool:
        return len(self) - len(rows) <= _NEGLIGIBLE_SHARE * len(self)

    @property
    def _wanted(self) -> int:
        return max(1, min(len(self) // splits.FOLDS, MOST_HELD_OUT, self._table.sample_rows))

    def _held_out(self) -> tuple[range, range]:
        """Return the ranks to learn from, and to score on: whole units, at one end."""
        table, ranks = self._table, self._table.ranks
        first, last = table.unit_at(self._wanted).start, table.unit_at(ranks[~self._wanted]).stop
        if first >= len(ranks[last:]):
            return ranks[first:], ranks[:first]
        return ranks[:last], ranks[last:]


def _place(encoding: Encoding, space: Space, typed: Typed) -> Array:
    return space.place(encoding.apply(typed))


def _seen(table: ShuffledTable, share: float, workers: Workers) -> Array:
    """Collect the prints by which `evaluate` knows a training row: all, or the lowest of them."""

    def prints(ranks: range) -> Array:
        rows = table.read([ranks])
        found = row_prints(rows.typed, rows.targets)
        return np.unique(found[found <= share * 2**64])

    found = workers.run("Noting the rows", prints, table.stored.parts())
    return np.unique(np.concatenate(list(found)))
