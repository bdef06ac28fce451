"""Rows with their targets and weights, and holding some out."""

from dataclasses import dataclass

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.inputs import check_row_weights
from nearnet.base.types import Array, Data


@dataclass(frozen=True)
class Dataset:
    """`targets` are what the loss takes: numbers, class codes, or a 0/1 matrix of labels."""

    X: Data
    targets: Array
    weights: Array | None

    def __post_init__(self) -> None:
        if self.weights is not None and not self.weights.any():
            raise NearnetError(
                "Sample weights must contain at least one non-zero number, in validation rows too."
            )

    @classmethod
    def of(cls, X: Data, targets: Array, sample_weight: Data, by_class: Array | None) -> "Dataset":
        weights = None if by_class is None else by_class[targets]
        if sample_weight is not None:
            given = check_row_weights(sample_weight, len(targets))
            weights = given if weights is None else given * weights
        return cls(X, targets, weights)

    def take(self, rows: Array) -> "Dataset":
        weights = None if self.weights is None else self.weights[rows]
        return Dataset(self.X[rows], self.targets[rows], weights)


def hold_out(count: int, fraction: float, seed: int, strata: Array | None) -> tuple[Array, Array]:
    """Split the row numbers into training and validation rows."""
    from sklearn.model_selection import train_test_split

    try:
        training, validation = train_test_split(
            np.arange(count), test_size=fraction, stratify=strata, random_state=seed
        )
    except ValueError as error:
        raise NearnetError(f"Early stopping cannot hold rows out: {error}") from None
    if len(validation) < 2:
        raise NearnetError(
            "The validation set is too small. Increase 'validation_fraction' or the size of your "
            "dataset, pass X_val and y_val, or turn early_stopping off."
        )
    return np.sort(training), np.sort(validation)
