"""Checking targets, turning labels into class codes, and the weights of classes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array, Data

ClassWeight = Mapping[Any, float] | str | None


def check_labels(y: Data, n_rows: int) -> Array:
    """Return `y` as an array of shape (rows,), or (rows, outputs) if it has several columns."""
    _check_given(y)
    y = np.asarray(y) if type(y) is list and set(map(type, y)) in ({str}, {int}) else y
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuU"):
        # Imported late, so that `nearnet predict` can do without scikit-learn.
        from sklearn.utils.multiclass import check_classification_targets
        from sklearn.utils.validation import check_array, column_or_1d

        y = y.toarray() if hasattr(y, "toarray") else y
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        if y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
        # The library's check sorts the labels, which is slow for text and proves nothing about it.
        if y.dtype != object or set(map(type, y.ravel().tolist())) != {str}:
            check_classification_targets(y)
    return _check_length(np.asarray(y), n_rows)


def check_values(y: Data, n_rows: int) -> Array:
    """Return a regressor's `y` as finite float64, of shape (rows,) or (rows, outputs)."""
    _check_given(y)
    is_plain = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf"
    if not (is_plain and np.isfinite(y).all()):
        from sklearn.utils.validation import check_array

        y = y.toarray() if hasattr(y, "toarray") else y
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    return _check_length(np.asarray(y, np.float64), n_rows)


def _check_given(y: Data) -> None:
    if y is None:
        raise NearnetError("fit requires y to be passed, but the target y is None")


def _check_length(y: Array, n_rows: int) -> Array:
    if len(y) != n_rows:
        raise NearnetError(
            f"Found input variables with inconsistent numbers of samples: [{n_rows}, {len(y)}]"
        )
    return y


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


def find_labels(labels: Data, classes: Array) -> Array:
    """Return each label's int32 position among `classes`, or -1 if it is not one of them.

    >>> find_labels(np.array(["b", "z", "a"]), np.array(["a", "b"]))
    array([ 1, -1,  0], dtype=int32)
    """
    places: Any = slice(None)
    if isinstance(labels, np.ndarray):
        distinct, places = encode_labels(labels)
        labels = distinct.tolist()
    positions = {label: code for code, label in enumerate(classes.tolist())}
    codes = np.array([positions.get(label, -1) for label in labels], np.int32)
    return np.asarray(codes[places])


def find_class_keys(keys: Sequence[Any], classes: Array) -> Array:
    """As in scikit-learn, the key 1 names the class "1" too."""
    codes = find_labels(keys, classes)
    return np.where(codes < 0, find_labels(list(map(str, keys)), classes), codes)


def weigh_classes(
    class_weight: ClassWeight,
    classes: Array,
    sizes: Array,
    find: Callable[[Sequence[Any], Array], Array] = find_class_keys,
) -> Array:
    """Return a float64 weight for each class, given how many rows each has.

    A mapping may name other labels too, if it names every class: a fold may lack a rare one.
    `find` gives the class code of each of the mapping's keys.

    >>> weigh_classes("balanced", np.array(["a", "b"]), np.array([3, 1])).round(2)
    array([0.67, 2.  ])
    """
    weights = np.ones(len(classes))
    if class_weight is None:
        return weights
    if class_weight == "balanced":
        np.divide(sizes.sum(), len(sizes) * sizes, out=weights, where=sizes > 0)
    elif isinstance(class_weight, Mapping) and class_weight:
        keys = list(class_weight)
        codes = find(keys, classes)
        if codes.min() < 0 and len(set(codes[codes >= 0])) < len(classes):
            shown = ", ".join(f'"{one}"' for one in classes[:20]) + ", ..." * (len(classes) > 20)
            raise NearnetError(
                f'class_weight names "{keys[codes.argmin()]}", but the classes are {shown}'
            )
        weights[codes[codes >= 0]] = np.array(list(class_weight.values()), float)[codes >= 0]
    elif class_weight:
        raise NearnetError(f'class_weight must be "balanced" or a dict, not {class_weight!r}')
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise NearnetError("class weights must be finite, not negative, and not all zero")
    return weights
