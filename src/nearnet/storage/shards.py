"""A model's shards on disk: `MODEL.shards`, a folder beside the model file that lists them."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from nearnet.base.errors import NearnetError
from nearnet.neighbors.shards import SHARD_NAME, Shards
from nearnet.storage.model_file import save
from nearnet.tabular.predictor import TablePredictor


def shards_of(model: Any) -> Shards | None:
    """Return the manifest of a model whose training rows lie in shards."""
    neighbours = isinstance(model, TablePredictor) and model.fitted_.neighbours
    return neighbours.rows if neighbours and isinstance(neighbours.rows, Shards) else None


def with_shards(model: TablePredictor, shards: Shards) -> None:
    """Put these shards in place of the rows that the model's neighbours hold."""
    model.fitted_ = model.fitted_.with_rows(shards)


@contextmanager
def scratch_in(folder: str | PathLike[str]) -> Iterator[Path]:
    """Give a hidden folder for the workers to write in, which is gone after the block."""
    scratch = Path(folder).expanduser().resolve() / f".nearnet-{secrets.token_hex(6)}.partial"
    try:
        scratch.mkdir()
    except OSError as error:
        raise NearnetError(f"cannot write working files in {folder}: {error.strerror}") from None
    try:
        yield scratch
    finally:
        # A task that is still running may add a file, until its folder has another name.
        with suppress(OSError):
            scratch = scratch.rename(scratch.with_suffix(".old"))
        shutil.rmtree(scratch, ignore_errors=True)


def shard_folder(path: str | PathLike[str]) -> Path:
    model_file = Path(path).resolve()
    return model_file.with_name(f"{model_file.name}.shards")


def save_with_shards(model: TablePredictor, path: str | PathLike[str]) -> None:
    """Move the model's shards beside `path`, save it there, and only then drop any old shards.

    Shards are named by their content, so a failure at any point leaves an earlier model whole.
    """
    folder, names = shard_folder(path), set()
    if (shards := shards_of(model)) is not None:
        folder.mkdir(exist_ok=True)
        names = {shard.name for shard in shards.shards}
        for name in names:
            shutil.move(shards.folder / name, folder / name)
        with_shards(model, replace(shards, folder=folder))
    save(model, path)
    for old in folder.glob("*"):
        if SHARD_NAME.fullmatch(old.name) and old.name not in names:
            old.unlink()
    with suppress(OSError):
        folder.rmdir()
