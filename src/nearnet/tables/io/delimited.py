"""CSV, TSV and whitespace-separated text.

Polars reads each block that is regular. Any other goes to Python's csv module, which is slower, but
takes odd quoting and can name the line that is wrong.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from math import isnan
from pathlib import Path
from typing import Any

import polars as pl

from nearnet.base.errors import NearnetError, notice
from nearnet.tables.frames import match_names
from nearnet.tables.io.body import data_rows, plain_numbers
from nearnet.tables.io.layout import HEAD_ROWS, find_layout
from nearnet.tables.io.options import SEPARATOR_NAMES, Options
from nearnet.tables.io.regular import count_lines, read_regular, whole_rows
from nearnet.tables.io.streams import text_blocks
from nearnet.tables.limits import LONGEST_CELL
from nearnet.tables.parse.numerals import is_blank, proven_mark, read_number
from nearnet.tables.phrases import counted, quoted

# Many programs that write tabs never quote a cell, so that its text may begin with a quotation.
_PLAIN_QUOTES = re.compile(rb'(^|\t)"[^"\t]*" *[^"\t\r\n ]')
# A reader often waits for Polars' own threads, so even two cores gain from four.
_READERS, _AHEAD = 4, 6
_LONG_CELL = (
    f"a cell over the limit of {LONGEST_CELL:,} characters, or a quote that is never closed"
)


def read_delimited(path: Path, options: Options) -> Iterator[pl.DataFrame]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    blocks = text_blocks(path, options.encoding)
    first = next(blocks, b"")
    end = first.find(b"\n", 2**18) + 1 or len(first)
    skipped = options.skip_rows or 0
    lines = first[: len(first) if skipped else end].splitlines(keepends=True)[: skipped + HEAD_ROWS]
    try:
        parser = _Parser(lines[skipped:], skipped, options)
    except csv.Error:
        raise NearnetError(f"the first lines have {_LONG_CELL}") from None
    start = sum(map(len, lines[: parser.line]))
    frames = parser.frames(chain([first[start:]], blocks))
    for frame in data_rows(frames, parser.layout):
        yield plain_numbers(frame, parser.text, parser.points)


def _records(lines: list[bytes], separator: str, strict: bool = False) -> Any:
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


def _find_separator(lines: list[bytes]) -> str:
    """Return the separator that gives the most rows the same number of cells, two or more."""
    if lines and (stated := re.fullmatch(rb'"?sep=([ -~\t])"?\s*', lines[0])):
        return stated[1].decode()
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith(b"# ")] or lines
    agreement = {}
    for separator in SEPARATOR_NAMES:
        rows = list(_records(lines, separator))
        widths = Counter(map(len, rows))
        # A separator that only ends the lines is padding.
        is_padding = not any(any(row[1:]) for row in rows)
        split = [count for width, count in widths.items() if width > 1 and not is_padding]
        agreement[separator] = max(split, default=0) / max(1, widths.total())
    spaces = agreement.pop(" ")
    best = max(agreement, key=agreement.__getitem__)
    if best == "," and spaces >= max(0.8, agreement[best]):
        words = b" ".join(lines[-20:]).decode().split()
        if not any(isnan(read_number(word)) for word in words if "," in word):
            return " "
    if agreement[best] < 0.3 or (agreement[best] < 0.6 and spaces > 0.9):
        return " " if spaces > 0.7 else ","
    return best


def _uncommented(words: list[str], width: int) -> list[str]:
    """Return a comment as one cell, unless it names the columns, as NumPy writes a header."""
    if not (words and words[0].startswith("#")) or len(words) == width:
        return words
    return words[1:] if len(words) == width + 1 and words[0] == "#" else [" ".join(words)]


class _Parser:
    """Turns one file's blocks into frames. `line` counts the lines that are behind it."""

    def __init__(self, head: list[bytes], skipped: int, options: Options) -> None:
        self.separator = options.separator or _find_separator(head)
        if self.separator != "," and not options.separator:
            name = SEPARATOR_NAMES.get(self.separator, quoted(self.separator))
            notice(f"taking the {name} as the separator; `separator=` overrides")
        reader = _records(head, self.separator)
        numbered = [(row, reader.line_num) for row in reader]
        rows = [row for row, _ in numbered]
        widths = Counter(len(row) for row in reversed(rows) if any(row))
        width = max(widths, key=lambda width: (width > 1, widths[width]), default=0)
        if self.separator == " ":
            rows = [_uncommented(row, width) for row in rows]
        self.layout = layout = find_layout(rows, width, options)
        self.line = skipped + (numbered[layout.start - 1][1] if layout.start else 0)
        self.width = len(layout.names)
        self.least = len(layout.header) if layout.header else width
        while layout.header and self.least > 1 and not layout.header[self.least - 1]:
            self.least -= 1
        self.text = set(match_names(layout.names, options.text).values())
        body = [row for row in rows[layout.start :] if len(row) == self.width]
        cells = (cell for row in body[:20] for cell in row[:200])
        mark = options.decimal or proven_mark(cells) or ("." if self.separator == "," else "")
        self.points = mark == "."
        self.types = plain_numbers(self._frame(body), self.text, self.points).dtypes
        self.notes: list[int] = []

    def frames(self, blocks: Iterable[bytes]) -> Iterator[pl.DataFrame]:
        unfinished = b""
        for block, frame in self._read_ahead(whole_rows(blocks)):
            if frame is None or unfinished:
                frame, unfinished = self._read_by_line(unfinished + block)
            else:
                self.line += count_lines(block) if b'"' in block else frame.height
            yield frame
        if unfinished:
            raise NearnetError(f"line {self.line + 1:,} opens a quote that is never closed")
        if self.notes:
            notice(
                f"skipped {counted(len(self.notes), 'line')} of notes, from line {self.notes[0]}"
            )

    def _read_ahead(self, blocks: Iterable[bytes]) -> Iterator[tuple[bytes, pl.DataFrame | None]]:
        """Work on the next blocks early, so that one's checks overlap with another's parsing."""
        with ThreadPoolExecutor(_READERS) as pool:
            started: deque[Future[tuple[bytes, pl.DataFrame | None]]] = deque()
            for block in blocks:
                started.append(pool.submit(self._read_regular, block))
                if len(started) > _AHEAD:
                    yield started.popleft().result()
            yield from (reading.result() for reading in started)

    def _read_regular(self, block: bytes) -> tuple[bytes, pl.DataFrame | None]:
        frame = read_regular(block, self.separator, self.types)
        retry = frame is None and set(self.types) != {pl.String}
        if retry:
            frame = read_regular(block, self.separator, [pl.String()] * self.width)
        if frame is not None:
            frame.columns = self.layout.names
            if retry:
                self.types = plain_numbers(frame, self.text, self.points).dtypes
        return block, frame

    def _read_by_line(self, block: bytes) -> tuple[pl.DataFrame, bytes]:
        """Return the block's rows, and the lines of a last row whose quote is still open."""
        lines = block.splitlines(keepends=True)
        reader = _records(lines, self.separator, strict=True)
        rows, done, after_gap = [], 0, False
        try:
            for row in reader:
                number = self.line + done + 1
                if reader.line_num > done + 1:
                    self._refuse_merged_rows(lines[done : reader.line_num], number)
                done = reader.line_num
                # In a table of one column, a blank line is an empty row.
                if max(1, len(row)) == self.width:
                    rows.append(row or [""])
                    after_gap = False
                elif not "".join(row).strip():
                    after_gap = True
                elif self._is_note(row, after_gap):
                    self.notes.append(number)
                else:
                    rows.append(self._fit(row, number))
        except csv.Error as error:
            where = f"line {self.line + done + 1:,}"
            if "limit" in str(error):
                raise NearnetError(f"{where} has {_LONG_CELL}") from None
            if "end of data" not in str(error):
                raise NearnetError(f"{where} has a stray quote: {_shown(lines[done])}") from None
        self.line += done
        return self._frame(rows), b"".join(lines[done:])

    def _is_note(self, row: list[str], after_gap: bool) -> bool:
        is_prose = len(row) == 1 and " " in row[0].strip()
        is_footer = is_prose and (after_gap or row[0][-1] == ")" or ": " in row[0])
        return is_footer or row[0].startswith(("#", "```", "\x1a"))

    def _fit(self, row: list[str], number: int) -> list[str]:
        """Return a row that differs from the others only in empty cells, or raise."""
        filled = [cell for cell in row if cell]
        if self.separator == "\t" and len(filled) == self.width:
            return filled
        if len(row) >= self.least and not "".join(row[self.width :]).strip():
            return row[: self.width] + [""] * (self.width - len(row))
        if len(row) < self.least:
            cause = f"it ends before column {quoted(self.layout.names[len(row)])}"
        else:
            cause = f"a cell that holds {quoted(self.separator)} needs quotes around it"
        raise NearnetError(
            f"line {number:,} has {counted(len(row), 'cell')} where the table has {self.width}; "
            f"{cause}: {quoted(self.separator.join(row))}"
        )

    def _refuse_merged_rows(self, lines: list[bytes], number: int) -> None:
        """Raise if the lines that a pair of quotes joined into one row are each a row."""
        rows = list(_records([line.replace(b'"', b"") for line in lines], self.separator))
        rows, numeric = [row for row in rows if row], self.layout.numeric
        if any(len(row) != self.width for row in rows) or not (numeric or self.width > 2):
            return
        cells = (row[place] for row in rows for place in numeric)
        if all(is_blank(cell) or re.search(r"\d", cell) for cell in cells):
            raise NearnetError(
                f"line {number:,} has a stray quote, which would merge the rows down to line "
                f"{number + len(lines) - 1:,} into one: {_shown(lines[0])}"
            )

    def _frame(self, rows: list[list[str]]) -> pl.DataFrame:
        frame = pl.DataFrame(rows, dict.fromkeys(self.layout.names, pl.String), orient="row")
        return frame.select(pl.all().str.strip_chars().replace("", None))


def _shown(line: bytes) -> str:
    return quoted(line.decode().strip())
