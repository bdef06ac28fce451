"""Training rows whose label looks wrong."""

from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.evaluation.decisions import worst_in_turn
from nearnet.evaluation.scores import probability_of
from nearnet.tables.schema.schema import Typed
from nearnet.tabular.dataset import Table
from nearnet.tabular.fitting import HeldOut
from nearnet.tabular.tasks.classification import Classification

MOST_SUSPECTS = 15


class Suspect(NamedTuple):
    """A training row that, held out, was given another class with this confidence.

    `typed` and `answers` each have this one row.
    """

    row: int | str
    label: str
    predicted: str
    confidence: float
    typed: Typed
    answers: Array


def find_suspects(held_out: HeldOut, table: Table, names: Array) -> tuple[Suspect, ...]:
    """List the rows for which another class was a clear favourite, taking the classes in turn.

    Most rows of a rare class look like the common one. So the favourite must stay clear after each
    probability is divided by how common its class is.
    """
    if not isinstance(table.task, Classification):
        return ()
    answers, sizes = held_out.answers, np.bincount(table.targets, minlength=table.task.outputs)
    codes, favourites = table.targets[held_out.rows], answers.argmax(axis=1)
    own, best = probability_of(codes, answers), answers.max(axis=1)
    odds = 4 * np.maximum(1, sizes[favourites] / sizes[codes])
    # The only row of a class cannot be recognised while it is held out.
    doubtful = np.flatnonzero((best > 0.5) & (best > odds * own) & (sizes[codes] > 1))
    return tuple(
        Suspect(
            names.item(held_out.rows[place]),
            str(table.task.classes[codes[place]]),
            str(table.task.classes[favourites[place]]),
            float(best[place]),
            table.typed.take(held_out.rows[[place]]),
            answers[[place]],
        )
        for place in worst_in_turn(doubtful, codes, -own, MOST_SUSPECTS)
    )
