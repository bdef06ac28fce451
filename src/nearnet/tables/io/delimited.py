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
from pathlib import Path

import polars as pl

from nearnet.base.errors import NearnetError, notice
from nearnet.tables.frames import match_names
from nearnet.tables.io.body import data_rows
from nearnet.tables.io.dialect import find_separator, records, with_standard_quotes
from nearnet.tables.io.layout import HEAD_ROWS, find_layout, is_value
from nearnet.tables.io.options import SEPARATOR_NAMES, Options
from nearnet.tables.io.plain_numbers import plain_numbers, text_columns
from nearnet.tables.io.regular import count_lines, read_regular, whole_rows
from nearnet.tables.io.streams import text_blocks
from nearnet.tables.limits import LONGEST_CELL
from nearnet.tables.parse.numerals import is_blank, marked_cells, proven_mark
from nearnet.tables.phrases import counted, quoted

# A reader often waits for Polars' own threads, so even two cores gain from four.
_READERS, _AHEAD = 4, 6
_LONG_CELL = (
    f"a cell over the limit of {LONGEST_CELL:,} characters, or a quote that is never closed"
)

# A block's rows, if it is regular, and the types to try next, if they have changed.
_Read = tuple[pl.DataFrame | None, list[pl.DataType]]


def read_delimited(path: Path, options: Options) -> Iterator[pl.DataFrame]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    blocks = with_standard_quotes(text_blocks(path, options.encoding))
    try:
        yield from _read(next(blocks), blocks, options)
    except csv.Error:
        raise NearnetError(f"the first lines have {_LONG_CELL}") from None


def _read(first: bytes, blocks: Iterator[bytes], options: Options) -> Iterator[pl.DataFrame]:
    end = first.find(b"\n", 2**18) + 1 or len(first)
    skipped = options.skip_rows or 0
    lines = first[: len(first) if skipped else end].splitlines(keepends=True)[: skipped + HEAD_ROWS]
    parser = _Parser(lines[skipped:], skipped, options)
    start = sum(map(len, lines[: parser.line]))
    frames = parser.frames(chain([first[start:]], blocks))
    for frame in data_rows(frames, parser.layout, options):
        frame = plain_numbers(frame, parser.text, parser.mark == ".")
        if parser.separator == ";" and options.decimal != ".":
            frame = _with_decimal_commas(frame, parser, options)
        yield frame


def _with_decimal_commas(frame: pl.DataFrame, parser: "_Parser", options: Options) -> pl.DataFrame:
    """Write 5,126 as 5,1260, which reads one way, since semicolons go with decimal commas."""
    texts = {column.name: marked_cells(column) for column in frame if column.dtype == pl.String}
    if options.predicting or len(options.expect) > 1:
        # For a model, a cell's value must not depend on what the other rows prove.
        names = texts.keys() - parser.text
    else:
        targets = match_names(frame.columns, options.expect).values()
        kept = parser.text - {name for name in targets if frame[name].n_unique() > 10}
        names = {
            name
            for name, cells in texts.items()
            if not parser.mark and name not in kept and proven_mark(cells) != "."
            if cells and all(map(is_value, cells))
        }
    doubtful = r"^(-?[1-9]\d{0,2},\d{3})([^\d,.]*)$"
    return frame.with_columns(frame[name].str.replace(doubtful, "${1}0${2}") for name in names)


def _uncommented(words: list[str], width: int) -> list[str]:
    """Return a comment as one cell, unless it names the columns, as NumPy writes a header."""
    if not (words and words[0].startswith("#")) or len(words) == width:
        return words
    return words[1:] if len(words) == width + 1 and words[0] == "#" else [" ".join(words)]


