"""The record that stands in for a `TableClassifier`."""

from dataclasses import dataclass
from typing import Any, Self

from nearnet.auto.classifier import TableClassifier
from nearnet.auto.fitted import Fitted
from nearnet.storage.checks import check_fitted


@dataclass(frozen=True)
class SavedTable:
    parameters: dict[str, Any]
    fitted: Fitted

    @classmethod
    def of(cls, model: TableClassifier) -> Self:
        check_fitted(model, "fitted_")
        return cls(model.get_params(deep=False), model.fitted_)

    def restore(self) -> TableClassifier:
        model = TableClassifier(**self.parameters)
        model.fitted_ = self.fitted
        return model
