"""What has changed since format 1 in a table's columns."""

from nearnet.storage.description import Step

STEPS: dict[str, Step] = {}
