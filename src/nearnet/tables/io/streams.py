"""A file's bytes, decompressed, and its text as blocks of whole UTF-8 lines."""

import bz2
import codecs
import gzip
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from nearnet.base.errors import NearnetError, notice
from nearnet.tables.limits import LONGEST_LINE, check_expansion
from nearnet.tables.phrases import listed

BLOCK_BYTES = 8 * 2**20

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh[1-9]1AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_WESTERN = "Windows-1252"
_LATIN = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1250", "cp1254")
_OTHER_SCRIPTS = ("cp1251", "cp1253", "cp1255", "cp1256", "gb18030", "big5hkscs", "cp932", "cp949")


def byte_chunks(path: Path, size: int | None = None) -> Iterator[bytes]:
    """Yield the content of a plain or compressed file, or of the one file in a zip archive."""
    with ExitStack() as stack:
        stream = raw = stack.enter_context(path.open("rb"))
        start = raw.peek(8)
        for magic, decompressor in _DECOMPRESSORS.items():
            if re.match(magic, start):
                stream = stack.enter_context(decompressor(raw))
        if start.startswith(b"PK\3\4"):
            archive = stack.enter_context(zipfile.ZipFile(raw))
            members = [name for name in archive.namelist() if not _is_clutter(name)]
            if len(members) != 1:
                raise NearnetError(f"the archive holds {listed(members)}; extract the table first")
            stream = stack.enter_context(archive.open(members[0]))  # type: ignore[arg-type]
        expanded = 0
        while chunk := stream.read(size or BLOCK_BYTES):
            expanded += len(chunk)
            check_expansion(raw.tell(), expanded)
            yield chunk


def _is_clutter(member: str) -> bool:
    return member.endswith(("/", ".DS_Store")) or member.startswith("__MACOSX")


def text_blocks(path: Path, encoding: str | None, size: int | None = None) -> Iterator[bytes]:
    """Yield the text as UTF-8, in blocks that end where a line ends.

    A short last block joins the one before, so that what follows a table is seen beside its rows.
    """
    held = unfinished = b""
    for chunk in _as_utf8(byte_chunks(path, size), encoding):
        cut = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if cut:
            block, unfinished = b"".join([unfinished, memoryview(chunk)[:cut]]), b""
            if held and 16 * len(block) > len(held):
                yield held
                held = b""
            held += block
        unfinished += chunk[cut:]
        if len(unfinished) > LONGEST_LINE:
            raise NearnetError(f"a line is longer than the limit of {LONGEST_LINE >> 20} MB")
    if held or unfinished:
        yield held + unfinished


def _as_utf8(chunks: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    for chunk in chunks:
        # ASCII says nothing about the encoding, however long it goes on.
        if decoder is None and chunk.isascii() and b"\0" not in chunk[:2]:
            yield chunk
        else:
            decoder = decoder or codecs.getincrementaldecoder(_detect_encoding(chunk))()
            yield decoder.decode(chunk).encode()
    if decoder:
        yield decoder.decode(b"", final=True).encode()


def _detect_encoding(chunk: bytes) -> str:
    import chardet

    start = max(0, int(np.argmax(np.frombuffer(chunk, np.uint8) > 127)) - 1000) // 2 * 2
    sample = chunk[start : start + 100_000]
    # Digits and English words would drown what little a table says about its encoding.
    words = dict.fromkeys(word for word in re.split(rb"[\t-\r -@]+", sample) if not word.isascii())
    telling = b" ".join(words) + b" " * sample[-1:].isascii()
    foreign = sum(bool(re.fullmatch(rb"([\x80-\xff].)+[\x80-\xff]?", word)) for word in words)
    guesses = chardet.detect_all(
        sample if b"\0" in sample else telling,
        ignore_threshold=True,
        include_encodings=_LATIN + _OTHER_SCRIPTS * (2 * foreign > len(words)),
    )
    # A few accents fit several code pages. The Western one is by far the commonest, unless it
    # would put signs such as £ and ³ inside words.
    odds = {_WESTERN: 1 if re.search(rb"[\x9f\xa3\xb3\xb9][a-z\xe0-\xff]", telling) else 2}
    best = max(guesses, key=lambda guess: guess["confidence"] * odds.get(str(guess["encoding"]), 1))
    if (found := best["encoding"]) is None:
        raise NearnetError("it is neither text nor a kind of table that nearnet reads")
    if not found.lower().startswith("utf-8"):
        is_alike = sample.decode(found, "replace") == sample.decode(_WESTERN, "replace")
        found = _WESTERN if is_alike else found
        notice(f"reading the text as {found}; `encoding=` overrides")
    return found
