"""Training rows whose label looks wrong."""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.evaluation.scores import probability_of
from nearnet.tabular.dataset import Table
from nearnet.tabular.fitting import HeldOut

MOST_SUSPECTS = 15


class Suspect(NamedTuple):
    """A training row that, held out, was given another class with this confidence."""

    row: int | str
    label: str
    predicted: str
    confidence: float


def find_suspects(held_out: HeldOut, table: Table, names: Array) -> tuple[Suspect, ...]:
    """List the rows whose own class was least likely, where another was a clear favourite."""
    codes, labels = table.targets[held_out.rows], [str(label) for label in table.task.classes]
    own, best = probability_of(codes, held_out.answers), held_out.answers.max(axis=1)
    # The only row of a class cannot be recognised while it is held out.
    has_company = np.bincount(table.targets)[codes] > 1
    doubtful = np.flatnonzero((best > 0.5) & (best > 4 * own) & has_company)
    return tuple(
        Suspect(
            names.item(held_out.rows[place]),
            labels[codes[place]],
            labels[held_out.answers[place].argmax()],
            float(best[place]),
        )
        for place in doubtful[np.argsort(own[doubtful], kind="stable")[:MOST_SUSPECTS]]
    )
