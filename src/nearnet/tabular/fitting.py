"""A fit from end to end: encode, tune the neighbours, train the networks, blend."""

from typing import NamedTuple, Protocol

import numpy as np

from nearnet.base.types import Array
from nearnet.evaluation.splits import FOLDS, assign_folds, fingerprints, numbered, runs_of, units_of
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.tables.encoders.encoding import Encoding, fit_encoding
from nearnet.tabular.blending import fit_blend, with_bag_favoured, without_minor_members
from nearnet.tabular.dataset import MIN_SHARED_ROWS, Dataset, Table
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.ensemble import Ensemble, Member
from nearnet.tabular.inspection.profile import fit_profile
from nearnet.tabular.neighbors.member import Neighbours, Rows
from nearnet.tabular.neighbors.space import Space
from nearnet.tabular.neighbors.tuning import tune_neighbours
from nearnet.tabular.networks.bagging import (
    Trainers,
    calibrated,
    folds_used,
    gain_from_averaging,
    mean_curves,
    train_bag,
)
from nearnet.tabular.networks.network import Network
from nearnet.tabular.networks.plans import plan_networks
from nearnet.tabular.regression.linear import fit_linear
from nearnet.tabular.regression.spread import fit_spread
from nearnet.tabular.regression.totals import with_fair_total
from nearnet.tabular.regression.trend import fit_trend
from nearnet.tabular.state import TableState, Tuning, row_prints
from nearnet.tabular.tasks.classification import Classification
from nearnet.tabular.tasks.regression import Regression
from nearnet.tabular.text.embedding import with_embeddings
from nearnet.tabular.text.fitting import fit_text
from nearnet.tabular.text.repeats import by_text
from nearnet.tabular.text.similar import TrainingTexts
from nearnet.tabular.training_rows import MOST_ANSWERS_WITH_TEXT, note_training_rows

# A larger table has more folds, so that each network sets fewer of its rows aside.
_ROWS_PER_FOLD = 4000
_MOST_FOLDS = 100
_MUCH_TEXT = 0.15  # of the variance of the sparse members' scores
_MOST_HELD_OUT, _CELLS_HELD_OUT = 20_000, 2**21


class HeldOut(NamedTuple):
    """The `answers` for some `rows` of a table, from members and a blend that never saw them."""

    rows: Array
    features: Array
    answers: Array


class Whole(Protocol):
    """A table too large to hold, of which the one being fitted is a sample."""

    @property
    def rows(self) -> int: ...

    def folded(self, dataset: Dataset) -> Dataset:
        """Return the dataset in folds that reach over the whole table."""

    def trainers(self, encoding: Encoding, dataset: Dataset) -> Trainers:
        """Return what trains the networks on all its rows."""


