"""The columns of answers for some rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from nearnet.auto.adapter import Adapter
from nearnet.auto.queries import Step, naming
from nearnet.base.types import Data
from nearnet.tables.frames import as_series, distinct_names, find_column, match_names
from nearnet.tables.schema.kinds import is_id_name


@dataclass(frozen=True)
class Columns:
    """The columns to write: those `copied` from the input, `prediction` and `confidence`.

    Each class's probability follows with `proba` or two classes, then `explain` nearest rows.
    """

    model: Adapter
    copied: Sequence[str] = ()
    proba: bool = False
    explain: int = 0

    def for_step(self, step: Step) -> pl.DataFrame:
        with naming(step.files):
            return self.for_frame(step.frame)

    def for_frame(self, frame: pl.DataFrame) -> pl.DataFrame:
        model = self.model
        answers = model.answers(typed := model.read(frame))
        chosen, classes = model.decide(answers), as_series(model.classes)
        columns: dict[str, Data] = {
            "prediction": classes.gather(chosen),
            "confidence": answers[np.arange(len(chosen)), chosen],
        }
        if self.proba or len(classes) == 2:
            names = (f"probability_{label}" for label in classes.cast(pl.String))
            columns.update(zip(names, answers.T, strict=True))
        if self.explain:
            nearest = model.nearest(typed, self.explain)
            parts = ("id" if model.id_column else "row", "label", "distance")
            for place in range(self.explain):
                for part, values in zip(parts, nearest, strict=True):
                    columns[f"neighbour_{place + 1}_{part}"] = as_series(values[:, place])
        # Where a copied column has one of our names, it is the copy that is renamed.
        renamed = distinct_names([*columns, *self.copied])[len(columns) :]
        copies = zip(renamed, (frame[name] for name in self.copied), strict=True)
        return pl.DataFrame(dict(copies) | columns)


def identifiers(model: Adapter, names: Sequence[str], wanted: Iterable[str]) -> list[str]:
    """Return the columns to copy: those `wanted`, and those that identify a row."""
    found = model.schema.locate(names)
    known = [*model.schema.identifiers, model.id_column]
    unused = set(names) - {found[name] for name in model.schema.features}
    unused -= set(match_names(names, filter(None, [model.target])).values())
    chosen = {find_column(names, name) for name in wanted}
    chosen |= {found[name] for name in known if name in found} | set(filter(is_id_name, unused))
    return [name for name in names if name in chosen]
