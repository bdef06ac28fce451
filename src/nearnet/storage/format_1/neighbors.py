"""What has changed since format 1 in the neighbour estimators and their shards."""

from nearnet.storage.description import Step

STEPS: dict[str, Step] = {}
