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


def amount(value: float | None) -> str:
    """Return a quantity of any size to four significant digits, or as a whole number.

    >>> amount(25310.7), amount(3.14159), amount(0.000123456), amount(0), amount(2.5e18)
    ('25,311', '3.142', '0.0001235', '0', '2.5e+18')
    """
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:z.4g}"
