"""`python -m tests.storage.write_fixtures` writes the present format's files that do not exist yet.

Once a format is released, never write one of its files again.
"""

import json
import tempfile
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, PowerTransformer

import nearnet
from nearnet import nn
from nearnet.auto.training import train
from nearnet.storage.container import FORMAT_VERSION
from nearnet.tabular.networks.network import Network
from tests.storage.fixtures import CODES, KNOWN, NOTES, NUMBERS, TABLE, WORDS, answers

AMOUNTS = np.exp(NUMBERS[:, 0]) + NUMBERS[:, 1] ** 2
WEIGHTS = 1 + CODES[KNOWN] / 4


def _layers():
    layers = [nn.Scale(3), nn.Linear(3, 4), nn.ReLU(), nn.Dropout(0.1)]
    layers += [nn.SiLU(), nn.Tanh(), nn.Sigmoid(), nn.Linear(4, 3, bias=False)]
    model = nn.Model(layers, nn.CrossEntropy(0.1), nn.Adam(0.1, schedule=nn.CosineDecay(50)), 0)
    model.fit(NUMBERS[KNOWN], CODES[KNOWN], 30)
    return model


def _narrowed(part):
    """Keep three units of each hidden layer, so that the file is small."""
    if isinstance(part, Network):
        weights = tuple(w[: 3 if depth else None, :3] for depth, w in enumerate(part.weights))
        return replace(part, weights=weights, biases=tuple(bias[:3] for bias in part.biases))
    if is_dataclass(part):
        names = [field.name for field in fields(part) if field.init]
        return replace(part, **{name: _narrowed(getattr(part, name)) for name in names})
    return tuple(map(_narrowed, part)) if type(part) is tuple else part


def _table(model, targets=WORDS, *more):
    rows = TABLE.with_columns(*more, grade=pl.Series(targets))[KNOWN]
    if targets is AMOUNTS:
        model.fit(rows.drop("grade"), rows["grade"])
    else:
        model = train(rows, "grade", model, id="ticket").model
    model.fitted_ = _narrowed(model.fitted_)
    return model


def _sharded(scratch):
    (folder := scratch / "rows").mkdir()
    for half in (0, 1):
        TABLE[KNOWN][half::2].write_parquet(folder / f"{half}.parquet")
    model = nearnet.TableClassifier("knn")
    return train(folder, "grade", model, output=scratch / "model").model


def _changed_index():
    index = nearnet.NearestNeighbors(metric="manhattan").fit((NUMBERS[:30] * 4).astype(np.int8))
    index.add((NUMBERS[30:40] * 4).astype(np.int8))
    index.remove([2, 36, 39])
    return index


def _models(scratch):
    X, y, amounts = NUMBERS[KNOWN], WORDS[KNOWN], AMOUNTS[KNOWN]
    network = {"hidden_layer_sizes": 4, "learning_rate_init": 0.1, "tol": 0.01, "random_state": 0}
    scalers = PowerTransformer(), MinMaxScaler()
    return {
        "neighbours": nearnet.KNeighborsClassifier(4, class_weight={"low": 2}).fit(X, y, WEIGHTS),
        "sparse-neighbours": nearnet.KNeighborsClassifier(metric="cosine").fit(
            sparse.csr_array(X), y
        ),
        "tuned-neighbours": nearnet.KNeighborsClassifierCV(range(2, 5), p=1).fit(X, y),
        "regression-neighbours": nearnet.KNeighborsRegressor(weights="distance").fit(X, amounts),
        "index": _changed_index(),
        "transformer": nearnet.KNeighborsTransformer().fit(X),
        "perceptron": nearnet.MLPClassifier(**network).fit(X, y),
        "regression-perceptron": nearnet.MLPRegressor(**network).fit(X, amounts),
        "pipeline": make_pipeline(*scalers, nearnet.MLPClassifier(**network)).fit(X, y),
        "layers": _layers(),
        "table": _table(nearnet.TableClassifier(class_weight="balanced")),
        "table-network": _table(nearnet.TableClassifier("mlp", threshold=0.4), WORDS == "low"),
        "table-regression": _table(nearnet.TableRegressor(), AMOUNTS),
        "table-text": _table(nearnet.TableClassifier(text=["note"]), WORDS, NOTES),
        "table-sharded": _sharded(scratch),
    }


if __name__ == "__main__":
    (folder := Path(__file__).parent / f"format-{FORMAT_VERSION}").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for kind, model in _models(Path(scratch)).items():
            if not (path := folder / f"{kind}.nearnet").exists():
                nearnet.save(model, path)
                found = {name: one.tolist() for name, one in answers(model, kind).items()}
                path.with_suffix(".json").write_text(json.dumps(found) + "\n")
