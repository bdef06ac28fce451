"""A model's shards on disk: `MODEL.shards`, a folder beside the model file that lists them."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from nearnet.base.errors import NearnetError
from nearnet.base.files import replacing
from nearnet.neighbors.shards import SHARD_NAME, Shards


def shards_of(model: Any) -> Shards | None:
    """Return the manifest of a model whose training rows lie in shards."""
    neighbours = getattr(getattr(model, "fitted_", None), "neighbours", None)
    return neighbours.rows if neighbours and isinstance(neighbours.rows, Shards) else None


def with_shards(model: Any, shards: Shards) -> None:
    """Put these shards in place of the rows that the model's neighbours hold."""
    model.fitted_ = model.fitted_.with_rows(shards)


def shard_folder(path: str | PathLike[str]) -> Path:
    model_file = Path(path).resolve()
    return model_file.with_name(f"{model_file.name}.shards")


@contextmanager
def replacing_shards(model: Any, path: str | PathLike[str]) -> Iterator[Any]:
    """Give the model to save as `path`, with any shards beside it. Then drop the old model's.

    Each file has shards of its own, so that replacing one model never harms another. Shards are
    named by their content, so a failure at any point leaves the old model whole.
    """
    folder, shards = shard_folder(path), shards_of(model)
    needed = {shard.name for shard in shards.shards} if shards else set()
    kept = {old.name for old in folder.glob("shard-*")}
    try:
        if shards:
            if Path(path).exists() and not Path(path).is_file():
                raise NearnetError(f"cannot write {path}: shards need a file to lie beside")
            shards.check_present()
            folder.mkdir(exist_ok=True)
            if folder != shards.folder:
                for name in needed:
                    _link_or_copy(shards.folder / name, folder / name)
            with_shards(model := copy(model), replace(shards, folder=folder))
        yield model
        kept = needed
    finally:
        for old in folder.glob("shard-*"):
            if SHARD_NAME.fullmatch(old.name) and old.name not in kept:
                old.unlink(missing_ok=True)
        with suppress(OSError):
            folder.rmdir()


def _link_or_copy(source: Path, target: Path) -> None:
    with replacing(target) as scratch:
        try:
            scratch.hardlink_to(source)
        except OSError:
            shutil.copyfile(source, scratch)
