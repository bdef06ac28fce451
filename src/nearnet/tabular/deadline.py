"""The time that a fit may take."""

from dataclasses import dataclass
from math import inf
from time import monotonic

from numba.core import event

_compiling = event.TimingListener()
event.register("numba:compiler_lock", _compiling)


def _now() -> float:
    """Read a clock that stops while kernels compile, so that a first run has time to learn."""
    return monotonic() - (float(_compiling.duration) if _compiling.done else 0)


@dataclass(frozen=True)
class Deadline:
    end: float = inf

    @classmethod
    def after(cls, seconds: float | None) -> "Deadline":
        return cls(inf if seconds is None else _now() + seconds)

    @property
    def left(self) -> float:
        return max(0.0, self.end - _now())

    def part(self, share: float) -> "Deadline":
        """Return the deadline for a step that may take this share of the time left."""
        return Deadline.after(share * self.left)
