"""How training went."""

from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from nearnet.base.errors import NearnetError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def accuracy(logits: ArrayLike, labels: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The share of rows whose largest logit is at their label.

    With one logit a row, or a matrix of labels, each logit is a yes or no, and all must be right.

    >>> accuracy([[2.0, 1.0], [0.0, 3.0]], [0, 0])
    0.5
    """
    logits, labels = np.asarray(logits), np.asarray(labels)
    if logits.ndim != 2 or labels.shape not in (logits.shape, logits.shape[:1]):
        raise NearnetError(f"labels of shape {labels.shape} do not fit logits of {logits.shape}")
    if labels.ndim == 2 or logits.shape[1] == 1:
        right = ((logits > 0) == (labels.reshape(logits.shape) > 0.5)).all(axis=1)
    else:
        right = logits.argmax(axis=1) == labels
    weights = None if sample_weight is None else np.asarray(sample_weight)
    return float(np.average(right, weights=weights))


@dataclass
class History:
    """For each logged epoch, the mean loss during it and, for classes, the accuracy after it."""

    epochs: list[int] = field(default_factory=list)
    loss: list[float] = field(default_factory=list)
    accuracy: list[float] = field(default_factory=list)

    def log(self, epoch: int, loss: float, accuracy: float | None, verbose: bool = False) -> None:
        self.epochs.append(epoch)
        self.loss.append(loss)
        line = f"epoch {epoch:>5}  loss {loss:.4f}"
        if accuracy is not None:
            self.accuracy.append(accuracy)
            line += f"  accuracy {accuracy:.3f}"
        if verbose:
            print(line)

    def plot(self, path: str | PathLike[str] | None = None) -> "Figure":
        """Draw the curves, and save them if there is a path."""
        from nearnet.evaluation.plots import learning_curves

        curves = {"training": self.loss}, {"training": self.accuracy}
        return learning_curves(self.epochs, *curves, path)
