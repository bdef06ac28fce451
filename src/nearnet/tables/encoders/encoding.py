"""From typed columns to the float32 features that both models take."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearnet.base.types import Array, Data
from nearnet.kernels.runtime.threads import blocks
from nearnet.tables.schema.schema import UNSEEN, Schema, Typed

# In interquartile ranges. It keeps every later sum finite in float32.
LARGEST_FEATURE = 1e9

_ROWS_SAMPLED = 20_000
_CELLS_AT_ONCE = 2**17
_PERIODS = (1.0, 7.0, 365.2425)  # days
_FEWEST_INDICATORS, _MOST_INDICATORS = 16, 100  # for one column
_INDICATOR_CELLS = 2**27  # for the whole table
_MOST_SHARES = 16
_MOST_RANKED, _QUANTILES = 100, 64
_FEWEST_ALIKE = 16  # columns
# A level's class shares start from this many rows' worth of the whole table's.
_PRIOR_ROWS = 5


@dataclass(frozen=True)
class Encoding:
    """A row's features are, in order and worked out in float64:

    1. `(number - centre) / scale` for each numeric column, within `LARGEST_FEATURE`;
    2. for each of the `flagged` numeric columns, 1 if it is missing;
    3. the sines, and then the cosines, of `2 pi * number / period` for the `cyclic` columns;
    4. for each categorical column, row `code + 2` of its table;
    5. for each of the `ranked` numeric columns, `np.interp(value, knots, heights)` of its value
       in 1: its rank, from -1 to 1. Each column has at least two knots, strictly ascending.

    A missing number gives 0 in 1 and 3.
    """

    centres: Array
    scales: Array
    flagged: Array
    cyclic: Array
    periods: Array
    tables: tuple[Array, ...]
    ranked: Array
    knots: tuple[Array, ...]
    heights: tuple[Array, ...]

    def __post_init__(self) -> None:
        places = np.concatenate([self.flagged, self.cyclic, self.ranked])
        if (
            self.centres.shape != self.scales.shape
            or self.cyclic.shape != self.periods.shape
            or not ((places >= 0) & (places < len(self.centres))).all()
            or any(table.ndim != 2 for table in self.tables)
            or len(self.knots) != len(self.ranked)
            or [one.shape for one in self.knots] != [one.shape for one in self.heights]
            or any(one.ndim != 1 or len(one) < 2 or np.diff(one).min() <= 0 for one in self.knots)
        ):
            raise ValueError("the parts of the encoding do not fit together")

    @cached_property
    def sources(self) -> Array:
        """For each feature, its column's place in `schema.numeric + schema.categorical`."""
        numeric = np.arange(len(self.centres))
        widths = [table.shape[1] for table in self.tables]
        categorical = np.repeat(len(numeric) + np.arange(len(widths)), widths)
        waves = self.cyclic, self.cyclic
        return np.concatenate([numeric, self.flagged, *waves, categorical, self.ranked])

    def apply(self, typed: Typed) -> Array:
        """Return the features. Those of a row do not depend on the other rows."""
        features = np.empty((len(typed.numbers), len(self.sources)), np.float32)
        for part in blocks(len(features), max(512, _CELLS_AT_ONCE // features.shape[1])):
            pieces = self._of_numbers(typed.numbers[part])
            pieces += [
                table[codes - UNSEEN]
                for table, codes in zip(self.tables, typed.codes[part].T, strict=True)
            ]
            pieces += [
                np.interp(pieces[0][:, place], knots, heights)[:, np.newaxis]
                for place, knots, heights in zip(self.ranked, self.knots, self.heights, strict=True)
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

    With `labels`, numbers also get ranks, and a column with too many levels to give each an
    indicator gets each level's class shares. In the features returned, a row's shares come from
    the other `folds`, or they would give its own label away.
    """
    rows = len(typed.numbers)
    most = _INDICATOR_CELLS // (rows * max(1, len(schema.categorical)))
    most = min(max(most, _FEWEST_INDICATORS), _MOST_INDICATORS)
    slots = typed.codes - UNSEEN
    sizes = [len(column.levels) - UNSEEN for column in schema.categorical]
    counts = [np.bincount(own, minlength=size) for own, size in zip(slots.T, sizes, strict=True)]
    size = max(2000, min(_ROWS_SAMPLED, 2**23 // max(1, len(schema.numeric))))
    sample = typed.numbers[np.random.default_rng(0).permutation(rows)[:size]]
    centres, scales = _centres_and_scales(sample)
    cyclic, periods = _cycles(schema, typed.numbers)
    encoding = Encoding(
        centres,
        scales,
        np.flatnonzero(np.isnan(typed.numbers).any(axis=0)),
        cyclic,
        periods,
        tuple(_indicators(count, most) for count in counts),
        *_ranks(sample[:, : 0 if labels is None else None], centres, scales),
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
    """Return each column's median, and its interquartile range or else its usual gap from that.

    Many columns of like range, such as pixels or an embedding, share one scale. Apart, those that
    hardly vary would be blown up to count as much as the rest.
    """
    centres, scales, ranges, spreads, is_graded = np.zeros((5, numbers.shape[1]))
    for part in blocks(numbers.shape[1], 64):
        # Quarters, whose differences cannot overflow.
        ordered = np.sort(numbers[:, part].T, axis=1).astype(np.float64) / 4
        last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)
        places = np.rint(np.outer(last, [0, 0.25, 0.5, 0.75, 1])).astype(np.intp)
        low, lower, median, upper, high = np.nan_to_num(np.take_along_axis(ordered, places, 1)).T
        gaps = np.nan_to_num(abs(ordered - median[:, np.newaxis]))
        usual = (gaps / np.maximum(np.count_nonzero(gaps, axis=1, keepdims=True), 1)).sum(axis=1)
        centres[part], scales[part] = 4 * median, np.where(upper > lower, upper - lower, usual / 2)
        ranges[part], spreads[part] = high - low, (gaps / len(numbers)).sum(axis=1)
        is_graded[part] = (np.diff(ordered, axis=1) > 0).sum(axis=1) > 1
    if len(ranges) >= _FEWEST_ALIKE:
        narrowest, narrow, widest = np.quantile(ranges, [0.02, 0.25, 1])
        if widest / 2.5 < narrow and widest / 20 < narrowest and is_graded.mean() > 0.9:
            scales[:] = 2 * np.quantile(spreads, 0.75)
    return centres, np.where(scales > 0, 4 * np.minimum(scales, 4e307), 1)


def _ranks(
    numbers: Array, centres: Array, scales: Array
) -> tuple[Array, tuple[Array, ...], tuple[Array, ...]]:
    """Return the columns with three or more values, and each one's quantiles and their ranks."""
    found = {}
    for place, column in enumerate(numbers.T if numbers.shape[1] <= _MOST_RANKED else ()):
        with np.errstate(over="ignore"):
            values = (column[~np.isnan(column)] - centres[place]) / scales[place]
        values = np.sort(values.clip(-LARGEST_FEATURE, LARGEST_FEATURE))
        picks = np.rint(np.linspace(0, len(values) - 1, min(len(values), _QUANTILES + 1)))
        knots = np.unique(values[picks.astype(np.intp)])
        if len(knots) > 2:
            ranks = values.searchsorted(knots) + values.searchsorted(knots, "right")
            # Under the root, one very common value does not squeeze all the others together.
            heights = np.cumsum(np.sqrt(np.diff(ranks, prepend=ranks[0])))
            found[place] = knots, 2 * heights / heights[-1] - 1
    knots_of, heights_of = (tuple(pair[side] for pair in found.values()) for side in (0, 1))
    return np.array(list(found), np.intp), knots_of, heights_of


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
    return np.asarray(np.arange(len(counts))[:, np.newaxis] == common, np.float32)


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
