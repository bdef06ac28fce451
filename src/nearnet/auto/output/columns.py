"""The columns of answers for some rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from nearnet.auto.adapter import Adapter, Answered
from nearnet.auto.queries import AnswerCounts, Chunk, naming_files
from nearnet.base.errors import NearnetError
from nearnet.base.types import Data
from nearnet.tables.frames import as_series, distinct_names, find_column, match_name
from nearnet.tables.schema.kinds import is_id_name
from nearnet.tables.schema.schema import Typed
from nearnet.tabular.inspection.reasons import reasons

TRAINING_ROW, EMPTY_ROW = "training row", "empty row"

_ANSWER_NAME = re.compile(
    r"confidence|low|high|probability_.*|neighbour_\d+_\w+|prediction_set|set_size|reason_\d+|notes",
    re.DOTALL,
)


@dataclass(frozen=True)
class AnswerColumns:
    """What to write beside the columns that are `copied` from the input. See `predict_file`."""

    model: Adapter
    copied: Sequence[str] = ()
    proba: bool = False
    explain: int = 0
    reasons: int = 0
    has_sets: bool = False

    def __post_init__(self) -> None:
        if self.model.classes is None and self.proba:
            raise NearnetError("`proba=True` needs classes, and this model predicts numbers")

    def for_chunk(self, chunk: Chunk) -> tuple[pl.DataFrame, AnswerCounts]:
        """Answer some rows. An empty one keeps its line, so that the answers stay aligned."""
        frame = chunk.frame
        is_empty = frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
        filled = frame.filter(~is_empty) if is_empty.any() else frame
        with naming_files(chunk.files):
            answered = self.model.answer(typed := self.model.read(filled), held_out=True)
            columns = self._predictions(answered) | self._explanations(filled, typed, answered)
        answers = pl.DataFrame(columns | {"notes": self._notes(typed, answered)})
        if is_empty.any():
            places = ((~is_empty).cum_sum().cast(pl.Int64) - 1).set(is_empty, None)
            answers = answers.select(pl.all().gather(places))
            answers = answers.with_columns(answers["notes"].set(is_empty, EMPTY_ROW))
        return self._beside(frame, answers), AnswerCounts.of(self.model, typed, answered)

    def for_answers(self, frame: pl.DataFrame, answered: Answered) -> pl.DataFrame:
        """Lay out answers that were made elsewhere."""
        return self._beside(frame, pl.DataFrame(self._predictions(answered)))

    def _predictions(self, answered: Answered) -> dict[str, Data]:
        answers, predicted, bounds, _ = answered
        if self.model.classes is None:
            ends = {} if bounds is None else {"low": bounds[:, 0], "high": bounds[:, 1]}
            return {"prediction": predicted} | ends
        classes = as_series(self.model.classes)
        columns: dict[str, Data] = {
            "prediction": classes.gather(predicted),
            "confidence": answers[np.arange(len(predicted)), predicted],
        }
        if self.proba or len(classes) == 2:
            names = (f"probability_{label}" for label in classes.cast(pl.String))
            columns.update(zip(names, answers.T, strict=True))
        return columns

    def _explanations(
        self, frame: pl.DataFrame, typed: Typed, answered: Answered
    ) -> dict[str, Data]:
        model, columns = self.model, {}
        if self.explain:
            nearest = model.nearest(typed, self.explain)
            target = "value" if model.classes is None else "label"
            parts = ("id" if model.id_column else "row", target, "distance")
            for place in range(self.explain):
                for part, values in zip(parts, nearest, strict=True):
                    columns[f"neighbour_{place + 1}_{part}"] = as_series(values[:, place])
        if self.has_sets:
            columns |= self._sets(typed, answered)
        if self.reasons:
            inspector = model.inspector_for("reasons")
            words = reasons(inspector, frame, typed, answered.answers, self.reasons)
            for place, column in enumerate(words.T):
                columns[f"reason_{place + 1}"] = _text(column)
        return columns

    def _sets(self, typed: Typed, answered: Answered) -> dict[str, pl.Series]:
        """List each row's possible classes, the likeliest first."""
        inspector = self.model.inspector_for("coverage")
        members = inspector.sets(typed, answered.answers, self.model.coverage)
        rows, codes = np.nonzero(members)
        codes = codes[np.lexsort((-answered.answers[rows, codes], rows))]
        labels = as_series(self.model.classes).cast(pl.String).gather(codes).alias("label")
        listed = labels.to_frame().group_by(pl.Series("row", rows), maintain_order=True)
        joined = listed.agg(pl.col("label").str.join(" | "))
        sets = pl.Series(dtype=pl.String).extend_constant(None, len(members))
        sizes = pl.Series(members.sum(axis=1))
        return {"prediction_set": sets.scatter(joined["row"], joined["label"]), "set_size": sizes}

    def _notes(self, typed: Typed, answered: Answered) -> pl.Series:
        """Name an unusual cell, or say "training row", which takes precedence."""
        notes = pl.Series(dtype=pl.String).extend_constant(None, len(answered.predicted))
        if inspector := self.model.inspector:
            odd = inspector.odd_columns(typed)
            rows = np.flatnonzero(odd != "")
            notes = notes.scatter(rows, _text("unusual " + odd[rows]))
        if answered.is_training_row is not None:
            notes = notes.scatter(np.flatnonzero(answered.is_training_row), TRAINING_ROW)
        return notes

    def _beside(self, frame: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
        # Where a copied column has one of our names, it is the copy that is renamed.
        renamed = distinct_names([*answers.columns, *self.copied])[answers.width :]
        copies = (frame[old].alias(new) for old, new in zip(self.copied, renamed, strict=True))
        return pl.DataFrame([*copies, *answers])


def _text(cells: Data) -> pl.Series:
    return pl.Series(cells.tolist(), dtype=pl.String).replace("", None)


def are_answers(names: list[str]) -> bool:
    """Tell whether a header ends in our columns, with none of the user's after them."""
    after = names[names.index("prediction") + 1 :] if "prediction" in names else []
    is_like = after[:1] in (["confidence"], ["notes"]) or after[:2] == ["low", "high"]
    return is_like and all(map(_ANSWER_NAME.fullmatch, after))


def identifiers(model: Adapter, names: Sequence[str], wanted: Iterable[str]) -> list[str]:
    """Return the columns to copy: those `wanted`, and those that identify a row."""
    found = model.schema.locate(names)
    known = [*model.schema.identifiers, model.id_column]
    used = {found[name] for name in model.schema.features} | {match_name(names, model.target)}
    unused = set(names) - used
    chosen = {find_column(names, name) for name in wanted}
    chosen |= {found[name] for name in known if name in found} | set(filter(is_id_name, unused))
    return [name for name in names if name in chosen]
