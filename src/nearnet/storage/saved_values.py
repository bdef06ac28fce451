"""Records that stand in for sparse matrices, random generators and labels that are objects."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np
from scipy import sparse

from nearnet.base.types import Array
from nearnet.storage.checks import check_codes, require
from nearnet.storage.description import refusal


@dataclass(frozen=True)
class SavedSparse:
    """A CSR matrix: row i has `values[starts[i]:starts[i + 1]]` in those `columns`."""

    width: int
    starts: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, matrix: Any) -> Self:
        used = matrix.indptr[-1]
        return cls(matrix.shape[1], matrix.indptr, matrix.indices[:used], matrix.data[:used])

    def restore(self) -> Any:
        check_codes(self.columns, "columns", len(self.values), self.width)
        check_codes(self.starts, "starts", len(self.starts), len(self.values) + 1)
        require((np.diff(self.starts) >= 0).all(), "the rows of a sparse matrix overlap")
        shape = len(self.starts) - 1, self.width
        return sparse.csr_array((self.values, self.columns, self.starts), shape=shape)


@dataclass(frozen=True)
class SavedGenerator:
    """NumPy's state of a PCG64 or MT19937 generator."""

    state: dict[str, Any]

    @classmethod
    def of(cls, random: Any) -> Self:
        return cls(_known(random.bit_generator.state))

    def restore(self) -> Any:
        return np.random.Generator(self._bits())

    def _bits(self) -> np.random.BitGenerator:
        bits: np.random.BitGenerator = _BIT_GENERATORS[self.state["bit_generator"]](0)
        # NumPy would use this position as an index, unchecked.
        require(0 <= self.state["state"].get("pos", 0) <= 624, "a random state is out of range")
        bits.state = self.state
        return bits


@dataclass(frozen=True)
class SavedRandomState(SavedGenerator):
    @classmethod
    def of(cls, random: Any) -> Self:
        return cls(_known(random.get_state(legacy=False)))

    def restore(self) -> Any:
        random = np.random.RandomState(self._bits())
        random.set_state(self.state)
        return random


_BIT_GENERATORS = {"PCG64": np.random.PCG64, "MT19937": np.random.MT19937}


def _known(state: dict[str, Any]) -> dict[str, Any]:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise refusal("random_state", getattr(np.random, state["bit_generator"], state))
    return state


@dataclass(frozen=True)
class SavedDate:
    """`text` is in ISO 8601."""

    text: str

    @classmethod
    def of(cls, day: date) -> Self:
        return cls(day.isoformat())

    def restore(self) -> date:
        return date.fromisoformat(self.text)


@dataclass(frozen=True)
class SavedDatetime:
    """`text` is in ISO 8601, with any offset. `zone` is a name such as "Europe/Oslo"."""

    text: str
    zone: str | None

    @classmethod
    def of(cls, moment: datetime) -> Self:
        zone = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
        return cls(moment.isoformat(), zone)

    def restore(self) -> Any:
        return self._in_zone(datetime.fromisoformat(self.text))

    def _in_zone(self, moment: Any) -> Any:
        return moment.astimezone(ZoneInfo(self.zone)) if self.zone else moment


@dataclass(frozen=True)
class SavedTimestamp(SavedDatetime):
    def restore(self) -> Any:
        from pandas import Timestamp

        return self._in_zone(Timestamp(self.text))


@dataclass(frozen=True)
class SavedInterval:
    """A label from `pandas.cut`."""

    left: Any
    right: Any
    closed: str

    @classmethod
    def of(cls, interval: Any) -> Self:
        return cls(interval.left, interval.right, interval.closed)

    def restore(self) -> Any:
        from pandas import Interval

        return Interval(self.left, self.right, self.closed)
