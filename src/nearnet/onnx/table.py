"""The inputs of a table model's graph, and their encoding as features."""

import numpy as np
import polars as pl

from nearnet.onnx.graph import Graph, Value, refusal
from nearnet.tables.encoders.encoder import GraphInputs
from nearnet.tables.parse.numerals import read_numbers
from nearnet.tables.parse.spelling import spelling
from nearnet.tables.phrases import listed
from nearnet.tables.schema.columns import Column
from nearnet.tables.schema.schema import MISSING, UNSEEN, Schema
from nearnet.tabular.state import TableState

_ABOUT = {
    "number": "a number; NaN if missing",
    "boolean": "1 for true and 0 for false; NaN if missing",
    "date": "days since 1970-01-01; NaN if missing",
    "category": "a category; empty if missing",
}
_USUAL_MARKS = "", " ", "?", " ?", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL", "nan", "NaN"


def table_features(graph: Graph, fitted: TableState) -> Value:
    """Add an input for each column, and return the features."""
    if textual := [column.name for column in fitted.schema.textual]:
        if fitted.schema.textual[0].kind == "sparse":
            raise refusal("a model of a sparse matrix", "its graph would need dense rows")
        raise refusal(
            f"the text in {listed(textual)}",
            "ONNX has no operator for its n-grams; train with `drop=` to leave it out",
        )
    inputs = _read(graph, fitted.schema, fitted.array_dtype)
    pieces = (piece for encoder, _ in fitted.encoding.layout for piece in encoder.to_onnx(inputs))
    return graph.op("Concat", *(piece.astype(np.float32) for piece in pieces), axis=1)


def _read(graph: Graph, schema: Schema, array_dtype: str | None) -> GraphInputs:
    """Return the numbers as one matrix, and for each category the row of its table."""
    if array_dtype and not schema.categorical:
        places = {name: place for place, name in enumerate(schema.names)}
        matrix = graph.input("X", array_dtype, len(places))
        numbers = matrix.take([places[name] for name in schema.features], axis=1)
        return GraphInputs(_blanked(numbers, schema), [])
    inputs = {
        one.name: graph.input(
            one.name, object if one.kind == "category" else np.float64, about=_ABOUT[one.kind]
        )
        for one in schema.columns
    }
    slots = [_slots(inputs[one.name], one, schema.missing_marks) for one in schema.categorical]
    if not schema.numeric:
        return GraphInputs(None, slots)
    columns = [inputs[one.name].op("Unsqueeze", [1]) for one in schema.numeric]
    return GraphInputs(_blanked(graph.op("Concat", *columns, axis=1), schema), slots)


def _blanked(numbers: Value, schema: Schema) -> Value:
    marks = read_numbers(pl.Series(schema.missing_marks, dtype=pl.String))
    for mark in marks[np.isfinite(marks)]:
        numbers = numbers.op("Equal", float(mark)).choose(np.nan, numbers)
    numbers = numbers.astype(np.float64)
    placeholders = np.array([column.missing_numbers for column in schema.numeric])
    if np.isnan(placeholders).all():
        return numbers
    matches = numbers.op("Unsqueeze", [2]).op("Equal", placeholders).astype(np.float32)
    return (matches.sum(keep=False) > 0).choose(np.nan, numbers)


def _slots(cells: Value, column: Column, marks: tuple[str, ...]) -> Value:
    """Look up each cell's category. A graph cannot normalise text, so it lists usual variants."""
    plain = {*column.levels, *map(spelling, column.levels)}
    forms = str, str.lower, str.upper, str.title, " {}".format, "{} ".format
    variants = {form(level) for level in plain for form in forms}
    variants |= {f"{level}.0" for level in column.levels if level[-1:].isdigit()}
    codes = {cell: column.lookup.code(cell) for cell in sorted(variants.union(_USUAL_MARKS))}
    codes |= dict.fromkeys(marks, MISSING)
    return cells.op(
        "LabelEncoder",
        domain="ai.onnx.ml",
        keys_strings=list(codes),
        values_int64s=[code - UNSEEN for code in codes.values()],
        default_int64=0,
    )
