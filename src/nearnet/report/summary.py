"""The figures that sum up all the scored rows, and the cautions that must be read with them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from nearnet.evaluation.intervals import Interval
from nearnet.evaluation.regression import RegressionScores
from nearnet.evaluation.scores import Scores
from nearnet.report.wording import decimal, percent
from nearnet.tables.phrases import amount

# A class is seldom predicted if under this share of its rows is found.
_LOW_RECALL = 1 / 3


class Statistic(NamedTuple):
    name: str
    value: str
    remark: str


def overall_figures(scores: Scores | RegressionScores) -> list[Statistic]:
    """Return the headline first, then its baseline, then the others."""
    return list(_class_figures(scores) if isinstance(scores, Scores) else _number_figures(scores))


def headline(scores: Scores | RegressionScores) -> str:
    """Return the headline figure with its name, such as "accuracy 85.1%"."""
    name, value, _ = overall_figures(scores)[0]
    return f"{name if name.isupper() else name.lower()} {value}"


def cautions(scores: Scores | RegressionScores) -> list[str]:
    return list(_class_cautions(scores) if isinstance(scores, Scores) else _number_cautions(scores))


def _with_interval(
    name: str, value: float | None, interval: Interval | None, text: Callable[..., str]
) -> Statistic:
    remark = f"95% interval {text(interval[0])} to {text(interval[1])}" if interval else ""
    return Statistic(name, text(value), remark)


def _class_figures(scores: Scores) -> Iterator[Statistic]:
    accuracy = _with_interval("Accuracy", scores.accuracy, scores.accuracy_interval, percent)
    if cost := scores.cost:
        yield _with_interval("Cost per row", cost.value, cost.interval, amount)
        yield Statistic(
            "Baseline", amount(cost.baseline), f'always answering "{cost.baseline_class}"'
        )
        yield accuracy
    else:
        yield accuracy
        always = f'always answering "{scores.baseline_class}"'
        yield Statistic("Baseline", percent(scores.baseline), always)
    yield Statistic(
        "Balanced accuracy", percent(scores.balanced_accuracy), "every class counts equally"
    )
    yield Statistic("Log loss", decimal(scores.log_loss), "lower is better")
    auc = _with_interval("AUC", scores.auc, scores.auc_interval, decimal)
    yield auc._replace(remark=auc.remark and f"{auc.remark}; 0.5 is chance")
    if scores.thresholds:
        some = scores.thresholds[0]
        # Every threshold implies the same share of positive rows.
        positives = some.flagged - some.false_alarms + some.missed
        remark = f'for "{scores.positive}"; {decimal(positives)} is chance'
        yield Statistic("Average precision", decimal(scores.average_precision), remark)


def _number_figures(scores: RegressionScores) -> Iterator[Statistic]:
    yield _with_interval("RMSE", scores.rmse, scores.rmse_interval, amount)
    always = f"always answering the mean, {amount(scores.mean)}; its MAE is "
    yield Statistic(
        "Baseline RMSE", amount(scores.baseline_rmse), always + amount(scores.baseline_mae)
    )
    yield _with_interval("MAE", scores.mae, scores.mae_interval, amount)
    yield _with_interval("R²", scores.r2, scores.r2_interval, decimal)
    if scores.coverage is not None:
        intended = f"{100 * (scores.intended_coverage or 0):g}% intervals"
        remark = f"of rows lie in their {intended}, on average {amount(scores.mean_width)} wide"
        yield Statistic("Coverage", percent(scores.coverage), remark)


def _class_cautions(scores: Scores) -> Iterator[str]:
    if cost := scores.cost:
        if 0 < cost.baseline <= cost.interval[1]:
            yield f'This is not clearly cheaper than always answering "{cost.baseline_class}".'
        return
    if scores.accuracy_interval[0] <= scores.baseline < 1:
        always = f'always answering "{scores.baseline_class}"'
        yield f"On accuracy, this is not clearly better than {always}."
    usual = scores.rows / len(scores.per_class)
    rare = [
        one for one in scores.per_class if 10 <= one.rows < 0.7 * usual and (one.auc or 0) > 0.6
    ]
    weakest = min(rare, key=lambda one: one.recall or 0, default=None)
    if weakest is None or (weakest.recall or 0) >= _LOW_RECALL:
        return
    seldom = (
        f'"{weakest.label}" is {"seldom" if weakest.recall else "never"} predicted: '
        f"{percent(weakest.recall)} of its {weakest.rows:,} rows are found."
    )
    better = [one for one in scores.thresholds if one.recall >= _LOW_RECALL]
    if weakest.label == scores.positive and better:
        best = max(better, key=lambda one: 1 / (1 / one.recall + 1 / (one.precision or 1)))
        yield (
            f"{seldom} Try --threshold {best.threshold:g}, which flags {percent(best.flagged)} of "
            f"the rows and finds {percent(best.recall)}."
        )
    else:
        yield f"{seldom} Try training with --class-weight balanced."


def _number_cautions(scores: RegressionScores) -> Iterator[str]:
    if scores.r2_interval and scores.r2_interval[0] <= 0:
        yield "This is not clearly better than always answering the mean."
    if scores.coverage is not None and (intended := scores.intended_coverage):
        noise = 3 * (intended * (1 - intended) / scores.rows) ** 0.5
        if scores.coverage < intended - max(0.05, noise):
            yield (
                f"The intervals are too narrow for these rows: they hold {percent(scores.coverage)}"
                f" of them, and were made for {100 * intended:g}%."
            )
