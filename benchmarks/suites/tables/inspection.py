"""Contributions beside exact Shapley values and shap; the coverage of sets; novelty; drift."""

import time
import warnings
from collections.abc import Iterator
from itertools import product
from math import comb

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.data import labelled_table, tables_of
from benchmarks.harness import Comparison, best_time, print_table
from nearnet import TableClassifier, TableRegressor
from nearnet.auto.training import train
from nearnet.base.types import Array
from nearnet.tabular.inspection.inspector import Inspector
from nearnet.tabular.inspection.shapley import background_rows
from nearnet.tabular.inspection.synthetic import SyntheticRows

Model = TableClassifier | TableRegressor

EIGHT_COLUMNS = "bank_churn", "credit_default", "magic", "letter", "concrete", "california_housing"


def run(only: str = "") -> None:
    warnings.simplefilter("ignore")
    cases = {"exact": _exact, "shap": _shap, "bulk": _bulk, "cause": _cause}
    for name, case in (cases | {"sets": _sets, "novelty": _novelty, "drift": _drift}).items():
        if only in name:
            case()


def _fitted(name: str, columns: int | None = None) -> tuple[Model, pd.DataFrame, pd.Series]:
    """Return a model of two thirds of a table, and the other third."""
    X, y = labelled_table(name)
    X, unseen = (
        X.select_dtypes("number").iloc[:, -columns:] if columns else X,
        np.arange(len(y)) % 3 == 0,
    )
    model = TableRegressor() if name in tables_of("regression").index else TableClassifier()
    return model.fit(X[~unseen], y[~unseen]), X[unseen], y[unseen]


def _values(model: Model, X: pd.DataFrame) -> Array:
    return model.contributions(X)[[one.name for one in Inspector(model.fitted_).columns]].to_numpy()


def _worth(model: Model, row: Array, subsets: Array) -> Array:
    """Return the mean answer where each subset of the columns is the row's, by the model itself."""
    state = model.fitted_
    background = background_rows(SyntheticRows(state.profile, state.encoding))
    own, outputs = state.ensemble.answers(row[np.newaxis])[0], state.task.outputs
    rows = np.where(subsets[:, np.newaxis, state.encoding.sources], row, background)
    answers = state.ensemble.answers(rows.reshape(-1, len(row)))
    return (
        answers[:, own.argmax() if outputs > 2 else outputs - 1].reshape(len(subsets), -1).mean(1)
    )


def _exact_values(model: Model, X: pd.DataFrame) -> Array:
    width = len(model.schema_.columns)
    subsets = np.array(list(product([False, True], repeat=width)))
    weights = np.array([1 / (width * comb(width - 1, size)) for size in range(width)])
    worths = np.array([_worth(model, row, subsets) for row in model.encode(X)])
    sizes = subsets.sum(axis=1)
    return np.transpose(
        [(worths[:, has] - worths[:, ~has]) @ weights[sizes[~has]] for has in subsets.T]
    )


def _error(values: Array, exact: Array) -> float:
    return float(np.linalg.norm(values - exact) / np.linalg.norm(exact))


def _exact() -> None:
    print("\n### Contributions against exact Shapley values, on 8 columns\n")
    for name in EIGHT_COLUMNS:
        model, X, _ = _fitted(name, 8)
        ours, exact = _values(model, X[:40]), _exact_values(model, X[:40])
        print(f"{name}: the root mean square error is {_error(ours, exact):.1%} of the values'")


def _shap() -> None:
    print_table("Contributions of 2,000 rows, the surrogate's training included", _beside_shap())


def _beside_shap() -> Iterator[Comparison]:
    """KernelExplainer plays the same game, with the fewest subsets that are as accurate."""
    from shap import KernelExplainer

    for name, width in ("bank_churn", 8), ("magic", 10), ("credit_default", 12):
        _values(*_fitted(name, width)[:2])  # so that compiling is not timed
        model, X, _ = _fitted(name, width)
        start = time.perf_counter()
        ours = _values(model, X)
        seconds, some = time.perf_counter() - start, X[:12]
        exact = _exact_values(model, some)
        for subsets in (16, 24, 32, 48, 64, 96, 128, 192, 256):
            np.random.seed(0)
            start, theirs = time.perf_counter(), []
            for row in model.encode(some):
                worth = lambda masks, row=row, model=model: _worth(model, row, masks > 0)  # noqa: E731
                explainer = KernelExplainer(worth, np.zeros((1, width)))
                theirs.append(explainer.shap_values(np.ones(width), nsamples=subsets, l1_reg=False))
            their_seconds = (time.perf_counter() - start) * len(X) / len(some)
            errors = _error(ours[: len(some)], exact), _error(np.array(theirs), exact)
            if errors[1] <= errors[0]:
                break
        note = "error {:.1%} against {:.1%}, with {} subsets; shap is timed on 12 rows"
        peers = {"KernelExplainer": their_seconds}
        yield Comparison(f"{name}, {width} columns", seconds, peers, note.format(*errors, subsets))


