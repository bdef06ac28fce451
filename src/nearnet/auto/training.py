"""What `nearnet train` does: score the recipe on rows that it never saw, then fit it to all.

docs/honest-score.md says which rows those are.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from nearnet.auto.adapter import Answered, adapt
from nearnet.auto.assessment import Evaluation
from nearnet.auto.holdout.folder import RowsOnDisk
from nearnet.auto.holdout.given import GivenTable
from nearnet.auto.holdout.leaks import leaking_columns
from nearnet.auto.holdout.memory import RowsInMemory
from nearnet.auto.holdout.roles import Roles
from nearnet.auto.holdout.suspects import Suspect
from nearnet.auto.holdout.trials import LAST_ROWS, SHUFFLED_ROWS, Scored, SplittableRows, Trials
from nearnet.auto.output.columns import AnswerColumns, identifiers
from nearnet.auto.sources import LabelledTable, is_folder, open_labelled, working
from nearnet.base.errors import NearnetError, notice, without_notices
from nearnet.base.files import scratch_beside
from nearnet.base.sklearn_private import check_parameters
from nearnet.base.types import Data
from nearnet.base.workers import Workers
from nearnet.evaluation.regression import RegressionScores
from nearnet.evaluation.scores import Scores
from nearnet.evaluation.splits import too_few_distinct
from nearnet.storage.model_file import save_with_shards
from nearnet.tables.frames import as_list, find_column
from nearnet.tables.io.options import Options
from nearnet.tables.io.writing import write_batches
from nearnet.tables.phrases import listed, quoted
from nearnet.tabular.classifier import TableClassifier
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.estimator import TableEstimator
from nearnet.tabular.regressor import TableRegressor

PathName = str | PathLike[str]
NameOrPosition = str | int | None

_MOST_LEAKS_NAMED = 5


@dataclass(frozen=True)
class TrainingResult:
    """`model` has learned from all the labelled `rows`. `method` says how `evaluation` was made.

    `other_scores` are those of other splits, or without the `leaks`: columns that may give the
    target away.
    """

    model: Any
    rows: int
    method: str
    evaluation: Evaluation
    other_scores: dict[str, Scores | RegressionScores] = field(default_factory=dict)
    suspects: tuple[Suspect, ...] = ()
    leaks: tuple[str, ...] = ()


def train(
    frame: Data,
    target: NameOrPosition = None,
    model: TableEstimator | None = None,
    *,
    test: Data | None = None,
    group: NameOrPosition = None,
    time: NameOrPosition = None,
    id: NameOrPosition = None,
    weight: NameOrPosition = None,
    task: str | None = None,
    study: bool = False,
    output: PathName | None = None,
    predictions: PathName | None = None,
    options: Options | None = None,
    workers: Workers | None = None,
) -> TrainingResult:
    """Score a copy of `model` on unseen rows, fit it to all the rows, and save it as `output`.

    `frame` and `test` may each be a frame, a file or a folder of Parquet files. Without a `model`,
    the `task` is "classification" or "regression", by default as the target suggests.

    The unseen rows are `test`, or the latest by the column `time`, or else chosen so that neither
    groups, duplicates nor the order of the rows make the score optimistic. Rows that are equal in
    the column `group` stay on one side. `id` names the rows in explanations, and `weight` weighs
    them. None of these columns is a feature.

    With `study`, the evaluation also ranks the columns. The file `predictions` gets an answer for
    each row, from a model that did not learn from it.
    """
    if test is not None and time is not None:
        raise NearnetError("`test=` and `time=` both say which rows to score on; give only one")
    task = task if model is None else _task_of(model, task)
    deadline, n_jobs = Deadline.after(model and model.time_limit), model and model.n_jobs
    given = {"group": group, "time": time, "id": id, "weight": weight}
    table = open_training_table(
        frame, target, task, options, workers, n_jobs, output, predictions, **given
    )
    names = table.frame.columns
    roles = Roles(*(None if one is None else find_column(names, one) for one in given.values()))
    if table.target in roles:
        role = roles._fields[roles.index(table.target)]
        raise NearnetError(f"{quoted(table.target)} is the target, so it cannot be `{role}=` too")
    model = _dropping(estimator_for(table.task) if model is None else model, [*roles.reasons])

    with _row_opener(table, roles, output, workers, predictions is not None) as open_rows:
        rows = open_rows(model)
        if model.k and model.model != "mlp" and model.k > len(rows):
            raise NearnetError(f"k is {model.k}, but there are only {len(rows):,} rows")
        tested = None if test is None else GivenTable(test, table, rows, roles.weight, workers)
        leaks = _mention_bias(rows)
        trials = Trials(deadline, fits_left=1)
        if tested is None:
            rows, scored, others = _score(model, rows, roles, trials, leaks, open_rows)
            method, evaluation = scored.method, scored.studied(rows) if study else scored.evaluation
        if predictions is not None:
            assert isinstance(rows, RowsInMemory)
            held_out = _every_row(model, rows, trials, None if tested else scored)
        suspects = rows.fit_all(model, deadline)
        if tested is not None:
            method, evaluation, others = "the test file", tested.evaluate(model, study), {}
        else:
            evaluation = replace(evaluation, model=model, id_column=roles.id)
        model.fitted_ = replace(model.fitted_, score=_summary(len(rows), method, evaluation.scores))
        if output is not None:
            save_with_shards(model, output)
    if predictions is not None:
        _write_predictions(model, table, held_out, predictions)
    return TrainingResult(model, len(rows), method, evaluation, others, suspects, leaks)


def _task_of(model: TableEstimator, asked: str | None) -> str:
    name = type(model).__name__
    if not isinstance(model, TableEstimator):
        raise NearnetError(f"`model=` must be a TableClassifier or a TableRegressor, not a {name}")
    check_parameters(model)
    task = "classification" if isinstance(model, TableClassifier) else "regression"
    if asked not in (None, task):
        raise NearnetError(f"a {name} is for {task}, but `task=` asks for {asked}")
    return task


def estimator_for(task: str, **parameters: Any) -> TableEstimator:
    """Return the task's estimator. A parameter that only classes have must otherwise be None."""
    if task == "classification":
        return TableClassifier(**parameters)
    for name in set(TableClassifier().get_params()) - set(TableRegressor().get_params()):
        if parameters.pop(name, None) is not None:
            raise NearnetError(
                f"`{name}=` needs classes, and the target is taken as a number; if its values are "
                'classes, give `task="classification"`'
            )
    return TableRegressor(**parameters)


