"""Replacing a fitted estimator's state in one step, so that no thread meets half of a fit."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

Estimator = TypeVar("Estimator")
Value = TypeVar("Value")

# A lock for each estimator that is being changed, by its id. It is dropped once nobody holds it.
_locks: "WeakValueDictionary[int, threading.RLock]" = WeakValueDictionary()
_guard = threading.Lock()


def _forget_locks() -> None:
    """A fork copies a held lock, but not the thread that would release it."""
    global _guard
    _guard = threading.Lock()
    _locks.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_locks)


def snapshot(estimator: Estimator) -> Estimator:
    """Return the estimator as it is now: a later `replacing_state` does not reach the result."""
    frozen = object.__new__(type(estimator))
    frozen.__dict__ = estimator.__dict__
    return frozen


@contextmanager
def replacing_state(estimator: Estimator) -> Iterator[Estimator]:
    """Give a shallow copy to fit, whose attributes become the estimator's if the block succeeds.

    The copy shares its arrays and lists with the estimator, so rebind them and change none in
    place. Threads that change one estimator take turns. Those that only read never wait.

    >>> class Model: ...
    >>> model = Model()
    >>> with replacing_state(model) as draft:
    ...     draft.rows_ = 3
    ...     hasattr(model, "rows_")
    False
    >>> model.rows_
    3
    """
    with _guard:
        lock = _locks.setdefault(id(estimator), threading.RLock())
    with lock:
        draft = object.__new__(type(estimator))
        draft.__dict__ = dict(estimator.__dict__)
        yield draft
        estimator.__dict__ = draft.__dict__


class cached(Generic[Value]):
    """Like `functools.cached_property`, without the lock that a fork may copy in Python 3.11."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value: Value = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
