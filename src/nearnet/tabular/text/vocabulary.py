"""The n-grams that a model knows, and the sparse TF-IDF rows made of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import copysign, sqrt
from typing import NamedTuple

import numpy as np

from nearnet.base.state import cached
from nearnet.base.types import Array
from nearnet.kernels.runtime.jit import inline, kernel, signed, unsigned
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.tabular.text.ngrams import CHARACTERS, EDGE, KIND_BITS, PAIR, WORD, count_ngrams

# In the order of the kinds in `ngrams`.
_KIND_WEIGHTS = np.array([1.0, 0.8, 0.4, 0.5, 1.0, 1.0, 0.7, 1.0])
# Under 1, this power keeps the rarest n-grams from drowning the common words.
_IDF_POWER = 0.7
_KINDS_KEPT_ALONE, _MOST_WITH_SINGLES = (WORD, EDGE, PAIR, CHARACTERS), 2**17
_MOST_ENTRIES, _MOST_SPARED = 160_000_000, 0.8
_CHARACTERS_AT_ONCE, _CHARACTERS_SAMPLED = 2**15, 2**23


class SparseMatrix(NamedTuple):
    """Compressed sparse rows. A row's columns are distinct, and in no order.

    `unfamiliar` has, for each row and text, the share of its tokens that no other text had.
    """

    starts: Array
    columns: Array
    values: Array
    unfamiliar: Array
    width: int

    @property
    def rows(self) -> int:
        return len(self.starts) - 1

    def release(self) -> None:
        """Free the entries of a matrix from `tfidf_matrix`, which no one may use again."""
        self.starts[:] = 0
        self.columns.resize(0, refcheck=False)
        self.values.resize(0, refcheck=False)


@dataclass(frozen=True)
class Vocabulary:
    """The `hashes` of the n-grams known in text column number `column`, and their IDF weights."""

    column: int
    hashes: Array
    weights: Array

    def __post_init__(self) -> None:
        if self.hashes.dtype != np.uint32 or not (
            self.hashes.shape == self.weights.shape == (self.hashes.size,)
        ):
            raise ValueError("the n-grams and their weights do not fit together")

    def rows_of(self, cells: Array, dense: Array) -> SparseMatrix:
        """Return the rows' `dense` features, followed by the TF-IDF of their `cells`.

        In each cell, the n-grams of tokens and those of characters both have a length near 1. An
        n-gram whose weight is negative counts at its positive weight, but not towards that length.
        """
        found, dense = count_ngrams(cells, self.column), np.ascontiguousarray(dense, np.float32)
        most = len(found.hashes) + dense.size + 1
        starts, columns = np.zeros(len(cells) + 1, np.int64), np.empty(most, np.uint32)
        values, unfamiliar = np.empty(most, np.float32), np.empty(cells.shape, np.float32)
        _weigh(*found, dense, *self._table, starts, columns, values, unfamiliar)
        width = dense.shape[1] + len(self.hashes)
        return SparseMatrix(starts, columns[: starts[-1]], values[: starts[-1]], unfamiliar, width)

    @cached
    def _table(self) -> tuple[Array, Array]:
        """A hash table whose rows hold a hash and its place plus 1, and then the weights."""
        table = np.zeros((2 ** (3 * len(self.hashes)).bit_length(), 2), np.uint32)
        _insert(np.ascontiguousarray(self.hashes), table)
        return table, self.weights.astype(np.float32)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_table"}


def fit_vocabulary(
    texts: Array, column: int, min_rows: int, most: int, threads: int
) -> tuple[Vocabulary, int]:
    """Keep the `most` commonest n-grams that `min_rows` rows share, in a sample if need be.

    They come commonest first. Also return how many of them are in more than one row.
    """
    cells = texts[:, column : column + 1]
    if (step := 1 + _sizes(cells).sum() // _CHARACTERS_SAMPLED) > 1:
        cells = cells[np.random.default_rng(0).permutation(len(cells))[::step]]
    found = parallel_map(
        lambda part: count_ngrams(cells[part], column).hashes.copy(), runs_of_rows(cells), threads
    )
    hashes, rows = np.unique(np.concatenate(found), return_counts=True)
    # An n-gram of one row helps only where it recalls that row, and they are the great majority.
    is_kept, kinds = rows >= max(min_rows, 2), hashes & KIND_BITS
    # But one row of a sample stands for several of the table.
    room, alone = (_MOST_WITH_SINGLES, 1) if step == 1 else (most, 0)
    for wanted in _KINDS_KEPT_ALONE if min_rows == 1 else ():
        if np.count_nonzero(more := is_kept | (kinds == wanted)) <= room:
            is_kept = more
    hashes, rows = hashes[is_kept], rows[is_kept]
    # Sixteen bits are sorted by radix, several times as fast.
    kept = np.argsort(-np.minimum(rows, 2**15 - 1).astype(np.int16), kind="stable")[:most]
    kept = kept[_affordable(hashes[kept], rows[kept] * step, _MOST_ENTRIES // texts.shape[1])]
    hashes, rows = hashes[kept], rows[kept]
    idf = 1 + np.log((1 + len(cells)) / (1 + rows))
    weights = (idf**_IDF_POWER * _KIND_WEIGHTS[hashes & KIND_BITS]).astype(np.float32)
    return Vocabulary(column, hashes, weights), int(np.count_nonzero(rows > alone))


def _affordable(hashes: Array, rows: Array, most: int) -> Array:
    """Mark the n-grams to keep, given commonest first, so that the rows have about `most` entries.

    Common runs of letters and the like make most of the entries and say least, so they go first.
    """
    spare = rows * ~np.isin(hashes & KIND_BITS, (WORD, PAIR, EDGE))
    excess = min(rows.sum() - most, _MOST_SPARED * spare.sum())
    return np.asarray((spare == 0) | (spare.cumsum() > excess))


def joined(vocabularies: Sequence[Vocabulary], shared: Sequence[int] | None = None) -> Vocabulary:
    """Return one vocabulary for all the text columns, to be used on the training rows if `shared`.

    A new text's length leaves out the n-grams that training never saw, so a training text's must
    leave out those that it alone has. Or new texts would get bolder scores than held-out ones.
    """
    weights = [one.weights.copy() for one in vocabularies]
    for own, count in zip(weights, shared or (), strict=False):
        own[count:] *= -1
    hashes = np.concatenate([one.hashes for one in vocabularies])
    return Vocabulary(0, hashes, np.concatenate(weights))


def tfidf_matrix(vocabulary: Vocabulary, cells: Array, dense: Array, threads: int) -> SparseMatrix:
    """Do what `rows_of` does for any number of rows, with little memory beyond the result's."""
    whole, parts = vocabulary.rows_of(cells[:0], dense[:0]), runs_of_rows(cells)
    starts, columns, values = (array.copy() for array in whole[:3])
    whole = SparseMatrix(starts, columns, values, np.empty(cells.shape, np.float32), whole.width)
    for some in blocks(len(parts), 32 * threads):
        pieces = parallel_map(
            lambda part: vocabulary.rows_of(cells[part], dense[part]), parts[some], threads
        )
        _extend(whole, pieces)
        for part, piece in zip(parts[some], pieces, strict=True):
            whole.unfamiliar[part] = piece.unfamiliar
    return whole