def open_training_table(
    source: Data,
    target: NameOrPosition,
    task: str | None,
    options: Options | None,
    workers: Workers | None,
    n_jobs: int | None,
    output: PathName | None,
    predictions: PathName | None,
    **roles: NameOrPosition,
) -> LabelledTable:
    """Open a table for `train`. A folder stays on disk, unless all its rows are needed at once."""
    obstacles = {
        "`id=` cannot work on shards": roles["id"] is not None,
        "`predictions=` cannot work on shards": predictions is not None,
        "`group=` with `time=` cannot work on shards": None not in (roles["group"], roles["time"]),
        "shards need `output=`, a model file to lie beside": output is None
        or (Path(output).exists() and not Path(output).is_file()),
    }
    obstacle = next((text for text, is_met in obstacles.items() if is_met), None)
    if obstacle and workers is not None:
        raise NearnetError(f"{obstacle}, so the table cannot be shared among workers")
    if obstacle and is_folder(source):
        notice(f"reading the whole folder into memory, since {obstacle}")
    as_typed = roles["id"], roles["group"]
    return open_labelled(
        source, target, task, options, workers, n_jobs, as_typed=as_typed, whole=bool(obstacle)
    )


def _dropping(model: TableEstimator, names: list[str]) -> TableEstimator:
    """Return an unfitted copy of the model that also leaves out these columns."""
    copy: TableEstimator = clone(model).set_params(drop=[*as_list(model.drop), *names])
    return copy


@contextmanager
def _row_opener(
    table: LabelledTable,
    roles: Roles,
    output: PathName | None,
    workers: Workers | None,
    every_row: bool,
) -> Iterator[Callable[[TableEstimator], SplittableRows]]:
    """Give a function that reads the table as a model would."""
    if (folder := table.folder) is None or output is None:
        yield partial(RowsInMemory, table.frame, table.target, roles=roles, every_row=every_row)
    else:
        with working(workers, table.n_jobs) as pool, scratch_beside(output) as scratch:
            yield partial(RowsOnDisk, folder, roles=roles, scratch=scratch, workers=pool)


