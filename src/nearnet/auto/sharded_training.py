"""What `nearnet train` does on a folder: score on the rows of some hashes, and fit to all."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.base import clone

from nearnet.auto.assessment import Evaluation, assess, permutation_importance
from nearnet.auto.classifier import TableClassifier
from nearnet.auto.examples import Deadline
from nearnet.auto.fitted import row_prints
from nearnet.auto.sharded_fitting import Fitter
from nearnet.auto.sharded_table import DealtTable, Surveyed, deal
from nearnet.auto.training import Training, find_suspects, mention_flattery
from nearnet.base.errors import NearnetError, NearnetWarning, notice
from nearnet.base.types import Array
from nearnet.base.workers import HERE, Workers
from nearnet.evaluation import splits
from nearnet.tables.phrases import counted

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
    study: bool = False,
) -> Training:
    """Like `train`. The workers write in `scratch`, where the model's shards then lie.

    `test` scores the fitted model on other rows, so that none of these is held out.
    """
    model = clone(model)
    model._validate_params()
    deadline = Deadline.after(model.time_limit)
    fitter = Fitter(model, surveyed.classes, surveyed.sizes, scratch, workers)
    seed = int(model.generator().integers(2**31))
    table = deal(surveyed, model.column_options(), seed, scratch, workers)
    rows = len(table.ranks)
    if model.k and model.model != "mlp" and model.k > rows:
        raise NearnetError(
            f"k is {model.k}, but there are only {counted(rows, 'row')} to learn from"
        )
    table, are_parted = _checked_for_copies(table, workers)

    if test is not None:
        fitted = fitter.fit(table, table.ranks, deadline)
    else:
        known, unseen = _split(table)
        is_negligible = len(unseen) <= _NEGLIGIBLE_SHARE * rows
        trial = fitter.fit(table, known, deadline.part(0.9 if is_negligible else 0.45))
        evaluation = _score(trial.model, table, unseen, study)
        if is_negligible:
            fitted = fitter.extended(trial, unseen)
        else:
            fitted = fitter.fit(table, table.ranks, deadline)
    model = fitted.model
    share = min(1.0, _MOST_SEEN / rows)
    model.fitted_ = replace(model.fitted_, seen=_seen(table, share, workers), seen_share=share)
    if test is not None:
        method, evaluation = "the test file", test(model)
        if evaluation.seen and not are_parted:
            message = f"{counted(evaluation.seen, 'test row')} equal a training row"
            warnings.warn(f"{message}, which may flatter the score", NearnetWarning, stacklevel=2)
    else:
        method = f"{len(unseen) / rows:.{2 if is_negligible else 0}%} of the rows, chosen by hash"
        method += "" if are_parted else ", with copies of a row kept together"
    sample = fitted.sample
    suspects = find_suspects(
        fitted.fit, sample._replace(positions=np.arange(len(sample.codes))), sample.positions + 1
    )
    return Training(model, rows, method, replace(evaluation, model=model), {}, suspects)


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
    return (
        (ranks[first:], ranks[:first])
        if first >= len(ranks[last:])
        else (ranks[:last], ranks[last:])
    )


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
