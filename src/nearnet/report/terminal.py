"""The scores as a terminal shows them."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.table import Table
from rich.text import Text

from nearnet.evaluation.regression import RegressionScores
from nearnet.evaluation.scores import Scores
from nearnet.report.listings import Listing, class_figures, mix_ups, referrals, threshold_choices
from nearnet.report.summary import cautions, overall_figures
from nearnet.report.wording import visible

MOST_CLASSES_LISTED = 30


def scores_view(scores: Scores | RegressionScores, target: str) -> RenderableType:
    """Return any cautions, the overall figures, and for classes their tables, for Rich."""
    parts: list[RenderableType] = [Text(visible(one), "yellow") for one in cautions(scores)]
    parts = [Group(*parts), _overall(scores)] if parts else [_overall(scores)]
    if isinstance(scores, Scores):
        parts += [_per_class(scores, target), _Confusion(scores, target), *_decisions(scores)]
    return Group(*[one for part in parts for one in ("", part)][1:])


def plain_table(headings: Sequence[str], rows: Iterable[Sequence[str]], names: int = 1) -> Table:
    """Return a table of `names` columns of text, then figures. No cell is read as markup."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, heading in enumerate(headings):
        table.add_column(
            Text(visible(heading)), justify="left" if place < names else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(visible(cell)) for cell in row))
    return table


def _table(listing: Listing) -> Table:
    return plain_table(listing.headings, listing.rows, listing.names)


def _overall(scores: Scores | RegressionScores) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(justify="right", style="bold", no_wrap=True)
    table.add_column(style="dim", overflow="fold")
    for name, figure, remark in overall_figures(scores):
        table.add_row(name, figure, Text(visible(remark)))
    return table


def _per_class(scores: Scores, target: str) -> RenderableType:
    listed = list(scores.per_class)
    if len(listed) > MOST_CLASSES_LISTED:
        listed = scores.weakest_first()[:MOST_CLASSES_LISTED]
    table = _table(class_figures(listed, target))
    if len(listed) == len(scores.per_class):
        return table
    heading = f"The {len(listed)} weakest of {len(scores.per_class):,} classes (--json has all)"
    return Group(Text(heading), table)


def _decisions(scores: Scores) -> Iterator[RenderableType]:
    if len(scores.thresholds) > 1:
        heading = f'Answering "{scores.positive}" from a threshold up (* is in use)'
        yield Group(Text(visible(heading)), _table(threshold_choices(scores)))
    if scores.referrals:
        yield Group("Leaving the least certain rows to a person", _table(referrals(scores)))


class _Confusion:
    """The matrix where it fits the terminal, and otherwise its largest mistakes."""

    def __init__(self, scores: Scores, target: str) -> None:
        self.scores, self.target = scores, target

    def __rich_console__(
        self, console: Console, options: ConsoleOptions
    ) -> Iterator[RenderableType]:
        labels = [one.label for one in self.scores.per_class]
        if len(labels) <= MOST_CLASSES_LISTED:
            numbers = [str(place) for place in range(1, len(labels) + 1)]
            numbered = [f"{number} {label}" for number, label in zip(numbers, labels, strict=True)]
            for rows, columns in ((labels, labels), (numbered, numbers)):
                matrix = self._matrix(rows, columns)
                unbounded = options.update_width(10_000)
                if console.measure(matrix, options=unbounded).maximum <= options.max_width:
                    yield "Confusion matrix: true class down, predicted class across"
                    yield matrix
                    return
        commonest = mix_ups(self.scores, self.target)
        yield "The commonest confusions" if commonest.rows else "No class was taken for another"
        if commonest.rows:
            yield _table(commonest)

    def _matrix(self, rows: Sequence[str], columns: Sequence[str]) -> Table:
        counts = self.scores.confusion.tolist()
        return plain_table(
            [self.target, *columns],
            [[name, *map("{:,}".format, row)] for name, row in zip(rows, counts, strict=True)],
        )
