"""From typed columns to the float32 features that both models take."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearnet.base.types import Array, Data
from nearnet.kernels.threads import blocks
from nearnet.tables.schema import UNSEEN, Schema, Typed

# In interquartile ranges. It keeps every later sum finite in float32.
LARGEST_FEATURE = 1e9

_ROWS_SAMPLED = 20_000
_CELLS_AT_ONCE = 2**17
_PERIODS = (1.0, 7.0, 365.2425)  # days
_FEWEST_INDICATORS, _MOST_INDICATORS = 16, 100  # for one column
_INDICATOR_CELLS = 2**27  # for the whole table
_MOST_SHARES = 16
# A level's class shares start from this many rows' worth of the whole table's.
_PRIOR_ROWS = 5


@dataclass(frozen=True)
class Encoding:
    """A row's features are, in order and worked out in float64:

    1. `(number - centre) / scale` for each numeric column, within `LARGEST_FEATURE`;
    2. for each of the `flagged` numeric columns, 1 if it is missing;
    3. the sines, and then the cosines, of `2 pi * number / period` for the `cyclic` columns;
    4. for each categorical column, row `code + 2` of its table.

    A missing number gives 0 in 1 and 3.
    """

    centres: Array
    scales: Array
    flagged: Array
    cyclic: Array
    periods: Array
    tables: tuple[Array, ...]

    def __post_init__(self) -> None:
        places = np.concatenate([self.flagged, self.cyclic])
        if (
            self.centres.shape != self.scales.shape
            or self.cyclic.shape != self.periods.shape
            or not ((places >= 0) & (places < len(self.centres))).all()
            or any(table.ndim != 2 for table in self.tables)
        ):
            raise ValueError("the parts of the encoding do not fit together")

    @cached_property
    def sources(self) -> Array:
        """For each feature, its column's place in `schema.numeric + schema.categorical`."""
        numeric = np.arange(len(self.centres))
        widths = [table.shape[1] for table in self.tables]
        categorical = np.repeat(len(numeric) + np.arange(len(widths)), widths)
        return np.concatenate([numeric, self.flagged, self.cyclic, self.cyclic, categorical])

    def apply(self, typed: Typed) -> Array:
        """Return the features. Those of a row do not depend on the other rows."""
        features = np.empty((len(typed.numbers), len(self.sources)), np.float32)
        for part in blocks(len(features), max(256, _CELLS_AT_ONCE // features.shape[1])):
            pieces = self._of_numbers(typed.numbers[part])
            pieces += [
                table[codes - UNSEEN]
                for table, codes in zip(self.tables, typed.codes[part].T, strict=True)
            ]
            np.concatenate(pieces, axis=1, out=features[part], casting="unsafe")
        return features

    def _of_numbers(self, numbers: Array) -> list[Array]:
        missing = np.isnan(numbers)
        with np.errstate(over="ignore"):
            scaled = (numbers - self.centres) / self.scales
        scaled[missing] = 0
        pieces = [scaled.clip(-LARGEST_FEATURE, LARGEST_FEATURE, scaled), missing[:, self.flagged]]
        if len(self.cyclic):
            angles = 2 * np.pi * (numbers[:, self.cyclic] / self.periods)
            pieces += [np.nan_to_num(wave(angles)) for wave in (np.sin, np.cos)]
        return pieces


def learn_encoding(
    schema: Schema, typed: Typed, labels: Array | None = None, folds: Array | None = None
) -> tuple[Encoding, Array]:
    """Return an encoding fitted to these rows, and their features.

    A column with too many levels to give each an indicator also gets each level's class shares,
    if there are `labels`. In the features returned, a row's shares come from the other `folds`,
    or they would give its own label away.
    """
    rows = len(typed.numbers)
    most = _INDICATOR_CELLS // (rows * max(1, len(schema.categorical)))
    most = min(max(most, _FEWEST_INDICATORS), _MOST_INDICATORS)
    slots = typed.codes - UNSEEN
    sizes = [len(column.levels) - UNSEEN for column in schema.categorical]
    counts = [np.bincount(own, minlength=size) for own, size in zip(slots.T, sizes, strict=True)]
    encoding = Encoding(
        *_centres_and_scales(typed.numbers),
        np.flatnonzero(np.isnan(typed.numbers).any(axis=0)),
        *_cycles(schema, typed.numbers),
        tuple(_indicators(count, most) for count in counts),
    )
    crowded = [place for place, count in enumerate(counts) if np.count_nonzero(count) > most]
    if labels is None or folds is None or not crowded:
        return encoding, encoding.apply(typed)

    marks, tables = _class_marks(labels), list(encoding.tables)
    for place in crowded:
        shares = _shares(slots[:, place], marks[labels], sizes[place])
        tables[place] = np.hstack([tables[place], shares])
    encoding = replace(encoding, tables=tuple(tables))
    features = encoding.apply(typed)
    for place in crowded:
        end = np.flatnonzero(encoding.sources == len(schema.numeric) + place)[-1] + 1
        for inside in (folds == fold for fold in np.unique(folds)):
            shares = _shares(slots[~inside, place], marks[labels[~inside]], sizes[place])
            features[inside, end - marks.shape[1] : end] = shares[slots[inside, place]]
    return encoding, features


def standard_features(schema: Schema, training: Data, *others: Data) -> list[Array]:
    """Encode each table, with numbers at the first one's mean 0 and standard deviation 1."""
    typed = schema.replay(training, check=False)
    encoding = standard_encoding(schema, typed)
    return [encoding.apply(rows) for rows in (typed, *map(schema.replay, others))]


def standard_encoding(schema: Schema, typed: Typed) -> Encoding:
    encoding, features = learn_encoding(schema, typed)
    numbers = features[:, : len(schema.numeric)]
    spreads = numbers.std(axis=0, dtype=np.float64)
    return replace(
        encoding,
        centres=encoding.centres + encoding.scales * numbers.mean(axis=0, dtype=np.float64),
        scales=encoding.scales * np.where(spreads > 0, spreads, 1),
    )


def _centres_and_scales(numbers: Array) -> tuple[Array, Array]:
    """Return each column's median, and its interquartile range or else half its range."""
    centres, scales = np.zeros(numbers.shape[1]), np.ones(numbers.shape[1])
    sample = np.random.default_rng(0).permutation(len(numbers))[:_ROWS_SAMPLED]
    for part in blocks(numbers.shape[1], 64):
        ordered = np.sort(numbers[sample, part].T, axis=1).astype(np.float64)
        last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)
        places = np.rint(np.outer(last, [0, 0.25, 0.5, 0.75, 1])).astype(np.intp)
        # Halves, whose differences cannot overflow.
        low, lower, median, upper, high = np.take_along_axis(ordered, places, axis=1).T / 2
        spread = np.where(upper > lower, 2 * np.minimum(upper - lower, 8e307), high - low)
        centres[part], scales[part] = np.nan_to_num(2 * median), np.where(spread > 0, spread, 1)
    return centres, scales


def _cycles(schema: Schema, numbers: Array) -> tuple[Array, Array]:
    """Pair each date with the time of day, week and year, where it has come round twice."""
    pairs = []
    for place, column in enumerate(schema.numeric):
        if column.kind == "date":
            days = numbers[~np.isnan(numbers[:, place]), place]
            pairs += [
                (place, period)
                for period in _PERIODS
                if len(days) and np.ptp(days) >= 2 * period and np.ptp(days % period) > 0
            ]
    return np.array([pair[0] for pair in pairs], np.intp), np.array([pair[1] for pair in pairs])


def _indicators(counts: Array, most: int) -> Array:
    """Give each of the commonest levels a column. Two levels share one, as 1 and -1."""
    common = np.argsort(-counts, kind="stable")[: min(most, max(1, np.count_nonzero(counts)))]
    if len(common) == 2:
        table = np.zeros((len(counts), 1), np.float32)
        table[common, 0] = -(0.5**0.5), 0.5**0.5
        return table
    return (np.arange(len(counts))[:, np.newaxis] == common).astype(np.float32)


def _class_marks(labels: Array) -> Array:
    """Give each class a short vector, of mean 0 and mean square length 1 over the rows."""
    shares = np.bincount(labels) / len(labels)
    marks = np.eye(len(shares), 1 if len(shares) == 2 else min(len(shares), _MOST_SHARES))
    if len(shares) > _MOST_SHARES:
        marks = np.random.default_rng(0).standard_normal(marks.shape)
    marks -= shares @ marks
    return np.asarray(marks / (np.sqrt(shares @ (marks**2).sum(axis=1)) or 1), np.float32)


def _shares(slots: Array, marks: Array, size: int) -> Array:
    sums = np.stack([np.bincount(slots, mark, size) for mark in marks.T], axis=1)
    rows = np.bincount(slots, minlength=size)[:, np.newaxis]
    return np.asarray(2 * sums / (rows + _PRIOR_ROWS), np.float32)
