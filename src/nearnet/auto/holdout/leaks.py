"""Columns that seem to be known only once the target is: target leakage."""

from collections.abc import Iterator

import numpy as np

from nearnet.base.types import Array
from nearnet.evaluation.leakage import FEWEST_ROWS, ROWS_SAMPLED, marked_class, predicts_alone
from nearnet.tables.phrases import quoted
from nearnet.tables.schema.schema import MISSING
from nearnet.tabular.dataset import Table

_MOST_CELLS_MARKED = 2**22


def leaking_columns(table: Table) -> dict[str, str]:
    """Return the columns that give the target away, each with the evidence in words."""
    if len(table.targets) < FEWEST_ROWS:
        return {}
    # A rare class needs more rows to show, and marks are quick to count.
    most = max(ROWS_SAMPLED, _MOST_CELLS_MARKED // len(table.schema.columns))
    table = table.take(np.random.default_rng(0).permutation(len(table.targets))[:most])
    schema, (numbers, codes, texts) = table.schema, table.typed
    columns = schema.numeric + schema.categorical + schema.textual
    cells = [
        *numbers.T,
        *np.where(codes == MISSING, np.nan, codes).T,
        *np.where(texts == "", np.nan, 0).T,
    ]
    found = (
        (one.name, next(_evidence(own, table), "")) for one, own in zip(columns, cells, strict=True)
    )
    return {name: evidence for name, evidence in found if evidence}


def _evidence(values: Array, table: Table) -> Iterator[str]:
    has_classes = table.targets.dtype.kind != "f"
    if (alone := predicts_alone(values[:ROWS_SAMPLED], table.targets[:ROWS_SAMPLED])) is not None:
        figure = f"{alone:.1%} right" if has_classes else f"R² of ranks {alone:.3f}"
        yield f"alone all but gives the target away ({figure})"
    if not has_classes:
        return
    is_missing = np.isnan(values)
    levels, counts = np.unique(values[:ROWS_SAMPLED], return_counts=True)
    marks = {"filled in": ~is_missing, "empty": is_missing} if is_missing.any() else {}
    # An export may write 0 or "none" where nothing happened.
    if counts.max() > 0.3 * counts.sum() and not np.isnan(usual := levels[counts.argmax()]):
        marks["other than its usual value"] = ~is_missing & (values != usual)
    for state, is_marked in marks.items():
        if (code := marked_class(is_marked, table.targets)) is not None:
            label, share = table.task.values(np.array([code]))[0], is_marked[table.targets == code]
            yield f"is {state} for {share.mean():.0%} of {quoted(label)} and hardly any other row"
