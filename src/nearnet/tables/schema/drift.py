"""Noticing how new rows differ from training: another unit, an empty column, new words."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from nearnet.base.errors import NearnetError, NearnetWarning, notice
from nearnet.base.types import Array
from nearnet.tables.parse.spelling import MISSING
from nearnet.tables.phrases import counted, listed, quoted
from nearnet.tables.schema.columns import Column
from nearnet.tables.schema.kinds import unreadable_message
from nearnet.tables.schema.replaying import Unrecognised

ROWS_SAMPLED = 1000  # of each batch, for ranges and missing rates


class TrainingSummary:
    """What training saw, as arrays with an entry for each numeric column."""

    def __init__(self, numeric: Sequence[Column], categorical: Sequence[Column]) -> None:
        self.numeric, self.columns = numeric, (*numeric, *categorical)
        # Later dates are to be expected.
        reach = [(one.high - one.low) or np.inf for one in numeric]
        margin = np.where([one.kind == "number" for one in numeric], reach, np.inf) / 2
        self.floor = np.array([one.low for one in numeric]) - margin
        self.ceiling = np.array([one.high for one in numeric]) + margin
        self.power = np.log10([one.typical for one in numeric])
        self.spread = np.array([one.spread if one.kind == "number" else np.inf for one in numeric])
        self.missing = np.array([one.missing for one in self.columns])


class Drift:
    """Counts, pooled over the batches of one table."""

    def __init__(self) -> None:
        self.usual: TrainingSummary | None = None
        self.named: set[str] = set()  # the columns that `report` has warned of
        self.rows = self.sampled = 0
        self.sums: dict[str, Array] = {}
        self.unrecognised: Counter[Column] = Counter()
        self.examples: dict[Column, tuple[int, list[str]]] = {}

    def count(
        self,
        usual: TrainingSummary,
        unrecognised: dict[Column, Unrecognised],
        numbers: Array,
        codes: Array,
    ) -> None:
        """Add a batch. Raise if a column of numbers or dates mostly cannot be read."""
        if usual is not self.usual:
            self.report()
            self.usual = usual
        for column, (count, first, words) in unrecognised.items():
            self.examples.setdefault(column, (self.rows + first + 1, words))
            self.unrecognised[column] += count
        self.rows += len(numbers)
        for column, count in self.unrecognised.items():
            if column.kind in ("number", "date") and 2 * count > self.rows:
                row, words = self.examples[column]
                raise NearnetError(
                    f"column {quoted(column.name)} held {column.contents} in training, but "
                    f"{count:,} of {counted(self.rows, 'cell')} cannot be read as such, from row "
                    f"{row:,} on: {listed(words, 3)}"
                )
        step = max(1, len(numbers) // ROWS_SAMPLED)
        self._count_sample(usual, numbers[::step], codes[::step])

    def add(self, later: "Drift") -> None:
        """Add the counts of later rows, which were kept separately."""
        self.usual = self.usual or later.usual
        for column, (row, words) in later.examples.items():
            self.examples.setdefault(column, (self.rows + row, words))
        self.rows, self.sampled = self.rows + later.rows, self.sampled + later.sampled
        self.sums |= {name: self.sums.get(name, 0) + part for name, part in later.sums.items()}
        self.unrecognised += later.unrecognised

    def _count_sample(self, usual: TrainingSummary, numbers: Array, codes: Array) -> None:
        sizes = np.abs(numbers)
        sized = sizes > 0
        self.sampled += len(numbers)
        for name, cells in {
            "missing": np.hstack([np.isnan(numbers), codes == MISSING]),
            "outside": (numbers < usual.floor) | (numbers > usual.ceiling),
            "sized": sized,
            "power": np.log10(np.where(sized, sizes, 1)),
        }.items():
            self.sums[name] = self.sums.get(name, 0) + cells.sum(axis=0)

    def report(self) -> None:
        """Give the warnings and notices, and start afresh."""
        messages = list(self._warnings(self.usual)) if self.usual and self.sampled else []
        self.rows = self.sampled = 0
        self.sums, self.unrecognised, self.examples = {}, Counter(), {}
        for message in messages:
            warnings.warn(message, NearnetWarning, stacklevel=2)

    def _warnings(self, usual: TrainingSummary) -> Iterator[str]:
        for column, count in self.unrecognised.items():
            row, words = self.examples[column]
            if column.kind in ("number", "date"):
                yield f"{unreadable_message(column, count, words)} (first in row {row:,})"
                continue
            message = (
                f"column {quoted(column.name)} has a value that training never saw in {count:,} of "
                f"{counted(self.rows, 'row')}: {listed(words, 3)}"
            )
            if self.rows >= 10 and 2 * count > self.rows and len(column.levels) <= 100:
                self.named.add(column.name)
                yield message
            else:
                notice(message)
        missing, sized = self.sums["missing"], self.sums["sized"]
        # Both tests ask for a change that is large, and too large for chance in so few rows.
        emptied = missing / self.sampled > (1 + usual.missing) / 2
        emptied &= (usual.missing**missing < 1e-4) & (self.sampled >= 3)
        if emptied.any():
            names = [usual.columns[place].name for place in np.flatnonzero(emptied)]
            self.named.update(names)
            yield f"empty in all or most rows, unlike in training: {listed(names)}"
        shift = self.sums["power"] / np.maximum(sized, 1) - usual.power
        scaled = (sized >= 5) & (
            abs(shift) > 0.8 + 4 * usual.spread / np.sqrt(np.maximum(sized, 1))
        )
        outside = 2 * self.sums["outside"] > self.sampled - missing[: len(sized)]
        if len(places := np.flatnonzero(scaled | outside)):
            first, others = places[0], [usual.numeric[place].name for place in places[1:]]
            column = usual.numeric[first]
            self.named.update([column.name, *others])
            yield (
                f"column {quoted(column.name)} may be in another unit: its values are about "
                f"{10 ** (usual.power[first] + shift[first]) * (sized[first] > 0):.4g} in size, "
                f"against {column.typical:.4g} in training (from {column.low:.6g} to "
                f"{column.high:.6g})" + (f"; also {listed(others)}" if others else "")
            )


_watch: ContextVar[Drift | None] = ContextVar("watch", default=None)


def is_watching() -> bool:
    return _watch.get() is not None


@contextmanager
def watching() -> Iterator[Drift]:
    """Pool the counts of every replay in this block, and report them once at its end."""
    if (drift := _watch.get()) is not None:
        yield drift
        return
    with counting() as drift:
        yield drift
    drift.report()


@contextmanager
def counting() -> Iterator[Drift]:
    """Pool the counts of every replay in this block, for the caller to report."""
    token = _watch.set(drift := Drift())
    try:
        yield drift
    finally:
        _watch.reset(token)
