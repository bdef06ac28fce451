"""Run benchmark suites: `python -m benchmarks [SUITE[:WORD] ...]`, or all of them.

A suite is a module of `benchmarks.suites`; its `run(only)` runs the cases whose name holds WORD.
"""

import pkgutil
import subprocess
import sys
from importlib import import_module

from benchmarks import suites

if len(sys.argv) == 2:
    suite, _, only = sys.argv[1].partition(":")
    import_module(f"benchmarks.suites.{suite}").run(only)
else:
    # A process for each, so that no suite inherits another's memory or its peers' threads.
    names = sys.argv[1:] or [module.name for module in pkgutil.iter_modules(suites.__path__)]
    sys.exit(max(subprocess.call([sys.executable, "-m", "benchmarks", name]) for name in names))
