"""How nearnet speaks to its user: errors stop, warnings alert, notices inform."""

import logging


class NearnetError(ValueError):
    """Something the user can put right. The message is one line and names the cause."""


class NearnetWarning(UserWarning):
    """The work went on, but its result may not be what the user wants."""


def notice(message: str) -> None:
    """Say what was assumed or left out. The command line prints these on standard error."""
    logging.getLogger("nearnet").info(message)
