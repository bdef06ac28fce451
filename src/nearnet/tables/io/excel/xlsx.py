"""A look at a workbook's bytes, for what fastexcel does not report and what it cannot load."""

import io
import re
import zipfile
from functools import reduce
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from nearnet.base.errors import NearnetError, notice
from nearnet.tables.limits import FREE_SHEET_CELLS
from nearnet.tables.phrases import listed

_CELL = re.compile(rb'<(?:x:)?c r="([A-Za-z]+)(\d+)"[^>]*(?<!/)>.*?</(?:x:)?c>', re.DOTALL)
_NEWER_ERROR = re.compile(rb"(?<=v>)#(SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|PYTHON)!(?=<)")
# In .xls, the header of a record for a cell of text or a number, and then its row and column.
_XLS_CELL = re.compile(rb"(?:\xfd\0\x0a|\x03\x02\x0e|\x7e\x02\x0a)\0(...\0)", re.DOTALL)
_MOST_STRAYS = 20
_MANY_COLUMNS = 500  # each takes time, even if it is empty


class SheetNotes(NamedTuple):
    """The column and rows of each cell that is merged downwards, counted from 0, and the row and
    address of each formula that has no saved value."""

    merged: list[tuple[int, range]]
    uncalculated: list[tuple[int, str]]


def open_workbook(path: Path) -> tuple[bytes, dict[str, SheetNotes]]:
    """Return the workbook in a form that the library can load, and notes on each sheet."""
    content = path.read_bytes()
    if not content.startswith(b"PK"):
        _check_xls_extent(content)
        return content, {}
    archive, notes, mended = zipfile.ZipFile(io.BytesIO(content)), {}, {}
    if "content.xml" in archive.namelist():
        _check_ods_extent(archive.read("content.xml"))
    if "xl/workbook.xml" not in archive.namelist():
        return content, {}
    book, links = (archive.read(f"xl/{it}") for it in ("workbook.xml", "_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in ElementTree.fromstring(links)}
    for entry in ElementTree.fromstring(book).iterfind(".//{*}sheet"):
        target = "".join(targets.get(id, "") for key, id in entry.items() if key.endswith("}id"))
        member = target[1:] if target.startswith("/") else f"xl/{target}"
        xml = archive.read(member) if target else b""
        runs = re.findall(rb'mergeCell ref="([A-Z]+)(\d+):\1(\d+)"', xml)
        merged = [(_number(letters) - 1, range(int(a) - 1, int(b))) for letters, a, b in runs]
        notes[entry.get("name", "")] = SheetNotes(merged, _uncalculated(xml, book))
        sound = _without_strays(_NEWER_ERROR.sub(b"#N/A", xml) if b't="e"' in xml else xml)
        if sound != xml:
            mended[member] = sound
    if not mended:
        return content, notes
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as other:
        for member in set(archive.namelist()):
            other.writestr(member, mended.get(member) or archive.read(member))
    return copy.getvalue(), notes


def _uncalculated(xml: bytes, book: bytes) -> list[tuple[int, str]]:
    """Programs that write formulas leave the value out, or leave 0 and ask Excel to work it out."""
    if b"<f" not in xml.partition(b"</sheetData>")[0]:
        return []
    formulas = re.findall(
        rb'<c r="([A-Z]+(\d+))"([^>]*)><f(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v>([^<]*))?', xml
    )
    zeros = b'fullCalcOnLoad="1"' in book and {formula[3] for formula in formulas} == {b"0"}
    return [
        (int(row) - 1, address.decode())
        for address, row, attributes, value in formulas
        if zeros or not (value or b't="str"' in attributes)
    ]


def _without_strays(xml: bytes) -> bytes:
    """Take out a few cells far from the rest, since the library allocates all that lies between."""
    last = re.match(rb'row r="(\d+)', xml[max(0, xml.rfind(b'row r="')) :][:20])
    wide = set(re.findall(rb'c r="([A-Z]{2,})\d', xml))
    most = max(FREE_SHEET_CELLS, len(xml))

    def is_modest(rows: float, columns: float) -> bool:
        return rows * columns <= most and columns <= _MANY_COLUMNS

    extent = int(last[1] if last else 1_048_576), max(map(_number, wide), default=26)
    # Looking at every cell of a large sheet would take as long as loading it.
    if len(xml) > 2**18 and is_modest(*extent):
        return xml
    places = np.array([(int(cell[2]), _number(cell[1])) for cell in _CELL.finditer(xml)], float)
    if not len(places) or is_modest(*places.max(axis=0)):
        return xml
    usual = np.sort(places, axis=0)[max(len(places) // 2, len(places) - 1 - _MOST_STRAYS)]
    rows, columns = usual + 2 * _MOST_STRAYS
    if usual.prod() > most:
        raise _too_sparse(*places.max(axis=0))
    strays: list[str] = []

    def unless_far(cell: re.Match[bytes]) -> bytes:
        if int(cell[2]) <= rows and _number(cell[1]) <= columns:
            return cell[0]
        strays.append((cell[1] + cell[2]).decode())
        return b""

    xml = _CELL.sub(unless_far, xml)
    if strays:
        notice(f"ignored the cells far from the table, at {listed(strays, 3)}")
    return xml


def _check_ods_extent(xml: bytes) -> None:
    """An .ods sheet says how often a row or a cell repeats, which only empty ones do at length."""
    if len(xml) > 2**24 or not re.search(rb'rows-repeated="\d{3}', xml):
        return
    for sheet in xml.split(b"<table:table ")[1:]:
        row = column = rows = columns = 0
        for kind, attributes in re.findall(
            rb"<table:(?:covered-)?table-(row|cell)\b([^>]*)", sheet
        ):
            stated = re.search(rb'-repeated="(\d+)', attributes)
            count = int(stated[1]) if stated else 1
            row, column = (row + count, 0) if kind == b"row" else (row, column + count)
            if b"value-type" in attributes:
                rows, columns = row, max(columns, column)
        if rows * columns > max(FREE_SHEET_CELLS, len(xml)):
            raise _too_sparse(rows, columns)


def _check_xls_extent(content: bytes) -> None:
    places = np.frombuffer(b"".join(_XLS_CELL.findall(content)), "<u2").reshape(-1, 2) + 1.0
    if (areas := places.prod(axis=1)).max(initial=0) > max(FREE_SHEET_CELLS, len(content)):
        raise _too_sparse(*places[areas.argmax()])


def _too_sparse(rows: float, columns: float) -> NearnetError:
    return NearnetError(
        f"a sheet is nearly empty, but reaches to row {rows:,.0f} and column {columns:,.0f}; "
        "delete the cells that are far from the table"
    )


def _number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters.upper(), 0)
