"""The estimator that predicts a class from a table as it is."""

from collections.abc import Iterable, Mapping
from numbers import Real
from os import PathLike
from typing import Any, ClassVar, Literal, cast

import numpy as np
from sklearn.base import ClassifierMixin

from nearnet.base.errors import NearnetError
from nearnet.base.labels import ClassWeight, weigh_classes
from nearnet.base.sklearn_private import Interval, StrOptions
from nearnet.base.types import Array, Data
from nearnet.tables.frames import as_series, as_text
from nearnet.tables.parse.spelling import Lookup
from nearnet.tables.phrases import listed, quoted
from nearnet.tables.schema.schema import Names
from nearnet.tables.schema.targets import match_labels, read_labels
from nearnet.tabular.dataset import Table
from nearnet.tabular.estimator import TableEstimator
from nearnet.tabular.predictor import ClassPredictor
from nearnet.tabular.tasks.classification import Classification


class TableClassifier(ClassifierMixin, TableEstimator, ClassPredictor):
    """Tuned neighbours and a bag of networks, blended, on a data frame or array as it comes.

    Parameters
    ----------
    model : {"auto", "knn", "mlp"}, default="auto"
        Both models, or one. Only "mlp" keeps no training rows.
    k : int, optional
        The number of neighbours, in place of a tuned one.
    class_weight : "balanced" or dict, optional
        What it costs to miss each class. It moves `predict`, and leaves `predict_proba` alone.
        "balanced" makes all classes count as equally common.
    positive, threshold : optional
        With two classes, predict `positive` (by default the rarer) from this probability up.
    time_limit : float, optional
        Seconds. The fit does less, so as to end in about this time.
    find_groups : bool, default=True
        Whether an identifier that repeats keeps its rows together while the fit tunes.
    drop, keep, categorical : names, or positions from 1
        Columns to leave out, to use whatever they look like, and to take as categories.
    text : names, positions from 1, or False
        Columns to take as free text, besides those that look it. False takes none as text.
    text_model : str or path, optional
        A pretrained sentence encoder for the text: a Hugging Face name, or a folder.
    decimal, date_order, missing
        How text is read: "." or ","; "dmy", "mdy" or "ymd"; further marks of a missing value.
    random_state : int, RandomState or None, default=0
    n_jobs : int, optional
        Threads; by default, all. The model does not depend on it.

    Attributes
    ----------
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    schema_ : Schema
        The columns used (`features`) and left out (`dropped`).
    fitted_ : TableState
        Everything that was learned.

    Examples
    --------
    >>> table = {"size": [1.0, 1.2, None, 7.5, 8.1, 7.7], "coat": ["fur"] * 3 + ["hide"] * 3}
    >>> model = TableClassifier().fit(table, ["cat"] * 3 + ["cow"] * 3)
    >>> model.predict({"size": [7.0], "coat": ["hide"]}).tolist()
    ['cow']
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **TableEstimator._parameter_constraints,
        "class_weight": [StrOptions({"balanced"}), Mapping, None],
        "threshold": [Interval(Real, 0, 1, closed="both"), None],
    }

    def __init__(
        self,
        model: str = "auto",
        *,
        k: int | None = None,
        class_weight: ClassWeight = None,
        positive: Any = None,
        threshold: float | None = None,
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
        super().__init__(
            model,
            k=k,
            time_limit=time_limit,
            find_groups=find_groups,
            drop=drop,
            keep=keep,
            categorical=categorical,
            text=text,
            text_model=text_model,
            decimal=decimal,
            date_order=date_order,
            missing=missing,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.class_weight = class_weight
        self.positive = positive
        self.threshold = threshold

    def read_targets(self, y: Data, name: str) -> tuple[Classification, Array, Array]:
        classes, codes = read_labels(y, name)
        return Classification(classes), codes, codes >= 0

    def task_for(self, table: Table) -> Classification:
        assert isinstance(table.task, Classification)
        sizes = np.bincount(table.targets, table.weights, table.task.outputs)
        return self.decision_rule(table.task.classes, sizes)

    def decision_rule(self, classes: Array, sizes: Array) -> Classification:
        """Return the task with its threshold or class weights, for classes of these sizes."""

        def find(labels: Data, classes: Array) -> Array:
            return np.array([_code_of(label, classes, "class_weight") for label in labels])

        positive, weights = None, np.empty(0)
        if len(classes) == 2:
            positive = int(sizes[1] <= sizes[0])
            if self.positive is not None:
                positive = _code_of(self.positive, classes, "positive")
        elif self.positive is not None or self.threshold is not None:
            raise NearnetError(
                f"positive and threshold need two classes, and there are {len(classes)}"
            )
        if self.class_weight is not None:
            weights = weigh_classes(self.class_weight, classes, sizes, find)
        threshold = None if self.threshold is None else float(self.threshold)
        return Classification(classes, positive, threshold, weights)

    def score(self, X: Data, y: Data, sample_weight: Data | None = None) -> float:
        """Return the accuracy on the rows that have a label, however it is spelled."""
        state = self._state
        chosen = state.task.decide(self._answers(state, X))
        truth = match_labels(y, cast(Classification, state.task).classes).codes
        weights = (truth >= 0) * (1 if sample_weight is None else np.asarray(sample_weight))
        return float(np.average(chosen == truth, weights=weights))


def _code_of(label: object, classes: Array, option: str) -> int:
    code = int(Lookup([str(one) for one in classes]).codes(as_text(as_series([label])))[0])
    if code < 0:
        raise NearnetError(f"{option} names {quoted(label)}, but the classes are {listed(classes)}")
    return code
