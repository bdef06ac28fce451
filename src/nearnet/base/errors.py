"""How nearnet speaks to its user: errors stop, warnings alert, notices inform.

A message names a setting as Python does, in backticks: `keep=` or `date_order="dmy"`. The commands
print it through `with_options`, wherever it was raised.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The parameters whose option has another name.
_OPTION_NAMES = {
    "find_groups": "group",
    "groups": "group",
    "n_jobs": "jobs",
    "random_state": "seed",
    "sample_weight": "weight",
}
_is_silent = ContextVar("is_silent", default=False)


class NearnetError(ValueError):
    """Something the user can put right. The message is one line and names the cause."""


class NearnetWarning(UserWarning):
    """The work went on, but its result may not be what the user wants."""


def notice(message: str) -> None:
    """Say what was assumed or left out. The command line prints these on standard error."""
    if not _is_silent.get():
        logging.getLogger("nearnet").info(message)


@contextmanager
def without_notices() -> Iterator[None]:
    """Drop the notices of work that repeats what the user has been told about."""
    token = _is_silent.set(True)
    try:
        yield
    finally:
        _is_silent.reset(token)


def with_options(message: str) -> str:
    """Respell for the command line the parameters that a message names as `name=value`.

    >>> with_options('give `date_order="dmy"`, `header=False` or `keep=`, not "`this=`"')
    'give --date-order dmy, --no-header or --keep, not "`this=`"'
    """

    def respell(found: re.Match[str]) -> str:
        if found["name"] is None:
            return found[0]
        option = _OPTION_NAMES.get(found["name"], found["name"]).replace("_", "-")
        value = found["value"].strip('["]')
        if value in ("", "True", "False"):
            return f"--no-{option}" if value == "False" else f"--{option}"
        return f"--{option}{'=' if value.startswith('-') else ' '}{value}"

    # Text in quotes is the user's own, and is passed over.
    return re.sub(r'`(?P<name>\w+)=(?P<value>[^`]*)`|"[^"]*"', respell, message)
