"""Figures and names as text, for the terminal and the page alike."""

import re

# Control characters would steer a terminal, and direction overrides would reorder a line.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def visible(text: object) -> str:
    r"""Spell out the characters that a display would obey and not show.

    >>> print(visible("red\x1b[31m"))
    red\x1b[31m
    """
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def percent(share: float | None) -> str:
    """Return one decimal place, or more where that would round to all or to nothing.

    >>> percent(0.8512), percent(0.99996), percent(1), percent(None)
    ('85.1%', '99.996%', '100.0%', '-')
    """
    if share is None:
        return "-"
    places = 1
    while 0 < share < 1 and places < 4 and round(100 * share, places) in (0, 100):
        places += 1
    return f"{share:.{places}%}"


def decimal(value: float | None) -> str:
    """Return three decimal places, or a dash where there is no figure."""
    return "-" if value is None else f"{value:.3f}"
