"""What has changed since format 1 in the encoders."""

from nearnet.storage.description import Step

STEPS: dict[str, Step] = {}
