"""The largest input that nearnet takes. docs/input-files.md states these figures."""

from nearnet.base.errors import NearnetError

MOST_COLUMNS = 100_000
MOST_CLASSES = 10_000
MOST_ROWS, MOST_CELLS = 50_000_000, 1_000_000_000  # of a table that is held whole
# A sparse file's dense table may have so many cells, or so many for each byte if that is more.
FREE_CELLS, MOST_SPARSITY = 50_000_000, 100
FREE_SHEET_CELLS = 3_000_000  # likewise for a worksheet, which may have one cell for each byte
LONGEST_CELL = 1_000_000  # characters
LONGEST_LINE = 64 * 2**20  # bytes
# A compressed file may expand to so many bytes, or so many times its size if that is more.
FREE_EXPANSION, MOST_EXPANSION = 256 * 2**20, 100


def check_shape(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise NearnetError(f"there are {columns:,} columns, and the limit is {MOST_COLUMNS:,}")
    if rows > MOST_ROWS or rows * columns > MOST_CELLS:
        raise NearnetError(
            f"{rows:,} rows of {columns:,} columns are over the limit of {MOST_ROWS:,} rows or "
            f"{MOST_CELLS:,} cells in memory; a folder of Parquet files has no such limit"
        )


def check_sparsity(rows: int, columns: int, size: int) -> None:
    """Refuse a file of `size` bytes whose table would be huge and nearly all empty."""
    check_shape(rows, columns)
    if rows * columns > max(FREE_CELLS, MOST_SPARSITY * size):
        raise NearnetError(
            f"{rows:,} rows of {columns:,} columns, nearly all empty, are over the limit of "
            f"{MOST_SPARSITY} cells for each byte of the file"
        )


def check_expansion(compressed: int, expanded: int) -> None:
    if expanded > max(FREE_EXPANSION, MOST_EXPANSION * compressed):
        raise NearnetError(
            f"it decompresses to over {FREE_EXPANSION >> 20} MB and over {MOST_EXPANSION} times "
            "its size, which is the limit; if it is a real table, decompress it first"
        )
