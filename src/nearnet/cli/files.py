"""The files that a command reads and writes."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from nearnet.base.errors import NearnetError
from nearnet.cli.own_files import Kind, is_own

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".jsonl", ".arff", ".npz")


def check_outputs(
    outputs: Sequence[tuple[Path | None, Kind]], inputs: Sequence[Path | None], overwrite: bool
) -> None:
    """Refuse, before any work, an output that cannot be written or would destroy something."""
    taken: set[Path] = set()
    for output, kind in outputs:
        if output is None or output.is_char_device() or output.is_fifo():
            continue
        place = output.resolve()
        for source in filter(None, inputs):
            if _is_same_file(output, source):
                raise NearnetError(f"{output} is an input, so it will not be overwritten")
            if source.resolve() in place.parents and (place.exists() or place.suffix == ".parquet"):
                raise NearnetError(f"{output} lies in the input folder {source}; write elsewhere")
        if output.name.lower().removesuffix(".gz").endswith(_TABLE_SUFFIXES) and kind != "answers":
            raise NearnetError(
                f"{output} is named like a table, but it would hold a {kind}; a model ends in "
                ".nearnet, a report in .html and a plot in .png"
            )
        if place in taken:
            raise NearnetError(f"{output} is given for two outputs")
        taken.add(place)
        _check_writable(output, place)
        if place.exists() and not overwrite and not is_own(place, kind):
            what = "a file of answers" if kind == "answers" else f"a {kind}"
            raise NearnetError(
                f"{output} exists, and is not {what} as nearnet wrote it; give another name, or "
                "--overwrite to replace it"
            )


def _check_writable(output: Path, place: Path) -> None:
    if place.is_dir():
        raise NearnetError(f"cannot write {output}: it is a folder")
    if not place.parent.is_dir():
        raise NearnetError(f"cannot write {output}: its folder does not exist")
    if not os.access(place.parent, os.W_OK):
        raise NearnetError(f"cannot write {output}: its folder is read-only")
    if place.exists() and not place.stat().st_mode & 0o222:
        raise NearnetError(f"cannot write {output}: it is read-only")


def _is_same_file(output: Path, source: Path) -> bool:
    with suppress(OSError):
        found = os.fstat(sys.stdin.fileno()) if str(source) == "-" else source.stat()
        return os.path.samestat(output.stat(), found)
    return False


def unused_model_path(data: Path) -> Path | None:
    """Name a new model in the current folder after its data, if the folder can be written."""
    stem = "model" if str(data) == "-" else data.resolve().name.partition(".")[0] or "model"
    paths = (Path(f"{stem}{f'-{n}' * (n > 1)}.nearnet") for n in count(1))
    return next(path for path in paths if not path.exists()) if os.access(".", os.W_OK) else None


def load_model(
    path: Path, jobs: int | None, positive: str | None = None, threshold: float | None = None
) -> Any:
    """Load a model to predict with, under the command's threads and threshold."""
    from nearnet.auto.adapter import adapt
    from nearnet.auto.answers import with_threshold

    model = adapt(path).model
    (model[-1] if hasattr(model, "steps") else model).n_jobs = jobs
    if positive is None and threshold is None:
        return model
    return with_threshold(model, positive, threshold)
