"""Tables with free text, beside TF-IDF with logistic regression, and skrub."""

import resource
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from skrub import tabular_pipeline
from threadpoolctl import threadpool_limits

from benchmarks.data import labelled_table, tables_of
from benchmarks.harness import Comparison, best_time, print_table
from nearnet import TableClassifier


def tfidf_logistic(frame: pd.DataFrame, texts: list[str]) -> Any:
    """Word and character TF-IDF of the texts, scaled numbers and one-hot categories."""
    numbers = list(frame.select_dtypes("number"))
    vectorisers = (
        {"ngram_range": (1, 2)},
        {"analyzer": "char_wb", "ngram_range": (2, 5), "min_df": 2},
    )
    columns = make_column_transformer(
        *(
            (TfidfVectorizer(sublinear_tf=True, **one), name)
            for name in texts
            for one in vectorisers
        ),
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore"), list(frame.columns.difference(numbers + texts))),
    )
    return make_pipeline(columns, LogisticRegression(C=10))


def compare(name: str) -> tuple[Comparison, Comparison]:
    """Fit two thirds of a table, and predict the rest."""
    frame, labels = labelled_table(f"text/{name}")
    cut = 2 * len(frame) // 3
    ours = TableClassifier().fit(frame[:cut], labels[:cut])
    texts = [column.name for column in ours.schema_.textual]
    frame = frame.fillna(dict.fromkeys(texts, ""))
    models = {
        "nearnet": ours,
        "scikit-learn": tfidf_logistic(frame, texts),
        "skrub": tabular_pipeline("classifier"),
    }
    fits, predictions, errors = {}, {}, []
    for label, model in models.items():
        # Logistic regression on sparse rows is quicker on one BLAS thread than on several.
        with threadpool_limits(1 if label == "scikit-learn" else None):
            fits[label], _ = best_time(partial(model.fit, frame[:cut], labels[:cut]), 0.3)
            predictions[label], found = best_time(partial(model.predict, frame[cut:]), 0.1)
        errors.append(f"{label} {np.mean(found != labels[cut:]):.3f}")
    note = f"wrong: {', '.join(errors)}"
    return (
        Comparison(f"{name}, {cut:,} rows", fits.pop("nearnet"), fits, note),
        Comparison(f"{name}, {len(frame) - cut:,} rows", predictions.pop("nearnet"), predictions),
    )


def a_million_texts() -> Iterator[Comparison]:
    """Each joins the halves of two real questions of one class, so that nearly all differ."""
    frame, labels = labelled_table("text/trec")
    words, random = [text.split() for text in frame["text"]], np.random.default_rng(0)
    texts, y = [], []
    for label, rows in labels.reset_index(drop=True).groupby(labels.to_numpy()).groups.items():
        pairs = random.choice(rows, (round(1e6 * len(rows) / len(labels)), 2)).tolist()
        texts += [" ".join(words[one][:4] + words[other][4:]) for one, other in pairs]
        y += [label] * len(pairs)
    order = random.permutation(len(y))
    texts, y = np.array(texts, object)[order], np.array(y)[order]
    seconds, model = best_time(lambda: TableClassifier().fit(texts, y))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    yield Comparison("fit", seconds, note=f"the process peaked at {peak:.1f} GB")
    seconds, found = best_time(lambda: model.predict(texts[:200_000]))
    yield Comparison("predict 200,000", seconds, note=f"{np.mean(found == y[:200_000]):.1%} right")


def run(only: str) -> None:
    warnings.simplefilter("ignore")
    if only in "million":
        print_table("A million short texts", a_million_texts())
    tables = [name for name in tables_of("text").index if only in name]
    if results := [compare(name) for name in tables]:
        print_table("Fitting a table with text", (fit for fit, _ in results))
        print_table("Predicting a table with text", (predicted for _, predicted in results))
