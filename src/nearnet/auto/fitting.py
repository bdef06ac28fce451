"""A fit from end to end: encode, tune the neighbours, train the networks, blend."""

from typing import NamedTuple

import numpy as np

from nearnet.auto.examples import Deadline, Examples, Table
from nearnet.auto.fitted import Tuning
from nearnet.auto.networks import train_networks
from nearnet.auto.predictor import Blend, Neighbours, Predictor, Rows, Space
from nearnet.base.types import Array
from nearnet.evaluation.splits import assign_folds, fingerprints, numbered, units_of
from nearnet.tables.encoding import Encoding, learn_encoding


class Fit(NamedTuple):
    """A predictor, with what it made of some `rows` while they were held out."""

    predictor: Predictor
    tuning: Tuning
    rows: Array
    held_out: Array


def prepare(table: Table, random: np.random.Generator) -> tuple[Encoding, Examples]:
    """Fit the encoding, and share the rows out among folds."""
    units = units_of(numbered(fingerprints(*table.typed)), table.groups)
    folds = assign_folds(table.codes, units, random)
    encoding, features = learn_encoding(table.schema, table.typed, table.codes, folds)
    sizes = len(table.classes), len(table.schema.numeric)
    grouped = table.groups is not None
    return encoding, Examples(features, table.codes, folds, table.positions, *sizes, grouped)


def fit_predictor(
    examples: Examples,
    encoding: Encoding,
    *,
    model: str,
    k: int | None,
    class_weights: Array,
    deadline: Deadline,
    random: np.random.Generator,
    threads: int,
) -> Fit:
    networks, held_out = train_networks(examples, random, threads)
    neighbours, width = None, examples.features.shape[1]
    if model != "mlp":
        space = Space("scaled", "euclidean", True, np.ones(width), np.zeros(width))
        k = k or min(10, len(held_out))
        points = space.place(examples.features)
        rows = Rows(points, examples.codes, examples.numbers, examples.classes)
        neighbours = Neighbours(space, k, 1.0, rows)
    networks = () if model == "knn" else networks
    share, ones = {"auto": 0.2, "knn": 1.0, "mlp": 0.0}[model], np.ones(examples.classes)
    shares = np.ones(len(networks)) * (1 - share) / max(1, len(networks))
    blend = Blend(shares, share, ones * 1e-4, 1.0, ones, 0.0, class_weights)
    return Fit(Predictor(networks, neighbours, blend), Tuning(), np.arange(len(held_out)), held_out)