def _bulk() -> None:
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(10_000, 20))).add_prefix("x")
    y = X.x0 + X.x1 * X.x2 + np.sin(2 * X.x3) + random.normal(size=len(X)) > 0
    TableClassifier().fit(X[:500], y[:500]).contributions(X[:10])
    fitting, model = best_time(lambda: TableClassifier().fit(X, y))
    training, _ = best_time(lambda: train(X.assign(y=y), "y"))
    start = time.perf_counter()
    model.contributions(X)
    seconds = time.perf_counter() - start
    case = Comparison("10,000 x 20", seconds, {"fit": fitting, "train": training})
    print_table("Contributions of every row, beside training on them", [case])


def _cause() -> None:
    """A row is flagged if any of the first three columns is extreme. The others are noise."""
    print("\n### Rows with one known cause, whose top reason names it\n")
    random = np.random.default_rng(0)
    for columns, model in product((8, 30), ("auto", "mlp", "knn")):
        X = random.normal(size=(8000, columns))
        causes = np.column_stack([X[:, 0] > 1.3, X[:, 1] < -1.3, abs(X[:, 2]) > 1.6])
        y = causes.any(axis=1) ^ (random.random(len(X)) < 0.03)
        rows = 4000 + np.flatnonzero(causes[4000:].sum(axis=1) == 1)
        values = _values(TableClassifier(model).fit(X[:4000], y[:4000]), X[rows])
        share = np.mean(abs(values).argmax(axis=1) == causes[rows].argmax(axis=1))
        print(f"{columns} columns, {model}: {share:.1%}")


def _sets() -> None:
    covered = {}
    for name in tables_of("tables").index:
        model, X, y = _fitted(name)
        truth = y.to_numpy()[:, np.newaxis] == model.classes_
        covered[name] = {p: (model.predict_set(X, p) & truth).any(1).mean() for p in (0.9, 0.95)}
    frame = pd.DataFrame(covered).T
    print(f"\n### The share of new rows that their sets cover\n\n{frame.describe().round(3)}")
    print(f"The mean distance from the coverage asked:\n{(frame - frame.columns).abs().mean()}")


def _novelty() -> None:
    print("\n### AUC of novelty, for rows of classes that training never saw\n")
    for name in ("optdigits", "pendigits", "letter", "segment", "plants_texture", "banking77"):
        X, y = labelled_table(name)
        is_new, unseen = y.isin(np.unique(y)[::4]).to_numpy(), np.arange(len(y)) % 3 == 0
        model = TableClassifier().fit(X[~unseen & ~is_new], y[~unseen & ~is_new])
        print(f"{name}: {roc_auc_score(is_new[unseen], model.novelty(X[unseen])):.3f}")


def _shifts(model: Model, X: pd.DataFrame) -> str:
    inspector, typed = Inspector(model.fitted_), model.schema_.replay(X, check=False)
    return "\n".join(inspector.shifts(inspector.count(typed, model.fitted_.answers(typed))))


def _drift() -> None:
    print("\n### Drift: one half of a table against the other, in 20 tries\n")
    for name in tables_of("business").index:
        X, y = labelled_table(name)
        alarms = named = moved = 0
        for seed in range(20):
            known, unseen = np.array_split(np.random.default_rng(seed).permutation(len(y)), 2)
            model, new = TableClassifier().fit(X.iloc[known], y.iloc[known]), X.iloc[unseen]
            alarms += bool(_shifts(model, new))
            if seed < 2:
                sizes = model.contributions(new[:300]).drop("base").to_pandas().abs().mean()
                for column in new[sizes.nlargest(3).index].select_dtypes("number"):
                    shifted = new.assign(**{column: new[column] + (-1) ** seed * new[column].std()})
                    named, moved = named + (f'"{column}"' in _shifts(model, shifted)), moved + 1
        print(f"{name}: {alarms} false alarms; {named} of {moved} shifted leading columns named")
