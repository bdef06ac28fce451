"""What `nearnet train` does: score the recipe on rows that it never saw, then fit it to all."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np
from sklearn.base import clone

from nearnet.auto.assessment import Evaluation, evaluate
from nearnet.auto.checks import leaking_columns
from nearnet.auto.holdout.folder import RowsOnDisk
from nearnet.auto.holdout.memory import Roles, RowsInMemory
from nearnet.auto.holdout.suspects import Suspect
from nearnet.auto.holdout.trials import TrainingRows, Trials
from nearnet.auto.sources import LabelledTable, is_folder, is_path, open_labelled, working
from nearnet.base.errors import NearnetError, NearnetWarning, notice
from nearnet.base.files import scratch_beside
from nearnet.base.sklearn_private import check_parameters
from nearnet.base.types import Data
from nearnet.base.workers import Workers
from nearnet.evaluation.scores import Scores
from nearnet.evaluation.splits import too_few_distinct
from nearnet.outofcore.folder import is_parquet
from nearnet.storage.model_file import save_with_shards
from nearnet.storage.shards import shards_of
from nearnet.tables.frames import as_frame, find_column
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import read_batches, read_cells
from nearnet.tables.phrases import counted, quoted
from nearnet.tables.schema.targets import match_labels
from nearnet.tabular.classifier import TableClassifier
from nearnet.tabular.deadline import Deadline

Place = str | PathLike[str]


@dataclass(frozen=True)
class TrainingResult:
    """`model` has learned from all the labelled `rows`. `method` says how `evaluation` was made."""

    model: TableClassifier
    rows: int
    method: str
    evaluation: Evaluation
    other_scores: dict[str, Scores] = field(default_factory=dict)
    suspects: tuple[Suspect, ...] = ()


def train(
    frame: Data,
    target: str | int | None = None,
    model: TableClassifier | None = None,
    *,
    test: Data | None = None,
    group: str | int | None = None,
    time: str | int | None = None,
    id: str | int | None = None,
    study: bool = False,
    output: Place | None = None,
    options: Options | None = None,
    workers: Workers | None = None,
) -> TrainingResult:
    """Score a copy of `model` on unseen rows, fit it to all the rows, and save it as `output`.

    `frame` and `test` may each be a frame, a file or a folder of Parquet files. The unseen rows are
    `test`, or the latest by the column `time`, or else random ones. Rows that are equal in the
    column `group` stay on one side. `id` names the rows in explanations. None of these columns is
    a feature. With `study`, the evaluation also ranks the columns.
    """
    model = TableClassifier() if model is None else clone(model)
    check_parameters(model)
    deadline = Deadline.after(model.time_limit)
    if test is not None and time is not None:
        raise NearnetError("`test=` and `time=` both say which rows to score on; give only one")
    given = {"group": group, "time": time, "id": id}
    table = open_training_table(frame, target, options, workers, model.n_jobs, output, **given)
    names = table.frame.columns
    roles = Roles(*(None if one is None else find_column(names, one) for one in given.values()))
    if table.target in roles:
        raise NearnetError(
            f"{quoted(table.target)} is the target, so it cannot be `group=`, `time=` or `id=`"
        )
    dropped = [model.drop] if isinstance(model.drop, str) else list(model.drop or ())
    model.drop = [*dropped, *roles.reasons]

    with _training_rows(table, model, roles, output, workers) as rows:
        if model.k and model.model != "mlp" and model.k > len(rows):
            raise NearnetError(
                f"k is {model.k}, but there are only {len(rows):,} rows to learn from"
            )
        _mention_bias(rows)
        if test is None:
            result = _score_held_out(model, rows, deadline, study)
        else:
            result = _score_on_test(model, rows, deadline, study, test, table, workers)
        if output is not None:
            save_with_shards(model, output)
    return result


def open_training_table(
    source: Data,
    target: str | int | None,
    options: Options | None,
    workers: Workers | None,
    n_jobs: int | None,
    output: Place | None,
    **roles: str | int | None,
) -> LabelledTable:
    """Open a table for `train`. A folder stays on disk, unless all its rows are needed at once."""
    given = " and ".join(f"`{name}=`" for name, column in roles.items() if column is not None)
    obstacle = f"{given} cannot work on shards" if given else ""
    if output is None or (Path(output).exists() and not Path(output).is_file()):
        obstacle = obstacle or "shards need `output=`, a model file to lie beside"
    if obstacle and workers is not None:
        raise NearnetError(f"{obstacle}, so the table cannot be shared among workers")
    if obstacle and is_folder(source):
        notice(f"reading the whole folder into memory, since {obstacle}")
    as_typed = roles.get("id"), roles.get("group")
    return open_labelled(
        source, target, options, workers, n_jobs=n_jobs, as_typed=as_typed, whole=bool(obstacle)
    )


@contextmanager
def _training_rows(
    table: LabelledTable,
    model: TableClassifier,
    roles: Roles,
    output: Place | None,
    workers: Workers | None,
) -> Iterator[TrainingRows]:
    if table.folder is None or output is None:
        yield RowsInMemory(table.frame, table.target, model, roles)
    else:
        with working(workers, model.n_jobs) as pool, scratch_beside(output) as scratch:
            yield RowsOnDisk(table.folder, model, scratch, pool)


def _mention_bias(rows: TrainingRows) -> None:
    """Name what could make the score optimistic."""
    table, distinct = rows.sample, np.unique(rows.duplicates, return_index=True)[1]
    if too_few_distinct(rows.duplicates):
        notice(
            f"only {len(distinct):,} of the {len(rows.duplicates):,} rows are distinct, too few to "
            "keep duplicates together: the score is for rows like those seen in training"
        )
    elif len(distinct) < len(rows.duplicates):
        table = table.take(distinct)
    for name, accuracy in list(leaking_columns(table).items())[:5]:
        notice(
            f"column {quoted(name)} alone all but gives the label away ({accuracy:.1%} right); if "
            "it will not be known when you predict, leave it out with `drop=`"
        )


def _score_held_out(
    model: TableClassifier, rows: TrainingRows, deadline: Deadline, study: bool
) -> TrainingResult:
    main, last = rows.main_split(), rows.last_rows()
    trials = Trials(model, deadline, len(main.folds) + bool(last) + 1)
    evaluation = trials.score(rows, main, study)
    others = {last.method: trials.score(rows, last).scores} if last else {}
    if any(one.clearly_worse_than(evaluation.scores) for one in others.values()):
        notice(
            "the order of the rows matters: the last ones score lower than shuffled ones. If new "
            "rows will come later in time, expect the lower figure; see `time=` and `group=`"
        )
    suspects = rows.fit_all(model, deadline)
    evaluation = replace(evaluation, model=model, id_column=model.fitted_.id_column)
    return TrainingResult(model, len(rows), main.method, evaluation, others, suspects)


def _score_on_test(
    model: TableClassifier,
    rows: TrainingRows,
    deadline: Deadline,
    study: bool,
    test: Data,
    table: LabelledTable,
    workers: Workers | None,
) -> TrainingResult:
    options = table.options_alike
    if is_folder(test) or (table.folder and is_path(test) and is_parquet(test)):
        head = next(read_batches(test, options))
    else:
        head = test = read_cells(test, options) if is_path(test) else as_frame(test)
    # A table that cannot be scored should fail now, not after the fit.
    rows.sample.schema.locate(head.columns)
    if table.target in head.columns and head is test:
        match_labels(head[table.target], rows.sample.task.classes)
    suspects = rows.fit_all(model, deadline)
    workers = workers if head is not test or shards_of(model) else None
    evaluation = evaluate(model, test, None, study, options=options, workers=workers)
    if evaluation.seen and not too_few_distinct(rows.duplicates):
        warnings.warn(
            f"{evaluation.seen:,} of the {counted(evaluation.scores.rows, 'test row')} equal a "
            "training row, which may make the score optimistic",
            NearnetWarning,
            stacklevel=3,
        )
    return TrainingResult(model, len(rows), "the test file", evaluation, {}, suspects)
