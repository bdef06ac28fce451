"""Labels to class codes, and the weights of classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array, Data

ClassWeight = Mapping[Any, float] | str | None


def check_labels(y: Data, n_rows: int) -> Array:
    """Return `y` as an array of shape (rows,), or (rows, outputs) if it has several columns."""
    if y is None:
        raise NearnetError("fit requires y to be passed, but the target y is None")
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuU"):
        y = y.toarray() if hasattr(y, "toarray") else y
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        if y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
        # The library's check sorts the labels, which is slow for text and proves nothing about it.
        if y.dtype != object or set(map(type, y.ravel().tolist())) != {str}:
            check_classification_targets(y)
    if len(y) != n_rows:
        raise NearnetError(
            f"Found input variables with inconsistent numbers of samples: [{n_rows}, {len(y)}]"
        )
    return np.asarray(y)


def encode_labels(y: Array) -> tuple[Array, Array]:
    """Return the sorted classes, and for each label its int32 position among them.

    >>> encode_labels(np.array(["b", "a", "b"]))
    (array(['a', 'b'], dtype='<U1'), array([1, 0, 1], dtype=int32))
    """
    if y.dtype == object:
        labels = y.tolist()
        positions = {label: code for code, label in enumerate(sorted(set(labels)))}
        codes = np.fromiter(map(positions.__getitem__, labels), np.int32, len(labels))
        return np.array(list(positions), dtype=object), codes
    if y.dtype.kind in "iu" and y.min() >= 0 and y.max() <= len(y):
        present = np.bincount(y.astype(np.intp, copy=False)) > 0
        return np.flatnonzero(present).astype(y.dtype), (present.cumsum(dtype=np.int32) - 1)[y]
    classes = np.unique(y)
    return classes, np.searchsorted(classes, y).astype(np.int32)


def weigh_classes(class_weight: ClassWeight, classes: Array, codes: Array) -> Array:
    """Return one float64 weight for each class, with scikit-learn's meaning of `class_weight`."""
    if class_weight is None:
        return np.ones(len(classes))
    return check_class_weights(
        compute_class_weight(class_weight, classes=classes, y=classes[codes])
    )


def check_class_weights(weights: Array) -> Array:
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise NearnetError("class weights must be finite, not negative, and not all zero")
    return weights
