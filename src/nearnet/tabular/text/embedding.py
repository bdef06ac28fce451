"""A pretrained encoder's vectors as features, with each distinct training text embedded once."""

from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.progress import track
from nearnet.base.types import Array
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.tables.encoders.encoder import Encoder, GraphInputs, Tensor
from nearnet.tables.encoders.encoding import Encoding
from nearnet.tables.schema.schema import Typed
from nearnet.tabular.text.pretrained import TextModel

_TEXTS_AT_ONCE = 16
_FEATURE_SPREAD = 0.7  # as that of a scaled number


class Vectors:
    """The vectors of a training table's texts. Encoders use them for as long as the table lives."""

    def __init__(self, model: TextModel, texts: Array, threads: int) -> None:
        embed, distinct = model.open(), [text for text in dict.fromkeys(texts.flat) if text]
        self.model, self.by_text = model, {"": 0 * embed("")}
        with track("Embedding the text", len(distinct)) as advance:

            def add(part: slice) -> None:
                self.by_text |= {text: _vector(model, text) for text in distinct[part]}
                advance(part.stop - part.start)

            parallel_map(add, blocks(len(distinct), _TEXTS_AT_ONCE), threads)
        _alive[id(self)] = self


_alive: WeakValueDictionary[int, Vectors] = WeakValueDictionary()


def _vector(model: TextModel, text: str) -> Array:
    for reference in _alive.valuerefs():  # a copy, so other threads may add to it
        if (known := reference()) and text in known.by_text and known.model == model:
            return known.by_text[text]
    return model.open()(text)


@dataclass(frozen=True)
class EmbeddingEncoder(Encoder):
    """Gives `(vector - centre) * scale` for text column number `column`, or zeros for no text."""

    model: TextModel
    column: int
    centre: Array
    scale: float

    @property
    def sources(self) -> Array:
        return np.full(len(self.centre), self.column)

    def write(self, typed: Typed, features: Array, start: int) -> None:
        texts, own = typed.texts[:, self.column].tolist(), slice(start, start + len(self.centre))
        vectors = {text: _vector(self.model, text) if text else self.centre for text in set(texts)}
        for row, text in enumerate(texts):
            features[row, own] = (vectors[text] - self.centre) * self.scale

    def to_onnx(self, inputs: GraphInputs) -> list[Tensor]:
        raise NearnetError("cannot export a text model: its tokenizer is no ONNX graph")


def with_embeddings(
    encoding: Encoding, features: Array, typed: Typed, vectors: Vectors
) -> tuple[Encoding, Array]:
    """Add an encoder for each text column. Its features go before the ranks, which come last."""
    encoders, pieces = [], np.hsplit(features, [features.shape[1] - len(encoding.ranked)])
    for column, texts in enumerate(typed.texts.T):
        some = [text for text in texts[:: 1 + len(texts) // 5000] if text]
        sample = np.array([_vector(vectors.model, text) for text in some] or [vectors.by_text[""]])
        centre = sample.mean(axis=0)
        spread = float((sample - centre).std()) or 1.0
        encoders.append(EmbeddingEncoder(vectors.model, column, centre, _FEATURE_SPREAD / spread))
        pieces.insert(-1, np.empty((len(texts), len(centre)), np.float32))
        encoders[-1].write(typed, pieces[-2], 0)
    return replace(encoding, texts=tuple(encoders)), np.hstack(pieces)
