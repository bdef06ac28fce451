"""Writing a table a batch at a time, as CSV, TSV, JSON Lines, Parquet or Excel."""

import codecs
import gzip
import io
import mmap
import sys
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import IO, Any

import polars as pl

from nearnet.base.errors import NearnetError
from nearnet.base.files import replacing
from nearnet.tables.frames import distinct_names
from nearnet.tables.io.excel.writing import workbook
from nearnet.tables.phrases import quoted

_FORMULA = r"^(\s*[=@+-].|[\t\r])"
_NUMBER = r"^\s*[+-][\d.,]+([eE][+-]?\d+)?%?$"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_WRITABLE = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".parquet", ".pq", ".xlsx", ".gz")
_UNWRITABLE = (".xls", ".xlsm", ".xlsb", ".ods", ".json", ".npz", ".arff", ".zip", ".nearnet")


def write_batches(frames: Iterable[pl.DataFrame], path: str | PathLike[str] | None) -> None:
    """Write in the format that the extension names, or CSV to standard output if `path` is None.

    An existing file stays as it was unless every batch is written.
    """
    if path is None:
        shown = map(_for_terminal, frames) if sys.stdout.isatty() else frames
        _write_text(shown, sys.stdout.buffer, ".csv")
        sys.stdout.buffer.flush()
        return
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in _UNWRITABLE:
        raise NearnetError(f"cannot write {path}: use .csv, .tsv, .jsonl, .parquet or .xlsx")
    with (
        replacing(path) as scratch,
        (gzip.open if name.endswith(".gz") else open)(scratch, "wb") as file,
    ):
        if suffix in (".parquet", ".pq"):
            _write_parquet(frames, file)
        elif suffix == ".xlsx":
            file.write(workbook(frames))
        elif suffix in (".jsonl", ".ndjson") or not scratch.is_file():
            _write_text(frames, file, suffix)
        elif not _write_text(map(_for_spreadsheet, frames), file, suffix) and name[-3:] != ".gz":
            file.close()
            _mark_as_utf8(scratch)


def write_parquet(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Like `write_batches`, whatever the file is called."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        _write_parquet(frames, file)


def names_a_file(path: str | PathLike[str]) -> bool:
    """Tell an output such as answers.csv or /dev/stdout from a folder, which may not exist yet."""
    place = Path(path)
    if place.exists() or str(path).endswith("/"):
        return place.exists() and not place.is_dir()
    return place.suffix.lower() in (*_WRITABLE, *_UNWRITABLE)


def _for_terminal(frame: pl.DataFrame) -> pl.DataFrame:
    """Replace the control characters, which a terminal would obey."""
    frame = frame.with_columns(pl.col(pl.String).str.replace_all(_CONTROL, "\ufffd"))
    frame.columns = [name if name.isprintable() else ascii(name)[1:-1] for name in frame.columns]
    return frame


def _for_spreadsheet(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""

    def escaped(text: pl.Series) -> pl.Series:
        if not (is_formula := text.str.contains(_FORMULA)).any():
            return text
        return ("'" + text).zip_with((is_formula & ~text.str.contains(_NUMBER)), text)

    texts = frame.cast({pl.Categorical: pl.String, pl.Enum: pl.String})
    columns = [escaped(one) if one.dtype == pl.String else one for one in texts]
    names = distinct_names(escaped(pl.Series(frame.columns)))
    return pl.DataFrame(dict(zip(names, columns, strict=True)))


def _write_text(frames: Iterable[pl.DataFrame], file: IO[Any] | gzip.GzipFile, suffix: str) -> bool:
    """Write the rows, and say whether they were all ASCII."""
    is_ascii, separator = True, "\t" if suffix == ".tsv" else ","
    for number, frame in enumerate(frames):
        if suffix in (".jsonl", ".ndjson"):
            text = frame.write_ndjson()
        else:
            text = frame.write_csv(include_header=number == 0, separator=separator)
        file.write(text.encode())
        is_ascii &= text.isascii()
    return is_ascii


def _mark_as_utf8(path: Path) -> None:
    """Put a byte-order mark first, without which Excel reads the text in the local code page."""
    with path.open("r+b") as file:
        size = file.seek(0, io.SEEK_END)
        file.write(codecs.BOM_UTF8)
        file.flush()
        with mmap.mmap(file.fileno(), 0) as content:
            content.move(len(codecs.BOM_UTF8), 0, size)
            content[: len(codecs.BOM_UTF8)] = codecs.BOM_UTF8


def _one_schema(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    schema = None
    for frame in frames:
        schema = schema or frame.schema
        alike = frame.cast(schema, strict=False)
        for old, new in zip(frame, alike, strict=True):
            if old.dtype != new.dtype != pl.String and not new.cast(old.dtype).equals(old):
                raise NearnetError(
                    f"column {quoted(old.name)} changes its type along the table, which Parquet "
                    "cannot hold; write .csv"
                )
        yield alike


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[Any] | gzip.GzipFile) -> None:
    from pyarrow import parquet

    frames = _one_schema(frames)
    first = next(frames).to_arrow()
    words = [field.name for field in first.schema if field.type != "double"]
    with parquet.ParquetWriter(file, first.schema, use_dictionary=words) as writer:
        writer.write_table(first)
        for frame in frames:
            writer.write_table(frame.to_arrow())
