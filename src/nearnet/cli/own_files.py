"""Recognising the files that nearnet wrote, which are the only ones that it replaces unasked."""

import gzip
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Literal

Kind = Literal["model", "report", "plot", "graph", "answers"]

_BYTES_READ = 2**20


def is_own(path: Path, kind: Kind) -> bool:
    """Tell whether a file is empty, or of this kind and as nearnet left it."""
    try:
        return not path.stat().st_size or _CHECKS[kind](path)
    except Exception:  # Whatever cannot be read as one of ours is the user's.
        return False


def _has(pattern: bytes) -> Callable[[Path], bool]:
    def check(path: Path) -> bool:
        with path.open("rb") as file:
            start = file.read(_BYTES_READ)
            file.seek(max(0, path.stat().st_size - 4096))
            return re.search(pattern, start + file.read(), re.DOTALL) is not None

    return check


def _holds_answers(path: Path) -> bool:
    import polars as pl

    from nearnet.auto.output.columns import are_answers

    with path.open("rb") as file:
        start = file.read(_BYTES_READ)
    if start.startswith(b"PAR1"):
        return are_answers(list(pl.read_parquet_schema(path)))
    if start.startswith(b"PK"):
        return are_answers(_names_if_untouched(path))
    if start.startswith(b"\x1f\x8b"):
        with gzip.open(path) as unpacked:
            start = unpacked.read(_BYTES_READ)
    first = start.partition(b"\n")[0]
    if first.startswith(b"{"):
        return are_answers(pl.read_ndjson(first).columns)
    tables = (pl.read_csv(first, separator=mark) for mark in ",\t")
    return any(are_answers(table.columns) for table in tables)


def _names_if_untouched(path: Path) -> list[str]:
    """Return a workbook's header, unless its time of change shows that it was saved again."""
    with zipfile.ZipFile(path) as archive:
        times = re.findall(rb"W3CDTF\">([^<]*)<", archive.read("docProps/core.xml"))
        sheets = re.findall(rb'<sheet name="([^"]*)"', archive.read("xl/workbook.xml"))
        with archive.open("xl/worksheets/sheet1.xml") as sheet:
            header = sheet.read(_BYTES_READ).partition(b"</row>")[0].decode()
    names = re.findall(r'"inlineStr"><is><t[^>]*>([^<]*)<', header)
    return names if sheets == [b"Predictions"] and len(set(times)) == 1 else []


_CHECKS: dict[Kind, Callable[[Path], bool]] = {
    "model": _has(rb'\A.{8}\{"__metadata__":\{"nearnet":'),
    "report": _has(rb"<footer>Made by nearnet [^<]*</footer>"),
    "plot": _has(rb"Drawn by nearnet"),
    "graph": _has(rb"\A\x08.\x12\x07nearnet"),
    "answers": _holds_answers,
}
