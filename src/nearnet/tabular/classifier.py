"""The estimator that takes a table as it is."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import column_or_1d

from nearnet.base.errors import NearnetError
from nearnet.base.labels import ClassWeight, weigh_classes
from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.threads import thread_count
from nearnet.tables.frames import as_series, as_text
from nearnet.tables.parse.spelling import Lookup, group_codes
from nearnet.tables.phrases import counted, listed, quoted
from nearnet.tables.schema.schema import Names, Schema
from nearnet.tables.schema.targets import match_labels, read_labels
from nearnet.tabular.examples import Deadline, Table
from nearnet.tabular.fitted import Fitted, row_prints
from nearnet.tabular.fitting import Fit, Whole, fit_predictor
from nearnet.tabular.model import TableModel


class TableClassifier(TableModel, ClassifierMixin, BaseEstimator):
    """Tuned neighbours and a bag of networks, blended, on a data frame or array as it comes.

    Parameters
    ----------
    model : {"auto", "knn", "mlp"}, default="auto"
        Both models, or one. Only "mlp" keeps no training rows.
    k : int, optional
        The number of neighbours, in place of a tuned one.
    class_weight : "balanced" or dict, optional
        Multiplies each class's probability. "balanced" makes all classes count as equally common.
    positive, threshold : optional
        With two classes, predict `positive` (by default the rarer) from this probability up.
    time_limit : float, optional
        Seconds. The fit does less, so as to end in about this time.
    drop, keep, categorical : names, or positions from 1
        Columns to leave out, to use whatever they look like, and to take as categories.
    decimal, date_order, missing
        How text is read: "." or ","; "dmy" or "mdy"; further marks of a missing value.
    random_state : int, RandomState or None, default=0
    n_jobs : int, optional
        Threads; by default, all. The model does not depend on it.

    Attributes
    ----------
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    schema_ : Schema
        The columns used (`features`) and left out (`dropped`).
    fitted_ : Fitted
        Everything that was learned.

    Examples
    --------
    >>> table = {"size": [1.0, 1.2, None, 7.5, 8.1, 7.7], "coat": ["fur"] * 3 + ["hide"] * 3}
    >>> model = TableClassifier().fit(table, ["cat"] * 3 + ["cow"] * 3)
    >>> model.predict({"size": [7.0], "coat": ["hide"]}).tolist()
    ['cow']
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "model": [StrOptions({"auto", "knn", "mlp"})],
        "k": [Interval(Integral, 1, None, closed="left"), None],
        "class_weight": [StrOptions({"balanced"}), Mapping, None],
        "threshold": [Interval(Real, 0, 1, closed="both"), None],
        "time_limit": [Interval(Real, 0, None, closed="right"), None],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }
    fitted_: Fitted

    def __init__(
        self,
        model: str = "auto",
        *,
        k: int | None = None,
        class_weight: ClassWeight = None,
        positive: Any = None,
        threshold: float | None = None,
        time_limit: float | None = None,
        drop: Names = (),
        keep: Names = (),
        categorical: Names = (),
        decimal: str | None = None,
        date_order: str | None = None,
        missing: Iterable[object] | str = (),
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model
        self.k = k
        self.class_weight = class_weight
        self.positive = positive
        self.threshold = threshold
        self.time_limit = time_limit
        self.drop = drop
        self.keep = keep
        self.categorical = categorical
        self.decimal = decimal
        self.date_order = date_order
        self.missing = missing
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, groups: Data | None = None) -> Self:
        """Learn from the rows that have a label. Tuning keeps rows of equal `groups` together."""
        self._validate_params()
        deadline = Deadline.after(self.time_limit)
        self.fit_table(self.read(X, y, groups), deadline)
        return self

    def read(self, X: Data, y: Data, groups: Data | None = None) -> Table:
        """Decide the classes and the columns: the first half of `fit`."""
        if len(getattr(y, "shape", ())) == 2:
            y = column_or_1d(y, warn=True)
        target = getattr(y, "name", None)
        target = target if isinstance(target, str) and target else "target"
        classes, codes = read_labels(y, quoted(target))
        schema = Schema.decide(X, **self.column_options())
        typed = schema.replay(X, check=False)
        groups = None if groups is None else _group_codes(groups)
        lengths = [len(one) for one in (typed.numbers, codes, groups) if one is not None]
        if len(set(lengths)) > 1:
            raise NearnetError(
                f"Found input variables with inconsistent numbers of samples: {lengths}"
            )
        table = Table(schema, target, classes, typed, codes, np.arange(len(codes)), groups)
        if isinstance(X, np.ndarray) and X.dtype.kind in "iuf" and not schema.categorical:
            table = table._replace(array_dtype="float32" if X.dtype == np.float32 else "float64")
        return table if codes.min() >= 0 else table.take(np.flatnonzero(codes >= 0))

    def column_options(self) -> dict[str, Any]:
        names = "drop", "keep", "categorical", "decimal", "date_order", "missing"
        return {name: getattr(self, name) for name in names}

    def fit_table(self, table: Table, deadline: Deadline, whole: Whole | None = None) -> Fit:
        """Learn from rows that have been read: the second half of `fit`."""
        sized = table.classes, np.bincount(table.codes, minlength=len(table.classes))
        positive, class_weights = self.positive_code(*sized), self.class_weights(*sized)
        if self.k and self.model != "mlp" and self.k > len(table.codes):
            rows = counted(len(table.codes), "row")
            raise NearnetError(f"k is {self.k}, but there are only {rows} to learn from")
        encoding, fit = fit_predictor(
            table,
            model=self.model,
            k=self.k and int(self.k),
            deadline=deadline,
            random=self.generator(),
            threads=thread_count(self.n_jobs),
            whole=whole,
        )
        blend = replace(fit.predictor.blend, class_weights=class_weights)
        fit = fit._replace(predictor=replace(fit.predictor, blend=blend))
        self.fitted_ = Fitted(
            schema=table.schema,
            encoding=encoding,
            predictor=fit.predictor,
            classes=table.classes,
            target=table.target,
            positive=positive,
            threshold=None if self.threshold is None else float(self.threshold),
            tuning=fit.tuning,
            seen=np.unique(row_prints(table.typed, table.codes)),
            array_dtype=table.array_dtype,
        )
        return fit

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31))

    def positive_code(self, classes: Array, sizes: Array) -> int | None:
        """Return the class that a threshold looks for, if there are two."""
        if len(classes) != 2:
            if self.positive is not None or self.threshold is not None:
                raise NearnetError(
                    f"positive and threshold need two classes, and there are {len(classes)}"
                )
            return None
        if self.positive is None:
            return int(sizes[1] <= sizes[0])
        return _code_of(self.positive, classes, "positive")

    def class_weights(self, classes: Array, sizes: Array) -> Array:
        def find(labels: Data, classes: Array) -> Array:
            return np.array([_code_of(label, classes, "class_weight") for label in labels])

        return weigh_classes(self.class_weight, classes, sizes, find)

    def score(self, X: Data, y: Data, sample_weight: Data | None = None) -> float:
        """Return the accuracy on the rows that have a label, however it is spelled."""
        chosen = self.decide(self.predict_proba(X))
        truth = match_labels(y, self.classes_).codes
        weights = (truth >= 0) * (1 if sample_weight is None else np.asarray(sample_weight))
        return float(np.average(chosen == truth, weights=weights))

    @property
    def _state(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This TableClassifier is not fitted yet. Call 'fit' first.")
        return self.fitted_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fitted_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _code_of(label: object, classes: Array, option: str) -> int:
    code = int(Lookup([str(one) for one in classes]).codes(as_text(as_series([label])))[0])
    if code < 0:
        raise NearnetError(f"{option} names {quoted(label)}, but the classes are {listed(classes)}")
    return code


def _group_codes(groups: Data) -> Array:
    """Number the groups. A row with none is a group of its own."""
    codes = group_codes(groups)
    return np.where(codes >= 0, codes, -1 - np.arange(len(codes)))
