"""What `TableClassifier` and `TableRegressor` share: their parameters, reading and fitting."""

from collections.abc import Iterable
from numbers import Integral, Real
from os import PathLike
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.validation import column_or_1d

from nearnet.base.errors import NearnetError
from nearnet.base.forks import require_polars
from nearnet.base.inputs import check_row_weights
from nearnet.base.sklearn_private import Interval, StrOptions, check_parameters
from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.threads import thread_count
from nearnet.tables.frames import as_series, check_same_order
from nearnet.tables.parse.spelling import group_codes
from nearnet.tables.phrases import counted, quoted
from nearnet.tables.schema.schema import Names, Schema
from nearnet.tabular.dataset import MIN_SHARED_ROWS, Table
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.fitting import HeldOut, Whole, fit_state
from nearnet.tabular.grouping import with_groups, with_order
from nearnet.tabular.predictor import TablePredictor
from nearnet.tabular.state import TableState, row_prints
from nearnet.tabular.tasks.task import Task
from nearnet.tabular.text.embedding import Vectors
from nearnet.tabular.text.pretrained import TextModel

_MOST_PATTERNS, _MOST_COUNTED = 64, 10_000


class TableEstimator(TablePredictor, BaseEstimator):
    """The base of the table estimators. A subclass reads the targets, and so chooses the task."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "model": [StrOptions({"auto", "knn", "mlp"})],
        "k": [Interval(Integral, 1, None, closed="left"), None],
        "time_limit": [Interval(Real, 0, None, closed="right"), None],
        "find_groups": ["boolean"],
        "text_model": [str, PathLike, None],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        model: str = "auto",
        *,
        k: int | None = None,
        time_limit: float | None = None,
        find_groups: bool = True,
        drop: Names = (),
        keep: Names = (),
        categorical: Names = (),
        text: Names | Literal[False] = (),
        text_model: str | PathLike[str] | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
        missing: Iterable[object] | str = (),
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model
        self.k = k
        self.time_limit = time_limit
        self.find_groups = find_groups
        self.drop = drop
        self.keep = keep
        self.categorical = categorical
        self.text = text
        self.text_model = text_model
        self.decimal = decimal
        self.date_order = date_order
        self.missing = missing
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, X: Data, y: Data, groups: Data | None = None, sample_weight: Data | None = None
    ) -> Self:
        """Learn from the rows that have a target. Tuning keeps rows of equal `groups` together.

        A row of `sample_weight` 2 counts twice as much as one of 1, and one of 0 is skipped.
        """
        check_parameters(self)
        deadline = Deadline.after(self.time_limit)
        self.fit_table(self.read(X, y, groups, sample_weight), deadline)
        return self

    def read(
        self, X: Data, y: Data, groups: Data | None = None, sample_weight: Data | None = None
    ) -> Table:
        """Decide the task and the columns: the first half of `fit`."""
        require_polars("fit a table")
        check_same_order(X, y)
        if len(getattr(y, "shape", ())) == 2:
            y = column_or_1d(y, warn=True)
        target = getattr(y, "name", None)
        target = target if isinstance(target, str) and target else "target"
        task, targets, is_used = self.read_targets(y, quoted(target))
        schema = Schema.decide(X, **self.column_options())
        typed = schema.replay(X, check=False)
        groups = None if groups is None else _group_codes(groups)
        lengths = [len(one) for one in (typed.numbers, targets, groups) if one is not None]
        if len(set(lengths)) > 1:
            raise NearnetError(
                f"Found input variables with inconsistent numbers of samples: {lengths}"
            )
        table = Table(schema, target, task, typed, targets, np.arange(len(targets)), groups)
        if isinstance(X, np.ndarray) and X.dtype.kind in "iuf" and schema.numeric == schema.columns:
            table = table._replace(array_dtype="float32" if X.dtype == np.float32 else "float64")
        if sample_weight is not None:
            weights = check_row_weights(sample_weight, len(targets))
            if not (is_used := is_used & (weights > 0)).any():
                raise NearnetError("every row that has a target has a `sample_weight=` of zero")
            table = table._replace(weights=weights if np.ptp(weights[is_used]) else None)
        table = table if is_used.all() else table.take(np.flatnonzero(is_used))
        if self.find_groups and groups is None:
            table = with_groups(table, X, self.keep, self.categorical)
        return with_order(table.without_unshared_columns() if self.model == "mlp" else table)

    def read_targets(self, y: Data, name: str) -> tuple[Task, Array, Array]:
        """Return the task, each row's target, and whether it has one."""
        raise NotImplementedError

    def task_for(self, table: Table) -> Task:
        """Complete the table's task from the parameters, and from the rows to be learned."""
        raise NotImplementedError

    def column_options(self) -> dict[str, Any]:
        names = "drop", "keep", "categorical", "text", "decimal", "date_order", "missing"
        min_rows = MIN_SHARED_ROWS if self.model == "mlp" else 1
        return {name: getattr(self, name) for name in names} | {"min_rows": min_rows}

    def with_vectors(self, table: Table) -> Table:
        """Embed the table's texts, if there is a text model and that has not been done."""
        if self.text_model is None or table.vectors is not None:
            return table
        if not any(column.kind == "text" for column in table.schema.columns):
            raise NearnetError("`text_model=` needs a column of free text; name one with `text=`")
        model, threads = TextModel.find(self.text_model), thread_count(self.n_jobs)
        return table._replace(vectors=Vectors(model, table.typed.texts, threads))

    def fit_table(self, table: Table, deadline: Deadline, whole: Whole | None = None) -> HeldOut:
        """Learn from rows that have been read: the second half of `fit`."""
        rows = None if whole else _counted_rows(table)
        if rows is not None:
            table = table.take(rows)._replace(weights=None)
        table = self.with_vectors(table._replace(task=self.task_for(table)))
        if self.k and self.model != "mlp" and self.k > len(table.targets):
            known = counted(len(table.targets), "row")
            raise NearnetError(f"k is {self.k}, but there are only {known} to learn from")
        self.fitted_, held_out = fit_state(
            table,
            model=self.model,
            k=self.k and int(self.k),
            deadline=deadline,
            random=self.generator(),
            threads=thread_count(self.n_jobs),
            whole=whole,
        )
        if rows is None:
            return held_out
        rows, firsts = np.unique(rows[held_out.rows], return_index=True)
        return HeldOut(rows, held_out.features[firsts], held_out.answers[firsts])

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31))

    @property
    def _state(self) -> TableState:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call 'fit' first.")
        return self.fitted_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fitted_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.input_tags.sparse = True
        return tags


def _counted_rows(table: Table) -> Array | None:
    """For a table of counts, list each row as often as it occurred, in an order of its own.

    That is a table of few distinct rows, with no weights or whole ones. Each count is evidence, so
    it must be split among the folds, and it should not matter whether rows were listed or counted.
    """
    counts = np.ones(len(table.targets)) if table.weights is None else table.weights
    if counts.sum() > _MOST_COUNTED or (counts % 1).any():
        return None
    prints = row_prints(table.typed, table.targets)
    if len(np.unique(prints)) > _MOST_PATTERNS:
        return None
    order = np.argsort(prints, kind="stable")
    return order.repeat(counts[order].astype(np.intp))


def _group_codes(groups: Data) -> Array:
    """Number the groups. A row with none is a group of its own."""
    column = as_series(groups)
    if column.dtype.is_float() and (column.fill_nan(None) % 1 != 0).any():
        raise NearnetError(
            "the groups have fractions, so they name no groups; give weights as `sample_weight=`"
        )
    codes = group_codes(groups)
    return np.where(codes >= 0, codes, -1 - np.arange(len(codes)))