def prepare(
    table: Table, random: np.random.Generator, min_rows: int = 1
) -> tuple[Encoding, Dataset]:
    """Fit the encoding, and share the rows out among folds."""
    task, targets, weights = table.task, table.targets, _relative(table.weights)
    prints = fingerprints(*table.typed)
    duplicates, alike = numbered(prints), numbered(by_text(table.schema, table.typed, prints))
    # A lone group cannot be held out, so it is split as if there were none.
    is_grouped = table.groups is not None and np.ptp(table.groups) > 0
    units = units_of(alike, table.groups if is_grouped else None)
    if table.times is not None:
        units, is_grouped = runs_of(table.times, units), units.max() > 0
    # Each fold should also have a few hundred units.
    count = int(np.clip(min(len(units), 10 * units.max()) // _ROWS_PER_FOLD, FOLDS, _MOST_FOLDS))
    folds = assign_folds(task.strata(targets), units, random, count)
    encoding, features = fit_encoding(
        table.schema, table.typed, task.as_matrix(targets), folds % FOLDS, weights, min_rows
    )
    if table.vectors is not None:
        encoding, features = with_embeddings(encoding, features, table.typed, table.vectors)
    by_row = features, targets, folds, duplicates, units if is_grouped else None, weights
    return encoding, Dataset(task, len(encoding.ranked), *by_row)


def fit_state(
    table: Table,
    *,
    model: str,
    k: int | None,
    deadline: Deadline,
    random: np.random.Generator,
    threads: int,
    whole: Whole | None = None,
) -> tuple[TableState, HeldOut]:
    """Fit the networks, the neighbours or both, and blend them."""
    min_rows = MIN_SHARED_ROWS if model == "mlp" else 1
    table = table.without_rare_levels(min_rows)
    encoding, dataset = prepare(table, random, min_rows)
    task, count, text = table.task, len(table.targets), None
    if whole is not None:
        count, dataset = whole.rows, whole.folded(dataset)
    has_networks, has_neighbours = model != "knn", model != "mlp"
    if table.schema.textual:
        is_alone = not dataset.features.shape[1]
        limit = deadline.part(0.8 if is_alone else 0.45)
        text = fit_text(table.typed.texts, encoding, dataset, min_rows, limit, random, threads)
        encoding, dataset = text.encoding, text.dataset
        if has_networks and text.member:
            # Of text alone, the networks would only repeat its scores. So would the neighbours
            # wherever the text counts for much, unless they have a text model's vectors.
            has_networks = not is_alone
            has_neighbours &= bool(table.vectors) or (not is_alone and text.share < _MUCH_TEXT)
    width = dataset.features.shape[1]
    kinds, folds = plan_networks(count, width, dataset.ranked, task), folds_used(dataset, count)
    for_rows, for_neighbours, for_networks, for_others = random.spawn(4)
    rows = np.flatnonzero(dataset.folds < len(folds))
    most = min(_MOST_HELD_OUT, max(200, _CELLS_HELD_OUT // task.outputs))
    rows = np.sort(for_rows.permutation(rows)[:most])
    unseen = dataset.take(rows)

    # Each member's answers for the unseen rows: the bag's, the neighbours', then any others'.
    by_member: list[Array] = []
    networks: tuple[Network, ...] = ()
    others: tuple[Member, ...] = ()
    neighbours, tuning, gain = None, Tuning(), 0.0
    if has_neighbours:
        space, k, power, votes, ks, scores = tune_neighbours(
            dataset,
            encoding,
            rows,
            k=k,
            is_alone=model == "knn",
            deadline=deadline.part(0.8 if model == "knn" else 0.25),
            random=for_neighbours,
            threads=threads,
        )
        points = _training_points(table, encoding, dataset, space, threads)
        neighbours = Neighbours(space, k, power, points)
        tuning, by_member = Tuning(ks, scores), [votes]
    if has_networks:
        elsewhere = None if whole is None else whole.trainers(encoding, dataset)
        bag = train_bag(dataset, kinds, folds, deadline.part(0.9), for_networks, threads, elsewhere)
        networks, answers = calibrated(bag, unseen, threads)
        tuning = Tuning(tuning.k, tuning.k_score, *mean_curves(bag))
        by_member.insert(0, answers)
        gain = gain_from_averaging(bag, unseen) if isinstance(task, Regression) else 0.0
    if text and text.member and model != "knn":
        others, by_member = (text.member,), [*by_member, text.member.from_scores(text.scores[rows])]
    if isinstance(task, Regression) and model != "knn":
        for member, answers in fit_linear(dataset, rows, for_others):
            others, by_member = (*others, member), [*by_member, answers]

    blend, answers = fit_blend(dataset, rows, by_member, len(networks), neighbours is not None)
    blend, others = without_minor_members(blend if text else with_bag_favoured(blend), others)
    trend, spread = None, None
    if isinstance(task, Regression):
        means = answers[:, 0].clip(task.low, task.high)
        trend = fit_trend(dataset, encoding.ranked, unseen.features, means)
        gain *= blend.network_shares.sum() ** 2
        spread, sizes = fit_spread(unseen, means, gain, deadline, for_others, threads)
        answers = np.column_stack([means, sizes])
    assert isinstance(task, Classification | Regression)
    ensemble = Ensemble(task, networks, neighbours, others, blend, trend, spread)
    if isinstance(task, Regression) and task.link == "log":
        ensemble = with_fair_total(ensemble, unseen, threads)
    answered = (
        _with_other_rows(ensemble, dataset, rows, answers, threads) if text else (rows, answers)
    )
    state = TableState(
        table.schema,
        encoding,
        ensemble,
        table.target,
        tuning,
        seen=np.unique(row_prints(table.typed, table.targets)),
        array_dtype=table.array_dtype,
        training_rows=note_training_rows(table.typed, *answered),
        texts=TrainingTexts.of(table) if text and model != "mlp" else None,
        profile=fit_profile(table, encoding, dataset, rows, answers, neighbours, random),
    )
    return state, HeldOut(rows, unseen.features, answers)


def _with_other_rows(
    ensemble: Ensemble, dataset: Dataset, rows: Array, answers: Array, threads: int
) -> tuple[Array, Array]:
    """Answer more training rows, from their out-of-fold text scores, which only a fit has."""
    others = np.setdiff1d(np.arange(len(dataset.targets)), rows)
    others = others[: MOST_ANSWERS_WITH_TEXT // answers.shape[1]]
    more = ensemble.answers(dataset.features[others], threads, leave_out=True)
    return np.concatenate([rows, others]), np.concatenate([answers, more])


def _training_points(
    table: Table, encoding: Encoding, dataset: Dataset, space: Space, threads: int
) -> Rows:
    """Place the rows just as new ones will be, so that each is at distance 0 from itself.

    But a text keeps its out-of-fold scores, since those that it would get now repeat its target.
    """
    order = np.argsort(table.positions, kind="stable")
    if (np.diff(table.positions) < 0).any():
        table = table.take(order)
    points = np.empty((len(table.targets), space.width), np.float32)

    def place(part: slice) -> None:
        typed = table.typed.take(part)
        features = dataset.features[order[part]] if encoding.texts else encoding.apply(typed)
        points[part] = space.place(features)

    parallel_map(place, blocks(len(points), 2**13), threads)
    weights = _relative(table.weights)
    return Rows(points, table.targets, table.positions, np.empty(0) if weights is None else weights)


def _relative(weights: Array | None) -> Array | None:
    """Scale weights to a mean of 1, which is what the priors of a fit are measured against."""
    if weights is None:
        return None
    shares = np.maximum(weights / weights.max(), 1e-30)
    return np.asarray(shares / shares.mean())
