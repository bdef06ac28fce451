"""A Parquet file, or a folder of them."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from nearnet.base.errors import NearnetError, notice
from nearnet.tables.frames import as_frame
from nearnet.tables.io.options import BATCH_CELLS, Options
from nearnet.tables.limits import check_shape
from nearnet.tables.phrases import listed

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_EXPORT = "write its current rows to a folder of plain Parquet files"


def parquet_files(folder: Path) -> list[Path]:
    """Return the folder's Parquet files in order, without hidden ones and writers' leftovers."""
    if (folder / ".hoodie").is_dir() or any(folder.glob("metadata/*.metadata.json")):
        raise NearnetError(f"an Iceberg or Hudi table also holds its deleted rows; {_EXPORT}")
    if (folder / "_delta_log").is_dir():
        files = _live_delta_files(folder)
    else:
        visible = [
            path
            for path in folder.rglob("*")
            if path.is_file()
            and not any(re.match(r"[._][^=]*$", part) for part in path.relative_to(folder).parts)
        ]
        files = list(filter(_is_parquet, visible))
        if files and (others := sorted(path.name for path in set(visible) - set(files))):
            notice(f"skipped the files that are not Parquet: {listed(others, 3)}")
    if not files:
        raise NearnetError("the folder holds no Parquet files")
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda run: run[0].zfill(20), str(path)))


def _is_parquet(path: Path) -> bool:
    if path.suffix.lower() in (".parquet", ".pq"):
        return True
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _live_delta_files(folder: Path) -> list[Path]:
    """Replay a Delta Lake table's log, since the files of its deleted rows stay in the folder."""
    commits = sorted(folder.glob(f"_delta_log/{'[0-9]' * 20}.json"))
    is_whole = bool(commits) and int(commits[-1].stem) == len(commits) - 1
    live: set[Path] = set()
    for commit in commits:
        for action in map(json.loads, filter(None, commit.read_bytes().splitlines())):
            settings = action.get("metaData", {}).get("configuration") or {}
            is_whole &= settings.get("delta.columnMapping.mode", "none") == "none"
            if added := action.get("add"):
                live.add(folder / unquote(added["path"]))
                is_whole &= not added.get("deletionVector")
            if removed := action.get("remove"):
                live.discard(folder / unquote(removed["path"]))
    if not is_whole:
        raise NearnetError(
            "this Delta Lake table has deletion vectors, mapped columns or a shortened log, so "
            f"its files alone do not tell which rows are live; {_EXPORT}"
        )
    return list(live)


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
        pairs = (unquote(part).split("=", 1) for part in parts if "=" in part)
        keys = {key: None if value == _HIVE_NULL else value for key, value in pairs}
        for frame in _parquet_batches(file, options.batch_cells or BATCH_CELLS):
            added = (key for key in keys if key not in frame.columns)
            frame = frame.with_columns(pl.lit(keys[key], pl.String).alias(key) for key in added)
            names = names or frame.columns
            if odd := sorted(set(names) ^ set(frame.columns)):
                raise NearnetError(f"{file.name} and the first file differ in {listed(odd)}")
            yield frame if frame.columns == names else frame[:, names]


def _parquet_batches(path: Path, cells: int) -> Iterator[pl.DataFrame]:
    from pyarrow import parquet

    # With a buffer, a large row group is read a piece at a time.
    # Spark's INT96 timestamps would overflow as nanoseconds.
    with parquet.ParquetFile(
        path, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us"
    ) as file:
        footer = file.metadata
        check_shape(0, footer.num_columns)
        if footer.num_rows == 0:
            return
        group = footer.row_group(0)
        values = sum(group.column(place).num_values for place in range(group.num_columns))
        size = max(256, cells * group.num_rows // max(1, values))
        for batch in file.iter_batches(size):
            yield as_frame(batch)
