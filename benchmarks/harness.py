"""Timing and reporting, shared by every suite."""

import gc
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from statistics import geometric_mean
from typing import TypeVar

Result = TypeVar("Result")


def best_time(job: Callable[[], Result], budget: float = 1.0) -> tuple[float, Result]:
    """Return the job's shortest time in seconds, and its result.

    It repeats until `budget` seconds are spent, and at least twice unless one run takes over five
    times the budget, so that compiling and cold caches count against nobody.
    """
    gc.collect()
    # The threads of BLAS and OpenMP spin for a while after a job, and would slow the next one.
    time.sleep(0.15)
    times: list[float] = []
    spent = 0.0
    while spent < budget or (len(times) < 2 and spent < 5 * budget):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
        spent += times[-1]
    return min(times), result


@dataclass
class Comparison:
    """The seconds that nearnet and each peer took on one case."""

    case: str
    ours: float
    peers: dict[str, float] = field(default_factory=dict)
    note: str = ""


def print_table(title: str, comparisons: Iterable[Comparison]) -> None:
    """Print a Markdown table, a row as soon as it is measured, against each case's fastest peer."""
    print(f"\n### {title}\n\n| Case | nearnet | Peers | Ratio | Note |\n|---|---|---|---|---|")
    ratios = []
    for row in comparisons:
        peers = sorted(row.peers.items(), key=lambda peer: peer[1])
        listed = ", ".join(f"{name} {_duration(seconds)}" for name, seconds in peers)
        if peers:
            ratios.append(peers[0][1] / row.ours)
        ratio = f"{ratios[-1]:.1f}x" if peers else ""
        print(
            f"| {row.case} | {_duration(row.ours)} | {listed} | {ratio} | {row.note} |", flush=True
        )
    if ratios:
        print(f"\nGeometric mean {geometric_mean(ratios):.1f}x, lowest {min(ratios):.1f}x.")


def _duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} µs"
