"""A folder's target, its task and its classes, with a sample to decide its columns from."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from nearnet.base.types import Array
from nearnet.base.workers import Workers
from nearnet.outofcore.folder import (
    PartitionedFolder,
    draw_sample,
    partition_folder,
    too_many_labels,
)
from nearnet.tables.frames import as_text, find_column
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import Source
from nearnet.tables.parse.spelling import Lookup, find_levels
from nearnet.tables.phrases import quoted
from nearnet.tables.schema.targets import (
    choose_target,
    mention_unlabelled,
    read_labels,
    typed_labels,
)
from nearnet.tables.schema.tasks import find_task


class SampledFolder(NamedTuple):
    """`labels` are the classes and their sizes in the whole table, or None for numbers."""

    partitioned: PartitionedFolder
    target: str
    sample: pl.DataFrame
    labels: tuple[Array, Array] | None


def sample_labelled(
    source: Source, target: str | int | None, task: str | None, options: Options, workers: Workers
) -> SampledFolder:
    partitioned = partition_folder(source, options, workers)
    if target is None:
        # The first rows would not do: in a sorted file, they are all of one class.
        target = choose_target(draw_sample(partitioned, None, workers).sample)
    target = find_column(partitioned.folder.names, target)
    sample, counts = draw_sample(partitioned, target, workers)
    if (task or find_task(sample[target], sample)) == "regression":
        return SampledFolder(partitioned, target, sample, None)
    if counts is None:
        raise too_many_labels(as_text(sample[target]))
    return SampledFolder(partitioned, target, *_with_every_class(sample, target, counts))


def _with_every_class(
    sample: pl.DataFrame, target: str, counts: Counter[str | None]
) -> tuple[pl.DataFrame, tuple[Array, Array]]:
    """Find the classes from every row. A label that the sample missed gets a stand-in row there."""
    spellings = pl.Series(target, list(counts), pl.String)
    missed = spellings.filter(~spellings.is_in(as_text(sample[target]).unique().implode())).sort()
    is_boolean = sample[target].dtype == pl.Boolean
    missed = missed == "true" if is_boolean else missed.cast(sample[target].dtype, strict=False)
    sample = sample.vstack(
        sample[np.arange(len(missed)) % max(1, len(sample))].with_columns(missed)
    )
    sample = sample.filter(Lookup(find_levels(as_text(sample[target]))).codes(sample[target]) >= 0)
    sample = sample.with_columns(typed_labels(sample[target]))
    classes = read_labels(sample[target], quoted(target)).classes
    codes = Lookup([str(label) for label in classes]).codes(spellings)
    rows = np.array(list(counts.values()))
    mention_unlabelled(int(rows[codes < 0].sum()), quoted(target))
    sizes = np.bincount(codes[codes >= 0], rows[codes >= 0], len(classes)).astype(np.int64)
    return sample, (classes, sizes)
