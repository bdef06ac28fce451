"""Input checks, labels, errors and progress, shared by both models."""

# Its hook must be registered before any fork, whichever part of nearnet is in use.
from nearnet.base import forks as forks
