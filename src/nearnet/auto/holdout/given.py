"""A table that the user has set aside to score on."""

import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from nearnet.auto.assessment import Evaluation, evaluate
from nearnet.auto.holdout.trials import SplittableRows
from nearnet.auto.sources import LabelledTable, is_folder, is_path
from nearnet.base.errors import NearnetError, NearnetWarning
from nearnet.base.types import Data
from nearnet.base.workers import Workers
from nearnet.evaluation.splits import fingerprints, too_few_distinct
from nearnet.outofcore.folder import is_parquet
from nearnet.storage.shards import shards_of
from nearnet.tables.frames import as_frame, match_name
from nearnet.tables.io.reading import read_batches, read_cells
from nearnet.tables.phrases import counted
from nearnet.tables.schema.targets import match_labels
from nearnet.tabular.estimator import TableEstimator
from nearnet.tabular.tasks.classification import Classification

_IS_TRAINING_TABLE = (
    "the test table {}, so it cannot show how the model does on new ones; leave out `test=`, and "
    "rows are held out for you"
)


class GivenTable:
    """The table of `test=`. It is checked when opened, so that faults show before the fit."""

    def __init__(
        self,
        source: Data,
        table: LabelledTable,
        rows: SplittableRows,
        weight: str | None,
        workers: Workers | None,
    ) -> None:
        with suppress(OSError):
            if is_path(source) and table.path and Path(source).samefile(table.path):
                raise NearnetError(_IS_TRAINING_TABLE.format("is the file of training rows"))
        text = (*table.options.text, *rows.sample.schema.as_typed)
        self._options = replace(table.options_alike, text=text)
        self._workers, self._rows = workers, rows
        if is_folder(source) or (table.folder and is_path(source) and is_parquet(source)):
            head = next(read_batches(source, self._options))
        else:
            head = read_cells(source, self._options) if is_path(source) else as_frame(source)
            source, task = head, rows.sample.task
            if table.target in head.columns and isinstance(task, Classification):
                match_labels(head[table.target], task.classes)
        self._source = source
        self._weight = match_name(head.columns, weight)
        self._refuse_training_rows(head)

    def evaluate(self, model: TableEstimator, study: bool) -> Evaluation:
        workers = self._workers if is_path(self._source) or shards_of(model) else None
        return evaluate(
            model,
            self._source,
            study=study,
            weight=self._weight,
            options=self._options,
            workers=workers,
        )

    def _refuse_training_rows(self, head: pl.DataFrame) -> None:
        """Refuse a copy of the training rows, in any format, unless rows recur by nature."""
        sample, duplicates = self._rows.sample, self._rows.duplicates
        known = fingerprints(*sample.typed)
        asked = fingerprints(*sample.schema.replay(head, check=False))
        seen, recurring = np.isin(asked, known), np.mean(np.bincount(duplicates)[duplicates] > 1)
        is_copy = len(asked) > 20 and np.array_equal(np.sort(known), np.sort(asked))
        if too_few_distinct(duplicates):
            return
        if is_copy or (seen.mean() > 0.9 and recurring < 0.5):
            count = f"{seen.sum():,} of its {counted(len(seen), 'row')}"
            raise NearnetError(_IS_TRAINING_TABLE.format(f"has training rows as {count}"))
        if seen.mean() > 1.5 * recurring:
            warnings.warn(
                f"{seen.sum():,} of the {counted(len(seen), 'test row')} equal a training row",
                NearnetWarning,
                stacklevel=4,
            )
