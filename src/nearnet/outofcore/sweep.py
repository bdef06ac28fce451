"""The neighbours' score at every k on a folder: every row votes, and a bounded sample is scored."""

from functools import partial
from pathlib import Path

import numpy as np

from nearnet.base.errors import NearnetError, notice
from nearnet.base.sklearn_private import check_parameters
from nearnet.base.types import Array
from nearnet.base.workers import Workers
from nearnet.evaluation.splits import fingerprints, numbered, too_few_distinct
from nearnet.kernels.runtime.threads import blocks
from nearnet.neighbors.classifier import KNeighborsClassifier
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.shards import Shards
from nearnet.neighbors.sweep import Curve
from nearnet.neighbors.vote.averaging import averages
from nearnet.neighbors.vote.targets import Targets, without_own
from nearnet.neighbors.vote.voting import winners
from nearnet.neighbors.vote.weighting import Weights
from nearnet.outofcore.table import StoredTable
from nearnet.tables.encoders.encoding import standard_encoding
from nearnet.tables.phrases import quoted
from nearnet.tables.schema.schema import Typed
from nearnet.tabular.neighbors.member import count_others

_NEIGHBOURS_AT_ONCE = 2**21


def check_settings(metric: str = "euclidean", weights: Weights = "uniform", **_: object) -> None:
    check_parameters(KNeighborsClassifier(metric=metric, weights=weights))
    if Metric.resolve(metric).formula(1) is None:
        raise NearnetError(
            f"`metric=` {quoted(metric)} cannot work on shards; use euclidean, manhattan, "
            "chebyshev, cosine or hamming"
        )


def sweep_shards(
    table: StoredTable,
    held_out: tuple[range, range] | None,
    scratch: Path,
    workers: Workers,
    max_k: int,
    test: tuple[Typed, Array] | None = None,
    *,
    metric: str = "euclidean",
    weights: Weights = "uniform",
    n_jobs: int | None = None,
) -> Curve:
    """Like `sweep_k`, on standardised columns. The workers write the shards in `scratch`.

    Each sampled row is left out with its duplicates. But if ranks are given to learn from and to
    be `held_out`, as where rows come in groups, the second are scored by the first.
    """
    sample = table.read([table.sample(table.ranks)])
    encoding = standard_encoding(sample.schema, sample.typed)
    shards = table.write_shards(table.ranks, encoding.apply, scratch, workers)
    if len(sample.targets) < len(shards):
        notice(f"scoring {len(sample.targets):,} sampled rows; all {len(shards):,} rows vote")
    ks = np.arange(1, min(max_k, len(held_out[0]) if held_out else len(shards) - 1) + 1)
    score = partial(_scores, Metric.resolve(metric), weights, n_jobs, ks)
    own = encoding.apply(sample.typed), sample.targets
    if held_out:
        known = table.write_shards(held_out[0], encoding.apply, scratch, workers)
        unseen = table.read([table.sample(held_out[1])])
        left_out = score(known, encoding.apply(unseen.typed), unseen.targets)
    else:
        has_few = too_few_distinct(numbered(fingerprints(*sample.typed)))
        left_out = score(shards, *own, without="itself" if has_few else "duplicates")
    tested = test and score(shards, encoding.apply(test[0]), test[1])
    return Curve(
        ks, score(shards, *own), left_out, tested, "accuracy" if shards.classes else "rmse"
    )


def _scores(
    metric: Metric,
    weights: Weights,
    n_jobs: int | None,
    ks: Array,
    shards: Shards,
    queries: Array,
    truth: Array,
    without: str = "",
) -> Array:
    """Return the accuracy, or the RMSE, at each k."""
    total, k = np.zeros(len(ks)), int(ks[-1])
    for part in blocks(len(queries), max(1, _NEIGHBOURS_AT_ONCE // k)):
        if without == "duplicates":
            counts, most = count_others(shards, queries[part], k, metric, n_jobs)
        else:
            counts, most = shards.count(queries[part], k + bool(without), metric, n_jobs), k
            counts = without_own(counts, Targets(truth[part]), k) if without else counts
        possible, own = ks.clip(max=most), truth[part, np.newaxis]
        if shards.classes:
            total += (winners(counts, possible, weights, np.ones(shards.classes)) == own).sum(
                axis=0
            )
        else:
            total += ((averages(counts, possible, weights)[:, :, 0] - own) ** 2).sum(axis=0)
    return total / len(truth) if shards.classes else np.sqrt(total / len(truth))
