"""A folder of answers, with one Parquet file for each file of the input."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path

import polars as pl

from nearnet.auto.output.columns import are_answers
from nearnet.auto.queries import AnswerCounts, Chunk, FolderQueries
from nearnet.base.errors import NearnetError
from nearnet.base.files import scratch_beside
from nearnet.outofcore.folder import File
from nearnet.tables.io.writing import write_parquet

Answer = Callable[[Chunk], tuple[pl.DataFrame, AnswerCounts]]


def write_folder(queries: FolderQueries, answer: Answer, output: Path) -> list[AnswerCounts]:
    """The folder appears only when it is complete, and may replace only an earlier one like it."""
    files = list(chain.from_iterable(queries.partitions))
    with _replacing_answers(output, queries.folder.path) as scratch:
        writer = _Writer(answer, queries.folder.path, scratch)
        for file in files:
            writer.path_for(file).parent.mkdir(parents=True, exist_ok=True)
        counts = list(queries.map("Predicting", writer.write))
        example = writer.path_for(next(file for file in files if file.rows))
        for file in files:
            if not file.rows:
                pl.read_parquet(example, n_rows=0, glob=False).write_parquet(writer.path_for(file))
        # A worker that was killed while writing leaves a part of a file behind.
        for stray in list(scratch.rglob(".*.partial")):
            shutil.rmtree(stray, ignore_errors=True)
    return counts


@dataclass(frozen=True)
class _Writer:
    answer: Answer
    source: Path
    output: Path

    def path_for(self, file: File) -> Path:
        return self.output / file.path.relative_to(self.source)

    def write(self, chunks: Iterable[Chunk]) -> AnswerCounts:
        total = AnswerCounts()

        def pieces() -> Iterator[tuple[File, pl.DataFrame]]:
            nonlocal total
            for chunk in chunks:
                answers, counts = self.answer(chunk)
                total += counts
                for file, rows in chunk.files:
                    yield file, answers.head(rows)
                    answers = answers.slice(rows)

        for file, own in groupby(pieces(), lambda piece: piece[0]):
            write_parquet((frame for _, frame in own), self.path_for(file))
        return total


@contextmanager
def _replacing_answers(output: Path, source: Path) -> Iterator[Path]:
    """Give a hidden folder, which takes the place of `output` only if the block succeeds."""
    target = output.expanduser().resolve()
    if target.is_relative_to(source) or source.is_relative_to(target):
        raise NearnetError(f"{output} and the input {source} overlap; write elsewhere")
    if not target.parent.is_dir():
        raise NearnetError(f"cannot write {output}: the folder above it does not exist")
    if Path.cwd().is_relative_to(target) or os.path.ismount(target):
        raise NearnetError(f"cannot replace {output}, as it is in use; name a new folder in it")
    _check_replaceable(target)
    with scratch_beside(target) as scratch:
        new, old = scratch / "new", scratch / "old"
        new.mkdir()
        yield new
        _check_replaceable(target)
        try:
            if target.exists():
                shutil.copymode(target, new)
                target.rename(old)
            new.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)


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
        return are_answers(parquet.read_schema(path).names)
    except (OSError, ValueError):
        return False