class _Parser:
    """Turns one file's blocks into frames. `line` counts the lines read so far."""

    def __init__(self, head: list[bytes], skipped: int, options: Options) -> None:
        self.separator = options.separator or find_separator(head)
        if self.separator != "," and not options.separator:
            name = SEPARATOR_NAMES.get(self.separator, quoted(self.separator))
            notice(f"taking the {name} as the separator; `separator=` overrides")
        reader = records(head, self.separator)
        numbered = [(row, reader.line_num) for row in reader]
        rows = [row for row, _ in numbered]
        widths = Counter(len(row) for row in reversed(rows) if any(row))
        width = max(widths, key=lambda width: (width > 1, widths[width]), default=0)
        if self.separator == " ":
            rows = [_uncommented(row, width) for row in rows]
        self.layout = layout = find_layout(rows, width, options)
        self.line = skipped + (numbered[layout.start - 1][1] if layout.start else 0)
        self.width = len(layout.names)
        self.fewest_cells = len(layout.header) if layout.header else width
        while layout.header and self.fewest_cells > 1 and not layout.header[self.fewest_cells - 1]:
            self.fewest_cells -= 1
        body = [row for row in rows[layout.start :] if len(row) == self.width]
        cells = (cell for row in body[:20] for cell in row[:200])
        self.mark = options.decimal or proven_mark(cells) or "." * (self.separator == ",")
        self.text = text_columns(frame := self._frame(body), options)
        self.types = plain_numbers(frame, self.text, self.mark == ".").dtypes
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
            lines = counted(len(self.notes), "line")
            notice(f"skipped {lines} of notes, from line {self.notes[0]}")

    def _read_ahead(self, blocks: Iterable[bytes]) -> Iterator[tuple[bytes, pl.DataFrame | None]]:
        """Work on the next blocks early, so that one's checks overlap with another's parsing."""
        with ThreadPoolExecutor(_READERS) as pool:
            started: deque[tuple[bytes, Future[_Read]]] = deque()
            for block in chain(blocks, [None]):
                if block is not None:
                    started.append((block, pool.submit(self._read_regular, block, self.types)))
                while len(started) > (0 if block is None else _AHEAD):
                    # Types change only here, in the file's order, so timing decides nothing.
                    done, reading = started.popleft()
                    frame, types = reading.result()
                    self.types = types or self.types
                    yield done, frame

    def _read_regular(self, block: bytes, types: list[pl.DataType]) -> _Read:
        frame = read_regular(block, self.separator, types)
        retry = frame is None and set(types) != {pl.String}
        if retry:
            frame = read_regular(block, self.separator, [pl.String()] * self.width)
        if frame is None:
            return None, []
        frame.columns = self.layout.names
        return frame, plain_numbers(frame, self.text, self.mark == ".").dtypes if retry else []

    def _read_by_line(self, block: bytes) -> tuple[pl.DataFrame, bytes]:
        """Return the block's rows, and the lines of a last row whose quote is still open."""
        lines = block.splitlines(keepends=True)
        reader = records(lines, self.separator, strict=True)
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
                    rows.append([""] * self.width)
                    after_gap = True
                elif after_gap and self._is_another_table(row, lines[done : done + HEAD_ROWS + 1]):
                    self.notes += range(number, self.line + len(lines) + 1)
                    done = len(lines)
                    break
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

    def _is_another_table(self, row: list[str], rest: list[bytes]) -> bool:
        """Say whether a title or header begins a short table of another width, to the end."""
        widths = set(map(len, records(rest, self.separator))) - {0}
        is_other = 0 < len(rest) <= HEAD_ROWS and widths and self.width not in widths
        return bool(is_other) and not any(map(is_value, row))

    def _is_note(self, row: list[str], after_gap: bool) -> bool:
        is_prose = len(row) == 1 and " " in row[0].strip()
        is_footer = is_prose and (after_gap or row[0][-1] == ")" or ": " in row[0])
        return is_footer or row[0].startswith(("#", "```", "\x1a"))

    def _fit(self, row: list[str], number: int) -> list[str]:
        """Return a row that differs only in empty cells, or in notes beyond one, or raise."""
        filled = [cell for cell in row if cell]
        if self.separator == "\t" and len(filled) == self.width:
            return filled
        if len(row) >= self.fewest_cells and not "".join(row[self.width :][:1]).strip():
            return row[: self.width] + [""] * (self.width - len(row))
        if len(row) < self.fewest_cells:
            cause = f"it ends before column {quoted(self.layout.names[len(row)])}"
        else:
            cause = f"a cell that holds {quoted(self.separator)} needs quotes around it"
        raise NearnetError(
            f"line {number:,} has {counted(len(row), 'cell')} where the table has {self.width}; "
            f"{cause}: {quoted(self.separator.join(row))}"
        )

    def _refuse_merged_rows(self, lines: list[bytes], number: int) -> None:
        """Raise if the lines that a pair of quotes joined into one row are each a row."""
        rows = list(records([line.replace(b'"', b"") for line in lines], self.separator))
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
