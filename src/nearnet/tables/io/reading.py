"""`read_table`, and the batches behind it."""

import re
import shutil
import sys
import tempfile
import traceback
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

import polars as pl

from nearnet.base.errors import NearnetError
from nearnet.base.forks import require_polars
from nearnet.base.progress import track
from nearnet.tables.frames import as_list, distinct_names, find_column, match_names
from nearnet.tables.io import formats, parquet
from nearnet.tables.io.delimited import read_delimited
from nearnet.tables.io.excel.reading import read_excel
from nearnet.tables.io.options import Options
from nearnet.tables.io.streams import byte_chunks
from nearnet.tables.limits import check_expansion, check_shape
from nearnet.tables.phrases import listed
from nearnet.tables.schema.retyping import blank_marks, check_formats, retype

Source = str | PathLike[str]

_Reader = Callable[[Path, Options], Iterator[pl.DataFrame]]

_READERS: dict[str, _Reader] = {
    "csv": read_delimited,
    "excel": read_excel,
    "parquet": parquet.read_parquet,
    "json": formats.read_json,
    "arff": formats.read_arff,
    "libsvm": formats.read_libsvm,
    "npz": formats.read_npz,
}
# Raised by our own code, these are its faults and not the file's.
_MISTAKES = (ArithmeticError, AssertionError, AttributeError, LookupError, NameError, TypeError)
_OPENINGS = {
    "json": rb'\s*(\[\s*)?\{\s*"',
    "arff": rb"(?i)(\s*%.*\n)*\s*@relation\s",
    "libsvm": rb"(\s*#.*\n)*(\s*[-+.\deE]+[ \t]*\n)*\s*[-+.\deE]+"
    rb"([ \t]+(qid|\d+):[-+.\deE]+)+[ \t]*(#|\n|$)",
}


def read_table(
    source: Source,
    *,
    format: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    missing: Iterable[str] = (),
    text: Iterable[str] = (),
    expect: Iterable[str] = (),
) -> pl.DataFrame:
    """Read a file, a folder of Parquet files, or standard input ("-") as a Polars frame.

    A column becomes numbers only if every cell is beyond doubt a number or a mark of missing.
    The rest stay text, as do those named in `text`, and dates unless `date_order` is given. What
    was assumed goes to the "nearnet" logger, and each option overrides one guess. `missing` adds
    marks for missing cells. `expect` takes a model's `feature_names_in_`, which helps to find the
    header and the sheet, and supplies the columns that a LIBSVM file never mentions.
    """
    check_formats(decimal, date_order)
    marks, names, texts = (tuple(as_list(one)) for one in (missing, expect, text))
    options = Options(
        format, separator, header, skip_rows, sheet, encoding, decimal, marks, names, texts
    )
    return retype(read_cells(source, options), decimal, date_order, texts)


def read_cells(source: Source, options: Options) -> pl.DataFrame:
    """Return the whole table. Only plain numbers are typed, so that a Schema sees each format."""
    frames, rows = [], 0
    for frame in read_batches(source, options, whole=True):
        frames.append(frame)
        rows += frame.height
        with blaming(source):
            check_shape(rows, frame.width)
    with blaming(source):
        return stack(frames)


def stack(frames: list[pl.DataFrame]) -> pl.DataFrame:
    if len(frames) == 1:
        return frames[0]
    typed = [pl.DataFrame(list(map(_untyped_if_empty, frame))) for frame in frames]
    return pl.concat(typed, how="diagonal_relaxed", rechunk=False)


def _untyped_if_empty(one: pl.Series) -> pl.Series:
    """A column that is empty in one batch must not turn the other batches' numbers into text."""
    return one if one.count() else one.clear().cast(pl.Null).extend_constant(None, len(one))


def read_batches(source: Source, options: Options, whole: bool = False) -> Iterator[pl.DataFrame]:
    """Yield the table in order, a few megabytes at a time where its format allows.

    A column's type may differ from batch to batch. With `whole`, the caller keeps them all.
    """
    with blaming(source), _as_file(source) as path:
        format = options.format or _find_format(path)
        total, columns = parquet.parquet_shape(path) if format == "parquet" else (None, 0)
        if whole and total:
            check_shape(total, columns)
        rows = 0
        with track("Reading" if whole else "Predicting", total) as advance:
            for frame in _renaming(_READERS[format], path, options):
                if frame.height:
                    rows += frame.height
                    yield blank_marks(frame, options.missing)
                    advance(frame.height)
        if rows == 0:
            raise NearnetError("it has no rows")


