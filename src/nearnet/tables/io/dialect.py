"""How delimited text is split into cells: its separator, and its way of quoting."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from math import isnan
from typing import Any

from nearnet.tables.io.layout import HEAD_ROWS, is_value
from nearnet.tables.io.options import SEPARATOR_NAMES
from nearnet.tables.parse.numerals import read_number

# Many programs that write tabs never quote a cell, so that its text may begin with a quotation.
_PLAIN_QUOTES = re.compile(rb'(^|\t)"[^"\t]*" *[^"\t\r\n ]')
_DOUBLED, _BACKSLASHED = (
    re.compile(rb'(?<![^,;|\s])"(?:%s)*+"(?![^,;|\s])' % inside)
    for inside in (rb'[^"]|""', rb'[^"\\]|\\.')
)
_NUMBERS_IN_A_ROW = r"\S  +[-\d.]|^[-\d.]+( [-\d.]+)+$"
_WRAPPED = re.compile(rb'"((?:[^"]|"")*+)"(\s*)')


def with_standard_quotes(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Undo quotes around whole lines, and backslashes that stand for doubled quotes."""
    first = next(blocks, b"")
    lines = [line for line in first[: 2**18].splitlines()[:HEAD_ROWS] if line.strip()]
    lines = lines[:-1] if len(first) > 2**18 else lines
    is_wrapped = _are_wrapped(lines)
    for block in chain([first], blocks):
        if is_wrapped or (b"\\" in block and b'\\"' in block):
            mend = _unwrapped if is_wrapped else _unescaped
            block = b"".join(map(mend, block.splitlines(keepends=True)))
        yield block


def _are_wrapped(lines: list[bytes]) -> bool:
    """Say whether the lines are a table inside their quotes, and not one column of text."""
    bare = list(map(_unwrapped, lines))
    if bare == lines or (separator := find_separator(bare)) == " ":
        return False
    widths = [len(row) for row in records(bare, separator) if row]
    width, count = Counter(widths).most_common(1)[0] if widths else (0, 0)
    has_title = width > 2 and count > 0.8 * len(widths) and all(map(_WRAPPED.fullmatch, lines))
    return has_title or (width > 1 and count == len(widths))


def _unwrapped(line: bytes) -> bytes:
    found = _WRAPPED.fullmatch(line)
    return found[1].replace(b'""', b'"') + found[2] if found else line


def _unescaped(line: bytes) -> bytes:
    if b'"' not in _DOUBLED.sub(b"", line) or b'"' in _BACKSLASHED.sub(b"", line):
        return line
    return re.sub(rb'\\(["\\])', lambda pair: b'""' if pair[1] == b'"' else b"\\", line)


def records(lines: list[bytes], separator: str, strict: bool = False) -> Any:
    text: Iterable[str] = map(bytes.decode, lines)
    if separator == " ":
        text = (line.replace("\t", " ").strip() + "\n" for line in text)
    elif strict and separator == "\t" and any(map(_PLAIN_QUOTES.search, lines)):
        return csv.reader(text, delimiter=separator, quoting=csv.QUOTE_NONE)
    elif strict:
        # The strict reader refuses the spaces that people leave after a closing quote.
        padded = re.compile(rf'(?<=[^"{re.escape(separator)} ]") +(?={re.escape(separator)}|\s*$)')
        text = (padded.sub("", line) if '" ' in line else line for line in text)
    return csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)


def find_separator(lines: list[bytes]) -> str:
    """Return the separator that gives the most rows the same number of cells, two or more."""
    if lines and (stated := re.fullmatch(rb'"?sep=([ -~\t])"?\s*', lines[0])):
        return stated[1].decode()
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith(b"# ")] or lines
    agreement = {}
    for separator in SEPARATOR_NAMES:
        rows = list(records(lines, separator))
        widths = Counter(map(len, rows))
        if rows and len(rows[0]) > 1 and widths[len(rows[0]) + 1] == len(rows) - 1:
            widths = Counter(map(len, rows[1:] or rows))  # a header without the row names
        # A separator that only ends the lines is padding.
        is_padding = not any(any(row[1:]) for row in rows)
        split = [count for width, count in widths.items() if width > 1 and not is_padding]
        agreement[separator] = max(split, default=0) / max(1, widths.total())
    spaces = agreement.pop(" ")
    best = max(agreement, key=agreement.__getitem__)
    # Tabs may be just some of the white space between numbers.
    last = b"".join(lines[-1:]).decode()
    runs = [cell for cell in last.split("\t") if re.search(_NUMBERS_IN_A_ROW, cell)]
    aligned = spaces > agreement[best] or not all(map(is_value, runs))
    if best == "\t" and spaces >= max(0.9, agreement[best]) and aligned:
        return " "
    if best == "," and spaces >= max(0.8, agreement[best]):
        words = b" ".join(lines[-20:]).decode().split()
        if not any(isnan(read_number(word)) for word in words if "," in word):
            return " "
    if agreement[best] < 0.3 or (agreement[best] < 0.6 and spaces > 0.9):
        return " " if spaces > 0.7 else ","
    return best
