"""What has changed since format 1 in the perceptrons and `nn.Model`."""

from nearnet.storage.description import Step

STEPS: dict[str, Step] = {}
