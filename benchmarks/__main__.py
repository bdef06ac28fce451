"""Run benchmark suites: `python -m benchmarks [SUITE[:WORD] ...]`, or all of them.

A suite is a module under `benchmarks.suites`. Its `run(only)` runs the cases whose name holds WORD.
"""

import pkgutil
import subprocess
import sys
from importlib import import_module

from benchmarks import suites

found = pkgutil.walk_packages(suites.__path__, f"{suites.__name__}.")
modules = {one.name.rpartition(".")[2]: one.name for one in found if not one.ispkg}
if unknown := {name.partition(":")[0] for name in sys.argv[1:]} - set(modules):
    sys.exit(f"There is no suite {', '.join(unknown)}. The suites are {', '.join(modules)}.")
if len(sys.argv) == 2:
    suite, _, only = sys.argv[1].partition(":")
    try:
        import_module(modules[suite]).run(only)
    except FileNotFoundError as error:
        print(f"\nSkipped the rest of {suite}: {error}")
else:
    # A process for each, so that no suite inherits another's memory or its peers' threads.
    names = sys.argv[1:] or modules
    sys.exit(max(subprocess.call([sys.executable, "-m", "benchmarks", name]) for name in names))
