"""Rows with their labels as the network wants them, and holding some out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.labels import ClassWeight, encode_labels, find_labels, weigh_classes
from nearnet.base.types import Array, Data
from nearnet.nn.losses import check_weights


@dataclass(frozen=True)
class Examples:
    """`targets` are positions among the classes or, with several labels a row, a 0/1 matrix."""

    X: Data
    targets: Array
    weights: Array | None

    def take(self, rows: Array) -> "Examples":
        weights = None if self.weights is None else self.weights[rows]
        return Examples(self.X[rows], self.targets[rows], weights)


def find_classes(y: Array) -> tuple[Array, Array]:
    """Return the classes and the targets. A matrix's classes are the numbers of its columns."""
    if y.ndim == 1:
        return encode_labels(y)
    if y.dtype.kind not in "biuf" or not ((y == 0) | (y == 1)).all():
        raise NearnetError("y may have several columns only if they hold 0 and 1 (multilabel)")
    return np.arange(y.shape[1]), y.astype(bool)


def match_classes(y: Array, classes: Array, multilabel: bool, name: str = "y") -> Array:
    """Return the targets of labels that must be among classes found earlier."""
    found, targets = find_classes(y)
    if multilabel != (y.ndim == 2) or (multilabel and len(found) != len(classes)):
        expected = f"{len(classes)} columns" if multilabel else "one label a row"
        raise NearnetError(f"`{name}` has the shape {y.shape}, but the model has {expected}")
    if multilabel:
        return targets
    codes = find_labels(found, classes)
    if codes.min() < 0:
        raise NearnetError(
            f"`{name}` has classes not in `self.classes_`. "
            f"`self.classes_` has {classes}. '{name}' has {found}."
        )
    return np.asarray(codes[targets])


def class_weights(class_weight: ClassWeight, classes: Array, targets: Array) -> Array | None:
    if class_weight is None:
        return None
    if targets.ndim == 2:
        raise NearnetError("class_weight needs one label a row; for multilabel use sample_weight")
    return weigh_classes(class_weight, classes, np.bincount(targets, minlength=len(classes)))


def weigh_rows(sample_weight: Any, by_class: Array | None, targets: Array) -> Array | None:
    weights = None if by_class is None else by_class[targets]
    if sample_weight is not None:
        if np.ndim(np.asarray(sample_weight)) == 0:
            sample_weight = np.full(len(targets), sample_weight)
        weights = check_weights(sample_weight, len(targets)) * (1 if weights is None else weights)
    if weights is not None and not weights.any():
        raise NearnetError("Sample weights must contain at least one non-zero number.")
    return weights


def hold_out(targets: Array, classes: Array, fraction: float, seed: int) -> tuple[Array, Array]:
    """Split the row numbers into training and validation rows, in proportion where possible."""
    from sklearn.model_selection import train_test_split

    strata, legend = None, ""
    if targets.ndim == 1 and len(classes) == 2:
        strata, legend = np.array(["False", "True"])[targets], f" ('True' is class {classes[1]})"
    elif targets.ndim == 1:
        counts = np.bincount(targets)
        if counts.min() > 1 and min(fraction, 1 - fraction) * len(targets) >= len(counts) + 1:
            strata = targets
    try:
        training, validation = train_test_split(
            np.arange(len(targets)), test_size=fraction, stratify=strata, random_state=seed
        )
    except ValueError as error:
        raise NearnetError(f"Early stopping cannot hold rows out{legend}: {error}") from None
    if len(validation) < 2:
        raise NearnetError(
            "The validation set is too small. Increase 'validation_fraction' or the size of your "
            "dataset, pass X_val and y_val, or turn early_stopping off."
        )
    return np.sort(training), np.sort(validation)
