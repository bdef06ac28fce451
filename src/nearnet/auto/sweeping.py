"""What `nearnet sweep` does: `sweep_k` on a raw table."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.neighbors.sweep import Curve, sweep_k
from nearnet.tables.encoders.encoding import standard_features
from nearnet.tables.frames import find_column
from nearnet.tables.phrases import quoted
from nearnet.tables.schema.schema import Schema
from nearnet.tables.schema.targets import match_labels, read_labels


def sweep_table(
    frame: pl.DataFrame,
    target: str,
    test: pl.DataFrame | None = None,
    *,
    max_k: int = 50,
    columns: Mapping[str, Any] | None = None,
    **parameters: Any,
) -> tuple[Curve, int]:
    """Return the curve over standardised columns, and the number of labelled rows.

    `columns` go to `Schema.decide`, and `parameters` to `sweep_k`.
    """
    classes, codes = read_labels(frame[target], quoted(target))
    table, codes = frame.drop(target).filter(codes >= 0), codes[codes >= 0]
    schema = Schema.decide(table, **columns or {})
    tables, truths = [table], [codes]
    if test is not None:
        rows, truth = labelled_rows(test, target, classes)
        tables.append(rows)
        truths.append(truth)
    pairs = zip(standard_features(schema, *tables), truths, strict=True)
    k = range(1, min(max_k, len(codes) - 1) + 1)
    arrays = (array for pair in pairs for array in pair)
    return sweep_k(*arrays, **parameters | {"k": k}), len(codes)


def labelled_rows(test: pl.DataFrame, target: str, classes: Array) -> tuple[pl.DataFrame, Array]:
    """Return a test table's rows that have a label, without the target, and their class codes."""
    name = find_column(test.columns, target)
    truth = match_labels(test[name], classes).codes
    if truth.max() < 0:
        raise NearnetError("the test file has no labelled rows")
    return test.drop(name).filter(truth >= 0), truth[truth >= 0]
