"""Cutting texts into n-grams, each known by a 32-bit hash.

Saved models hold these hashes, so nothing here may ever change. For the same reason characters are
told apart by fixed ranges of code points, and not by tables that grow with each Unicode release.

A *token* is a run of letters and digits, or one other character: a punctuation mark, an emoji, or
a character of Chinese or Japanese, which have no spaces. Its *shape* says only where it has
capitals and digits, so "£250" and "£900" share one.
"""

import unicodedata
from typing import NamedTuple

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, signed, unsigned
from nearnet.tables.schema.sparse import SPARSE_ENTRY

# The lowest three bits of a hash give its kind. A skip-gram is two tokens with one between them,
# and an edge is the first token, the first two or the last.
WORD, PAIR, TRIPLE, SKIP_GRAM, EDGE, SHAPE, SHAPE_PAIR, CHARACTERS = range(8)
KIND_BITS = 7

_LONGEST_RUN = 5  # of characters; the shortest is 2
_MOST_PER_CHARACTER, _MOST_PER_TEXT = 10, 8

_SPACE, _SMALL, _CAPITAL, _DIGIT, _MARK, _IDEOGRAPH = range(6)
_BLANK = ord(" ")


class Counts(NamedTuple):
    """The distinct n-grams of some cells. Cell i's run from `starts[i]` to the next start."""

    starts: Array
    hashes: Array
    counts: Array


def count_ngrams(cells: Array, first_column: int = 0) -> Counts:
    """Count the n-grams of a matrix of strings, row by row. Each column has hashes of its own."""
    if cells.size and isinstance(cells.flat[0], bytes):
        return _count_entries(cells.ravel().tolist())
    texts = [
        text if text.isascii() else unicodedata.normalize("NFKC", text)
        for text in cells.ravel().tolist()
    ]
    characters = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    most = _MOST_PER_CHARACTER * len(characters) + _MOST_PER_TEXT * len(texts)
    longest = _MOST_PER_CHARACTER * int(lengths.max(initial=0)) + _MOST_PER_TEXT
    found = Counts(
        np.zeros(len(texts) + 1, np.int64), np.empty(most, np.uint32), np.empty(most, np.float32)
    )
    slots = np.empty(8 * longest, np.int32)
    _count(characters, lengths, first_column, cells.shape[1], _LOWER_CASE, slots, *found)
    return Counts(found.starts, found.hashes[: found.starts[-1]], found.counts[: found.starts[-1]])


def _count_entries(rows: list[bytes]) -> Counts:
    """Take each column of a sparse matrix for a word, and its value for the count."""
    entries = np.frombuffer(b"".join(rows), SPARSE_ENTRY)
    starts = np.cumsum([0, *map(len, rows)]) // SPARSE_ENTRY.itemsize
    return Counts(starts, entries["column"] << 3 | WORD, entries["value"].copy())


# The alphabets that have capitals lie below this. Unicode never changes a pair of cases.
_LOWER_CASE = np.array([ord(chr(code).lower()[0]) for code in range(0x530)], np.uint32)
_LOWER_CASE[0x3C2] = 0x3C3  # the final sigma is the same letter


@inline
def _mix(state: int, value: int) -> int:
    state = (unsigned(state) ^ unsigned(value)) * unsigned(0x9E3779B97F4A7C15)
    return state ^ (state >> unsigned(32))


@inline
def _hash(state: int, kind: int) -> int:
    return (_mix(state, kind) >> unsigned(35) << unsigned(3)) | unsigned(kind)


@inline
def _sort_of(code: int, lower: int) -> int:
    if code <= _BLANK or code in (0x200B, 0xFEFF):
        return _SPACE
    if code < 128:
        if 97 <= lower <= 122:
            return _SMALL if lower == code else _CAPITAL
        return _DIGIT if 48 <= code <= 57 else _MARK
    if 0x3040 <= code < 0xA000 or 0x20000 <= code < 0x40000:
        return _IDEOGRAPH
    if code < 0xC0 or 0x2000 <= code < 0x3040 or code >= 0xD800:
        return _MARK
    return _SMALL if lower == code else _CAPITAL


