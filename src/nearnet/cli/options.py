"""Arguments and groups of options that several commands share."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from nearnet.base.workers import Workers
from nearnet.tables.io.options import Options

if TYPE_CHECKING:
    import polars as pl

Table = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="CSV or other text, Excel, Parquet (a file or a folder), JSON Lines, ARFF, LIBSVM or "
        ".npz; - is standard input.",
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model that `nearnet train` saved.")]
Target = Annotated[
    str | None,
    Option(
        "--target", "-t", metavar="COLUMN", help="What to predict: a name, or a position from 1."
    ),
]
Report = Annotated[Path | None, Option(metavar="HTML", help="Also write a report with charts.")]
Json = Annotated[bool, Option("--json", metavar="", help="Print the result as one JSON object.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", metavar="N", help="Threads; by default, all.")]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Work on this Dask cluster, such as tcp://HOST:8786."),
]
Overwrite = Annotated[
    bool, Option("--overwrite", metavar="", help="Replace a file that nearnet did not write.")
]
Task = Annotated[
    Literal["classification", "regression"] | None,
    Option(metavar="TASK", help="classification or regression; else told from the target."),
]
Rename = Annotated[
    list[str] | None,
    Option(
        metavar="OLD=NEW", help="Take the file's column OLD as the model's NEW; may be repeated."
    ),
]
Seed = Annotated[int, Option(metavar="N", min=0, help="The same seed, the same result.")]


@contextmanager
def connected(address: str | None) -> Iterator[Workers | None]:
    """Give the scheduler's workers, or None if there is no address."""
    if address is None:
        yield None
        return
    from nearnet.cluster.dask_map import connect, workers_of

    with connect(address) as client:
        yield workers_of(client)


def renamings(pairs: list[str] | None) -> dict[str, str]:
    if not all(all(pair.partition("=")) for pair in pairs or ()):
        raise BadParameter("give it as OLD=NEW", param_hint="--rename")
    return dict(pair.split("=", 1) for pair in pairs or ())


def in_panel(panel: str) -> Callable[..., Any]:
    """Return a maker of options that `--help` lists under this heading."""
    return lambda metavar, help, *names, **limits: Option(
        *names, metavar=metavar, help=help, rich_help_panel=panel, **limits
    )


rare_class = in_panel("Looking for a rare class")
Positive = Annotated[
    str | None, rare_class("LABEL", "Of two classes, the one to look for; by default the rarer.")
]
Threshold = Annotated[
    float | None, rare_class("P", "Predict that class from this probability up.", min=0, max=1)
]

scoring = in_panel("Scoring (on rows held out, unless given)")
Weight = Annotated[str | None, scoring("COLUMN", "How much each row counts.")]
NoGroup = Annotated[
    bool, scoring("", "Do not keep the rows of a repeated identifier together.", "--no-group")
]

_file = in_panel("Reading the file (worked out unless given)")


@dataclass(frozen=True)
class FileOptions:
    format: Annotated[
        str | None, _file("NAME", "csv, excel, parquet, json, arff, libsvm, npz.")
    ] = None
    separator: Annotated[str | None, _file("CHAR", "A character, tab or space.")] = None
    header: Annotated[
        bool | None, _file("", "The first row holds names.", "--header/--no-header")
    ] = None
    skip_rows: Annotated[int | None, _file("N", "Rows above the table.", min=0)] = None
    sheet: Annotated[str | None, _file("NAME", "A sheet's name or position.")] = None
    encoding: Annotated[str | None, _file("NAME", "Such as utf-8 or cp1250.")] = None
    decimal: Annotated[Literal[".", ","] | None, _file(".|,", "The decimal mark.")] = None
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, _file("ORDER", "dmy, mdy or ymd.")
    ] = None
    missing: Annotated[list[str] | None, _file("MARK", "Also means missing, as -999.")] = None

    def options(self) -> Options:
        given = {
            name: one for name, one in vars(self).items() if name not in ("date_order", "missing")
        }
        return Options(**given, missing=tuple(self.missing or ()))


column_option = in_panel("Columns (names or positions)")


@dataclass(frozen=True)
class ColumnOptions:
    drop: Annotated[list[str] | None, column_option("A,B", "Leave these out.")] = None
    keep: Annotated[
        list[str] | None, column_option("A,B", "Use these, whatever they look like.")
    ] = None
    categorical: Annotated[list[str] | None, column_option("A,B", "Take these as categories.")] = (
        None
    )

    def has_category(self, name: str | None) -> bool:
        given = (one for names in self.categorical or () for one in (names, *names.split(",")))
        return name is not None and name.casefold() in {one.strip().casefold() for one in given}

    def for_schema(
        self, frame: "pl.DataFrame", target: str, reading: FileOptions
    ) -> dict[str, Any]:
        """Return the arguments of `Schema.decide`. Positions count the file's columns."""
        chosen: dict[str, Any] = {
            option: find_columns(frame, lists, target) for option, lists in vars(self).items()
        }
        formats = {"decimal": reading.decimal, "date_order": reading.date_order}
        return chosen | formats | {"missing": tuple(reading.missing or ())}


def find_columns(frame: "pl.DataFrame", lists: list[str] | None, target: str) -> list[str]:
    """Return the columns, but for the target, that these lists of names or positions refer to."""
    from nearnet.tables.frames import find_column, match_names

    def find(given: str) -> list[str]:
        names = [given] if match_names(frame.columns, [given]) else given.split(",")
        return [find_column(frame.columns, name.strip()) for name in names]

    return [name for given in lists or () for name in find(given) if name != target]


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options, and gather them again."""
    own = inspect.signature(command, eval_str=True).parameters
    groups: dict[str, Any] = {
        name: one.annotation for name, one in own.items() if is_dataclass(one.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def gathering(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in fields[name]})
        command(**given)

    flat = [
        field.replace(kind=field.KEYWORD_ONLY)
        for name, one in own.items()
        for field in (fields[name].values() if name in groups else [one])
    ]
    gathering.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    gathering.__annotations__ = {field.name: field.annotation for field in flat}
    return gathering
