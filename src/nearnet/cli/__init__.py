"""The command line: parse, call, print.

Each command imports what it needs inside its function, so that `--help` loads nothing heavy.
"""

from nearnet.cli.app import main

__all__ = ["main"]
