"""A fit from end to end: encode, tune the neighbours, train the networks, blend."""

from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from nearnet.base.types import Array
from nearnet.evaluation.splits import FOLDS, assign_folds, fingerprints, numbered, units_of
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.tables.encoders.encoding import Encoding, learn_encoding
from nearnet.tables.schema.schema import Typed
from nearnet.tabular.blending import fit_blend, fit_copy_weight
from nearnet.tabular.examples import Deadline, Examples, Table
from nearnet.tabular.fitted import Tuning
from nearnet.tabular.neighbors.tuning import tune_neighbours
from nearnet.tabular.networks.bagging import (
    Trainers,
    calibrated,
    folds_used,
    mean_curves,
    train_bag,
)
from nearnet.tabular.networks.training import plan
from nearnet.tabular.predictor import Neighbours, Network, Predictor, Rows, Space

# A larger table has more folds, so that each network sets fewer of its rows aside.
_ROWS_PER_FOLD = 4000
_MOST_FOLDS = 100
_MOST_HELD_OUT, _CELLS_HELD_OUT = 20_000, 2**21


class Fit(NamedTuple):
    """A predictor, with what it made of some `rows` while they were held out."""

    predictor: Predictor
    tuning: Tuning
    rows: Array
    held_out: Array


class Whole(Protocol):
    """A table too large to hold, of which the one being fitted is a sample."""

    @property
    def rows(self) -> int: ...

    def folded(self, examples: Examples) -> Examples:
        """Return the examples in folds that reach over the whole table."""

    def trainers(self, encoding: Encoding, examples: Examples) -> Trainers:
        """Return what trains the networks on all its rows."""


def prepare(table: Table, random: np.random.Generator) -> tuple[Encoding, Examples]:
    """Fit the encoding, and share the rows out among folds."""
    copies = numbered(fingerprints(*table.typed))
    # A lone group cannot be held out, so it is split as if there were none.
    is_grouped = table.groups is not None and np.ptp(table.groups) > 0
    units = units_of(copies, table.groups if is_grouped else None)
    # Each fold should also have a few hundred units.
    count = int(np.clip(min(len(units), 10 * units.max()) // _ROWS_PER_FOLD, FOLDS, _MOST_FOLDS))
    folds = assign_folds(table.codes, units, random, count)
    encoding, features = learn_encoding(table.schema, table.typed, table.codes, folds % FOLDS)
    groups = units if is_grouped else None
    sizes = len(table.classes), len(encoding.ranked)
    return encoding, Examples(features, table.codes, folds, copies, groups, *sizes)


def fit_predictor(
    table: Table,
    *,
    model: str,
    k: int | None,
    deadline: Deadline,
    random: np.random.Generator,
    threads: int,
    whole: Whole | None = None,
) -> tuple[Encoding, Fit]:
    """Fit the networks, the neighbours or both, with all classes of equal weight."""
    encoding, examples = prepare(table, random)
    count, width = examples.features.shape
    if whole is not None:
        count, examples = whole.rows, whole.folded(examples)
    effort = plan(count, width, examples.ranked, examples.classes)
    for_rows, for_neighbours, for_networks = random.spawn(3)
    rows = np.flatnonzero(examples.folds < len(folds_used(examples, effort)))
    most = min(_MOST_HELD_OUT, max(500, _CELLS_HELD_OUT // examples.classes))
    rows = np.sort(for_rows.permutation(rows)[:most])

    networks: tuple[Network, ...] = ()
    neighbours, tuning, opinions = None, Tuning(), []
    if model != "mlp":
        space, k, power, votes, ks, accuracies = tune_neighbours(
            examples,
            encoding,
            rows,
            k=k,
            deadline=deadline.part(0.8 if model == "knn" else 0.25),
            random=for_neighbours,
            threads=threads,
        )
        neighbours = Neighbours(space, k, power, _placed(table, encoding, space, threads))
        tuning, opinions = Tuning(ks, accuracies), [votes]
    if model != "knn":
        elsewhere = None if whole is None else whole.trainers(encoding, examples)
        members = train_bag(examples, effort, deadline.part(0.9), for_networks, threads, elsewhere)
        networks, chances = calibrated(members, examples.take(rows), threads)
        tuning = Tuning(tuning.k, tuning.k_accuracy, *mean_curves(members))
        opinions.insert(0, chances)
    sizes = np.bincount(table.codes, minlength=examples.classes)
    blend, held_out = fit_blend(len(networks), opinions, table.codes[rows], sizes)
    if neighbours is not None:
        weight = fit_copy_weight(examples.copies, table.codes, rows, held_out)
        blend = replace(blend, copy_weight=weight)
    return encoding, Fit(Predictor(networks, neighbours, blend), tuning, rows, held_out)


def _placed(table: Table, encoding: Encoding, space: Space, threads: int) -> Rows:
    """Place the rows just as new ones will be, so that each is at distance 0 from itself."""
    points = np.empty((len(table.codes), space.width), np.float32)

    def place(part: slice) -> None:
        points[part] = space.place(encoding.apply(Typed(*(one[part] for one in table.typed))))

    parallel_map(place, blocks(len(points), 2**13), threads)
    return Rows(points, table.codes, table.positions, len(table.classes))
