"""Writing a table a batch at a time, as CSV, TSV, JSON Lines, Parquet or Excel."""

import gzip
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import IO, Any

import polars as pl

from nearnet.base.errors import NearnetError, NearnetWarning
from nearnet.base.files import replacing
from nearnet.tables.frames import as_text
from nearnet.tables.phrases import quoted

EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_CELL = 1_048_575, 16_384, 32_767

_FORMULA = r"^\s*([=@].|[+-].*[(|!])"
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
            _write_parquet(_one_schema(frames), file)
        elif suffix == ".xlsx":
            _write_excel(frames, file)
        else:
            _write_text(frames, file, suffix)


def names_a_file(path: str | PathLike[str]) -> bool:
    """Tell an output such as answers.csv or /dev/stdout from a folder, which may not exist yet."""
    place = Path(path)
    if place.exists() or str(path).endswith("/"):
        return place.exists() and not place.is_dir()
    return place.suffix.lower() in (*_WRITABLE, *_UNWRITABLE)


def _for_terminal(frame: pl.DataFrame) -> pl.DataFrame:
    """Blot out the characters that a terminal would obey."""
    frame = frame.with_columns(pl.col(pl.String).str.replace_all(_CONTROL, "\ufffd"))
    frame.columns = [name if name.isprintable() else ascii(name)[1:-1] for name in frame.columns]
    return frame


def _write_text(frames: Iterable[pl.DataFrame], file: IO[Any] | gzip.GzipFile, suffix: str) -> None:
    formula = None
    for number, frame in enumerate(frames):
        if suffix in (".jsonl", ".ndjson"):
            file.write(frame.write_ndjson().encode())
            continue
        separator = "\t" if suffix == ".tsv" else ","
        file.write(frame.write_csv(include_header=number == 0, separator=separator).encode())
        for text in [pl.Series(frame.columns), *frame.select(pl.col(pl.String))]:
            formula = formula or text.filter(text.str.contains(_FORMULA)).first()
    if formula:
        warnings.warn(
            f"a spreadsheet would take {quoted(formula)} in this CSV for a formula; "
            "write an .xlsx file to open there, where it stays text",
            NearnetWarning,
            stacklevel=3,
        )


def _one_schema(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    schema = None
    for frame in frames:
        schema = schema or frame.schema
        yield frame.cast(schema)


def _write_parquet(frames: Iterator[pl.DataFrame], file: IO[Any] | gzip.GzipFile) -> None:
    from pyarrow import parquet

    first = next(frames).to_arrow()
    words = [field.name for field in first.schema if field.type != "double"]
    with parquet.ParquetWriter(file, first.schema, use_dictionary=words) as writer:
        writer.write_table(first)
        for frame in frames:
            writer.write_table(frame.to_arrow())


def _write_excel(frames: Iterable[pl.DataFrame], file: IO[Any] | gzip.GzipFile) -> None:
    import xlsxwriter

    # The sheet is filled only once it is known to fit, and it fits in memory if it fits Excel.
    kept, rows = [], 0
    for frame in frames:
        kept.append(frame)
        rows += frame.height
        if rows > EXCEL_ROWS or frame.width > EXCEL_COLUMNS:
            raise NearnetError(
                f"Excel holds at most {EXCEL_ROWS:,} rows and {EXCEL_COLUMNS:,} columns; "
                "write .csv or .parquet"
            )
    table = pl.DataFrame([_for_excel(one) for one in pl.concat(kept, how="vertical_relaxed")])
    with tempfile.TemporaryDirectory() as folder:
        settings = {"constant_memory": True, "tmpdir": folder, "default_date_format": "yyyy-mm-dd"}
        with xlsxwriter.Workbook(file, settings) as book:
            sheet = book.add_worksheet("Predictions")
            # Left to itself, the library would turn some text into formulas and links.
            sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
            sheet.freeze_panes(1, 0)
            for place, name in enumerate(table.columns):
                sheet.set_column(place, place, min(40, max(14, len(name) + 2)))
            sheet.write_row(0, 0, table.columns, book.add_format({"bold": True}))
            for number, row in enumerate(table.iter_rows(), 1):
                sheet.write_row(number, 0, row)


def _for_excel(column: pl.Series) -> pl.Series:
    """Return as text what a cell cannot hold exactly, such as a number of over 15 digits."""
    if column.dtype.is_float():
        return column.set(~column.is_finite().fill_null(False), None)
    is_short = column.dtype.is_integer() and (column.cast(pl.Float64).abs() < 1e15).all()
    if is_short or column.dtype in (pl.Boolean, pl.Date):
        return column
    text = as_text(column)
    # Look-ups in the user's own sheet would not match 1042 with the text "1042".
    if text.str.contains(r"^(0|[1-9][0-9]{0,10})$").all():
        return text.cast(pl.Int64)
    if (text.str.len_chars() > EXCEL_CELL).any():
        raise NearnetError(f"a cell of {quoted(column.name)} is too long for Excel; write .csv")
    return text
