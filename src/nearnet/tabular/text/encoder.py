"""The sparse members' view of one text column, as an encoder, and their part in the blend."""

from dataclasses import dataclass

import numpy as np

from nearnet.base.errors import NearnetError
from nearnet.base.state import cached
from nearnet.base.types import Array
from nearnet.kernels.ops.matmul import matmul
from nearnet.tables.encoders.encoder import Encoder, GraphInputs, Tensor
from nearnet.tables.phrases import counted
from nearnet.tables.schema.schema import Typed
from nearnet.tabular.networks.network import smooth_clip
from nearnet.tabular.tasks.task import Task
from nearnet.tabular.text.network import HIDDEN, SparseNetwork
from nearnet.tabular.text.problem import padded, product_with
from nearnet.tabular.text.vocabulary import Vocabulary, runs_of_rows


@dataclass(frozen=True)
class NgramEncoder(Encoder):
    """Gives a text a score for each class, or one score for two classes or for a number.

    For a text's TF-IDF x, the scores are `x @ linear + relu(x @ hidden) @ output.T + bias`. Either
    matrix may lack rows for the rarer n-grams, which then count for nothing in it. One more feature
    follows the scores: the share of the text's tokens that are unknown, which shows novelty.
    """

    vocabulary: Vocabulary
    linear: Array
    hidden: Array
    output: Array
    bias: Array
    is_coded: bool  # if the scores are for the bits of very many classes' random codes

    def __post_init__(self) -> None:
        if (
            self.linear.shape[1:] != self.bias.shape
            or self.hidden.shape[1:] != (HIDDEN,)
            or self.output.shape != (*self.bias.shape, HIDDEN)
        ):
            raise ValueError("the n-grams and their weights do not fit together")

    @property
    def sources(self) -> Array:
        return np.full(len(self.bias) + 1, self.vocabulary.column)

    def write(self, typed: Typed, features: Array, start: int) -> None:
        texts = typed.texts[:, self.vocabulary.column]
        features[:, start : start + len(self.bias) + 1] = self._features(texts)

    def scores(self, texts: Array) -> Array:
        return self._features(texts)[:, :-1]

    def _features(self, texts: Array) -> Array:
        (linear, network), cells = self._packed, texts[:, np.newaxis]
        out = np.empty((len(texts), len(self.bias) + 1), np.float32)
        for part in runs_of_rows(cells):
            matrix = self.vocabulary.rows_of(cells[part], out[part, :0])
            terms = product_with(matrix, linear, range(matrix.width))[:, : len(self.bias)]
            out[part, :-1] = terms + network.outputs(matrix, range(matrix.width))
            out[part, -1:] = matrix.unfamiliar
        return out

    def to_onnx(self, inputs: GraphInputs) -> list[Tensor]:
        raise NearnetError("cannot export n-grams: ONNX has no operator that hashes them")

    @cached
    def _packed(self) -> tuple[Array, SparseNetwork]:
        linear, hidden = padded(*self.linear.shape), padded(*self.hidden.shape)
        linear[:, : len(self.bias)], hidden[:] = self.linear, self.hidden
        return linear, SparseNetwork(hidden, self.output.astype("f4"), self.bias.astype("f4"))

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_packed"}


@dataclass(frozen=True)
class TextMember:
    """Adds up the scores of the text `columns`, and a linear model of the features before them.

    That sum, times `scale` and plus `offset`, is read as a network's outputs are.
    """

    task: Task
    columns: int
    weights: Array
    bias: Array
    scale: float
    offset: float
    ngrams: int

    def __post_init__(self) -> None:
        width = 1 if self.task.outputs == 2 else self.task.outputs
        if not self.weights.shape[1:] == self.bias.shape == (width,):
            raise ValueError("the text's scores do not fit the target")

    def answers(self, features: Array, threads: int) -> Array:
        start, width = self.weights.shape
        own = features[:, start : start + self.columns * (width + 1)]
        scores = own.reshape(-1, self.columns, width + 1)[:, :, :width].sum(axis=1) + self.bias
        if start:
            scores += matmul(smooth_clip(features[:, :start]), self.weights)
        return self.from_scores(scores)

    def from_scores(self, scores: Array) -> Array:
        outputs = scores * np.float64(self.scale) + self.offset
        if self.task.outputs == 2:
            outputs = np.hstack([np.zeros_like(outputs), outputs])
        return self.task.from_outputs(outputs)

    def describe(self) -> str:
        return f"a sparse model of {counted(self.ngrams, 'n-gram')}"
