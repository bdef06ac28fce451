"""What fastexcel does not tell of an .xlsx workbook: its sheets' extent, and their merged cells."""

import fnmatch
import re
import zipfile
from collections.abc import Iterable, Sequence
from functools import reduce
from pathlib import Path
from xml.etree import ElementTree

from nearnet.base.errors import NearnetError
from nearnet.tables.limits import MOST_SHEET_CELLS


def check_extent(path: Path) -> None:
    """Refuse a stray cell far from the table: the library allocates all that lies between."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for member in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(member) as sheet:
                stated = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            if stated and _area([stated.groups()]) > MOST_SHEET_CELLS:
                # The stated extent also counts cells that are only formatted.
                filled = re.finditer(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)>', archive.read(member))
                if _area(cell.groups() for cell in filled) > MOST_SHEET_CELLS:
                    raise NearnetError(
                        f"a sheet reaches to cell {b''.join(stated.groups()).decode()}, which is "
                        f"over the limit of {MOST_SHEET_CELLS:,} cells; delete any stray ones"
                    )


def _area(cells: Iterable[Sequence[bytes]]) -> int:
    rows = columns = 0
    for letters, row in cells:
        rows, columns = max(rows, int(row)), max(columns, _column_number(letters))
    return rows * columns


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def merged_runs(path: Path, sheet: str) -> list[tuple[int, range]]:
    """Return the column and the rows, counted from 0, of each cell that is merged downwards."""
    if not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return []
        book, links = (
            ElementTree.fromstring(archive.read(f"xl/{part}"))
            for part in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        entry = next(one for one in book.iterfind(".//{*}sheet") if one.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        target = next(one.attrib["Target"] for one in links if one.get("Id") == link)
        content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    runs = re.findall(rb'mergeCell ref="([A-Z]+)(\d+):\1(\d+)"', content)
    return [(_column_number(letters) - 1, range(int(a) - 1, int(b))) for letters, a, b in runs]
