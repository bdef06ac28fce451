"""Readers of the formats that state their own layout: Parquet, JSON, ARFF, LIBSVM and .npz."""

import io
import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetError
from nearnet.base.types import Array
from nearnet.tables.frames import as_frame, as_series, distinct_names, match_names
from nearnet.tables.io.options import Options
from nearnet.tables.io.streams import text_blocks
from nearnet.tables.limits import check_shape
from nearnet.tables.phrases import listed, quoted

BATCH_CELLS = 2**21


def parquet_files(folder: Path) -> list[Path]:
    """Return the folder's Parquet files in order, without hidden ones and writers' leftovers."""
    files = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in (".parquet", ".pq")
        and path.is_file()
        and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    ]
    if not files:
        raise NearnetError("the folder holds no Parquet files")
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda run: run[0].zfill(20), str(path)))


def parquet_shape(path: Path) -> tuple[int, int]:
    from pyarrow import parquet

    files = parquet_files(path) if path.is_dir() else [path]
    footers = [parquet.read_metadata(file) for file in files]
    return sum(footer.num_rows for footer in footers), footers[0].num_columns


def read_parquet(path: Path, options: Options) -> Iterator[pl.DataFrame]:
    """Read a file, or a folder of them. A folder named `key=value` on the way adds a column."""
    names: list[str] = []
    for file in parquet_files(path) if path.is_dir() else [path]:
        parts = file.relative_to(options.folder or path).parts[:-1]
        keys = dict(unquote(part).split("=", 1) for part in parts if "=" in part)
        for frame in _parquet_batches(file, options.batch_cells or BATCH_CELLS):
            frame = frame.with_columns(
                pl.lit(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pl.String).alias(
                    key
                )
                for key, value in keys.items()
                if key not in frame.columns
            )
            names = names or frame.columns
            if odd := sorted(set(names) ^ set(frame.columns)):
                raise NearnetError(f"{file.name} and the first file differ in {listed(odd)}")
            yield frame if frame.columns == names else frame[:, names]


def _parquet_batches(path: Path, cells: int) -> Iterator[pl.DataFrame]:
    from pyarrow import parquet

    # With a buffer, a large row group is read a piece at a time.
    with parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
        footer = file.metadata
        check_shape(0, footer.num_columns)
        if footer.num_rows == 0:
            return
        group = footer.row_group(0)
        values = sum(group.column(place).num_values for place in range(group.num_columns))
        size = max(256, cells * group.num_rows // max(1, values))
        for batch in file.iter_batches(size):
            yield as_frame(pl.DataFrame(batch.rename_columns(distinct_names(batch.schema.names))))


def read_json(path: Path, options: Options) -> Iterator[pl.DataFrame]:
    """Read an object on each line, or one array of objects. An absent key is a missing cell."""
    blocks = text_blocks(path, options.encoding)
    first = next(blocks, b"")
    if first.lstrip().startswith(b"["):
        yield as_frame(json.loads(b"".join([first, *blocks])) or pl.DataFrame())
        return
    seen, line = pl.DataFrame(), 0
    for block in chain([first], blocks):
        lines = block.splitlines()
        try:
            frame = pl.read_ndjson(block, infer_schema_length=None)
        except pl.exceptions.PolarsError:
            frame = None
        if frame is None or frame.height != sum(bool(text.strip()) for text in lines):
            frame = as_frame(list(_json_objects(lines, line)) or pl.DataFrame())
        frame = pl.concat([seen, as_frame(frame)], how="diagonal_relaxed")
        seen, line = frame.clear().cast(pl.Null), line + len(lines)
        yield frame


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
    from sklearn.externals import _arff

    text = "\n".join(b"".join(text_blocks(path, options.encoding)).decode().splitlines())
    # The library wants a space after each keyword, and takes dates only as strings.
    text = re.sub(r"(?im)^\s*?(@\w+)\t", r"\1 ", text)
    text = re.sub(r"""(?im)^(@attribute\s+('.*?'|".*?"|\S+)\s+)date\b.*""", r"\1string", text)
    try:
        content = _arff.loads(text)
    except _arff.ArffException as error:
        raise NearnetError(f"it cannot be read as ARFF: {error}") from None
    check_shape(len(content["data"]), len(content["attributes"]))
    types = {
        name: pl.Categorical if isinstance(kind, list) else pl.String if kind == "STRING" else float
        for name, kind in content["attributes"]
    }
    yield pl.DataFrame(content["data"], types, orient="row", strict=False)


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
    check_shape(0, X.shape[1])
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
