"""Results as rows of text, for the terminal and the page alike."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from nearnet.evaluation.regression import RegressionScores
from nearnet.evaluation.scores import ClassScores, Scores
from nearnet.report.summary import overall_figures
from nearnet.report.wording import percent
from nearnet.tables.phrases import amount

if TYPE_CHECKING:
    from nearnet.auto.importance import Importance
    from nearnet.tables.schema.schema import Column, Schema

MOST_MIX_UPS = 10


class Listing(NamedTuple):
    """A table whose first `names` columns are text and the rest figures. Bars go from 0 to 1."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: int = 1
    bars: Sequence[float] = ()


def other_scores(named: Mapping[str, Scores | RegressionScores]) -> Listing:
    """List the headline of each trial, with its baseline."""
    figures = {name: overall_figures(scores)[:2] for name, scores in named.items()}
    rows = [
        [name[:1].upper() + name[1:], f"{scores.rows:,}", *(one.value for one in figures[name])]
        for name, scores in named.items()
    ]
    names = [one.name for one in next(iter(figures.values()))]
    return Listing(["For comparison", "Rows", *names], rows)


def threshold_choices(scores: Scores) -> Listing:
    """List what each threshold would do to the scored rows. A star marks the one in use."""
    rows = [
        [
            f"{one.threshold:.3g}" + " *" * (one.threshold == scores.threshold),
            *map(percent, (one.flagged, one.recall, one.precision)),
            *(f"{share * scores.rows:,.0f}" for share in (one.false_alarms, one.missed)),
            amount(one.cost) if scores.cost else percent(one.cost),
        ]
        for one in scores.thresholds
    ]
    figures = "Flagged", "Found", "Precision", "False alarms", "Missed"
    return Listing(["Threshold", *figures, "Cost" if scores.cost else "Wrong"], rows)


def referrals(scores: Scores) -> Listing:
    rows = [
        [percent(one.share), percent(one.confidence), percent(one.accuracy)]
        for one in scores.referrals
    ]
    return Listing(["To a person", "Confidence under", "Accuracy on the rest"], rows, names=0)


def class_figures(classes: Iterable[ClassScores], target: str) -> Listing:
    rows = [
        [one.label, f"{one.rows:,}", *map(percent, (one.precision, one.recall, one.f1))]
        for one in classes
    ]
    return Listing([target, "Rows", "Precision", "Recall", "F1"], rows)


def mix_ups(scores: Scores, target: str) -> Listing:
    commonest = scores.mix_ups(MOST_MIX_UPS)
    rows = [[true.label, predicted.label, f"{count:,}"] for true, predicted, count in commonest]
    return Listing([target, "Predicted", "Rows"], rows, names=2)


def column_importance(ranked: Sequence["Importance"]) -> Listing:
    longest = max(ranked[0].harm, 0.01)
    bars = [max(one.harm, 0) / longest for one in ranked]
    if ranked[0].log_loss_added is None:
        rows = [[one.column, f"{one.score_lost:z.3f} ± {one.spread:.3f}"] for one in ranked]
        return Listing(["Column", "R² lost"], rows, bars=bars)
    rows = [
        [one.column, f"{100 * one.score_lost:z.1f} ± {100 * one.spread:.1f}", f"{one.harm:z.3f}"]
        for one in ranked
    ]
    return Listing(["Column", "Accuracy lost, points", "Log loss added"], rows, bars=bars)


def columns_used(schema: "Schema") -> Listing:
    rows = [
        [column.name, _read_as(column), percent(column.missing or None)]
        for column in schema.columns
    ]
    return Listing(["Column", "Read as", "Missing"], rows, names=2)


def columns_left_out(schema: "Schema") -> Listing:
    return Listing(["Column", "Why"], list(schema.dropped.items()), names=2)


def _read_as(column: "Column") -> str:
    if column.kind == "category":
        return f"{len(column.levels):,} {'category' if len(column.levels) == 1 else 'categories'}"
    words = {"number": "numbers", "boolean": "true or false", "date": "dates"}
    return words.get(column.kind, column.kind)
