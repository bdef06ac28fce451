"""The charts that only the page draws."""

from collections.abc import Mapping, Sequence
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from nearnet.base.types import Array
from nearnet.evaluation.canvas import Canvas
from nearnet.evaluation.decisions import Ranking
from nearnet.evaluation.plots import COLOURS, GUIDE
from nearnet.report.wording import visible
from nearnet.tabular.inspection.inspector import Effect

_MOST_DOTS, _MOST_STEPS = 1500, 400


def calibration_curve(stated: Array, observed: Array, sizes: Array) -> Figure:
    """Draw how often things happened against their stated probability."""
    figure = Canvas(5, 4.4)
    axes = figure.panel(111, "probability that the model gave", "how often it came true")
    _guide(axes, [0, 1], [0, 1], "perfect")
    axes.plot(stated, observed, color=COLOURS[0], linewidth=1, alpha=0.5)
    areas = 12 + 240 * sizes / sizes.max()
    axes.scatter(stated, observed, s=areas, color=COLOURS[0], label="this model", zorder=3)
    _as_percentages(axes.xaxis, axes.yaxis)
    return figure.finish()


def precision_and_gains(ranking: Ranking, threshold: float) -> Figure:
    figure, in_use = Canvas(9, 4), ranking.at(threshold)
    steps = np.unique(np.geomspace(1, len(ranking.flagged), _MOST_STEPS).round().astype(int)) - 1
    # The precision of the first few rows is mostly noise.
    settled = steps[ranking.recall[steps] >= 0.02]
    left = figure.panel(121, "recall: share found", "precision")
    left.plot(
        ranking.recall[settled], ranking.precision[settled], color=COLOURS[0], label="this model"
    )
    _guide(left, [0, 1], [ranking.found[-1]] * 2, "at random")
    right = figure.panel(122, "share of rows flagged", "share found")
    right.plot([0, *ranking.flagged[steps]], [0, *ranking.recall[steps]], color=COLOURS[0])
    _guide(right, [0, 1], [0, 1])
    if in_use.precision is not None:
        left.plot(in_use.recall, in_use.precision, "o", color=COLOURS[1], label="threshold in use")
        right.plot(in_use.flagged, in_use.recall, "o", color=COLOURS[1])
    for axes in (left, right):
        axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
        _as_percentages(axes.xaxis, axes.yaxis)
    return figure.finish()


def predicted_and_residuals(truth: Array, predicted: Array) -> Figure:
    figure, residuals = Canvas(9, 4.2), truth - predicted
    rows = np.random.default_rng(0).permutation(len(truth))[:_MOST_DOTS]
    rows = np.union1d(rows, np.argsort(-abs(residuals))[:20])
    left, right = figure.panel(121, "true", "predicted"), figure.panel(122, "predicted", "residual")
    ends = [
        min(truth[rows].min(), predicted[rows].min()),
        max(truth[rows].max(), predicted[rows].max()),
    ]
    for axes, x, y in ((left, truth, predicted), (right, predicted, residuals)):
        axes.plot(x[rows], y[rows], ".", color=COLOURS[0], alpha=0.4, markeredgewidth=0)
        _as_amounts(axes.xaxis, axes.yaxis)
    _guide(left, ends, ends, "exactly right")
    _guide(right, [predicted.min(), predicted.max()], [0, 0])
    groups = np.array_split(np.argsort(predicted), int(np.clip(len(truth) // 40, 1, 12)))
    means = np.array([[predicted[group].mean(), residuals[group].mean()] for group in groups])
    right.plot(*means.T, color=COLOURS[1], marker="o", markersize=3, label="mean residual")
    return figure.finish()


def effect_curves(effects: Sequence[Effect], curves: Mapping[str, int], are_shares: bool) -> Figure:
    """Draw a panel for each effect, on one scale. `curves` names the answers' columns to draw."""
    across = min(3, len(effects))
    down = ceil(len(effects) / across)
    figure = Canvas(1 + 2.7 * across, 0.2 + 2.8 * down)
    for place, (column, values, answers) in enumerate(effects, start=1):
        axes = figure.panel(100 * down + 10 * across + place, _short(column.name, 36), "")
        x, style = values, "o-" if len(values) <= 12 else "-"
        if column.kind in ("category", "boolean"):
            if column.kind == "category":
                order = np.argsort(answers[:, next(iter(curves.values()))], kind="stable")
                values, answers = values[order], answers[order]
            names = values if column.kind == "category" else ["false", "true"]
            x, style = np.arange(len(values)), "o"
            is_crowded = len(names) * max(map(len, names)) > 22
            slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
            axes.set_xticks(x, [_short(name, 16) for name in names], minor=False, **slant)
            axes.set_xlim(-0.5, len(x) - 0.5)
        elif column.kind == "date":
            x = (86_400 * values).astype("datetime64[s]")
            axes.xaxis_date()
            dates = ConciseDateFormatter(axes.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
            axes.xaxis.set_major_formatter(dates)
        else:
            _as_amounts(axes.xaxis, whole=bool((values % 1 == 0).all()))
        for (name, output), colour in zip(curves.items(), COLOURS, strict=False):
            axes.plot(
                x, answers[:, output], style, color=colour, markersize=5, label=_short(name, 24)
            )
        if place > 1:
            axes.sharey(figure.axes[0])
        if are_shares:
            _as_percentages(axes.yaxis)
        else:
            _as_amounts(axes.yaxis)
    return figure.finish()


def _guide(axes: Axes, x: Sequence[float], y: Sequence[float], label: str = "") -> None:
    axes.plot(x, y, color=GUIDE, linestyle="--", linewidth=1, label=label)


def _as_percentages(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(PercentFormatter(xmax=1))


def _as_amounts(*axes: Axis, whole: bool = False) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole))
        axis.set_major_formatter(lambda value, _: f"{value:z,.10g}")


def _short(name: str, letters: int) -> str:
    name = visible(name)
    return name if len(name) <= letters else f"{name[: letters - 1]}…"
