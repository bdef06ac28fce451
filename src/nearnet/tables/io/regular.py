"""Reading a block of regular CSV lines at Polars' full speed.

Polars pads short rows, joins lines across stray quotes and reads 007 as 7, all in silence. A few
passes over the bytes show that none of this happened.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from nearnet.base.types import Array
from nearnet.tables.limits import LONGEST_CELL

_QUOTE, _NEWLINE, _RETURN, _ZERO = b'"\n\r0'
_PIECE = 2**18


def read_regular(block: bytes, separator: str, types: list[pl.DataType]) -> pl.DataFrame | None:
    """Return the block's rows, or None if it needs a closer look or other types."""
    if separator == " " and b'"' not in block:
        spaced = pl.Series([block.decode()]).str.replace_all(r"[ \t]{2,}|\t", " ")
        block = spaced.str.replace_all(r"(?mR)^ | $", "").item().encode()
    data = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(data == _QUOTE) if b'"' in block else np.empty(0, np.intp)
    if len(types) == 1 or not _quotes_enclose_cells(data, quotes, separator):
        return None
    # For a column or two, going through text costs less than a search of the whole block.
    whole = types.count(pl.Int64())
    if whole and (whole <= 2 or _has_leading_zero(data)):
        types = [pl.String() if dtype == pl.Int64 else dtype for dtype in types]
    try:
        schema = {str(place): dtype for place, dtype in enumerate(types)}
        frame = pl.read_csv(block, has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    if len(quotes) and frame.height != count_lines(block):
        inside = _count_inside(data, quotes, separator)[_count_inside(data, quotes, "\n") > 0]
        # Stray quotes that joined two rows would enclose a row's worth of separators.
        if (inside >= frame.width - 1).any():
            return None
    if separator == " " and (b"\t" in block or any(frame.null_count().row(0))):
        return None
    # Only a row whose last cell is empty can have been too short.
    if frame.to_series(-1).has_nulls():
        between = _count(data, ord(separator))
        if len(quotes):
            between -= _count_inside(data, quotes, separator).sum()
        if between != frame.height * (frame.width - 1):
            return None
    return _trimmed(frame) if pl.String in types else frame


def _quotes_enclose_cells(data: Array, quotes: Array, separator: str) -> bool:
    if len(quotes) % 2:
        return False
    is_edge = np.zeros(256, bool)
    is_edge[[ord(separator), _QUOTE, _NEWLINE, _RETURN]] = True
    outside = quotes.reshape(-1, 2) + np.array([-1, 1])
    return bool(is_edge.take(data.take(outside, mode="clip")).all())


def _count_inside(data: Array, quotes: Array, character: str) -> Array:
    """Count a character inside each pair of quotes."""
    starts, lengths = quotes[::2], quotes[1::2] - quotes[::2]
    firsts = lengths.cumsum() - lengths
    inside = np.repeat(starts - firsts, lengths) + np.arange(lengths.sum())
    return np.add.reduceat(data.take(inside) == ord(character), firsts, dtype=np.intp)


def count_lines(block: bytes) -> int:
    return _count(np.frombuffer(block, np.uint8)[:-1], _NEWLINE) + 1


def _count(data: Array, byte: int) -> int:
    return int(np.count_nonzero(data == byte))


def whole_rows(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Move a last row that ends inside its quotes to the next block, unless it starts far back."""
    carried = b""
    for block in blocks:
        block, carried = carried + block, b""
        if b'"' in block and _count(np.frombuffer(block, np.uint8), _QUOTE) % 2:
            for line in reversed(block[-(2**16) :].splitlines(keepends=True)[1:]):
                carried = line + carried
                if line.count(b'"') % 2:
                    block = block[: -len(carried)]
                    break
            else:
                carried = b""
        yield block
    if carried:
        yield carried


def _has_leading_zero(data: Array) -> bool:
    """Say whether a 0 and another digit follow anything but a digit, a point or a date's marks."""
    parts = [data[start : start + _PIECE + 2] for start in range(0, len(data), _PIECE)]
    for part in (np.insert(data[:2], 0, _NEWLINE), *parts):
        # Unsigned bytes wrap around, so one comparison tests a range.
        zero_first = (part[1:-1] == _ZERO) & (part[2:] - np.uint8(_ZERO) < 10)
        if (zero_first & (part[:-2] - np.uint8(ord("-")) > ord(":") - ord("-"))).any():
            return True
    return False


def _trimmed(frame: pl.DataFrame) -> pl.DataFrame | None:
    """Take the spaces from around the text, in the columns that have any."""
    text = pl.col(pl.String)
    lengths = text.str.len_bytes()
    # Only an empty cell, or one that starts with a space or a tab, sorts before "!".
    padded = (text.min() < "!") | text.str.ends_with(" ").any()
    checks = frame.select(padded.append(lengths.max() > LONGEST_CELL))
    if any(checks.row(1)):
        return None
    places = [int(check.name) for check in checks if check[0]]
    return (
        frame.with_columns(pl.nth(places).str.strip_chars().replace("", None)) if places else frame
    )