def _sizes(cells: Array) -> Array:
    lengths = np.fromiter(map(len, cells.ravel().tolist()), np.int64, cells.size)
    return np.asarray(lengths.reshape(cells.shape).sum(axis=1) + 1)


def runs_of_rows(cells: Array) -> list[slice]:
    """Cut the rows into runs whose n-grams fit in the processor's cache."""
    if len(cells) <= 1:
        return [slice(None)]
    runs = np.cumsum(_sizes(cells)) // _CHARACTERS_AT_ONCE
    edges = [0, *(np.flatnonzero(np.diff(runs)) + 1).tolist(), len(cells)]
    return [slice(*pair) for pair in pairwise(edges)]


def _extend(whole: SparseMatrix, parts: Sequence[SparseMatrix]) -> None:
    """Append rows in place. Joining all the parts at the end would hold everything twice."""
    offsets = whole.starts[-1] + np.cumsum([0] + [len(part.values) for part in parts])
    starts = [part.starts[1:] + offset for part, offset in zip(parts, offsets, strict=False)]
    additions = starts, [part.columns for part in parts], [part.values for part in parts]
    for array, pieces in zip(whole[:3], additions, strict=True):
        size = len(array)
        array.resize(size + sum(map(len, pieces)), refcheck=False)
        np.concatenate(pieces, out=array[size:])


@inline
def _slot_of(key: int, table: Array) -> int:
    """Return the row of the hash table that holds this key, or else the empty one for it."""
    slot = signed(key >> 3) & (len(table) - 1)
    while (table[slot, 0] != key) & (table[slot, 1] != 0):
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def _insert(hashes: Array, table: Array) -> None:
    for place in range(len(hashes)):
        slot = _slot_of(hashes[place], table)
        table[slot, 0], table[slot, 1] = hashes[place], place + 1


@kernel
def _weigh(
    cell_starts: Array,
    hashes: Array,
    counts: Array,
    dense: Array,
    table: Array,
    weights: Array,
    starts: Array,
    columns: Array,
    values: Array,
    unfamiliar: Array,
) -> None:
    end, width, cells = 0, dense.shape[1], unfamiliar.shape[1]
    for row in range(len(dense)):
        for column in range(width):
            columns[end], values[end] = column, dense[row, column]
            end += dense[row, column] != 0
        for cell in range(row * cells, (row + 1) * cells):
            first, split, of_tokens, of_characters = end, end, 1.0, 1.0
            words = familiar = 0
            for entry in range(unsigned(cell_starts[cell]), unsigned(cell_starts[cell + 1])):
                place = signed(table[_slot_of(hashes[entry], table), 1]) - 1
                is_word = hashes[entry] & KIND_BITS == WORD
                words += is_word
                if place < 0:
                    continue
                value = copysign(weights[place] * sqrt(abs(counts[entry])), counts[entry])
                columns[end], values[end] = width + place, value
                end += 1
                familiar += is_word & (weights[place] > 0)
                square = value * value * (weights[place] > 0)
                if hashes[entry] & KIND_BITS == CHARACTERS:
                    of_characters += square
                else:  # These come first.
                    of_tokens, split = of_tokens + square, end
            unfamiliar[row, cell - row * cells] = (words - familiar) / max(1, words)
            _scale(values[first:split], 1 / sqrt(of_tokens))
            _scale(values[split:end], 1 / sqrt(of_characters))
        starts[row + 1] = end


@inline
def _scale(values: Array, factor: float) -> None:
    for place in range(len(values)):
        values[place] *= np.float32(factor)
