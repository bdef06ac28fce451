"""Plots from arrays. Each returns a matplotlib figure, and saves it if it is given a path."""

from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from os import PathLike
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from nearnet.base.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from nearnet.evaluation.canvas import Canvas

Curves: TypeAlias = Mapping[str, ArrayLike | None]
Destination: TypeAlias = str | PathLike[str] | None

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GUIDE = "#64748b"


def against_k(
    measure: str,
    k: ArrayLike,
    curves: Curves,
    best_k: int | None = None,
    path: Destination = None,
    mark: str = "best k",
) -> "Figure":
    """Draw the named curves against the number of neighbours, and mark `best_k`."""
    figure = _canvas(7, 4)
    axes = figure.panel(111, "number of neighbours, k", measure)
    _draw_curves(axes, k, curves)
    if measure == "accuracy":
        _show_percentages(axes)
    if best_k is not None:
        axes.axvline(best_k, color=GUIDE, linestyle="--", linewidth=1, label=f"{mark} = {best_k}")
    return figure.finish(path)


def learning_curves(
    epochs: ArrayLike,
    losses: Curves,
    scores: Curves,
    path: Destination = None,
    score: str = "accuracy",
) -> "Figure":
    """Draw the named losses beside the named scores. A side with no curves is left out."""
    sides = {"loss": _present(losses), score: _present(scores)}
    sides = {measure: curves for measure, curves in sides.items() if curves}
    figure = _canvas(4 + 3 * len(sides), 4)
    colours = dict(zip({**losses, **scores}, cycle(COLOURS)))
    for place, (measure, curves) in enumerate(sides.items(), start=1):
        axes = figure.panel(100 + 10 * len(sides) + place, "epoch", measure)
        _draw_curves(axes, epochs, curves, colours)
        if measure == "accuracy":
            _show_percentages(axes)
    return figure.finish(path)


def decision_regions(
    predict: Callable[[Array], Array],
    points: Array,
    codes: Array,
    classes: Sequence[str],
    columns: Sequence[str],
    path: Destination = None,
) -> "Figure":
    """Shade the plane of two columns by the class code that `predict` gives, under the points."""
    from matplotlib.colors import to_rgba_array

    figure = _canvas(7, 5)
    axes = figure.panel(111, columns[0], columns[1])
    margin = 0.08 * np.ptp(points, axis=0)
    (left, bottom), (right, top) = points.min(axis=0) - margin, points.max(axis=0) + margin
    plane = np.stack(np.meshgrid(np.linspace(left, right, 500), np.linspace(bottom, top, 350)), -1)
    regions = predict(plane.reshape(-1, 2)).reshape(plane.shape[:2])
    shades = to_rgba_array(COLOURS, alpha=0.18)[regions % len(COLOURS)]
    axes.imshow(shades, extent=(left, right, bottom, top), origin="lower", aspect="auto")
    axes.grid(False)
    for code, (name, colour, marker) in enumerate(zip(classes, cycle(COLOURS), cycle("os^Dv"))):
        x, y = points[codes == code].T
        axes.scatter(x, y, color=colour, marker=marker, edgecolors="white", label=name)
    return figure.finish(path)


def _canvas(width: float, height: float) -> "Canvas":
    from nearnet.evaluation.canvas import Canvas

    return Canvas(width, height)


def _present(curves: Curves) -> dict[str, ArrayLike]:
    return {
        name: values for name, values in curves.items() if values is not None and np.size(values)
    }


def _draw_curves(
    axes: "Axes", steps: ArrayLike, curves: Curves, colours: Mapping[str, str] | None = None
) -> None:
    colours = colours or dict(zip(curves, cycle(COLOURS)))
    order = np.argsort(steps)
    marker = "o" if len(order) <= 30 else None
    for name, values in _present(curves).items():
        x, y = np.asarray(steps)[order], np.asarray(values)[order]
        axes.plot(x, y, color=colours[name], marker=marker, markersize=3.5, label=name)
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)


def _show_percentages(axes: "Axes") -> None:
    from matplotlib.ticker import PercentFormatter

    bottom, top = axes.get_ylim()
    axes.set_ylim(top=min(top, 1 + 0.03 * (1 - bottom)))
    axes.locator_params(axis="y", steps=[1, 2, 5, 10])
    axes.yaxis.set_major_formatter(PercentFormatter(xmax=1))
