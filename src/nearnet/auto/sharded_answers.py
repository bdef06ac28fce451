"""Batch prediction: a folder of answers, with one file for each file of the input."""

import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from nearnet.auto.answers import (
    PROBABILITIES_AT_ONCE,
    answers,
    identifiers,
    options_for,
    overrule,
    schema_of,
)
from nearnet.base.errors import NearnetError
from nearnet.base.workers import HERE, Workers
from nearnet.outofcore.folder import Batch, File, Folder, Listing, list_folder, run_watched
from nearnet.storage.shards import shards_of
from nearnet.tables.io.options import Options
from nearnet.tables.io.reading import Source
from nearnet.tables.io.writing import write_batches
from nearnet.tabular.model import TableModel


@dataclass(frozen=True)
class Queries:
    """A folder's rows, as a model should read them, and how many to answer at once."""

    model: Any
    folder: Folder
    date_order: str | None
    step: int

    def steps(self, files: Sequence[File]) -> Iterator[list[Batch]]:
        """Gather batches, from small files too, since each step may read every shard."""
        held: list[Batch] = []
        for file, first, frame in self.folder.read(files):
            with _naming([file]):
                frame = overrule(self.model, frame, self.folder.options.decimal, self.date_order)
            for start in range(0, frame.height, self.step):
                part = frame.slice(start, self.step)
                is_full = sum(one.frame.height for one in held) + part.height > self.step
                if held and (is_full or part.schema != held[0].frame.schema):
                    yield held
                    held = []
                held.append(Batch(file, first + start, part))
        if held:
            yield held

    @contextmanager
    def joined(self, step: list[Batch]) -> Iterator[pl.DataFrame]:
        with _naming([batch.file for batch in step]):
            yield pl.concat([batch.frame for batch in step])


@contextmanager
def _naming(files: Sequence[File]) -> Iterator[None]:
    try:
        yield
    except NearnetError as error:
        span = " to ".join(dict.fromkeys(str(file.path) for file in (files[0], files[-1])))
        raise NearnetError(f"{span}: {error}") from None


class Job(NamedTuple):
    queries: Queries
    listing: Listing
    workers: Workers


def plan_job(
    model: Any,
    source: Source,
    options: Options,
    date_order: str | None,
    workers: Workers,
    explain: int = 0,
) -> Job:
    """Share out the files or, if they are too few to go round, leave the workers to search."""
    listing = list_folder(source, options_for(model, options), workers)
    schema_of(model).locate(listing.folder.names)
    width = len(listing.folder.names)
    if isinstance(model, TableModel):
        width = max(width, len(model.fitted_.encoding.sources))
    outputs = len(model.classes_) + 3 * explain
    # A step's rows are held as read, typed, encoded and placed.
    step = max(1, min(workers.shard_bytes // (16 * width), PROBABILITIES_AT_ONCE // outputs))
    if (shards := shards_of(model)) is not None:
        shards.check_present()
        workers = HERE if len(listing.groups) < workers.slots else workers
    return Job(Queries(model, listing.folder, date_order, step), listing, workers)


def predict_folder(
    model: Any,
    source: Source,
    output: str | PathLike[str],
    options: Options | None = None,
    workers: Workers = HERE,
    *,
    proba: bool = False,
    explain: int = 0,
    ids: Sequence[str] = (),
    date_order: str | None = None,
) -> int:
    """Write `answers` for each Parquet file under its own name in `output`, and count the rows.

    The folder appears only when it is complete, and may replace only an earlier one of answers.
    """
    options = options or Options()
    options = replace(options, text=(*options.text, *ids))
    queries, listing, workers = plan_job(model, source, options, date_order, workers, explain)
    copied = identifiers(model, listing.folder.names, ids)
    with _replacing_answers(Path(output), listing.folder.path) as scratch:
        writer = _Writer(queries, scratch, {"proba": proba, "explain": explain, "ids": copied})
        files = [file for group in listing.groups for file in group]
        for file in files:
            writer.path_for(file).parent.mkdir(parents=True, exist_ok=True)
        list(run_watched(workers, "Predicting", writer.write, listing.groups))
        example = writer.path_for(next(file for file in files if file.rows))
        for file in files:
            if not file.rows:
                pl.read_parquet(example, n_rows=0, glob=False).write_parquet(writer.path_for(file))
        # A worker that was killed while writing leaves a part of a file behind.
        for stray in set(scratch.rglob(".*.partial*")) - set(map(writer.path_for, files)):
            stray.unlink(missing_ok=True)
    return listing.folder.rows


@dataclass(frozen=True)
class _Writer:
    queries: Queries
    output: Path
    wanted: dict[str, Any]

    def path_for(self, file: File) -> Path:
        return self.output / file.path.relative_to(self.queries.folder.path)

    def write(self, files: list[File]) -> None:
        for file, batches in groupby(self._answer(files), lambda batch: batch.file):
            write_batches((batch.frame for batch in batches), self.path_for(file))

    def _answer(self, files: list[File]) -> Iterator[Batch]:
        for step in self.queries.steps(files):
            with self.queries.joined(step) as frame:
                answered = answers(self.queries.model, frame, **self.wanted)
            for batch in step:
                yield batch._replace(frame=answered.head(batch.frame.height))
                answered = answered.slice(batch.frame.height)


@contextmanager
def _replacing_answers(output: Path, source: Path) -> Iterator[Path]:
    """Give a hidden folder, which takes the place of `output` only if the block succeeds."""
    target = output.expanduser().resolve()
    if target.is_relative_to(source) or source.is_relative_to(target):
        raise NearnetError(f"{output} and the input {source} overlap; write elsewhere")
    if not target.parent.is_dir():
        raise NearnetError(f"cannot write {output}: the folder above it does not exist")
    if Path.cwd().is_relative_to(target) or target.is_mount():
        raise NearnetError(f"cannot replace {output}, as it is in use; name a new folder in it")
    _check_replaceable(target)
    new, old = (target.with_name(f".{secrets.token_hex(6)}.partial") for _ in range(2))
    new.mkdir()
    try:
        yield new
        _check_replaceable(target)
        if target.exists():
            shutil.copymode(target, new)
            target.rename(old)
        new.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        for folder in (new, old):
            shutil.rmtree(folder, ignore_errors=True)


def _check_replaceable(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise NearnetError(f"cannot write the folder {folder}: a file has that name")
    for path in folder.rglob("*"):
        if not path.is_dir() and not _holds_answers(path):
            raise NearnetError(
                f"{folder} holds {path.name}, which is not a file of predictions, so it will not "
                "be replaced; name a new folder"
            )


def _holds_answers(path: Path) -> bool:
    from pyarrow import parquet

    try:
        return {"prediction", "confidence"} <= set(parquet.read_schema(path).names)
    except (OSError, ValueError):
        return False
