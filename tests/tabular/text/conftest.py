import numpy as np
import polars as pl
import pytest

from nearnet import TableClassifier

TOPICS = {
    "billing": "invoice refund charged payment receipt",
    "login": "password locked account reset username",
    "shipping": "parcel courier delivery tracking late",
}
FILLER = [
    "the",
    "my",
    "is",
    "was",
    "please",
    "help",
    "with",
    "again",
    "today",
    "why",
    "this",
    "not",
    "and",
    "it",
    "has",
    "been",
]


def write_tickets(rows, seed=0):
    random = np.random.default_rng(seed)
    teams = random.choice(list(TOPICS), rows)
    words = ([*random.choice(FILLER, 6), *random.choice(TOPICS[one].split(), 2)] for one in teams)
    return [" ".join(random.permutation(own)) for own in words], teams


@pytest.fixture(scope="session")
def tickets():
    return write_tickets


@pytest.fixture(scope="session")
def of_texts():
    return TableClassifier().fit(*write_tickets(200))


@pytest.fixture(scope="session")
def mixed():
    """A table whose label needs both the text and the number, and a model of it."""
    texts, teams = write_tickets(300)
    amounts = np.random.default_rng(1).uniform(0, 100, 300)
    table = pl.DataFrame({"amount": amounts, "body": texts})
    labels = np.where(amounts > 75, "manager", teams)
    return table, labels, TableClassifier().fit(table[:240], labels[:240])
