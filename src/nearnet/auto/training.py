"""What `nearnet train` does: score the recipe on rows that it never saw, then fit it to all."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone

from nearnet.auto.assessment import Evaluation, assess, evaluate, permutation_importance
from nearnet.auto.checks import order_matters, telltale_columns
from nearnet.base.errors import NearnetError, NearnetWarning, notice
from nearnet.base.progress import track
from nearnet.base.types import Array, Data
from nearnet.evaluation import splits
from nearnet.evaluation.scores import Scores, chance_of
from nearnet.kernels.runtime.threads import parallel_map, thread_count
from nearnet.tables.encoders.encoding import learn_encoding
from nearnet.tables.frames import as_frame, as_text, find_column
from nearnet.tables.phrases import counted, quoted
from nearnet.tables.schema.schema import LeftOut, Schema
from nearnet.tables.schema.targets import match_labels
from nearnet.tabular.classifier import TableClassifier
from nearnet.tabular.examples import Deadline, Table
from nearnet.tabular.fitting import Fit

LAST_ROWS = "the file's last rows"
MOST_SUSPECTS = 15

# Up to this size, a fifth of the rows is too few to score on, and five fits are quick.
_CROSS_VALIDATED_ROWS = 2000
_ENOUGH_TO_SCORE = 50_000

# The rows to learn from, and the rows to score on.
Split = tuple[Array, Array]


class Suspect(NamedTuple):
    """A training row that, held out, was given another class with this confidence."""

    row: int | str
    label: str
    predicted: str
    confidence: float


@dataclass(frozen=True)
class Training:
    """`model` has learned from all the labelled `rows`. `method` says how `evaluation` was made."""

    model: TableClassifier
    rows: int
    method: str
    evaluation: Evaluation
    other_scores: dict[str, Scores] = field(default_factory=dict)
    suspects: tuple[Suspect, ...] = ()


def train(
    frame: Data,
    target: str | int,
    model: TableClassifier | None = None,
    *,
    test: Data | None = None,
    group: str | int | None = None,
    time: str | int | None = None,
    id: str | int | None = None,
    study: bool = False,
) -> Training:
    """Score a copy of `model` on unseen rows, and then fit it to all of `frame`.

    The unseen rows are `test`, or the latest by the column `time`, or else random ones. Rows that
    are equal in the column `group` stay on one side. `id` names the rows in explanations. None of
    these columns is a feature. With `study`, the evaluation also ranks the columns.
    """
    frame, model = as_frame(frame), TableClassifier() if model is None else clone(model)
    model._validate_params()
    deadline, target = Deadline.after(model.time_limit), find_column(frame.columns, target)
    group, time, id = (
        None if name is None else find_column(frame.columns, name) for name in (group, time, id)
    )
    if test is not None and time is not None:
        raise NearnetError("--test and --time both say which rows to score on; give only one")
    roles = {group: "groups the rows", time: "orders the rows", id: "names the rows"}
    table = _read(frame, target, model, group, {name: why for name, why in roles.items() if name})
    names = np.arange(frame.height) + 1
    if id is not None:
        names = as_text(frame[id]).fill_null("").to_numpy()
    copies = splits.numbered(splits.fingerprints(*table.typed))
    mention_flattery(table, copies)
    units = splits.units_of(copies, table.groups)

    if test is not None:
        test = as_frame(test)
        # A file that cannot be scored should fail now, not after the fit.
        table.schema.locate(test.columns)
        if target in test.columns:
            match_labels(test[target], table.classes)
        suspects = _fit_to_all(model, table, deadline, names, id)
        evaluation = evaluate(model, test, None, study)
        if evaluation.seen and not splits.too_few_distinct(copies):
            warnings.warn(
                f"{evaluation.seen:,} of the {counted(evaluation.scores.rows, 'test row')} equal "
                "a training row, which may flatter the score",
                NearnetWarning,
                stacklevel=2,
            )
        return Training(model, len(units), "the test file", evaluation, {}, suspects)

    if time is None:
        method, main = _random_splits(table, units, model, group)
        last = _last_rows(table, units)
    else:
        method, last = f"the latest by {quoted(time)}", []
        main = [_latest_split(frame[time], table, units, model)]
    trials = _Trials(model, table, names, units, deadline, len(main) + len(last) + 1)
    evaluation = replace(trials.score(main, study), model=model, id_column=id)
    others = {LAST_ROWS: trials.score(last).scores} if last else {}
    if others and others[LAST_ROWS].accuracy_interval[1] < evaluation.scores.accuracy_interval[0]:
        notice(
            "the order of the rows matters: the last ones score lower than shuffled ones. If new "
            "rows will come later in time, expect the lower figure; see --time and --group"
        )
    suspects = _fit_to_all(model, table, deadline, names, id)
    return Training(model, len(units), method, evaluation, others, suspects)


def _read(
    frame: pl.DataFrame,
    target: str,
    model: TableClassifier,
    group: str | None,
    roles: Mapping[str, str],
) -> Table:
    """Read the table without the columns that have another role, and record that in the model."""
    if target in roles:
        raise NearnetError(
            f"{quoted(target)} is the target, so it cannot be --group, --time or --id"
        )
    dropped = [model.drop] if isinstance(model.drop, str) else list(model.drop or ())
    model.drop = [*dropped, *roles]
    table = model.read(frame.drop(target), frame[target], None if group is None else frame[group])
    left_out = tuple(
        LeftOut(one.name, roles[one.name], one.identifier) if one.name in roles else one
        for one in table.schema.left_out
    )
    return table._replace(schema=replace(table.schema, left_out=left_out))


def mention_flattery(table: Table, copies: Array) -> None:
    distinct = np.unique(copies, return_index=True)[1]
    if splits.too_few_distinct(copies):
        notice(
            f"only {len(distinct):,} of the {len(copies):,} rows are distinct, too few to keep "
            "copies together: the score is for rows like those seen in training"
        )
    elif len(distinct) < len(copies):
        table = table.take(distinct)
    for name, accuracy in list(telltale_columns(table).items())[:5]:
        notice(
            f"column {quoted(name)} alone all but gives the label away ({accuracy:.1%} right); if "
            "it will not be known when you predict, leave it out with --drop"
        )


def _random_splits(
    table: Table, units: Array, model: TableClassifier, group: str | None
) -> tuple[str, list[Split]]:
    rows, sizes = len(units), np.bincount(units)
    if len(sizes) < 2:
        raise NearnetError(f"{quoted(group)} has only one group, so none can be held out")
    # One fifth would be a poor sample if a large unit or a rare class could fall either side.
    is_lumpy = sizes.max() > rows / 50
    is_rare = len(table.classes) == 2 and np.bincount(table.codes).min() < 100
    crossed = rows <= _CROSS_VALIDATED_ROWS or is_lumpy or is_rare
    count = splits.FOLDS if crossed else max(splits.FOLDS, rows // _ENOUGH_TO_SCORE)
    folds = splits.assign_folds(table.codes, units, model.generator(), count)
    chosen = range(folds.max() + 1 if crossed else 1)
    method = f"{len(chosen)}-fold cross-validation" if crossed else f"a random {1 / count:.0%}"
    if group is not None:
        method += f", with each {quoted(group)} kept whole"
    elif len(sizes) < rows:
        method += ", with copies of a row kept together"
    return method, [(np.flatnonzero(folds != one), np.flatnonzero(folds == one)) for one in chosen]


def _last_rows(table: Table, units: Array) -> list[Split]:
    """Return a split at the last fifth of the rows, if their order matters."""
    firsts = np.sort(np.unique(units, return_index=True)[1])[-_ENOUGH_TO_SCORE * splits.FOLDS :]
    sample = table.take(firsts)
    if not order_matters(sample.codes, learn_encoding(table.schema, sample.typed)[1]):
        return []
    split = splits.latest(np.arange(len(units), dtype=float), units)
    return [split] if len(split[0]) >= len(units) / 2 else []


def _latest_split(column: pl.Series, table: Table, units: Array, model: TableClassifier) -> Split:
    name, frame = quoted(column.name), column.to_frame()
    formats = {"decimal": model.decimal, "date_order": model.date_order, "missing": model.missing}
    schema = Schema.decide(frame, keep=[column.name], **formats)  # type: ignore[arg-type]
    if not schema.numeric:
        raise NearnetError(f"--time needs dates or numbers, and {name} holds neither")
    times = schema.replay(frame, check=False).numbers[table.positions, 0]
    if len(np.unique(times[~np.isnan(times)])) < 2:
        raise NearnetError(f"{name} holds only one time, so no rows are later than others")
    earlier, later = splits.latest(times, units)
    if len(earlier) < max(2, (len(times) - len(later)) / 20):
        raise NearnetError(
            f"nearly every row before the latest by {name} shares a group with one of them, or is "
            "a copy of one, so too few are left to learn from"
        )
    return earlier, later


@dataclass
class _Trials:
    """Fits copies of a model to parts of a table. The fits left share the time left."""

    model: TableClassifier
    table: Table
    names: Array
    units: Array
    deadline: Deadline
    fits_left: int

    def score(self, parts: Sequence[Split], study: bool = False) -> Evaluation:
        table, rows = self.table, np.concatenate([scored for _, scored in parts])
        positive = self.model.positive_code(table.classes, np.bincount(table.codes))

        if min(len(known) for known, _ in parts) < 2:
            raise NearnetError(f"{len(table.codes):,} rows are too few both to learn and to score")

        def run(split: Split) -> tuple[TableClassifier, Array, Array]:
            model, known, unseen = clone(self.model), *map(table.take, split)
            model.k = model.k and min(model.k, len(known.codes))
            model.positive = None if positive is None else table.classes[positive]
            deadline = self.deadline.part(min(1, threads / self.fits_left))
            model.fit_table(known, deadline)
            self.fits_left -= 1
            advance(1)
            return model, model.fitted_.encoding.apply(unseen.typed), unseen.codes

        # Small fits are mostly Python and tuning, so they gain more from running side by side.
        is_small = len(parts) > 1 and len(table.codes) <= _CROSS_VALIDATED_ROWS
        threads = thread_count(self.model.n_jobs) if is_small else 1
        with track("Scoring on unseen rows", len(parts)) as advance:
            trials = parallel_map(run, parts, threads)
        chances = [one.fitted_.predictor.probabilities(x, one.n_jobs) for one, x, _ in trials]
        order = np.argsort(rows)
        rows, is_related = rows[order], self.units.max() + 1 < len(self.units)
        return assess(
            trials[0][0],
            table.target,
            table.classes,
            self.names[table.positions[rows]],
            table.codes[rows],
            np.concatenate(chances)[order],
            groups=self.units[rows] if is_related else None,
            importance=permutation_importance(trials) if study else (),
        )


def _fit_to_all(
    model: TableClassifier, table: Table, deadline: Deadline, names: Array, id: str | None
) -> tuple[Suspect, ...]:
    fit = model.fit_table(table, deadline)
    if id is not None:
        ids = () if fit.predictor.neighbours is None else tuple(names.tolist())
        model.fitted_ = replace(model.fitted_, id_column=id, ids=ids)
    return find_suspects(fit, table, names)


def find_suspects(fit: Fit, table: Table, names: Array) -> tuple[Suspect, ...]:
    """List the rows whose own class had the least chance, where another was a clear favourite."""
    codes, labels = table.codes[fit.rows], [str(label) for label in table.classes]
    own, best = chance_of(codes, fit.held_out), fit.held_out.max(axis=1)
    # The only row of a class cannot be recognised while it is held out.
    has_company = np.bincount(table.codes)[codes] > 1
    doubtful = np.flatnonzero((best > 0.5) & (best > 4 * own) & has_company)
    return tuple(
        Suspect(
            names.item(table.positions[fit.rows[place]]),
            labels[codes[place]],
            labels[fit.held_out[place].argmax()],
            float(best[place]),
        )
        for place in doubtful[np.argsort(own[doubtful], kind="stable")[:MOST_SUSPECTS]]
    )
