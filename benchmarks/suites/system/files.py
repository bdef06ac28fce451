"""Reading files beside bare Polars, and predicting a file larger than the memory used."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import nearnet
from benchmarks.harness import Comparison, best_time, print_table
from benchmarks.suites.system.commands import labelled_table, python

# A child's peak memory starts at its parent's size, so a small process in between measures it.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(only: str = "") -> None:
    with TemporaryDirectory() as name:
        for word, title, cases in (
            ("reading", "Reading 1,000,000 x 50 CSV (the aim is 0.5x or more)", _reading),
            ("streaming", "Streaming", _streaming),
        ):
            if only in word:
                print_table(title, cases(Path(name)))


def _reading(folder: Path) -> Iterator[Comparison]:
    random, rows, path = np.random.default_rng(0), 1_000_000, folder / "wide.csv"
    towns = pl.Series(["New York", "Rome", "Bath, Somerset", None])
    makers = {
        "decimal": lambda: pl.Series(random.normal(size=rows).round(5)),
        "whole": lambda: pl.Series(random.integers(1000, size=rows)),
        "text": lambda: towns.gather(random.integers(4, size=rows)),
    }
    for case, kinds in {
        "decimals and a label": ["decimal"] * 49 + ["text"],
        "whole numbers": ["whole"] * 50,
        "mixed, with quotes and blanks": ["decimal"] * 30 + ["whole"] * 8 + ["text"] * 12,
    }.items():
        pl.DataFrame({f"x{n}": makers[kind]() for n, kind in enumerate(kinds)}).write_csv(path)
        theirs, expected = best_time(lambda: pl.read_csv(path), 2)
        ours, frame = best_time(lambda: nearnet.read_table(path), 2)
        assert frame.equals(expected)
        yield Comparison(case, ours, {"polars.read_csv": theirs})


def _streaming(folder: Path) -> Iterator[Comparison]:
    table, data, model = labelled_table(1_000_000), folder / "long.parquet", folder / "network"
    nearnet.save(
        nearnet.TableClassifier("mlp").fit(table[:2000, :-1], table[:2000]["label"]), model
    )
    pl.concat([table.lazy()] * 10).sink_parquet(data)
    command = (sys.executable, "-m", "nearnet", "predict", model, data, "-o", folder / "o.parquet")
    if os.name == "posix":
        seconds, peak = best_time(lambda: int(python("-c", MEASURE, *command)), 0.1)
        megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
        case = "predict 10,000,000 x 20 Parquet rows, network"
        yield Comparison(case, seconds, note=f"peak {megabytes:.0f} MB")
