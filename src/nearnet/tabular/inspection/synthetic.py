"""Made-up rows, whose cells are drawn from each column's histogram without regard to the others.

They stand in for the training rows, which a model may not hold, wherever an answer is averaged over
"the other columns".
"""

from dataclasses import dataclass

import numpy as np

from nearnet.base.types import Array
from nearnet.tables.encoders.encoding import Encoding
from nearnet.tables.schema.schema import UNSEEN, Typed
from nearnet.tabular.inspection.profile import Profile


@dataclass(frozen=True)
class SyntheticRows:
    profile: Profile
    encoding: Encoding

    def draw(self, rows: int, random: np.random.Generator, widely: bool = False) -> Array:
        """Return the features of a Latin hypercube sample: each column's values are evenly spread.

        Drawn `widely`, it has more than their share of tails, rare levels and missing cells.
        """
        cells = []
        for histogram in self.profile.histograms:
            values, shares = histogram.typical()
            if widely:
                shares = shares + np.sqrt(shares) / np.sqrt(shares).sum() + 0.02 / len(shares)
            cells.append(values[_stratified(shares, rows, random)])
        features = self._encode(cells, rows)
        for place, means in enumerate(self.profile.text_features, start=len(cells)):
            picks = _stratified(np.ones(len(means)), rows, random)
            features[:, self.encoding.sources == place] = means[picks]
        return features

    def with_values(self, features: Array, place: int, values: Array) -> Array:
        """Repeat the rows for each of the `values`, which is put in the column at `place`."""
        cells = [np.zeros(len(values))] * len(self.profile.histograms)
        cells[place] = values
        own = self._encode(cells, len(values))[:, np.newaxis]
        rows = np.where(self.encoding.sources == place, own, features)
        return rows.reshape(-1, features.shape[1])

    def _encode(self, cells: list[Array], rows: int) -> Array:
        matrix, numeric = np.reshape(cells, (-1, rows)).T, len(self.encoding.centres)
        codes = matrix[:, numeric:].astype(np.int32) + UNSEEN
        texts = np.full((rows, len(self.profile.text_features)), "", object)
        return self.encoding.apply(Typed(matrix[:, :numeric], codes, texts))


def _stratified(shares: Array, rows: int, random: np.random.Generator) -> Array:
    ends = shares.cumsum(dtype=np.float64)
    levels = (random.permutation(rows) + 0.5) / rows
    return np.asarray(ends.searchsorted(levels * ends[-1], "right"))
