"""What a reader may be told about a file. Whatever is None, it works out."""

from dataclasses import dataclass
from pathlib import Path

from nearnet.base.errors import NearnetError
from nearnet.tables.phrases import quoted

BATCH_CELLS = 2**21
FORMATS = ("csv", "excel", "parquet", "json", "arff", "libsvm", "npz")
SEPARATOR_NAMES = {"\t": "tab", ";": "semicolon", "|": "pipe", ",": "comma", " ": "space"}


@dataclass(frozen=True)
class Options:
    """See `read_table`. `expect` holds names that the table should have, such as a model's.

    With `predicting`, columns that are not expected stay as typed, and a row that is not data
    comes as an empty one, so that the answers line up with the file. `rename` pairs a name in the
    file with the expected one that it stands for, in either order.
    """

    format: str | None = None
    separator: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | int | None = None
    encoding: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    expect: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    folder: Path | None = None  # of the table that this Parquet file is a part of
    batch_cells: int | None = None  # of Parquet, where memory is short
    predicting: bool = False
    rename: tuple[tuple[str, str], ...] = ()

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise NearnetError(f"the format {quoted(self.format)} is none of {', '.join(FORMATS)}")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise NearnetError(f"there is no encoding {quoted(self.encoding)}") from None
        spelled = {name: mark for mark, name in SEPARATOR_NAMES.items()} | {"\\t": "\t"}
        if self.separator is not None:
            separator = spelled.get(self.separator, self.separator)
            if len(separator.encode()) != 1 or separator in '"\r\n':
                raise NearnetError(
                    f"the separator must be one ASCII character, tab or space: {quoted(separator)}"
                )
            object.__setattr__(self, "separator", separator)
