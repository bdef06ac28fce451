"""The kinds of network that are tried on a table, chosen from its shape alone.

Where the columns all but decide the target, a flexible network does best. Where it is mostly
chance, as with most business tables, a small and strongly regularised one does. Either may gain
from piecewise-linear encoding, which draws sharp thresholds, or do better without it.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil

import numpy as np

from nearnet.tabular.tasks.task import Task

_MOST_WORK = 4e11  # multiply-adds, for one network's forward passes
_MOST_REGULARISED_OUTPUTS = 16


@dataclass(frozen=True)
class Plan:
    """One kind of network. `bins` is for the piecewise-linear encoding; 0 means none.

    Each feature has a learned scale, with its own factors on the learning rate and weight decay.
    Decay on both a scale and its weights acts as a lasso, which switches idle features off.
    """

    hidden: tuple[int, ...]
    bins: int
    batch: int
    epochs: float
    dropout: float = 0.0
    smoothing: float = 0.0
    rate: float = 0.2
    decay: float = 0.04
    scale_rate: float = 2.0
    scale_decay: float = 0.0

    def weights(self, width: int, ranked: int, outputs: int) -> int:
        """Count the weights, which is also the multiply-adds for one row."""
        return sum(a * b for a, b in pairwise((width + ranked * self.bins, *self.hidden, outputs)))


def plan_networks(rows: int, width: int, ranked: int, task: Task) -> list[Plan]:
    """Return the kinds to try. All have the same batch size and epochs."""
    if task.outputs > 128:
        hidden: tuple[int, ...] = (256, 256)
    elif rows < 500 and task.outputs <= 16:
        hidden = (64, 64)
    else:
        hidden = (128, 128) if rows < 10_000 else (192 if rows < 30_000 else 256, 128, 128)
    bins = ranked and int(np.clip(512 // ranked, 4, 16 if rows < 500 else 32))
    batch = min(ceil(rows / 8), 64) if rows < 2500 else 128
    if rows >= 20_000:
        batch = 256 if rows < 200_000 else 512
    epochs = 45.0 if rows < 200 else 30.0 if rows < 10_000 else 24.0
    if task.name == "regression" and rows < 30_000:
        # A number has finer detail to learn than a class.
        epochs *= float(np.clip(min(rows / 50, 8000 / rows), 2, 10 if width <= 100 else 3))
    weights = Plan(hidden, bins // 2, batch, epochs).weights(width, ranked, task.outputs)
    epochs = max(2, min(epochs, _MOST_WORK / (rows * weights)))
    dropout = 0.15 if width > 300 else 0.0
    kinds = [Plan(hidden, bins, batch, epochs, dropout, smoothing=0.05)]
    if task.outputs <= _MOST_REGULARISED_OUTPUTS:
        strong = {"rate": 0.3, "decay": 0.08, "scale_rate": 1.0, "scale_decay": 0.4}
        kinds.append(Plan((64, 64, 64), bins, batch, epochs, max(dropout, 0.1), **strong))
    return kinds + [replace(kind, bins=0) for kind in kinds if bins]
