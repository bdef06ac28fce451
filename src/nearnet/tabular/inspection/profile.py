"""What a model keeps of its training table in order to be inspected. None of it is a row."""

from dataclasses import dataclass

import numpy as np

from nearnet.base.types import Array
from nearnet.tables.encoders.encoding import Encoding
from nearnet.tables.schema.schema import UNSEEN, Schema
from nearnet.tabular.dataset import Dataset, Table
from nearnet.tabular.inspection.conformal import true_scores
from nearnet.tabular.inspection.histograms import Histogram, columns_of
from nearnet.tabular.inspection.mixture import Mixture
from nearnet.tabular.inspection.novelty import NEIGHBOURS, Novelty, compress_tails, uncertainty
from nearnet.tabular.neighbors.member import Neighbours

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 2000, 20_000, 2**22  # for the histograms
_MIXTURE_ROWS, _NOVELTY_ROWS = 4000, 1500
_MOST_IN_GROUP = 200
_TEXT_GROUPS, _TEXTS_PER_GROUP = 200, 5


@dataclass(frozen=True, eq=False)
class Profile:
    """`histograms` describe the numeric and then the categorical columns of so many `rows`.

    The rows make up `units` groups that are independent of one another. Each text column has
    `text_features`: the mean features of groups of like texts.

    The rest comes from held-out answers. `predictions` describes the predicted numbers, the second
    of two classes' probabilities, or the predicted classes. `true_scores` calibrate the conformal
    sets.
    """

    rows: int
    units: int
    histograms: tuple[Histogram, ...]
    text_features: tuple[Array, ...]
    novelty: Novelty
    predictions: Histogram
    true_scores: Array

    def matches(self, schema: Schema, encoding: Encoding) -> bool:
        numeric, tabular = len(schema.numeric), len(self.histograms)
        sizes = [len(column.levels) - UNSEEN for column in schema.categorical]
        text_widths = np.bincount(encoding.sources, minlength=tabular)[tabular:].tolist()
        return (
            0 < self.units <= self.rows
            and [len(one.knots) > 0 for one in self.histograms]
            == [True] * numeric + [False] * len(sizes)
            and [len(one.shares) for one in self.histograms[numeric:]] == sizes
            and [one.shape[1:] for one in self.text_features] == [(one,) for one in text_widths]
            and np.isin(self.novelty.columns, range(tabular)).all().item()
            and np.isin(self.novelty.features, range(len(encoding.sources))).all().item()
        )


def fit_profile(
    table: Table,
    encoding: Encoding,
    dataset: Dataset,
    held_out: Array,
    answers: Array,
    neighbours: Neighbours | None,
    random: np.random.Generator,
) -> Profile:
    """Summarise a table, given the `answers` that its rows `held_out` got while unseen."""
    schema, task = table.schema, dataset.task
    most = int(np.clip(_MOST_CELLS // len(schema.columns), _FEWEST_ROWS, _MOST_ROWS))
    rows = random.choice(len(table.targets), min(most, len(table.targets)), replace=False)
    cells, numeric = columns_of(table.typed.take(rows)), len(schema.numeric)
    histograms = [Histogram.of_numbers(column) for column in cells[:numeric]] + [
        Histogram.of_categories(bins, len(column.levels) - UNSEEN)
        for column, bins in zip(schema.categorical, cells[numeric:], strict=True)
    ]
    text_features = [
        _group_means(dataset.features[np.ix_(rows, np.flatnonzero(encoding.sources == place))])
        for place in range(len(histograms), len(schema.columns))
    ]
    novelty = _fit_novelty(table, encoding, dataset, rows, random)
    chosen = random.permutation(len(held_out))
    chosen = chosen[_is_for_calibration(dataset, held_out[chosen], True)][:_NOVELTY_ROWS]
    unseen = held_out[chosen]
    novelty = novelty.calibrated(
        novelty.surprisals(table.typed.take(unseen), histograms, len(rows)),
        dataset.features[unseen],
        _distances(neighbours, table, dataset, unseen)
        if neighbours
        else uncertainty(answers[chosen]),
    )
    units = len(rows) if dataset.groups is None else len(np.unique(dataset.groups[rows]))

    true = np.empty(0)
    if task.name == "classification":
        true = true_scores(table.typed.take(held_out), table.targets[held_out], answers)
    if task.outputs <= 2:
        predictions = Histogram.of_numbers(answers[:, task.outputs - 1])
    else:
        shares = np.bincount(task.decide(answers), minlength=task.outputs) / len(answers)
        predictions = Histogram(np.empty(0, np.float32), shares.astype(np.float32))
    summaries = tuple(histograms), tuple(text_features), novelty, predictions, true
    return Profile(len(rows), units, *summaries)


def _group_means(features: Array) -> Array:
    order = np.lexsort([features.max(axis=1), features.argmax(axis=1)])
    count = int(np.clip(len(features) // _TEXTS_PER_GROUP, 1, _TEXT_GROUPS))
    return np.array([part.mean(axis=0) for part in np.array_split(features[order], count)])


def _fit_novelty(
    table: Table, encoding: Encoding, dataset: Dataset, rows: Array, random: np.random.Generator
) -> Novelty:
    """Fit the mixture to those of the shuffled `rows` that will not calibrate it."""
    schema = table.schema
    dates = [place for place, column in enumerate(schema.numeric) if column.kind == "date"]
    skipped = np.array(dates if len(dates) < len(schema.columns) else [], np.intp)
    features = np.flatnonzero(~np.isin(encoding.sources, skipped))
    known = rows[_is_for_calibration(dataset, rows, False)]
    firsts = np.sort(np.unique(dataset.duplicates[known], return_index=True)[1])
    points = compress_tails(dataset.features[np.ix_(known[firsts[:_MIXTURE_ROWS]], features)])
    columns = np.setdiff1d(np.arange(len(schema.numeric + schema.categorical)), skipped)
    return Novelty(columns, features, Mixture.fit(points, random), np.zeros((4, 1), np.float32))


def _is_for_calibration(dataset: Dataset, rows: Array, wanted: bool) -> Array:
    """Mark the rows of every third fold, or of the others; but all rows where that leaves none."""
    marks = (dataset.folds[rows] % 3 == 0) == wanted
    return np.asarray(marks | ~marks.any())


def _distances(neighbours: Neighbours, table: Table, dataset: Dataset, rows: Array) -> Array:
    """Return training rows' mean distances to the nearest rows that are not of their own group."""
    units = dataset.duplicates if dataset.groups is None else dataset.groups
    unit_at = np.zeros(table.positions.max() + 1, np.intp)
    unit_at[table.positions] = units
    in_group = min(int(np.quantile(np.bincount(units)[units[rows]], 0.95)), _MOST_IN_GROUP)
    n = min(in_group + NEIGHBOURS, len(neighbours.rows))
    distances, found, _ = neighbours.nearest(dataset.features[rows], n, None)
    distances = np.where(unit_at[found] == units[rows, np.newaxis], distances[:, -1:], distances)
    return np.asarray(np.sort(distances)[:, :NEIGHBOURS].mean(axis=1))
