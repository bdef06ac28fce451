"""Permutation importance: which columns a model leans on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearnet.auto.adapter import TableAdapter
from nearnet.base.errors import notice
from nearnet.base.progress import track
from nearnet.base.types import Array
from nearnet.tables.schema.schema import Typed
from nearnet.tabular.inspection.inspector import Inspector

# Rows are predicted again for each column, so this many predictions are shared among the columns.
PREDICTIONS = 100_000
MOST_COLUMNS = 1000
MOST_ROWS, MOST_SHUFFLES = 5000, 5


class FittedFold(NamedTuple):
    """A fitted model, and rows that it did not learn from."""

    model: TableAdapter
    typed: Typed
    truth: Array


@dataclass(frozen=True)
class Importance:
    """What shuffling one column costs in accuracy or R², with the standard error `spread`.

    Only a classifier has a log loss.
    """

    column: str
    score_lost: float
    spread: float
    log_loss_added: float | None

    @property
    def harm(self) -> float:
        """What columns are ranked by. Log loss notices one that matters only for a rare class."""
        return self.score_lost if self.log_loss_added is None else self.log_loss_added


def permutation_importance(folds: Sequence[FittedFold]) -> tuple[Importance, ...]:
    """Shuffle each original column in turn, with all the features made from it, and rescore.

    The folds are pooled, and large ones are sampled.
    """
    schema = folds[0].model.schema
    if len(schema.columns) > MOST_COLUMNS:
        notice(f"columns are not ranked where there are more than {MOST_COLUMNS:,}")
        return ()
    random, width = np.random.default_rng(0), len(schema.columns)
    share = min(MOST_ROWS, PREDICTIONS // width) / sum(len(one.truth) for one in folds)
    shuffles = int(np.clip(share, 1, MOST_SHUFFLES))
    harms: dict[str, list[Array]] = {}
    with track("Ranking the columns", width * len(folds)) as advance:
        for model, typed, truth in folds:
            rows = random.permutation(len(truth))[: int(np.ceil(share * len(truth)))]
            donors = np.concatenate([random.permutation(len(truth))[rows] for _ in range(shuffles)])
            features = model.state.encoding.apply(typed)
            before = _errors_and_losses(model, features[rows], truth[rows])
            rows = np.tile(rows, shuffles)
            for place, column in enumerate(Inspector(model.state).columns):
                own = np.flatnonzero(model.state.encoding.sources == place)
                shuffled = features[rows]
                shuffled[:, own] = features[np.ix_(donors, own)]
                after = _errors_and_losses(model, shuffled, truth[rows]).reshape(2, shuffles, -1)
                harms.setdefault(column.name, []).append(after.mean(axis=1) - before)
                advance(1)
    has_classes = folds[0].model.state.task.name == "classification"
    return tuple(_summarise(name, np.hstack(parts), has_classes) for name, parts in harms.items())


def _errors_and_losses(model: TableAdapter, features: Array, truth: Array) -> Array:
    """Return two arrays: each row's part in the error rate or in 1 - R², and its loss."""
    task, answers = model.state.task, model.answers_for_features(features)
    return np.stack([1.0 - task.row_scores(truth, answers), task.row_losses(truth, answers)])


def _summarise(column: str, harms: Array, has_classes: bool) -> Importance:
    errors, losses = harms
    spread, log_loss = errors.std() / np.sqrt(len(errors)), float(losses.mean())
    return Importance(
        column, float(errors.mean()), float(spread), log_loss if has_classes else None
    )