def _mention_bias(rows: SplittableRows) -> tuple[str, ...]:
    """Say what could make the score optimistic, and return the columns that could."""
    table, distinct = rows.sample, np.unique(rows.duplicates, return_index=True)[1]
    if too_few_distinct(rows.duplicates):
        notice(
            f"only {len(distinct):,} of the {len(rows.duplicates):,} rows are distinct, too few to "
            "keep duplicates together: the score is for rows like those seen in training"
        )
    elif len(distinct) < len(rows.duplicates):
        table = table.take(distinct)
    leaks = leaking_columns(table)
    for name, evidence in list(leaks.items())[:_MOST_LEAKS_NAMED]:
        notice(
            f"column {quoted(name)} {evidence}; if it will not be known when you predict, leave "
            "it out with `drop=`"
        )
    return tuple(leaks)


def _score(
    model: TableEstimator,
    rows: SplittableRows,
    roles: Roles,
    trials: Trials,
    leaks: tuple[str, ...],
    open_rows: Callable[[TableEstimator], SplittableRows],
) -> tuple[SplittableRows, Scored, dict[str, Scores | RegressionScores]]:
    """Return the rows, ordered only if the headline is by time; the headline; and other scores."""
    by_time = f"the latest by {quoted(roles.time)}" if roles.time else LAST_ROWS
    last = rows.latest(by_time)
    if roles.time and not last:
        raise NearnetError(
            f"nearly every row before {by_time} shares a group with one of them, or is a "
            "duplicate of one, so too few are left to learn from"
        )
    shuffled = rows if roles.time else rows.unordered()
    main = last if last and roles.time else shuffled.at_random()
    # Where most columns give the target away, the task is simply easy.
    has_leaks = 0 < len(leaks) <= min(_MOST_LEAKS_NAMED, len(rows.sample.schema.columns) / 2)
    trials.fits_left += len(main.folds) * (1 + has_leaks) + (last not in (None, main))
    scored, others, is_by_time = trials.score(model, shuffled, main), {}, main is last
    if last and not is_by_time:
        late = trials.score(model, rows, last)
        if is_by_time := late.evaluation.scores.clearly_worse_than(scored.evaluation.scores):
            notice(
                "the order of the rows matters: the last ones score clearly worse than shuffled "
                "ones, so theirs is the score to expect. If the order means nothing, shuffle them"
            )
            others[SHUFFLED_ROWS], scored = scored.evaluation.scores, late
        else:
            others[LAST_ROWS] = late.evaluation.scores
    if has_leaks:
        with without_notices():
            fewer = open_rows(without := _dropping(model, list(leaks)))
            fewer = fewer if is_by_time else fewer.unordered()
            trial = trials.score(without, fewer, fewer.latest(by_time) or fewer.at_random())
        others[f"without {listed(leaks)}"] = trial.evaluation.scores
    return (rows, scored.in_runs(), others) if is_by_time else (shuffled, scored, others)


def _summary(rows: int, method: str, scores: Scores | RegressionScores) -> str:
    """Return the overall figures as JSON, for the model to keep."""
    figures = {name: one for name, one in scores.as_dict().items() if np.isscalar(one)}
    name, value, interval, _ = scores.headline
    text = "{:.1%}" if name == "Accuracy" else "{:,.4g}" if value < 1000 else "{:,.0f}"
    headline = f"{name} {text}, 95% interval {text} to {text}".format(value, *interval)
    return json.dumps({"rows": rows, "method": method, "headline": headline} | figures)


def _every_row(
    model: TableEstimator, rows: RowsInMemory, trials: Trials, headline: Scored | None
) -> Scored:
    """Return held-out answers for all the rows, from a split as strict as the headline's."""
    if headline and len(headline.positions) == len(rows):
        return headline
    split = rows.at_random() if rows.sample.times is None else rows.in_runs()
    trials.fits_left += len(split.folds)
    return trials.score(model, rows, split)


def _write_predictions(model: Any, table: LabelledTable, held_out: Scored, path: PathName) -> None:
    """Rows that were not learned from, having no target or no weight, get the final answers."""
    adapter, frame, answered = adapt(model), table.frame, held_out.answered
    if len(others := np.setdiff1d(np.arange(frame.height), held_out.positions)):
        final = adapter.answer(adapter.schema.replay(frame[others].drop(table.target), check=False))
        order = np.argsort(np.concatenate([held_out.positions, others]))
        answered = Answered.joined([answered, final]).take(order)
    copied = [*identifiers(adapter, frame.drop(table.target).columns, ()), table.target]
    write_batches(
        [AnswerColumns(adapter, copied, adapter.classes is not None).for_answers(frame, answered)],
        path,
    )