def _renaming(read: _Reader, path: Path, options: Options) -> Iterator[pl.DataFrame]:
    """Read with the file's own names for the columns in `rename`, and yield the expected ones."""
    own: dict[str, str] = {}
    for old, new in options.rename:
        if not (found := match_names(options.expect, [new]) or match_names(options.expect, [old])):
            raise NearnetError(f"`rename=` names no column of the model: {listed(options.expect)}")
        own |= {name: old if given == new else new for given, name in found.items()}
    expect, text = (tuple(own.get(one, one) for one in it) for it in (options.expect, options.text))
    for frame in read(path, replace(options, expect=expect, text=text)):
        if names := {find_column(frame.columns, theirs): ours for ours, theirs in own.items()}:
            others = [name for name in frame.columns if name not in names]
            names |= zip(others, distinct_names([*own, *others])[len(own) :], strict=True)
            frame = frame.rename(names)
        yield frame


def source_name(source: Source) -> str:
    return "standard input" if str(source) == "-" else str(source)


@contextmanager
def blaming(source: Source) -> Iterator[None]:
    """Turn whatever a damaged file makes a library raise into one line that names the file."""
    require_polars(f"read {source}")
    try:
        yield
    except UnicodeError as error:
        cause = f"its text is not all in one encoding; give `encoding=` ({error})"
    except NearnetError as error:
        cause = str(error)
    except OSError as error:
        cause = error.strerror or f"it cannot be read: {error}"
        raise NearnetError(f"{source_name(source)}: {cause}") from error
    except MemoryError:
        cause = "it does not fit in memory"
    except (Exception, pl.exceptions.PanicException) as error:
        place = traceback.extract_tb(error.__traceback__)[-1].filename
        if isinstance(error, _MISTAKES) and Path(place).is_relative_to(Path(__file__).parents[2]):
            raise
        raise NearnetError(
            f"{source_name(source)}: it cannot be read: {str(error).strip().partition(chr(10))[0]}"
        ) from error
    else:
        return
    raise NearnetError(f"{source_name(source)}: {cause}") from None


@contextmanager
def _as_file(source: Source) -> Iterator[Path]:
    """Give a path that can be read more than once, which a pipe cannot."""
    path = Path(source).expanduser()
    if str(source) != "-" and not path.is_fifo():
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "input")
        with copy.open("wb") as target:
            if str(source) == "-":
                shutil.copyfileobj(sys.stdin.buffer, target)
            else:
                with path.open("rb") as pipe:
                    shutil.copyfileobj(pipe, target)
        yield copy


def _find_format(path: Path) -> str:
    """Go by the content first, since extensions are often missing or wrong."""
    if path.is_dir():
        return "parquet"
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PK\3\4":
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
        check_expansion(path.stat().st_size, sum(member.file_size for member in members))
        if all(member.filename.endswith(".npy") for member in members):
            return "npz"
        if any(member.filename in ("[Content_Types].xml", "mimetype") for member in members):
            return "excel"
    if magic in (b"PAR1", b"\xd0\xcf\x11\xe0"):
        return "parquet" if magic == b"PAR1" else "excel"
    start = next(byte_chunks(path, 2**17), b"")
    # Without its byte-order mark and zero bytes, the start of UTF-16 text reads as ASCII too.
    start = start.lstrip(b"\xef\xbb\xbf\xff\xfe").replace(b"\0", b"").replace(b"\r", b"\n")
    if re.match(rb"(?i)\s*<(!doctype|html|\?xml|table|meta)\b", start):
        raise NearnetError("it is a web page or XML; open it and save the table as CSV or .xlsx")
    usual = "json" if path.suffix.lower() in (".json", ".jsonl", ".ndjson") else "csv"
    return next((name for name, opening in _OPENINGS.items() if re.match(opening, start)), usual)
