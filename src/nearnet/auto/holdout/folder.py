"""Splitting and fitting a table that is sorted on disk: at random, or by time."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.base import clone

from nearnet.auto.holdout.roles import Roles
from nearnet.auto.holdout.suspects import Suspect, find_suspects
from nearnet.auto.holdout.trials import Split
from nearnet.auto.scoring import read_weights
from nearnet.base.errors import NearnetError, notice
from nearnet.base.state import cached
from nearnet.base.types import Array
from nearnet.base.workers import Workers
from nearnet.evaluation import splits
from nearnet.kernels.runtime.threads import thread_count
from nearnet.outofcore.labelled import SampledFolder
from nearnet.outofcore.networks import WholeTable
from nearnet.outofcore.table import RowWriter, StoredTable, group_hasher
from nearnet.storage.shards import shards_of, with_shards
from nearnet.tables.encoders.encoding import Encoding
from nearnet.tables.phrases import listed
from nearnet.tables.schema.schema import Typed
from nearnet.tabular.classifier import TableClassifier
from nearnet.tabular.dataset import Table
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.estimator import TableEstimator
from nearnet.tabular.grouping import with_order
from nearnet.tabular.neighbors.space import Space
from nearnet.tabular.state import TableState, row_prints
from nearnet.tabular.text.repeats import by_text
from nearnet.tabular.training_rows import chance_matches

MOST_HELD_OUT, _ENOUGH_HELD_OUT = 20_000, 5000
# Rows this few would teach the networks nothing new, so they are not trained again for them.
_NEGLIGIBLE_SHARE = 0.025
_FEWEST_GROUPS_HELD_OUT = 200
_MOST_SEEN = 2**21
# Where new rows often equal old ones by chance, an equal row is not taken for a training row.
_FEW_CHANCE_MATCHES = 0.01


@dataclass(frozen=True)
class Stretch:
    """The rows of a stored table at these `ranks`, which are places in its sorted order."""

    table: StoredTable
    ranks: range

    def __len__(self) -> int:
        return len(self.ranks)


class RowsOnDisk:
    """See `SplittableRows`. Rows are given as a `Stretch`. The workers write in `scratch`."""

    def __init__(
        self,
        folder: SampledFolder,
        model: TableEstimator,
        roles: Roles,
        scratch: Path,
        workers: Workers,
    ) -> None:
        self._scratch, self._workers = scratch, workers
        read = roles.read(folder.sample, folder.target, model)
        self._rule = None
        if isinstance(model, TableClassifier) and folder.labels and roles.weight is None:
            # From the whole table, since a sample misjudges a rare class.
            self._rule = model.decision_rule(*folder.labels)
        writer = RowWriter(
            read.take(np.arange(0)),
            seed=int(model.generator().integers(2**31)),
            groups=group_hasher(read, folder.sample, is_asked_for=roles.group is not None),
            times=roles.time_reader(folder.sample, model),
            weights=None if roles.weight is None else partial(read_weights, roles.weight),
        )
        self.table = table = writer.shuffle(folder.partitioned, scratch, workers)
        if len(self) < splits.FOLDS:
            raise NearnetError(f"{len(self)} labelled rows are too few to learn from in shards")
        self.sample = table.read([table.sample(table.ranks)])
        if len(self.sample.targets) == len(self):
            self.sample = model.with_vectors(self.sample)
        if roles.time is None and self._order_matters(writer, folder):
            self.table = replace(table, is_ordered=True)
        self.duplicates = splits.numbered(splits.fingerprints(*self.sample.typed))
        self._keeps_duplicates = bool(table.grouped_by) or self._can_keep_duplicates()
        if not self._keeps_duplicates:
            self.table = self.table.with_duplicates_split(workers)
        self._last_fit: tuple[Stretch, TableState, tuple[Suspect, ...]] | None = None

    def __len__(self) -> int:
        return len(self.table.ranks)

    def at_random(self) -> Split:
        table, (known, unseen) = self.table, self._held_out()
        share = len(unseen) / len(self)
        method = f"{share:.{2 if share <= _NEGLIGIBLE_SHARE else 0}%} of the rows, chosen by hash"
        if table.grouped_by:
            method += f", with each {listed(table.grouped_by)} kept whole"
        elif self._keeps_duplicates:
            method += ", with duplicate rows kept together"
        return Split(method, [(Stretch(table, known), Stretch(table, table.sample(unseen)))])

    def latest(self, method: str) -> Split | None:
        if not self.table.is_ordered:
            return None
        table = self._in_order
        # Rows of one moment stay together.
        moment = table.unit_at(len(self) - len(self) // splits.FOLDS)
        cut = moment.start or moment.stop
        later = Stretch(table, table.sample(table.ranks[cut:])) if cut < len(self) else None
        return Split(method, [(Stretch(table, table.ranks[:cut]), later)]) if later else None

    def unordered(self) -> "RowsOnDisk":
        other = copy(self)
        other.table = replace(self.table, is_ordered=False)
        return other

    def read(self, rows: Stretch) -> Table:
        read = rows.table.read([rows.ranks])
        if (units := read.groups) is None:
            units = by_text(read.schema, read.typed, splits.fingerprints(*read.typed))
        return read._replace(groups=units if self._keeps_duplicates else read.positions)

    def names(self, positions: Array) -> Array:
        return positions + 1

    def cells(self, positions: Array) -> None:
        """The input is not kept."""

    def fit(self, model: TableEstimator, rows: Stretch, deadline: Deadline) -> None:
        """Fit the usual recipe to a sample, but with all `rows` in the networks and the shards."""
        table, tuned = rows.table, clone(model)
        ranks, threads = table.sample(rows.ranks), thread_count(model.n_jobs)
        sample, tuned.k = table.read([ranks]), model.k and min(model.k, len(ranks))
        if len(rows) < len(self) and self._is_final(rows):
            deadline = deadline.part(1.8)  # No second fit will follow, so this one has its time.
        whole = WholeTable(table, rows.ranks, ranks, self._scratch, self._workers, threads)
        if sample.schema.textual and len(ranks) < len(rows):
            notice(f"the text is learned from a sample of {len(ranks):,} rows")
        # A text model would embed every row again in each epoch.
        held_out = tuned.fit_table(sample, deadline.part(0.9), None if model.text_model else whole)
        state = tuned.fitted_.with_task(self._rule) if self._rule else tuned.fitted_
        # With text, the neighbours keep to the sample: only its text features are out of fold.
        if (neighbours := state.neighbours) is not None and state.texts is None:
            place = partial(_place, state.encoding, neighbours.space)
            shards = table.write_shards(rows.ranks, place, self._scratch, self._workers)
            state = state.with_rows(shards, min(model.k or neighbours.k, len(rows)))
        model.fitted_ = state
        self._last_fit = rows, state, find_suspects(held_out, sample, sample.positions + 1)

    def fit_all(self, model: TableEstimator, deadline: Deadline) -> tuple[Suspect, ...]:
        table = self._in_order if self.table.is_ordered else self.table
        if self._last_fit is None or not self._is_final(self._last_fit[0]):
            self.fit(model, Stretch(table, table.ranks), deadline)
        assert self._last_fit is not None
        known, state, suspects = self._last_fit
        model.fitted_ = _with_fingerprints(state, table, self._workers)
        others = table.ranks[: known.ranks.start] or table.ranks[known.ranks.stop :]
        if others and (shards := shards_of(model)) and (neighbours := state.neighbours):
            place = partial(_place, state.encoding, neighbours.space)
            more = table.write_shards(others, place, self._scratch, self._workers)
            with_shards(model, replace(shards, shards=shards.shards + more.shards))
        return suspects

    @cached
    def _in_order(self) -> StoredTable:
        return self.table.sorted_by_time(self._workers)

    def _is_final(self, rows: Stretch) -> bool:
        """Tell whether a fit to these rows is as good as one to all."""
        is_nearly_all = len(self) - len(rows) <= _NEGLIGIBLE_SHARE * len(self)
        return is_nearly_all and not self.table.is_ordered

    def _order_matters(self, writer: RowWriter, folder: SampledFolder) -> bool:
        """Look at the sample for slow changes, and at the first rows for short runs."""
        parts = [self.sample.take(np.argsort(self.sample.positions))]
        if len(self.sample.targets) < len(self):
            head = writer.records(folder.partitioned.head, 0, self.table.texts, check=False)
            parts.append(self.table.as_table(head))
        return any(with_order(part).times is not None for part in parts if len(part.targets))

    def _can_keep_duplicates(self) -> bool:
        if splits.too_few_distinct(self.duplicates):
            return False
        if not (is_enough := len(self._held_out()[1]) >= self._wanted / 10):
            notice("a few rows have too many duplicates to keep together, so those are split")
        return is_enough

    @property
    def _wanted(self) -> int:
        most = min(MOST_HELD_OUT, self.table.sample_rows)
        if (negligible := int(0.98 * _NEGLIGIBLE_SHARE * len(self))) >= _ENOUGH_HELD_OUT:
            most = min(most, negligible)  # This spares a second fit.
        if self.sample.groups is not None:
            groups = len(np.unique(self.sample.groups))
            is_counted = groups < len(self.sample.groups) / 2
            most = max(most, _FEWEST_GROUPS_HELD_OUT * len(self) // groups * is_counted)
        return max(1, min(len(self) // splits.FOLDS, most))

    def _held_out(self) -> tuple[range, range]:
        """Return the ranks to learn from, and to score on: whole units, at one end."""
        table, ranks = self.table, self.table.ranks
        first, last = table.unit_at(self._wanted).start, table.unit_at(ranks[~self._wanted]).stop
        if table.grouped_by and not first and last == len(ranks):
            first = table.unit_at(0).stop
        if first == len(ranks):
            raise NearnetError(
                f"{listed(table.grouped_by)} has only one group, so none can be held out"
            )
        if first >= len(ranks[last:]):
            return ranks[first:], ranks[:first]
        return ranks[:last], ranks[last:]


def _place(encoding: Encoding, space: Space, typed: Typed) -> Array:
    return space.place(encoding.apply(typed))


def _with_fingerprints(state: TableState, table: StoredTable, workers: Workers) -> TableState:
    """Add the fingerprints by which a training row is known: all, or the lowest of them."""
    share, known_rows = min(1.0, _MOST_SEEN / len(table.ranks)), state.training_rows

    def hashes(ranks: range) -> list[Array]:
        rows = table.read([ranks])
        both = row_prints(rows.typed, rows.targets), splits.fingerprints(*rows.typed)
        return [np.unique(found[found <= share * 2**64]) for found in both]

    parts = zip(*workers.run("Hashing the rows", hashes, table.stored.parts()), strict=True)
    seen, features = (np.unique(np.concatenate(part)) for part in parts)
    sample = table.read([table.sample(table.ranks)]).typed
    if known_rows:
        is_rare = chance_matches(sample, len(table.ranks)) < _FEW_CHANCE_MATCHES
        if is_rare:
            known_rows = replace(known_rows, others=np.setdiff1d(features, known_rows.answered))
        elif len(sample.numbers) < len(table.ranks):
            known_rows = None
    return replace(state, seen=seen, seen_share=share, training_rows=known_rows)
