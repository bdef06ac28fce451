"""Where should the line be drawn?"""

from collections.abc import Iterator

from nearnet.evaluation.decisions import Ranking
from nearnet.evaluation.scores import Scores
from nearnet.report import charts, listings
from nearnet.report.sections.section import Section, Subject


def sections(subject: Subject) -> Iterator[Section]:
    evaluation = subject.evaluation
    if not isinstance(scores := evaluation.scores, Scores):
        return
    if scores.positive is not None and scores.threshold is not None:
        yield Section(
            "Thresholds",
            f'A row is flagged as "{scores.positive}" from this probability up; the star marks the '
            "threshold in use. A lower one finds more of that class, at the price of more false "
            "alarms. Give your choice to --threshold, in predict or train.",
            listings.threshold_choices(scores),
        )
        code = evaluation.labels.index(scores.positive)
        ranking = Ranking.of(
            evaluation.probabilities[:, code], evaluation.truth == code, evaluation.weights
        )
        yield Section(
            "Precision against recall, and gains",
            f'Every threshold at once. On the left is how many flagged rows are "{scores.positive}"'
            ", against how many of those are found. On the right is how many are found by working "
            "down the rows from the likeliest.",
            chart=charts.precision_and_gains(ranking, scores.threshold),
        )
    if scores.referrals:
        yield Section(
            "Leaving rows to a person",
            "If a person decides the rows that the model is least sure of, it does better on the "
            "rest.",
            listings.referrals(scores),
        )
