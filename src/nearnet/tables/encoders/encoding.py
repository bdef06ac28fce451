"""From typed columns to the float32 features that both models take: the encoders, side by side."""

from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from nearnet.base.state import cached
from nearnet.base.types import Array
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.tables.encoders.categories import CategoryEncoder, Supervision
from nearnet.tables.encoders.dates import CycleEncoder
from nearnet.tables.encoders.encoder import Encoder, is_index
from nearnet.tables.encoders.numbers import NumberEncoder
from nearnet.tables.encoders.ranks import RankEncoder
from nearnet.tables.schema.schema import Schema, Typed

_ROWS_SAMPLED = 20_000
_CELLS_AT_ONCE, _TEXTS_AT_ONCE = 2**17, 512


@dataclass(frozen=True)
class Encoding:
    """A table's encoders, in the order of their features. `tabular` fits the `texts`."""

    numbers: NumberEncoder
    cycles: CycleEncoder
    categories: CategoryEncoder
    texts: tuple[Encoder, ...]
    ranks: RankEncoder

    def __post_init__(self) -> None:
        if not is_index(np.append(self.cycles.columns, self.ranked), len(self.centres)):
            raise ValueError("an encoder reads a column that the table does not have")

    @property
    def centres(self) -> Array:
        return self.numbers.centres

    @property
    def scales(self) -> Array:
        return self.numbers.scales

    @property
    def ranked(self) -> Array:
        """The numeric columns whose ranks are the last features."""
        return self.ranks.columns

    @cached
    def sources(self) -> Array:
        """For each feature, its column's place in `schema.numeric + categorical + textual`."""
        numeric, categorical = self._columns
        return np.concatenate(
            [
                self.numbers.sources,
                self.cycles.sources,
                self.categories.sources + numeric,
                *(text.sources + numeric + categorical for text in self.texts),
                self.ranks.sources,
            ]
        )

    @cached
    def layout(self) -> list[tuple[Encoder, int]]:
        """Each encoder that gives any features, with the place of its first."""
        encoders = self.numbers, self.cycles, self.categories, *self.texts, self.ranks
        used = [encoder for encoder in encoders if len(encoder.sources)]
        starts = accumulate((len(encoder.sources) for encoder in used), initial=0)
        return list(zip(used, starts, strict=False))

    @cached
    def _columns(self) -> tuple[int, int]:
        return len(self.centres), len(self.categories.tables)

    def matches(self, schema: Schema) -> bool:
        """Tell whether there is an encoder for each of the schema's columns and levels."""
        levels = [len(column.levels) + 2 for column in schema.categorical]
        sizes = [len(table) for table in self.categories.tables]
        texts = {int(place) for encoder in self.texts for place in encoder.sources}
        numeric, textual = len(schema.numeric), set(range(len(schema.textual)))
        return (len(self.centres), sizes, texts) == (numeric, levels, textual)

    def apply(self, typed: Typed, threads: int = 1) -> Array:
        """Return the features. Those of a row do not depend on the other rows."""
        rows, (numeric, categorical) = len(typed.numbers), self._columns
        if typed.numbers.shape != (rows, numeric) or typed.codes.shape != (rows, categorical):
            raise ValueError("these rows do not have the columns that the encoders were fitted to")
        features = np.empty((rows, width := len(self.sources)), np.float32)
        size = _TEXTS_AT_ONCE if self.texts else max(64, _CELLS_AT_ONCE // max(1, width))
        if rows <= size:
            self._write(typed, features)
        else:
            parts = blocks(rows, size)
            parallel_map(lambda part: self._write(typed.take(part), features[part]), parts, threads)
        return features

    def _write(self, typed: Typed, features: Array) -> None:
        # Copies of one type and layout, so that each kernel is compiled once.
        numbers, codes = typed.numbers.astype(np.float64, "C"), typed.codes.astype(np.int32, "C")
        typed = Typed(numbers, codes, typed.texts)
        for encoder, start in self.layout:
            encoder.write(typed, features, start)


def fit_encoding(
    schema: Schema,
    typed: Typed,
    targets: Array | None = None,
    folds: Array | None = None,
    weights: Array | None = None,
    min_rows: int = 1,
) -> tuple[Encoding, Array]:
    """Return an encoding of all but the text columns, fitted to these rows, and their features.

    `targets` has a few numbers for each row: `class_targets`, or the value to be predicted. With
    them, numbers also get ranks, and columns of many levels get a target encoding. In the features
    returned, a row's target encoding comes from the other `folds`.
    """
    rows = len(typed.numbers)
    size = max(2000, min(_ROWS_SAMPLED, 2**23 // max(1, len(schema.numeric))))
    sample = typed.numbers[np.random.default_rng(0).permutation(rows)[:size]]
    numbers, supervision = NumberEncoder.fit(typed.numbers, sample), None
    if targets is not None and folds is not None:
        weights = np.ones(rows) if weights is None else weights / weights.mean()
        supervision = Supervision(targets, folds, weights)
    categories, out_of_fold = CategoryEncoder.fit(typed.codes, schema.categorical, supervision)
    cycles = CycleEncoder.fit(typed.numbers, schema.numeric)
    ranks = RankEncoder.fit(sample[:, : 0 if targets is None else None], numbers, min_rows)
    encoding = Encoding(numbers, cycles, categories, (), ranks)
    features = encoding.apply(typed)
    for place, means in out_of_fold.items():
        end = np.flatnonzero(encoding.sources == len(schema.numeric) + place)[-1] + 1
        features[:, end - means.shape[1] : end] = means
    return encoding, features


def standard_encoding(schema: Schema, typed: Typed) -> Encoding:
    """Return an encoding that gives these rows' numbers mean 0 and standard deviation 1."""
    encoding, features = fit_encoding(schema, typed)
    scaled = features[:, : len(schema.numeric)]
    spreads = scaled.std(axis=0, dtype=np.float64)
    numbers = replace(
        encoding.numbers,
        centres=encoding.centres + encoding.scales * scaled.mean(axis=0, dtype=np.float64),
        scales=encoding.scales * np.where(spreads > 0, spreads, 1),
    )
    return replace(encoding, numbers=numbers)
