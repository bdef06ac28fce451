"""`python -m nearnet` is the `nearnet` command."""

import sys

from nearnet.cli import main

if __name__ == "__main__":
    sys.exit(main())
