"""`TableClassifier`'s defaults on Fashion-MNIST and on a million rows: time, accuracy, memory."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from benchmarks.data import FASHION_FOLDER, Split, blobs, fashion
from benchmarks.harness import Comparison, print_table
from nearnet import TableClassifier


def _million() -> Split:
    X, y, new_X, new_y = blobs(1_000_000, 50, 2000, spread=0.4)
    return X.astype(np.float64), y, new_X, new_y


CASES = {"fashion 60,000 x 784": fashion, "million 1,000,000 x 50": _million}


def run(only: str = "") -> None:
    # A process for each case, so that its peak memory is its own.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        present = (case for case in CASES if CASES[case] is not fashion or FASHION_FOLDER.exists())
        cases = [case for case in present if only in case]
        print_table("Large tables, with the defaults", pool.map(_measure, cases))


def _measure(case: str) -> Comparison:
    X, y, new_X, new_y = CASES[case]()
    TableClassifier(time_limit=0.1).fit(X[:3000], y[:3000])
    start, work = time.perf_counter(), time.process_time()
    model = TableClassifier().fit(X, y)
    seconds, work = time.perf_counter() - start, time.process_time() - work
    accuracy = model.score(new_X, new_y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    note = f"accuracy {accuracy:.2%}, {work:.0f} core-seconds, peak {gigabytes:.1f} GB"
    return Comparison(case, seconds, note=note)
