"""What `nearnet predict` writes: for each row, its identifiers, its class and how sure that is."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array, Data
from nearnet.tables.frames import as_series, distinct_names, find_column, match_names, positions
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import Source, read_batches
from nearnet.tables.io.writing import write_batches
from nearnet.tables.parse.dates import read_dates
from nearnet.tables.phrases import listed, quoted
from nearnet.tables.schema.drift import watching
from nearnet.tables.schema.kinds import is_id_name
from nearnet.tables.schema.retyping import in_format
from nearnet.tables.schema.schema import Column, Schema
from nearnet.tables.schema.targets import match_labels
from nearnet.tabular.model import TableModel

# Bounds the memory of one step, where a narrow table has many classes or wide encodings.
ROWS_AT_ONCE = 2**16
PROBABILITIES_AT_ONCE = 2**22


def predict_file(
    model: Any,
    source: Source,
    output: str | PathLike[str] | None,
    options: Options | None = None,
    *,
    proba: bool = False,
    explain: int = 0,
    ids: Sequence[str] = (),
    date_order: str | None = None,
) -> int:
    """Stream `answers` for a file to another, or to standard output, and count the rows."""
    options = options_for(model, options or Options())
    step = min(ROWS_AT_ONCE, max(1, PROBABILITIES_AT_ONCE // (len(model.classes_) + 3 * explain)))
    rows = 0

    def batches() -> Iterator[pl.DataFrame]:
        nonlocal rows
        copied = None
        orders: dict[str, str] = {}
        for frame in read_batches(source, replace(options, text=(*options.text, *ids))):
            copied = identifiers(model, frame.columns, ids) if copied is None else copied
            frame = overrule(model, frame, options.decimal, date_order)
            for part in frame.iter_slices(step):
                _check_date_orders(schema_of(model), part, orders)
                yield answers(model, part, proba=proba, explain=explain, ids=copied)
            rows += frame.height

    with watching():
        write_batches(batches(), output)
    return rows


def _check_date_orders(schema: Schema, part: pl.DataFrame, orders: dict[str, str]) -> None:
    """Refuse to read one part of a file as in training, when another proves a different order."""
    for column in schema.numeric:
        if column.kind == "date" and column.format:
            values = part[schema.locate(part.columns)[column.name]]
            order = read_dates(values, column.format)[1]
            if orders.setdefault(column.name, order) != order:
                raise NearnetError(
                    f"some dates in {quoted(column.name)} are not in the training file's order, "
                    f"{column.format}; give this file's with --date-order"
                )


def answers(
    model: Any,
    frame: pl.DataFrame,
    *,
    proba: bool = False,
    explain: int = 0,
    ids: Sequence[str] = (),
) -> pl.DataFrame:
    """Return the `ids` columns, `prediction` and `confidence` for any fitted nearnet classifier.

    Each class's probability follows with `proba` or two classes, then `explain` nearest rows.
    """
    if isinstance(model, TableModel):
        features = model.encode(frame)
        probabilities = model.fitted_.predictor.probabilities(features, model.n_jobs)
        chosen = model.decide(probabilities)
    elif explain:
        raise NearnetError("--explain needs a model from `nearnet train` or TableClassifier")
    else:
        probabilities = model.predict_proba(plain_input(model, frame))
        chosen = probabilities.argmax(axis=1)
    classes = as_series(model.classes_)
    columns: dict[str, Data] = {
        "prediction": classes.gather(chosen),
        "confidence": probabilities[np.arange(len(chosen)), chosen],
    }
    if proba or len(classes) == 2:
        names = (f"probability_{label}" for label in classes.cast(pl.String))
        columns.update(zip(names, probabilities.T, strict=True))
    if explain:
        nearest = model.explain_encoded(features, explain)
        parts = ("id" if model.fitted_.id_column else "row", "label", "distance")
        for place in range(explain):
            for part, values in zip(parts, nearest, strict=True):
                columns[f"neighbour_{place + 1}_{part}"] = as_series(values[:, place])
    # Where a copied column has one of our names, it is the copy that is renamed.
    copies = distinct_names([*columns, *ids])[len(columns) :]
    return pl.DataFrame(dict(zip(copies, (frame[name] for name in ids), strict=True)) | columns)


def with_threshold(model: Any, positive: object, threshold: float | None) -> TableModel:
    """Return a copy of the model that predicts `positive` from another probability up."""
    if not isinstance(model, TableModel) or len(model.classes_) != 2:
        raise NearnetError("--positive and --threshold need a trained table model of two classes")
    fitted, changed = model.fitted_, copy(model)
    code = (
        fitted.positive if positive is None else match_labels([positive], fitted.classes).codes[0]
    )
    if code is None or code < 0:
        raise NearnetError(f"say with --positive which of {listed(fitted.classes)} to look for")
    threshold = fitted.threshold if threshold is None else threshold
    changed.fitted_ = replace(fitted, positive=int(code), threshold=threshold)
    return changed


def schema_of(model: Any) -> Schema:
    """Return a TableClassifier's schema. Every column of any other model is a number."""
    if isinstance(model, TableModel):
        return model.schema_
    if np.ndim(getattr(model, "classes_", 0)) != 1 or _is_multilabel(model):
        raise NearnetError("the commands need a classifier with one label for each row")
    names = tuple(getattr(model, "feature_names_in_", positions(model.n_features_in_)))
    return Schema(names, tuple(Column(name, "number") for name in names), ())


