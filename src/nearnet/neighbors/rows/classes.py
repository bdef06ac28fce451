"""A classifier's classes, which come and go with its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.labels import (
    ClassWeight,
    encode_labels,
    find_class_keys,
    find_labels,
    weigh_classes,
)
from nearnet.base.types import Array
from nearnet.neighbors.rows.store import RowStore
from nearnet.neighbors.vote.sums import Sums, split


@dataclass(frozen=True)
class Classes:
    """For each output: the sorted labels that live rows have, and how many rows have each.

    `class_weight` is as it was at the fit.
    """

    labels: list[Array]
    sizes: list[Array]
    is_2d: bool
    class_weight: ClassWeight | list[ClassWeight]

    @classmethod
    def of(cls, y: Array, class_weight: ClassWeight | list[ClassWeight]) -> tuple["Classes", Array]:
        """Return the classes of checked labels, and their codes."""
        labels, codes = zip(*map(encode_labels, _columns(y)), strict=True)
        classes = cls(list(labels), list(map(np.bincount, codes)), y.ndim == 2, class_weight)
        for given, one, sizes in zip(classes._given(), labels, classes.sizes, strict=True):
            weigh_classes(given, one, sizes)
        return classes, np.column_stack(codes) if y.ndim == 2 else codes[0]

    def added(self, y: Array, store: RowStore) -> tuple["Classes", Array, RowStore]:
        """Return the classes with these labels too, their codes, and the store in those codes."""
        if len(_columns(y)) != len(self.labels):
            raise NearnetError(
                f"y has {len(_columns(y))} outputs, and the model {len(self.labels)}"
            )
        classes, store = self._changed(list(map(_union, self.labels, _columns(y))), store)
        codes = list(map(find_labels, _columns(y), classes.labels))
        pairs = zip(classes.sizes, codes, strict=True)
        sizes = [old + np.bincount(new, minlength=len(old)) for old, new in pairs]
        return replace(classes, sizes=sizes), self._stacked(codes), store

    def removed(self, codes: list[Array], store: RowStore) -> tuple["Classes", RowStore]:
        """Return the classes that are left without these rows, and the store in their codes."""
        if not codes:
            return self, store
        pairs = zip(self.sizes, _columns(np.concatenate(codes)), strict=True)
        sizes = [old - np.bincount(gone, minlength=len(old)) for old, gone in pairs]
        labels = [one[size > 0] for one, size in zip(self.labels, sizes, strict=True)]
        return replace(self, sizes=sizes)._changed(labels, store)

    def _changed(self, labels: list[Array], store: RowStore) -> tuple["Classes", RowStore]:
        if list(map(len, labels)) == list(map(len, self.labels)):
            return self, store
        # A class that has gone has only dead rows, whose codes need only be in range.
        codes = [
            find_labels(old.tolist(), new) for old, new in zip(self.labels, labels, strict=True)
        ]
        sizes = [
            np.bincount(code[code >= 0], size[code >= 0], len(new)).astype(np.int64)
            for code, size, new in zip(codes, self.sizes, labels, strict=True)
        ]

        def recode(targets: Array) -> Array:
            pairs = zip(codes, _columns(targets), strict=True)
            return self._stacked([new.clip(0).take(old) for new, old in pairs])

        return replace(self, labels=labels, sizes=sizes), store.recoded(recode)

    def _stacked(self, columns: list[Array]) -> Array:
        return np.column_stack(columns) if self.is_2d else columns[0]

    def _given(self) -> list[ClassWeight]:
        given = self.class_weight
        given = given if isinstance(given, list) else [given] * len(self.labels)
        if len(given) != len(self.labels):
            outputs = len(self.labels)
            raise NearnetError(f"class_weight needs one entry for each of {outputs} outputs")
        return given

    def weights(self, store: RowStore) -> list[Array]:
        """Return the weight of each class, for each output."""
        sizes = self.sizes
        if store.is_weighted and "balanced" in self._given():
            digits = split(store.live("weights")[:, np.newaxis]).digits[:, 0]
            sizes = [_weighted_sizes(codes, digits) for codes in _columns(store.live("targets"))]
        return list(map(_weigh, self._given(), self.labels, sizes))


def _columns(y: Array) -> Any:
    return y.T if y.ndim == 2 else [y]


def _union(labels: Array, more: Array) -> Array:
    new = more[find_labels(more, labels) < 0]
    if not (len(new) and len(labels)):
        return encode_labels(new)[0] if len(new) else labels
    old, added = labels.tolist()[0], new.tolist()[0]
    if isinstance(old, str) != isinstance(added, str):
        raise NearnetError(f"the new label {added!r} is not of the same type as the class {old!r}")
    return encode_labels(np.concatenate([labels, new]))[0]


def _weighted_sizes(codes: Array, digits: Array) -> Array:
    by_place = np.column_stack([np.bincount(codes, place) for place in digits.T])
    return Sums(by_place[:, np.newaxis]).totals()[:, 0]


def _weigh(class_weight: ClassWeight, labels: Array, sizes: Array) -> Array:
    """The weights were checked at the fit. A class that they name may have gone since."""
    if isinstance(class_weight, Mapping):
        codes = find_class_keys(list(class_weight), labels)
        pairs = zip(class_weight.items(), codes, strict=True)
        class_weight = dict(item for item, code in pairs if code >= 0)
        if len(class_weight) == len(labels) and not any(class_weight.values()):
            class_weight = None
    return weigh_classes(class_weight, labels, sizes)
