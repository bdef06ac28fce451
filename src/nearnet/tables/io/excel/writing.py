"""Writing a table as an Excel workbook that is ready to read."""

import io
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress

import polars as pl

from nearnet.base.errors import NearnetError
from nearnet.tables.frames import as_text
from nearnet.tables.phrases import quoted

EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_CELL = 1_048_575, 16_384, 32_767

_SHARE = re.compile(r"confidence|novelty|probability_.*")
_ESTIMATE = re.compile(r"prediction|low|high|neighbour_\d+_distance")
_WIDEST = 60  # characters
_FILTER_BUTTON = 4


def workbook(frames: Iterable[pl.DataFrame]) -> bytes:
    """Return one sheet, with a frozen header, filters, fitting widths and shares in percent."""
    import xlsxwriter
    from xlsxwriter.exceptions import FileCreateError

    table, content = _within_limits(frames), io.BytesIO()
    settings = {"constant_memory": True, "default_date_format": "yyyy-mm-dd"}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        book = xlsxwriter.Workbook(content, settings | {"tmpdir": folder})
        sheet = book.add_worksheet("Predictions")
        # Left to itself, the library would turn some text into formulas and links.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, table.height, table.width - 1)
        for place, column in enumerate(table):
            format, width = _format_and_width(column)
            width = min(_WIDEST, max(width + 2, len(column.name) + _FILTER_BUTTON))
            sheet.set_column(place, place, width, book.add_format({"num_format": format}))
        heading = book.add_format({"bold": True, "bottom": 1, "bg_color": "#EEEEEE"})
        try:
            sheet.write_row(0, 0, table.columns, heading)
            for number, row in enumerate(table.iter_rows(), 1):
                sheet.write_row(number, 0, row)
            book.close()
        except (OSError, FileCreateError) as error:
            raise NearnetError(
                f"cannot build the workbook in {tempfile.gettempdir()}: {error}; free some space "
                "there, or write .csv"
            ) from None
        finally:
            with suppress(OSError):
                sheet.row_data_fh.close()
    return content.getvalue()


def _within_limits(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The sheet is filled only once it is known to fit, and it fits in memory if it fits Excel."""
    kept, rows = [], 0
    for frame in frames:
        kept.append(frame)
        rows += frame.height
        if rows > EXCEL_ROWS or frame.width > EXCEL_COLUMNS:
            raise NearnetError(
                f"Excel holds at most {EXCEL_ROWS:,} rows and {EXCEL_COLUMNS:,} columns; "
                "write .csv or .parquet"
            )
    return pl.DataFrame([_for_excel(one) for one in pl.concat(kept, how="vertical_relaxed")])


def _format_and_width(column: pl.Series) -> tuple[str, int]:
    """Return the column's number format, and about how many characters its cells show."""
    if column.dtype.is_float() and _SHARE.fullmatch(column.name):
        return "0.0%", len("100.0%")
    if column.dtype.is_float() and _ESTIMATE.fullmatch(column.name) and column.n_unique() > 10:
        sizes = column.abs().drop_nulls().to_numpy()
        if (typical := sizes.mean()) >= 0.1:
            return "#,##0" + ".00" * (typical < 1000).item(), len(f"-{sizes.max():,.2f}")
    longest = as_text(column).str.len_chars().to_numpy(writable=True)
    width = int(longest[longest > 0].max(initial=0))
    if column.dtype.is_float():
        return "General", min(width, 11)
    if column.dtype == pl.Date:
        return "yyyy-mm-dd", width
    return "0" if column.dtype.is_integer() else "General", width


def _for_excel(column: pl.Series) -> pl.Series:
    """Return as text what a cell cannot hold exactly, such as a number of over 15 digits."""
    if column.dtype.is_float():
        return column.set(~column.is_finite().fill_null(False), None)
    is_short = column.dtype.is_integer() and (column.cast(pl.Float64).abs() < 1e15).all()
    if is_short or column.dtype in (pl.Boolean, pl.Date):
        return column
    text = as_text(column)
    # Look-ups and filters in the user's own sheet would not match 1042 with the text "1042".
    if text.str.contains(r"^(0|-?[1-9][0-9]{0,10})$").all():
        return text.cast(pl.Int64)
    if text.str.contains(r"^-?(0|[1-9][0-9]{0,8})(\.[0-9]{0,5}[1-9])?$").all():
        return text.cast(pl.Float64)
    if (text.str.len_chars() > EXCEL_CELL).any():
        raise NearnetError(f"a cell of {quoted(column.name)} is too long for Excel; write .csv")
    return text
