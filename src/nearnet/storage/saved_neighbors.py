"""Records that stand in for the neighbour estimators. The index is built again on first use."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from nearnet.base.inputs import is_finite
from nearnet.base.sklearn_private import check_parameters
from nearnet.base.state import snapshot
from nearnet.base.types import Array
from nearnet.neighbors.classifier import KNeighborsClassifier
from nearnet.neighbors.regressor import KNeighborsRegressor
from nearnet.neighbors.rows.checks import check_sample_weight
from nearnet.neighbors.rows.classes import Classes
from nearnet.neighbors.rows.segment import Segment
from nearnet.neighbors.rows.store import RowStore
from nearnet.neighbors.search.brute.bits import Bits
from nearnet.neighbors.search.metrics import Metric, stored_dtype
from nearnet.neighbors.selection import KNeighborsClassifierCV
from nearnet.neighbors.unsupervised import KNeighborsTransformer, NearestNeighbors
from nearnet.storage.building import construct
from nearnet.storage.checks import check_codes, check_fitted, check_names, require

# `among=` makes a mask with a place for every number.
_MOST_NUMBERS = 2**40


@dataclass(frozen=True)
class SavedIndex:
    """The live rows. `numbers` is None if they are 0, 1, 2 and so on.

    Given `bit_columns`, the rows are so many booleans each, packed eight to a byte. `metric` is
    the one in force, whatever `parameters` have been set since the fit.
    """

    parameters: dict[str, Any]
    metric: Metric
    rows: Array | sparse.csr_array
    bit_columns: int | None
    numbers: Array | None
    next_number: int
    names: Array | None

    estimator: ClassVar[Any] = NearestNeighbors

    @classmethod
    def of(cls, model: Any) -> Self:
        model = snapshot(model)
        check_fitted(model, "_store")
        store, whole = model._store, model._store.merged()
        is_packed = isinstance(whole.rows, Bits)
        return cls(
            model.get_params(deep=False),
            store.metric,
            whole.rows.packed if is_packed else whole.rows,
            store.width if is_packed else None,
            None if store.count == store.next_number else whole.numbers,
            store.next_number,
            getattr(model, "feature_names_in_", None),
            *cls._more(model, whole),
        )

    @classmethod
    def _more(cls, model: Any, whole: Segment) -> tuple[Any, ...]:
        return ()

    @property
    def _rows(self) -> Any:
        return self.rows if self.bit_columns is None else Bits(self.rows, self.bit_columns)

    def restore(self) -> Any:
        self._check_rows()
        model, count = construct(self.estimator, self.parameters), self._rows.shape[0]
        numbers = np.arange(count) if self.numbers is None else self.numbers
        require(numbers.dtype == np.int64 and numbers.shape == (count,), "numbers do not fit rows")
        bounded = np.concatenate([[-1], numbers, [min(self.next_number, _MOST_NUMBERS)]])
        require((bounded[:-1] < bounded[1:]).all(), "row numbers must ascend to next_number")
        require(self.next_number <= _MOST_NUMBERS, "next_number is out of range")
        segment = Segment(self._rows, numbers, self.metric, *self._restore_targets(model))
        model._hold(RowStore([segment], self.next_number))
        if self.names is not None:
            model.feature_names_in_ = self.names
        return model

    def _restore_targets(self, model: Any) -> tuple[Array | None, Array | None]:
        return None, None

    def _check_rows(self) -> None:
        rows = self.rows
        require(rows.ndim == 2 and rows.shape[1], "the rows have no columns")
        dtypes: tuple[Any, ...]
        if not isinstance(rows, np.ndarray):
            require(self.bit_columns is None, "sparse rows cannot be packed")
            values, dtypes = rows.data, (np.float32, np.float64)
        elif self.bit_columns is None:
            values, dtypes = rows, (stored_dtype(rows.dtype),)
        else:
            require(rows.shape[1] == -(-self.bit_columns // 8), "the bits do not fit the columns")
            values, dtypes = rows, (np.uint8,)
        require(values.dtype in dtypes, f"rows cannot be {values.dtype}")
        if self.metric.name == "nan_euclidean":
            values = values[~np.isnan(values)]
        is_sound = values.dtype.kind != "f" or is_finite(values.reshape(-1, 1))
        require(is_sound, "rows holds NaN or infinity")
        check_names(self.names, self._rows.shape[1])
        check_parameters(self.estimator(metric=self.metric.name))
        self.metric.formula(self._rows.shape[1])
        if self.metric.name == "precomputed":
            require(self._rows.shape == (self.next_number,) * 2, "the distances are not square")


@dataclass(frozen=True)
class SavedTransformer(SavedIndex):
    estimator: ClassVar[Any] = KNeighborsTransformer


@dataclass(frozen=True)
class SavedRegressor(SavedIndex):
    targets: Array
    weights: Array | None

    estimator: ClassVar[Any] = KNeighborsRegressor

    @classmethod
    def _more(cls, model: Any, whole: Segment) -> tuple[Any, ...]:
        return whole.targets, whole.weights

    def _restore_targets(self, model: Any) -> tuple[Array | None, Array | None]:
        targets, count = self.targets, self._rows.shape[0]
        fits = targets.ndim in (1, 2) and len(targets) == count and 0 not in targets.shape[1:]
        require(fits and targets.dtype == np.float64, "targets and rows do not fit together")
        require(np.isfinite(targets).all(), "targets holds NaN or infinity")
        return targets, _checked_weights(self.weights, count)


@dataclass(frozen=True)
class SavedClassifier(SavedIndex):
    """`class_weight` is the one in force, like `metric`. `choice` holds what a fit chose."""

    codes: Array
    weights: Array | None
    classes: Array | list[Array]
    class_weight: Any
    choice: dict[str, Any]

    estimator: ClassVar[Any] = KNeighborsClassifier
    chosen: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def _more(cls, model: Any, whole: Segment) -> tuple[Any, ...]:
        choice = {name: getattr(model, name) for name in cls.chosen}
        return whole.targets, whole.weights, model.classes_, model._classes.class_weight, choice

    def restore(self) -> Any:
        model = super().restore()
        model._class_weights()  # Working them out checks them.
        return model

    def _restore_targets(self, model: Any) -> tuple[Array | None, Array | None]:
        vars(model).update({name: self.choice[name] for name in self.chosen})
        k, weights = model._voting()
        check_parameters(KNeighborsClassifier(k, weights=weights, class_weight=self.class_weight))
        count, is_2d = self._rows.shape[0], isinstance(self.classes, list)
        require(self.codes.ndim == 1 + is_2d, "codes and classes do not fit together")
        labels = self.classes if isinstance(self.classes, list) else [self.classes]
        sizes = []
        for codes, classes in zip(self.codes.T if is_2d else [self.codes], labels, strict=True):
            require(np.ndim(classes) == 1, "classes must be a list")
            check_codes(codes, "codes", count, len(classes))
            sizes.append(np.bincount(codes, minlength=len(classes)))
        require(labels, "there are no outputs")
        model._set_classes(Classes(labels, sizes, is_2d, self.class_weight))
        return self.codes.astype(np.int32, copy=False), _checked_weights(self.weights, count)


@dataclass(frozen=True)
class SavedTunedClassifier(SavedClassifier):
    estimator: ClassVar[Any] = KNeighborsClassifierCV
    chosen: ClassVar[tuple[str, ...]] = ("n_neighbors_", "weights_", "best_score_", "cv_results_")


def _checked_weights(weights: Array | None, count: int) -> Array | None:
    return check_sample_weight(weights, count) if count else None
