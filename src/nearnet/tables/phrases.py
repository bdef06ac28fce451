"""Pieces of messages about tables."""

from collections.abc import Iterable


def quoted(text: object) -> str:
    """Return a name or a cell in quotes, cut short if it is long."""
    text = str(text)
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'


def listed(items: Iterable[object], most: int = 6) -> str:
    """Return the first few items, in quotes.

    >>> listed("abcd", most=2)
    '"a", "b" and 2 more'
    """
    items = list(items)
    shown = ", ".join(map(quoted, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
