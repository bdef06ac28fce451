"""The confusion matrix as shaded cells: a table of counts while that fits, then a heat map."""

from typing import NamedTuple

import numpy as np

from nearnet.evaluation.plots import COLOURS
from nearnet.evaluation.scores import Scores

MOST_CLASSES_IN_TABLE = 26
MOST_CELLS = 10_000
_HEADING_LETTERS = 80


class Cell(NamedTuple):
    true: int
    predicted: int
    rows: int
    colour: str


class Grid(NamedTuple):
    """A table has every cell, row by row, and a heat map only the fullest."""

    labels: list[str]
    cells: list[Cell]
    is_table: bool

    @property
    def numbered(self) -> bool:
        """Whether numbers must head the columns, because the names would not fit."""
        return sum(map(len, self.labels)) > _HEADING_LETTERS


def confusion_grid(scores: Scores) -> Grid:
    counts = scores.confusion
    is_table = len(counts) <= MOST_CLASSES_IN_TABLE
    true, predicted = np.nonzero(counts >= 0 if is_table else counts)
    fullest = np.sort(np.argsort(-counts[true, predicted], kind="stable")[:MOST_CELLS])
    cells = []
    for row, column in zip(true[fullest].tolist(), predicted[fullest].tolist(), strict=True):
        rows = int(counts[row, column])
        # The root keeps rare mistakes visible. Under text, the shade stays light.
        share = (rows / max(1, scores.per_class[row].rows)) ** 0.5
        opacity = 0.5 * share if is_table else 0.15 + 0.85 * share
        cells.append(Cell(row, column, rows, f"{COLOURS[row != column]}{int(255 * opacity):02x}"))
    return Grid([one.label for one in scores.per_class], cells, is_table)
