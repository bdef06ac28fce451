"""Finding the training rows whose texts are most like a new row's."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from nearnet.base.types import Array
from nearnet.neighbors.search.metrics import Metric
from nearnet.neighbors.search.searcher import Searcher
from nearnet.tables.encoders.encoding import Encoding
from nearnet.tables.schema.schema import Typed
from nearnet.tabular.dataset import Table
from nearnet.tabular.neighbors.member import Neighbours, Rows
from nearnet.tabular.text.encoder import NgramEncoder
from nearnet.tabular.text.ngrams import KIND_BITS, WORD
from nearnet.tabular.text.vocabulary import Vocabulary, joined, tfidf_matrix

# Of more bytes than this, only whole words are compared, which takes a twentieth of the memory.
_MOST_BYTES_IN_FULL = 2**22
_POINT_LENGTH = 0.7  # beside a text's 1.4


@dataclass(frozen=True)
class TrainingTexts:
    """The training rows' text cells in UTF-8, row by row, with their targets and row numbers.

    Cell i runs from `edges[i]` to `edges[i + 1]` of the `content`.
    """

    content: Array
    edges: Array
    is_binary: bool  # the rows of a sparse matrix
    targets: Array
    numbers: Array

    def __post_init__(self) -> None:
        if (
            self.content.dtype != np.uint8
            or self.targets.shape != self.numbers.shape
            or (len(self.edges) - 1) % max(1, len(self.numbers))
        ):
            raise ValueError("the training texts and their targets do not fit together")

    @classmethod
    def of(cls, table: Table) -> "TrainingTexts":
        texts, targets, numbers = table.typed.texts, table.targets, table.positions
        order = np.argsort(numbers, kind="stable")
        cells = texts[order].ravel().tolist()
        if not (is_binary := isinstance(cells[0], bytes)):
            cells = [cell.encode(errors="surrogatepass") for cell in cells]
        edges = np.cumsum([0, *map(len, cells)])
        content = np.frombuffer(b"".join(cells), np.uint8)
        return cls(content, edges, is_binary, targets[order], numbers[order])

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def cells(self) -> Array:
        content = self.content.tobytes()
        cells = [content[first:last] for first, last in pairwise(self.edges.tolist())]
        texts = np.empty(len(cells), object)
        texts[:] = (
            cells if self.is_binary else [one.decode(errors="surrogatepass") for one in cells]
        )
        return texts.reshape(len(self), -1)

    def nearest(
        self,
        typed: Typed,
        n: int,
        encoding: Encoding,
        neighbours: Neighbours | None,
        threads: int,
    ) -> tuple[Array, Array, Array]:
        """Return the distances, numbers and targets of each row's `n` nearest training rows.

        The distance is the cosine distance of the TF-IDF. If the model has `neighbours` too, the
        rows' points in their space go beside it, so that the other columns count as well.
        """
        known, asked = np.empty((len(self), 0)), np.empty((len(typed.texts), 0))
        if neighbours and isinstance(neighbours.rows, Rows) and len(neighbours.rows) == len(self):
            known = neighbours.rows.points
            asked = neighbours.space.place(encoding.apply(typed, threads))
        if "_index" not in vars(self):
            vocabulary, centre = self._vocabulary(encoding), known.mean(axis=0)
            factor = _POINT_LENGTH / (np.sqrt(known.var(axis=0).sum()) or 1)
            rows = _rows(vocabulary, self.cells, (known - centre) * factor, threads)
            searcher = Searcher(rows, Metric("cosine"), threads)
            vars(self)["_index"] = vocabulary, centre, factor, searcher
        vocabulary, centre, factor, searcher = vars(self)["_index"]
        queries = _rows(vocabulary, typed.texts, (asked - centre) * factor, threads)
        distances, found = searcher.nearest(queries, n)
        return distances, self.numbers[found], self.targets[found]

    def _vocabulary(self, encoding: Encoding) -> Vocabulary:
        whole = joined([one.vocabulary for one in encoding.texts if isinstance(one, NgramEncoder)])
        if len(self.content) <= _MOST_BYTES_IN_FULL:
            return whole
        is_word = whole.hashes & KIND_BITS == WORD
        return Vocabulary(0, whole.hashes[is_word], whole.weights[is_word])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_index"}


def _rows(vocabulary: Vocabulary, cells: Array, points: Array, threads: int) -> Any:
    starts, columns, values, _, width = tfidf_matrix(vocabulary, cells, points, threads)
    return sparse.csr_array((values, columns, starts), (len(cells), max(1, width)))
