"""The record that stands in for a `TableClassifier` or a `TableRegressor`."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nearnet.base.types import Array
from nearnet.storage.building import construct
from nearnet.storage.checks import check_codes, check_fitted, check_floats, require
from nearnet.tabular.predictor import ClassPredictor, NumberPredictor, TablePredictor
from nearnet.tabular.state import TableState

if TYPE_CHECKING:
    from nearnet.tabular.estimator import TableEstimator

_INDICES = {"flagged", "ranked", "numbers"}


@dataclass(frozen=True)
class SavedTable:
    parameters: dict[str, Any]
    fitted: TableState

    @classmethod
    def of(cls, model: "TableEstimator") -> Self:
        check_fitted(model, "fitted_")
        return cls(model.get_params(deep=False), model.fitted_)

    def restore(self) -> TablePredictor:
        from nearnet.tabular.classifier import TableClassifier
        from nearnet.tabular.regressor import TableRegressor

        estimator = TableRegressor if self.fitted.task.name == "regression" else TableClassifier
        return self._filled(construct(estimator, self.parameters))

    def restore_to_predict(self) -> TablePredictor:
        is_regression = self.fitted.task.name == "regression"
        return self._filled(NumberPredictor() if is_regression else ClassPredictor())

    def _filled(self, model: TablePredictor) -> TablePredictor:
        _check_arrays(self.fitted)
        model.fitted_ = self.fitted
        return model


def _check_arrays(fitted: TableState) -> None:
    """The records have checked that their parts fit together. Types and values remain."""
    encoding, ensemble = fitted.encoding, fitted.ensemble
    for name, numbers in chain(_numbers(encoding, "encoding"), _numbers(ensemble, "ensemble")):
        if name.endswith((".classes", ".task.low", ".task.high")) or ".task.column." in name:
            continue
        if name.rpartition(".")[2] in _INDICES:
            check_codes(numbers.ravel(), name, numbers.size, 2**63 - 1)
        elif numbers.dtype.kind not in "iu" or name.endswith(".others.weights"):
            check_floats(numbers, name, *numbers.shape)
    for name, numbers in _numbers(ensemble.blend, "blend"):
        require((numbers >= 0).all() or name.endswith(".offset"), f"{name} is negative")
    spread = ensemble.spread
    if spread is not None:
        check_floats(spread.scores, "spread.scores", None)
        require(spread.log_sizes.max() < 700, "spread.log_sizes is out of range")
    for network in (*ensemble.networks, *(spread.networks if spread else ())):
        for weight in network.weights:
            check_floats(weight, "a network's weights", None, None)
    require(fitted.seen.dtype == np.uint64 and fitted.seen.ndim == 1, "seen must be row hashes")


def _numbers(part: Any, name: str) -> Iterator[tuple[str, Array]]:
    """Yield each array and number in a record, with its place."""
    if isinstance(part, np.ndarray | float) or type(part) is int:
        yield name, np.asarray(part)
    elif isinstance(part, tuple):
        for item in part:
            yield from _numbers(item, name)
    elif is_dataclass(part):
        for field in fields(part):
            yield from _numbers(getattr(part, field.name), f"{name}.{field.name}")
