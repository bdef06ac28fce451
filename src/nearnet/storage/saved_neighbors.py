"""Records that stand in for the neighbour classifiers. The index is built again on first use."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from nearnet.base.types import Array
from nearnet.neighbors.classifier import KNeighborsClassifier
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.selection import KNeighborsClassifierCV
from nearnet.storage.building import construct
from nearnet.storage.checks import check_codes, check_fitted, check_floats, check_names, require


@dataclass(frozen=True)
class SavedNeighbors:
    """`metric` is the one in force, whatever `parameters` have been set since the fit."""

    parameters: dict[str, Any]
    metric: Metric
    rows: Array | sparse.csr_array
    codes: Array
    classes: Array | list[Array]
    names: Array | None
    choice: dict[str, Any]

    estimator: ClassVar[Any] = KNeighborsClassifier
    chosen: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def of(cls, model: Any) -> Self:
        check_fitted(model, "rows_")
        return cls(
            model.get_params(deep=False),
            Metric(model.effective_metric_, model.effective_metric_params_),
            model.rows_,
            model.codes_,
            model.classes_,
            getattr(model, "feature_names_in_", None),
            {name: getattr(model, name) for name in cls.chosen},
        )

    def restore(self) -> Any:
        self._check_arrays()
        model = construct(self.estimator, self.parameters)
        vars(model).update({name: self.choice[name] for name in self.chosen})
        k, weights = model._voting()
        KNeighborsClassifier(k, weights=weights, metric=self.metric.name)._validate_params()
        self.metric.formula(self.rows.shape[1])
        model._adopt(self.rows, self.codes, self.classes)
        model.effective_metric_ = self.metric.name
        model.effective_metric_params_ = self.metric.parameters
        if self.names is not None:
            model.feature_names_in_ = self.names
        return model

    def _check_arrays(self) -> None:
        require(self.rows.ndim == 2 and 0 not in self.rows.shape, "there are no rows")
        count, width = self.rows.shape
        values = self.rows if isinstance(self.rows, np.ndarray) else self.rows.data
        if self.metric.name == "nan_euclidean":
            values = values[~np.isnan(values)]
        check_floats(values, "rows", *values.shape)
        check_names(self.names, width)
        several = isinstance(self.classes, list)
        require(self.codes.ndim == 1 + several, "codes and classes do not fit together")
        outputs = zip(self.codes.T, self.classes, strict=True)
        for codes, classes in outputs if several else [(self.codes, self.classes)]:
            require(np.ndim(classes) == 1, "classes must be a list")
            check_codes(codes, "codes", count, len(classes))


@dataclass(frozen=True)
class SavedTunedNeighbors(SavedNeighbors):
    estimator: ClassVar[Any] = KNeighborsClassifierCV
    chosen: ClassVar[tuple[str, ...]] = ("n_neighbors_", "weights_", "best_score_", "cv_results_")
