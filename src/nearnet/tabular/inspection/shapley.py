"""Shapley values: each column's fair share of the gap between a row's answer and the usual one.

Start from a background row, and swap in the row's own cells one column at a time. A column's
Shapley value is the change that it makes, averaged over orders and background rows. That takes over
a thousand answers for each row, so they come from a surrogate: a small network that is trained to
imitate the whole model. What it misses of a row's true answer is shared among the columns in
proportion to their sizes, so the values always add up.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearnet import nn
from nearnet.base.progress import track
from nearnet.base.types import Array
from nearnet.kernels.ops.matmul import matmul
from nearnet.kernels.runtime.threads import blocks, parallel_map
from nearnet.tabular.inspection.synthetic import SyntheticRows
from nearnet.tabular.networks.network import smooth_clip

BACKGROUND_ROWS = 32

_IMITATED_ROWS, _IMITATED_CELLS = 40_000, 2**24
_EPOCHS, _BATCH = 20, 200
# With fewer, Python takes as long as the kernels, and the threads wait for its lock.
_CELLS_AT_ONCE = 2**18


def background_rows(synthetic: SyntheticRows) -> Array:
    return synthetic.draw(BACKGROUND_ROWS, np.random.default_rng(0))


@dataclass(frozen=True)
class Surrogate:
    """A network of two hidden layers, and `base`: the model's mean answer for the background.

    Its outputs are logits, or one number in units of `spread`. Each background row is tried in one
    order of the columns and in its reverse (antithetic sampling), whose errors largely cancel.
    """

    weights: list[Array]
    biases: list[Array]
    spread: float
    sources: Array
    background: Array
    orders: Array
    base: Array

    @classmethod
    def fit(
        cls, answers: Callable[[Array], Array], synthetic: SyntheticRows, threads: int
    ) -> "Surrogate":
        background, sources = background_rows(synthetic), synthetic.encoding.sources
        base, random = answers(background).mean(axis=0), np.random.default_rng(1)
        rows = int(np.clip(_IMITATED_CELLS // max(len(sources), len(base)), 2000, _IMITATED_ROWS))
        features = synthetic.draw(rows, random, widely=True)
        targets, spread = answers(features), 1.0
        loss: nn.Loss = nn.CrossEntropy()
        if len(base) == 1:
            loss, spread = nn.SquaredError(), float(targets.std()) or 1.0
            targets = (targets - targets.mean()) / spread
        width = 64 if len(base) <= 2 else 128
        first, second, last = linear = [
            nn.Linear(*shape)
            for shape in ((len(sources), width), (width, width), (width, len(base)))
        ]
        schedule = nn.CosineDecay(_EPOCHS * (rows // _BATCH + 1))
        optimizer = nn.Adam(0.02 * min(1, 10 / len(sources) ** 0.5), schedule=schedule)
        model = nn.Model([first, nn.SiLU(), second, nn.SiLU(), last], loss, optimizer, random)
        model.fit(
            smooth_clip(features),
            targets,
            _EPOCHS,
            batch_size=_BATCH,
            log_every=_EPOCHS,
            verbose=False,
            n_jobs=threads,
        )
        orders = np.array([random.permutation(sources.max() + 1) for _ in background])
        return cls(
            [layer.weight.value for layer in linear],
            [layer.bias.value for layer in linear if layer.bias is not None],
            spread,
            sources,
            np.vstack([background, background]),
            np.vstack([orders, orders[:, ::-1]]),
            base,
        )

    def contributions(self, features: Array, outputs: Array, answers: Array, threads: int) -> Array:
        """Return values by row and column, which lead from `base` to `answers` at `outputs`."""
        values = np.empty((len(features), self.orders.shape[1]))
        background = self._by_column(self.background)
        size = max(
            1, _CELLS_AT_ONCE // len(self.orders) // max(len(self.base), len(self.biases[0]))
        )
        with track("Finding the reasons", len(features)) as advance:

            def fill(part: slice) -> None:
                values[part] = self._mean_changes(features[part], outputs[part], background)
                advance(part.stop - part.start)

            parallel_map(fill, blocks(len(features), size), threads)
        missed = answers[np.arange(len(answers)), outputs] - self.base[outputs] - values.sum(axis=1)
        sizes = abs(values) + 1e-300
        return np.asarray(
            values + missed[:, np.newaxis] * (sizes / sizes.sum(axis=1, keepdims=True))
        )

    def _mean_changes(self, features: Array, outputs: Array, background: Array) -> Array:
        """The first layer adds up the columns, so swapping one cell changes a single term."""
        own, permutations = self._by_column(features), np.arange(len(self.orders))
        sums = np.tile(background.sum(axis=1) + self.biases[0], (len(own), 1, 1))
        changes, before = np.empty((len(own), *self.orders.shape)), self._finish(sums, outputs)
        for columns in self.orders.T:
            sums += own.take(columns, axis=1)
            sums -= background[permutations, columns]
            after = self._finish(sums, outputs)
            changes[:, permutations, columns], before = after - before, after
        return np.asarray(self.spread * changes.mean(axis=1))

    def _by_column(self, features: Array) -> Array:
        """Return what each column adds to the first layer, by row, column and hidden unit."""
        order = np.argsort(self.sources, kind="stable")
        terms = smooth_clip(features)[:, order, np.newaxis] * self.weights[0][order]
        starts = self.sources[order].searchsorted(np.arange(self.orders.shape[1]))
        return np.asarray(np.add.reduceat(terms, starts, axis=1))

    def _finish(self, sums: Array, outputs: Array) -> Array:
        """Run the layers after the first, and return one output for each row and permutation."""
        x = sums.reshape(-1, sums.shape[-1])
        for weight, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            x = matmul(nn.SiLU.function(x), weight, bias=bias)
        x = nn.softmax(x) if x.shape[1] > 1 else x
        return np.asarray(x.reshape(*sums.shape[:2], -1)[np.arange(len(sums)), :, outputs])
