"""The texts of stored rows. A row is a record of fixed size, so it says only where they lie."""

from mmap import ACCESS_READ, mmap
from pathlib import Path
from secrets import randbits

import numpy as np

from nearnet.base.types import Array


def write_texts(folder: Path, texts: Array) -> Array:
    """Write a matrix of strings to a new file. Return each cell's file, start and end."""
    cells = [cell.encode(errors="surrogatepass") for cell in texts.ravel().tolist()]
    edges, file = np.cumsum([0, *map(len, cells)]), randbits(63)
    # The last byte is there because an empty file cannot be mapped.
    _path(folder, file).write_bytes(b"".join([*cells, b"\n"]))
    places = np.column_stack([np.full(len(cells), file), edges[:-1], edges[1:]])
    return places.reshape(*texts.shape, 3)


def read_texts(folder: Path, places: Array) -> Array:
    """Undo `write_texts`, for cells from any number of files."""
    shape, places = places.shape[:2], places.reshape(-1, 3)
    texts, order = np.empty(len(places), object), np.lexsort([places[:, 1], places[:, 0]])
    files, firsts = np.unique(places[order, 0], return_index=True)
    for file, cells in zip(files.tolist(), np.split(order, firsts[1:]), strict=False):
        with _path(folder, file).open("rb") as opened:
            content = mmap(opened.fileno(), 0, access=ACCESS_READ)
        with content:
            spans = places[cells, 1:].tolist()
            texts[cells] = [
                content[start:end].decode(errors="surrogatepass") for start, end in spans
            ]
    return texts.reshape(shape)


def _path(folder: Path, file: int) -> Path:
    return folder / f"texts-{file:x}"
