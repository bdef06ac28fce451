"""A fit over shards: encode and tune on a sample, then let every row into both models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from nearnet.auto.classifier import TableClassifier
from nearnet.auto.examples import Deadline, Table
from nearnet.auto.fitting import Fit, prepare
from nearnet.auto.networks import as_network, new_model
from nearnet.auto.predictor import Space, squash
from nearnet.auto.sharded_answers import shards_of, with_shards
from nearnet.auto.sharded_table import DealtTable
from nearnet.base.types import Array
from nearnet.base.workers import Workers
from nearnet.nn.rounds import Course, train_in_rounds
from nearnet.tables.encoding import Encoding


@dataclass(frozen=True)
class Features:
    """Encodes rows as they are read.

    An encoding that has seen the labels of the `sample` would give them away, so those rows'
    features come from the file `withheld`, where each was encoded without its own fold.
    """

    table: DealtTable
    encoding: Encoding
    sample: range
    withheld: Path | None

    def read(self, spans: Sequence[range]) -> tuple[Array, Array]:
        rows = self.table.read(spans)
        features = self.encoding.apply(rows.typed)
        if self.withheld:
            ranks = np.concatenate([np.arange(one.start, one.stop, one.step) for one in spans])
            places, beyond = np.divmod(ranks - self.sample.start, self.sample.step)
            sampled = (beyond == 0) & (places >= 0) & (places < len(self.sample))
            features[sampled] = np.load(self.withheld, "r")[places[sampled]]
        return features, rows.codes

    def squashed(self, spans: Sequence[range]) -> tuple[Array, Array]:
        features, codes = self.read(spans)
        return squash(features), codes

    def points(self, space: Space, ranks: range) -> Array:
        return space.place(self.read([ranks])[0])


class ShardedFit(NamedTuple):
    model: TableClassifier
    fit: Fit
    sample: Table
    features: Features


class Fitter:
    def __init__(
        self, model: TableClassifier, classes: Array, sizes: Array, scratch: Path, workers: Workers
    ) -> None:
        self.model, self.scratch, self.workers = model, scratch, workers
        self.positive = model.positive_code(classes, sizes)
        self.class_weights = model.class_weights(classes, sizes)

    def fit(self, table: DealtTable, ranks: range, deadline: Deadline) -> ShardedFit:
        model, sampled = clone(self.model), table.spread(ranks)
        sample = table.read([sampled])
        model.k = model.k and min(model.k, len(sampled))
        fit = model.fit_table(sample, deadline)
        encoding, examples = prepare(sample, model.generator())
        withheld = None
        if not np.array_equal(examples.features, encoding.apply(sample.typed)):
            np.save(withheld := self.scratch / f"sample-{len(ranks)}.npy", examples.features)
        features = Features(table, encoding, sampled, withheld)
        predictor = fit.predictor
        if predictor.networks:
            course = Course((ranks,), 128, 16384)
            seeds = model.generator().integers(2**32, size=len(predictor.networks))
            models = [new_model(examples, 32 * course.steps_per_lot, seed) for seed in seeds]
            courses = [course] * len(models)
            list(islice(train_in_rounds(models, courses, features.squashed, self.workers), 32))
            predictor = replace(predictor, networks=tuple(map(as_network, models)))
        blend = replace(predictor.blend, class_weights=self.class_weights)
        predictor = replace(predictor, blend=blend)
        model.fitted_ = replace(model.fitted_, predictor=predictor, positive=self.positive)
        if predictor.neighbours is not None:
            place = partial(features.points, predictor.neighbours.space)
            with_shards(model, table.write_shards(ranks, place, self.scratch, self.workers))
        return ShardedFit(model, fit, sample, features)

    def extended(self, fitted: ShardedFit, ranks: range) -> ShardedFit:
        """Add rows to the neighbours of a fitted model."""
        model, features = fitted.model, fitted.features
        if (shards := shards_of(model)) and (neighbours := model.fitted_.predictor.neighbours):
            place = partial(features.points, neighbours.space)
            more = features.table.write_shards(ranks, place, self.scratch, self.workers)
            with_shards(model, replace(shards, shards=shards.shards + more.shards))
        return fitted