@inline
def _lowered(code: int, lower_case: Array) -> int:
    return signed(lower_case[code] if code < len(lower_case) else code)


@inline
def _hash_tokens(text: Array, salt: int, lower_case: Array, out: Array, count: int) -> int:
    """Write the hashes made of whole tokens from `out[count]` on, and return where they end."""
    last = before_last = last_shape = salt
    tokens = place = 0
    while place < len(text):
        word, shape, previous = salt, salt, _SPACE
        while place < len(text):
            code = signed(text[place])
            lower = _lowered(code, lower_case)
            sort = _sort_of(code, lower)
            if previous != _SPACE and (sort == _SPACE or sort >= _MARK or previous >= _MARK):
                break
            place += 1
            if sort != _SPACE:
                word = _mix(word, lower)
                if sort != previous or sort == _DIGIT:
                    shape = _mix(shape, code if sort == _MARK else sort)
                previous = sort
        if previous == _SPACE:
            break
        pair = _mix(_mix(salt, last), word)
        out[count] = _hash(word, WORD)
        out[count + 1] = _hash(pair, PAIR if tokens else EDGE)
        out[count + 2] = _hash(shape, SHAPE)
        out[count + 3] = _hash(_mix(_mix(salt, last_shape), shape), SHAPE_PAIR)
        out[count + 4] = _hash(_mix(pair, before_last), TRIPLE if tokens > 1 else EDGE)
        out[count + 5] = _hash(_mix(_mix(salt, before_last), word), SKIP_GRAM)
        count += 4 + min(tokens, 2)
        last, before_last, last_shape, tokens = word, last, shape, tokens + 1
    # The number of tokens, to within a factor of 1.5, counts as a shape.
    size = 0
    while tokens:
        size, tokens = size + 1, tokens * 2 // 3
    out[count] = _hash(_mix(salt, -1 - size), SHAPE)
    out[count + 1] = _hash(_mix(last, -1), EDGE)
    return count + 1 + (size > 0)


@inline
def _hash_runs(text: Array, salt: int, lower_case: Array, out: Array, count: int) -> int:
    """Likewise for runs of characters between spaces. A run may start or end with the space."""
    for first in range(-1, len(text)):
        code = _lowered(text[first], lower_case) if first >= 0 else _BLANK
        state = _mix(salt, max(code, _BLANK))
        for place in range(first + 1, min(first + _LONGEST_RUN, len(text) + 1)):
            following = _lowered(text[place], lower_case) if place < len(text) else _BLANK
            if max(code, following) <= _BLANK and place == first + 1:
                break
            state = _mix(state, max(following, _BLANK))
            out[count] = _hash(state, CHARACTERS)
            count += 1
            if following <= _BLANK:
                break
    return count


@kernel
def _count(
    characters: Array,
    lengths: Array,
    first_column: int,
    columns: int,
    lower_case: Array,
    slots: Array,
    starts: Array,
    hashes: Array,
    counts: Array,
) -> None:
    position = 0
    for cell in range(len(lengths)):
        text = characters[position : position + lengths[cell]]
        salt = _mix(1 << 40, first_column + cell % columns)
        position += lengths[cell]
        first = kept = starts[cell]
        end = _hash_tokens(text, salt, lower_case, hashes, first)
        end = _hash_runs(text, salt, lower_case, hashes, end)
        # Repeats are found through a small hash table of places, with linear probing.
        size = 8
        while size < 4 * (end - first):
            size *= 2
        for slot in range(size):
            slots[slot] = -1
        for entry in range(first, end):
            key = hashes[entry]
            slot = signed(key >> 3) & (size - 1)
            while slots[slot] >= 0 and hashes[first + slots[slot]] != key:
                slot = (slot + 1) & (size - 1)
            if slots[slot] >= 0:
                counts[first + slots[slot]] += 1
            else:
                slots[slot], hashes[kept], counts[kept] = kept - first, key, 1
                kept += 1
        starts[cell + 1] = kept
