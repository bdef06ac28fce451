import re
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest

from nearnet import KNeighborsClassifier, TableClassifier
from nearnet.auto.answers import with_threshold
from nearnet.auto.assessment import assess, evaluate
from nearnet.auto.training import train
from nearnet.report.page import write_report
from nearnet.report.wording import percent

TARGET, COLUMN, LABELS = "</title><script>", '"><img src=x>', ["$x^$ {{7*7}}", "<b>\x1b&amp;"]


class Page(HTMLParser):
    def __init__(self, path, result):
        super().__init__()
        write_report(path, result, source="<i>.csv")
        self.source, self.tags, self.links, self.texts = path.read_text("utf-8"), [], [], []
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts += filter(None, [text.strip()])

    @property
    def titles(self):
        return re.findall("<h3>(.*)</h3>", self.source)

    def cells_under(self, title):
        start = len(self.texts) - self.texts[::-1].index(title)
        return self.texts[start + 1 :]


@pytest.fixture(scope="module")
def frame():
    size = np.random.default_rng(0).normal(size=120)
    late = size > 0
    late[size.argmax()] = False
    columns = {"name": [f"Person {row}" for row in range(120)], COLUMN: size}
    return pl.DataFrame(columns | {TARGET: np.array(LABELS)[late.astype(int)]})


@pytest.fixture(scope="module")
def training(frame):
    return train(frame, TARGET, study=True)


@pytest.fixture(scope="module")
def page(training, tmp_path_factory):
    return Page(tmp_path_factory.mktemp("report") / "page.html", training)


def test_it_has_every_part(page, training):
    assert page.titles == [
        "Each class",
        "Confusion matrix",
        "Calibration",
        "Columns that matter",
        "Effect of each leading column",
        "Thresholds",
        "Precision against recall, and gains",
        "Leaving rows to a person",
        "Most confident mistakes",
        "Labels to check",
        "Columns used",
        "Columns left out",
        "Accuracy against k",
        "Learning curves",
    ]
    scores = training.evaluation.scores
    assert page.texts[page.texts.index("Accuracy") + 1] == percent(scores.accuracy)
    counts = [text for text in page.cells_under("Confusion matrix") if text.isdecimal()]
    assert counts[:4] == [str(count) for count in scores.confusion.flat]


def test_it_needs_nothing_from_elsewhere(page):
    assert all(link.startswith(("#", "data:image/svg+xml;base64,")) for link in page.links)
    assert not re.search(r"url\(|@import|https?:", page.source)


def test_names_stay_text(page):
    assert not {"script", "i"} & set(page.tags)
    assert {TARGET, COLUMN, LABELS[0], r"<b>\x1b&amp;"} <= set(page.texts)


def test_rows_go_by_number_with_their_reasons_and_no_others(page, frame):
    assert "Person" not in page.source
    for title in ("Most confident mistakes", "Labels to check"):
        row, *_, cells = page.cells_under(title)[5:10]
        assert row == str(frame[COLUMN].arg_max() + 1)
        assert cells.startswith(f"{COLUMN} {frame[COLUMN].max():.8g} (+0.")
    assert "holds cells of" in page.source


def test_rows_go_by_name_when_asked(frame, tmp_path):
    page = Page(tmp_path / "page", train(frame, TARGET, TableClassifier("knn"), id="name"))
    cells = page.cells_under("Most confident mistakes")
    assert (cells[0], cells[4]) == ("name", f"Person {frame[COLUMN].arg_max()}")
    assert "Learning curves" not in page.titles


def test_an_evaluation_gives_its_threshold_and_the_rows_seen(training, frame, tmp_path):
    page = Page(
        tmp_path / "page", evaluate(with_threshold(training.model, LABELS[0], 0.2), frame[:50])
    )
    assert f'answers "{LABELS[0]}" from a probability of 20.0% up' in page.texts
    assert "The model has seen 50 of these 50 rows in training" in page.source


@pytest.mark.parametrize("classes", [20, 100, 2000])
def test_many_classes_stay_within_bounds(tmp_path, classes):
    random, truth = np.random.default_rng(0), np.arange(6 * classes) % classes
    labels = [f"<class> {code}" for code in range(classes)]
    model = KNeighborsClassifier().fit(truth[:, np.newaxis], truth)
    chances = random.random((len(truth), classes), np.float32)
    page = Page(tmp_path / "page", assess(model, "kind", labels, truth, truth, chances))
    assert ("svg" in page.tags, "details" in page.tags) == (classes > 20, classes > 20)
    assert "Commonest confusions" in page.titles
    assert "not clearly better" in page.source
    assert "class" not in page.tags
    assert len(page.source) < 2e6
