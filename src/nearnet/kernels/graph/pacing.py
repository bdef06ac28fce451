"""Whether short steps are quicker on one thread or on several, found by timing both.

Threads hand results over twice in every step. Between cores that share no cache, or on a busy
machine, that can cost more than the second core saves. The choice never changes a result.
"""

from collections.abc import Callable
from time import perf_counter

_FIRST_STEPS = 3
# In seconds: a trial of the threads, and the longest run between two decisions.
_TRIAL, _LONGEST = 0.002, 0.1


class Pacer:
    """Times a stretch of steps on one thread and on several. The quicker way gets longer ones."""

    def __init__(self) -> None:
        self._last_cost, self._alone_cost, self._alone_runs = 1.0, 1.0, 0
        self._is_alone, self._stretch = True, 0.0
        self._alone_stretch = _TRIAL

    def run(self, count: int, replay: Callable[[int, int, bool], None]) -> None:
        """Call `replay(start, stop, alone)` until it has covered `count` steps."""
        start = 0
        while start < count:
            stop = min(count, start + max(_FIRST_STEPS, int(self._stretch / self._last_cost)))
            began = perf_counter()
            replay(start, stop, self._is_alone)
            self._decide((perf_counter() - began) / (stop - start))
            start = stop

    def _decide(self, cost: float) -> None:
        """`cost` is the time that each step of the last stretch took."""
        self._last_cost = max(cost, 1e-9)
        if self._is_alone:
            self._alone_cost, self._alone_runs = cost, self._alone_runs + 1
            # The very first steps only warm the cache.
            self._is_alone = self._alone_runs < 2
            self._stretch = 0 if self._is_alone else _TRIAL
        elif cost < self._alone_cost:
            self._stretch, self._alone_stretch = min(8 * self._stretch, _LONGEST), _TRIAL
        else:
            self._stretch = self._alone_stretch = min(4 * self._alone_stretch, _LONGEST)
            self._is_alone = True
