"""Readers of the formats that state their own layout: JSON, ARFF, LIBSVM and .npz."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.tables.frames import as_frame, as_series, match_names
from nearnet.tables.io.options import BATCH_CELLS, Options
from nearnet.tables.io.streams import text_blocks
from nearnet.tables.limits import check_sparsity
from nearnet.tables.phrases import listed, quoted

# The parts of a date's format in Java, which ARFF uses, and in strftime.
_DATE_PARTS = {"yyyy": "%Y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "dd": "%d", "'": ""}
_DATE_PARTS |= {"HH": "%H", "mm": "%M", "ss": "%S"}
_ATTRIBUTE = r"""(?im)^[ \t]*@attribute\s+('.*?'|".*?"|[^\s{]+)\s*(\{.*\}|[a-z]+)(.*)"""


def read_json(path: Path, options: Options) -> Iterator[pl.DataFrame]:
    """Read an object on each line, or one array of objects. An absent key is a missing cell."""
    blocks = text_blocks(path, options.encoding)
    first = next(blocks, b"")
    if first.lstrip().startswith(b"["):
        _check_keys(content := b"".join([first, *blocks]), content.count(b"{"))
        try:
            records = json.loads(content)
        except json.JSONDecodeError as error:
            raise NearnetError(f"it is not valid JSON: {error}") from None
        yield as_frame(records or pl.DataFrame())
        return
    seen, line = pl.DataFrame(), 0
    for block in chain([first], blocks):
        _check_keys(block, len(lines := block.splitlines()))
        try:
            frame = pl.read_ndjson(block, infer_schema_length=None)
        except pl.exceptions.PolarsError:
            frame = None
        if frame is None or frame.height != sum(bool(text.strip()) for text in lines):
            frame = as_frame(list(_json_objects(lines, line)) or pl.DataFrame())
        frame = pl.concat([seen, as_frame(frame)], how="diagonal_relaxed")
        seen, line = frame.clear().cast(pl.Null), line + len(lines)
        yield frame


def _check_keys(content: bytes, rows: int) -> None:
    """Refuse a table of too many keys before it is built. A sample clears the usual ones."""
    key = re.compile(rb'"([^"]*+)"\s*:')
    starts = range(0, len(content), 2**15)
    if len({name for at in starts for name in key.findall(content, at, at + 2**11)}) > 50:
        check_sparsity(rows, len(set(key.findall(content))), len(content))


def _json_objects(lines: list[bytes], before: int) -> Iterator[object]:
    for number, text in enumerate(lines, before + 1):
        if text.strip():
            try:
                record = json.loads(text)
            except json.JSONDecodeError as error:
                raise NearnetError(
                    f"line {number:,}, column {error.colno} is not JSON Lines: {error.msg}"
                ) from None
            if not isinstance(record, dict):
                raise NearnetError(f"line {number:,} is not a JSON object")
            yield record


def read_arff(path: Path, options: Options) -> Iterator[pl.DataFrame]:
    # scikit-learn maintains this copy of liac-arff. SciPy's reader fails on strings and accents.
    from nearnet.base.sklearn_private import arff

    text = "\n".join(b"".join(text_blocks(path, options.encoding)).decode().splitlines())
    formats: list[str] = []

    def declare(found: re.Match[str]) -> str:
        """Leave out the comment, range or date format after a type, which the library refuses."""
        name, kind, rest = found[1], found[2], found[3].partition("%")[0]
        formats.append(rest.strip(" \t\"'") if kind.lower() == "date" else "")
        return f"@attribute {name} { {'date': 'string'}.get(kind.lower(), kind) }"

    head, *data = re.split(r"(?im)^[ \t]*@data\b.*", text, maxsplit=1)
    head = re.sub(r"(?im)^[ \t]*@relation\s.*", "@relation r", re.sub(_ATTRIBUTE, declare, head))
    text = head + "@data" + re.sub(r"(?m),[ \t]*$", "", "".join(data)).replace("<null>", "?")
    check_sparsity(text.count("\n") - head.count("\n"), len(formats), len(text))
    try:
        content = arff.loads(text)
    except arff.ArffException as error:
        raise NearnetError(f"it cannot be read as ARFF: {error}") from None
    types = {
        name: pl.Categorical if isinstance(kind, list) else pl.String if kind == "STRING" else float
        for name, kind in content["attributes"]
    }
    frame = pl.DataFrame(content["data"], types, orient="row", strict=False)
    yield pl.DataFrame([_in_iso_form(*pair) for pair in zip(frame, formats, strict=True)])


def _in_iso_form(text: pl.Series, format: str) -> pl.Series:
    if not format or format.startswith("yyyy-MM-dd"):
        return text
    format = re.sub("|".join(_DATE_PARTS), lambda part: _DATE_PARTS[part[0]], format)
    with suppress(pl.exceptions.PolarsError):
        return text.str.to_datetime(format).dt.to_string("%F %T")
    return text


def read_libsvm(path: Path, options: Options) -> Iterator[pl.DataFrame]:
    """Read `label` and a column `x7` for index 7. An index that the file never uses is zero."""
    from sklearn.datasets import load_svmlight_file

    lines = b"".join(text_blocks(path, options.encoding)).splitlines()
    try:
        # Left to guess the base, the library would shift the columns of a file with no index 0.
        X, y = load_svmlight_file(io.BytesIO(b"\n".join(lines)), zero_based=True)
    except (ValueError, OverflowError):
        for number, line in enumerate(lines, 1):
            try:
                load_svmlight_file(io.BytesIO(line), zero_based=True)
            except (ValueError, OverflowError) as error:
                raise NearnetError(f"line {number:,} is not in LIBSVM format: {error}") from None
        raise
    expected = [int(name[1:]) for name in options.expect if re.fullmatch(r"x\d+", name)]
    first = 0 if 0 in expected or 0 in X.indices else 1
    X.resize(X.shape[0], max([X.shape[1], *(index + 1 for index in expected)]))
    check_sparsity(len(y), X.shape[1], sum(map(len, lines)) + len(expected) * len(lines))
    step = max(256, BATCH_CELLS // X.shape[1])
    for start in range(0, len(y), step):
        frame = _numbered(X[start : start + step, first:].toarray(), first)
        yield frame.insert_column(0, pl.Series("label", y[start : start + step]))


def read_npz(path: Path, options: Options) -> Iterator[pl.DataFrame]:
    """Read `X` as the columns `x1`, `x2` and so on, and `y` if it is there."""
    with np.load(path, allow_pickle=False) as arrays:
        found = match_names(arrays.files, ["X", "y"])
        if "X" not in found:
            raise NearnetError(f"it holds the arrays {listed(arrays.files)}, and needs X and y")
        X = arrays[found["X"]]
        frame = _numbered(X.reshape(len(X), -1), 1)
        if "y" in found:
            y = arrays[found["y"]]
            if y.shape not in ((len(X),), (len(X), 1)):
                raise NearnetError(f"X has {len(X):,} rows, but y has the shape {quoted(y.shape)}")
            frame = frame.with_columns(y=as_series(y))
    yield frame


def _numbered(X: Array, first: int) -> pl.DataFrame:
    frame = as_frame(X)
    frame.columns = [f"x{index}" for index in range(first, first + frame.width)]
    return frame
