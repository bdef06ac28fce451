"""What a reader may be told about a file. Whatever is None, it works out."""

from dataclasses import dataclass
from pathlib import Path

from nearnet.base.errors import NearnetError
from nearnet.tables.phrases import quoted

FORMATS = ("csv", "excel", "parquet", "json", "arff", "libsvm", "npz")
SEPARATOR_NAMES = {"\t": "tab", ";": "semicolon", "|": "pipe", ",": "comma", " ": "space"}


@dataclass(frozen=True)
class Options:
    """See `read_table`. `expect` holds names that the table should have, such as a model's."""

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

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise NearnetError(f"the format {quoted(self.format)} is none of {', '.join(FORMATS)}")
        spelled = {name: mark for mark, name in SEPARATOR_NAMES.items()} | {"\\t": "\t"}
        if self.separator is not None:
            separator = spelled.get(self.separator, self.separator)
            if len(separator.encode()) != 1 or separator in '"\r\n':
                raise NearnetError(
                    f"the separator must be one ASCII character, tab or space: {quoted(separator)}"
                )
            object.__setattr__(self, "separator", separator)
