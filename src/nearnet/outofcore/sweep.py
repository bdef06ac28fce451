"""Accuracy at every k on a folder: every row votes, and a bounded sample is scored."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetError, notice
from nearnet.base.sklearn_private import check_parameters
from nearnet.base.types import Array
from nearnet.base.workers import Workers
from nearnet.kernels.runtime.threads import blocks
from nearnet.neighbors.classifier import KNeighborsClassifier
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.shards import Shards
from nearnet.neighbors.sweep import Curve
from nearnet.neighbors.vote.targets import Targets, without_own
from nearnet.neighbors.vote.voting import winners
from nearnet.neighbors.vote.weighting import Weights
from nearnet.outofcore.table import SampledFolder, shuffle_table
from nearnet.tables.encoders.encoding import standard_encoding
from nearnet.tables.phrases import quoted

_NEIGHBOURS_AT_ONCE = 2**21


def sweep_shards(
    folder: SampledFolder,
    columns: Mapping[str, Any],
    scratch: Path,
    workers: Workers,
    k: range,
    test: tuple[pl.DataFrame, Array] | None = None,
    *,
    metric: str = "euclidean",
    weights: Weights = "uniform",
    n_jobs: int | None = None,
) -> Curve:
    """Like `sweep_k`, on standardised columns. The workers write the shards in `scratch`."""
    check_parameters(KNeighborsClassifier(metric=metric, weights=weights))
    resolved = Metric.resolve(metric)
    if resolved.formula(1) is None:
        raise NearnetError(
            f"`metric=` {quoted(metric)} cannot work on shards; use euclidean, manhattan, "
            "chebyshev, cosine or hamming"
        )
    table = shuffle_table(folder, columns, 0, scratch, workers)
    sample = table.read([table.sample(table.ranks)])
    encoding = standard_encoding(table.schema, sample.typed)
    shards = table.write_shards(table.ranks, encoding.apply, scratch, workers)
    if len(sample.targets) < len(shards):
        notice(f"scoring {len(sample.targets):,} sampled rows; all {len(shards):,} rows vote")
    ks = np.array(k)
    score = partial(_accuracies, shards, resolved, weights, n_jobs, ks)
    tested = test and score(encoding.apply(table.schema.replay(test[0])), test[1], False)[0]
    train, leave_one_out = score(encoding.apply(sample.typed), sample.targets, True)
    return Curve(ks, train, leave_one_out, tested)


def _accuracies(
    shards: Shards,
    metric: Metric,
    weights: Weights,
    n_jobs: int | None,
    ks: Array,
    queries: Array,
    truth: Array,
    are_own: bool,
) -> Array:
    """Score each k in one search; and again with each query left out, if they are own rows."""
    right, k = np.zeros((1 + are_own, len(ks))), int(ks[-1])
    for part in blocks(len(queries), max(1, _NEIGHBOURS_AT_ONCE // k)):
        ways = [shards.count(queries[part], k + are_own, metric, n_jobs)]
        ways += [without_own(ways[0], Targets(truth[part]), k)] if are_own else []
        for total, neighbors in zip(right, ways, strict=True):
            chosen = winners(neighbors, ks, weights, np.ones(shards.classes))
            total += (chosen == truth[part, np.newaxis]).sum(axis=0)
    return right / len(truth)