def _is_multilabel(model: Any) -> bool:
    return getattr(model, "out_activation_", "") == "logistic" and model.n_outputs_ > 1


def plain_input(model: Any, frame: pl.DataFrame) -> Data:
    """Return the frame as a model that takes only finite numbers needs it."""
    schema = schema_of(model)
    numbers: Array = schema.replay(frame, check=False).numbers
    if np.isnan(numbers).any():
        name = schema.names[np.isnan(numbers).any(axis=0).argmax()]
        raise NearnetError(
            f"column {quoted(name)} has cells that are missing or not numbers, which only a model "
            "from `nearnet train` or TableClassifier can take"
        )
    is_named = hasattr(model, "feature_names_in_")
    return pl.from_numpy(numbers, list(schema.names), orient="row") if is_named else numbers


def options_for(model: Any, options: Options) -> Options:
    """Tell the reader which names the model expects, and which columns must stay as typed."""
    schema = schema_of(model)
    text = [one.name for one in schema.categorical] + list(schema.dropped)
    text += [one.name for one in schema.numeric if one.format == ","]
    return replace(options, expect=schema.names, text=(*options.text, *text))


def overrule(
    model: Any, frame: pl.DataFrame, decimal: str | None, date_order: str | None
) -> pl.DataFrame:
    """Read numbers and dates as the user says, in place of the formats that the model remembers."""
    if not (decimal or date_order):
        return frame
    schema = schema_of(model)
    found = schema.locate(frame.columns)
    wanted = {"number": decimal, "date": date_order}
    return frame.with_columns(
        in_format(frame[found[column.name]], replace(column, format=format))
        for column in schema.numeric
        if (format := wanted.get(column.kind))
    )


def identifiers(model: Any, names: Sequence[str], wanted: Iterable[str] = ()) -> list[str]:
    """Return the columns to copy: those `wanted`, and those that identify a row."""
    schema = schema_of(model)
    found = schema.locate(names)
    known = list(schema.identifiers)
    unused = set(names) - {found[name] for name in schema.features}
    if isinstance(model, TableModel):
        known.append(model.fitted_.id_column or "")
        unused -= set(match_names(names, [model.target_]).values())
    chosen = {find_column(names, name) for name in wanted}
    chosen |= {found[name] for name in known if name in found} | set(filter(is_id_name, unused))
    return [name for name in names if name in chosen]
