"""What has changed since format 1 in the table models and their parts."""

from nearnet.storage.description import Step

STEPS: dict[str, Step] = {}
