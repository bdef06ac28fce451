"""What `nearnet train` does on a folder: score on the rows of some hashes, and fit to all."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.base import clone

from nearnet.auto.assessment import Evaluation, assess, permutation_importance
from nearnet.auto.training import Suspect, Training, find_suspects, mention_flattery
from nearnet.base.errors import NearnetError, NearnetWarning, notice
from nearnet.base.types import Array
from nearnet.base.workers import HERE, Workers
from nearnet.evaluation import splits
from nearnet.kernels.runtime.threads import thread_count
from nearnet.outofcore.networks import WholeTable
from nearnet.outofcore.table import DealtTable, Surveyed, deal
from nearnet.storage.shards import shards_of, with_shards
from nearnet.tables.encoders.encoding import Encoding
from nearnet.tables.phrases import counted
from nearnet.tables.schema.schema import Typed
from nearnet.tabular.classifier import TableClassifier
from nearnet.tabular.examples import Deadline
from nearnet.tabular.fitted import row_prints
from nearnet.tabular.predictor import Space

MOST_HELD_OUT = 20_000
# Rows this few would teach the networks nothing new, so they are not trained again for them.
_NEGLIGIBLE_SHARE = 0.025
_MOST_SEEN = 2**20


def train_folder(
    surveyed: Surveyed,
    model: TableClassifier,
    scratch: Path,
    workers: Workers = HERE,
    *,
    test: Callable[[TableClassifier], Evaluation] | None = None,
    test_columns: Sequence[str] = (),
    study: bool = False,
) -> Training:
    """Like `train`. The workers write in `scratch`, where the model's shards then lie.

    `test` scores the fitted model on a table with the `test_columns`, so that no row is held out.
    """
    model = clone(model)
    model._validate_params()
    deadline = Deadline.after(model.time_limit)
    # From the whole table, since a sample may miss a rare class.
    sized = surveyed.classes, surveyed.sizes
    fitter = _Fitter(model.positive_code(*sized), model.class_weights(*sized), scratch, workers)
    rows = int(surveyed.sizes.sum())
    if model.k and model.model != "mlp" and model.k > rows:
        raise NearnetError(f"k is {model.k}, but there are only {rows:,} rows to learn from")
    if rows < splits.FOLDS:
        raise NearnetError(f"{rows} labelled rows are too few to learn from in shards")
    seed = int(model.generator().integers(2**31))
    table = deal(surveyed, model.column_options(), seed, scratch, workers)
    if test:
        table.schema.locate(test_columns)
    table, are_parted = _checked_for_copies(table, workers)

    known, unseen = (table.ranks, range(0)) if test else _split(table)
    is_negligible = len(unseen) <= _NEGLIGIBLE_SHARE * rows
    suspects = fitter.fit(model, table, known, deadline.part(0.9 if is_negligible else 0.45))
    if unseen:
        evaluation = _score(model, table, unseen, study)
        method = f"{len(unseen) / rows:.{2 if is_negligible else 0}%} of the rows, chosen by hash"
        method += "" if are_parted else ", with copies of a row kept together"
        if is_negligible:
            fitter.add_rows(model, table, unseen)
        else:
            suspects = fitter.fit(model, table, table.ranks, deadline.part(0.9))
    share = min(1.0, _MOST_SEEN / rows)
    model.fitted_ = replace(model.fitted_, seen=_seen(table, share, workers), seen_share=share)
    if test:
        method, evaluation = "the test file", test(model)
        if evaluation.seen and not are_parted:
            message = f"{counted(evaluation.seen, 'test row')} equal a training row"
            warnings.warn(f"{message}, which may flatter the score", NearnetWarning, stacklevel=2)
    return Training(model, rows, method, evaluation, {}, suspects)


@dataclass(frozen=True)
class _Fitter:
    positive: int | None
    class_weights: Array
    scratch: Path
    workers: Workers

    def fit(
        self, model: TableClassifier, table: DealtTable, ranks: range, deadline: Deadline
    ) -> tuple[Suspect, ...]:
        """Fit the usual recipe to a sample, but with all `ranks` in the networks and the shards."""
        sampled, threads = table.spread(ranks), thread_count(model.n_jobs)
        sample, tuned = table.read([sampled]), clone(model)
        tuned.k = model.k and min(model.k, len(sampled))
        whole = WholeTable(table, ranks, sampled, self.scratch, self.workers, threads)
        fit = tuned.fit_table(sample, deadline, whole)
        predictor = tuned.fitted_.predictor
        if (neighbours := predictor.neighbours) is not None:
            place = partial(_place, tuned.fitted_.encoding, neighbours.space)
            shards = table.write_shards(ranks, place, self.scratch, self.workers)
            neighbours = replace(
                neighbours, k=min(model.k or neighbours.k, len(ranks)), rows=shards
            )
        blend = replace(predictor.blend, class_weights=self.class_weights)
        predictor = replace(predictor, neighbours=neighbours, blend=blend)
        model.fitted_ = replace(tuned.fitted_, predictor=predictor, positive=self.positive)
        places = np.arange(len(sampled))
        return find_suspects(fit, sample._replace(positions=places), sample.positions + 1)

    def add_rows(self, model: TableClassifier, table: DealtTable, ranks: range) -> None:
        if (shards := shards_of(model)) and (neighbours := model.fitted_.predictor.neighbours):
            place = partial(_place, model.fitted_.encoding, neighbours.space)
            more = table.write_shards(ranks, place, self.scratch, self.workers)
            with_shards(model, replace(shards, shards=shards.shards + more.shards))


def _place(encoding: Encoding, space: Space, typed: Typed) -> Array:
    return space.place(encoding.apply(typed))


def _checked_for_copies(table: DealtTable, workers: Workers) -> tuple[DealtTable, bool]:
    """Give the notices about a flattering score, and part copies if there is no other way."""
    ranks = table.spread(table.ranks)
    copies = splits.numbered(table.units(ranks))
    mention_flattery(table.read([ranks]), copies)
    if splits.too_few_distinct(copies):
        return table.with_copies_parted(workers), True
    if len(_split(table)[1]) < _wanted(table) / 10:
        notice("a few rows have too many copies to keep together: the score is for rows like them")
        return table.with_copies_parted(workers), True
    return table, False


def _wanted(table: DealtTable) -> int:
    return max(1, min(len(table.ranks) // splits.FOLDS, MOST_HELD_OUT, table.sample_rows))


def _split(table: DealtTable) -> tuple[range, range]:
    """Return the ranks to learn from, and to score on: whole units, at one end of the deck."""
    ranks, wanted = table.ranks, _wanted(table)
    first, last = table.unit_at(wanted).start, table.unit_at(ranks[-1 - wanted]).stop
    if first >= len(ranks[last:]):
        return ranks[first:], ranks[:first]
    return ranks[:last], ranks[last:]


def _score(model: TableClassifier, table: DealtTable, unseen: range, study: bool) -> Evaluation:
    rows = table.read([unseen])
    features = model.fitted_.encoding.apply(rows.typed)
    return assess(
        model,
        table.target,
        table.classes,
        rows.positions + 1,
        rows.codes,
        model.fitted_.predictor.probabilities(features, model.n_jobs),
        groups=table.units(unseen),
        importance=permutation_importance([(model, features, rows.codes)]) if study else (),
    )


def _seen(table: DealtTable, share: float, workers: Workers) -> Array:
    """Collect the prints by which `evaluate` knows a training row: all, or the lowest of them."""

    def prints(ranks: range) -> Array:
        rows = table.read([ranks])
        found = row_prints(rows.typed, rows.codes)
        return np.unique(found[found <= share * 2**64])

    found = workers.run("Noting the rows", prints, table.deck.parts())
    return np.unique(np.concatenate(list(found)))
