"""The saved models that every release must open, and the made-up rows behind them.

`python -m tests.storage.fixtures` writes those of the present format that do not exist yet.
Never write one again: it stands for files that users have.
"""

import json
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

from nearnet import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    MLPClassifier,
    TableClassifier,
    nn,
    save,
)
from nearnet.auto.training import train
from nearnet.neighbors.shards import Shards, write_shard
from nearnet.storage.container import FORMAT_VERSION
from nearnet.storage.shards import with_shards

# Plain arithmetic, since a random generator's stream may change between NumPy's releases.
STEPS = np.arange(48)
NUMBERS = (STEPS[:, np.newaxis] * [7, 11, 17] % [13, 9, 23] - 4) / 4
CODES = (NUMBERS[:, 0] > 0.4).astype(int) + (NUMBERS[:, 1] + NUMBERS[:, 2] > 2)
WORDS = np.array(["low", "middle", "très haut"])[CODES]
TABLE = pl.DataFrame(
    {
        "ticket": [f"T-{step:03}" for step in STEPS],
        "price": [f"{value:.2f}".replace(".", ",") for value in NUMBERS[:, 0]],
        "weight": np.where(STEPS % 7 == 3, np.nan, NUMBERS[:, 2]),
        "colour": np.array(["red", "green", "blue"])[(NUMBERS[:, 1] * 4).astype(int) % 3],
        "fragile": STEPS % 2 == 0,
        "sent": [date(2020, 1, 1) + timedelta(int(step) * 37 % 101) for step in STEPS],
        "grade": WORDS,
    }
)
KNOWN, ASKED = slice(0, 40), slice(36, 48)


def _layers():
    layers = [nn.Scale(3), nn.Linear(3, 4), nn.ReLU(), nn.Dropout(0.1)]
    layers += [nn.SiLU(), nn.Tanh(), nn.Sigmoid(), nn.Linear(4, 3, bias=False)]
    model = nn.Model(layers, nn.CrossEntropy(0.1), nn.Adam(0.1, schedule=nn.CosineDecay(50)), 0)
    model.fit(NUMBERS[KNOWN], CODES[KNOWN], 30)
    return model


def _table(rows=TABLE[KNOWN], **options):
    """Train, and then keep three units of each hidden layer, so that the file is small."""
    model = train(rows, "grade", TableClassifier(**options), id="ticket").model
    predictor = model.fitted_.predictor
    networks = tuple(
        replace(
            one,
            weights=tuple(w[: 3 if depth else None, :3] for depth, w in enumerate(one.weights)),
            biases=tuple(bias[:3] for bias in one.biases),
        )
        for one in predictor.networks
    )
    model.fitted_ = replace(model.fitted_, predictor=replace(predictor, networks=networks))
    return model


def _two_classes():
    rows = TABLE[KNOWN].with_columns(pl.col("grade") == "low")
    return _table(rows, model="mlp", class_weight="balanced", threshold=0.4)


def _sharded(folder):
    model = TableClassifier("knn").fit(TABLE[KNOWN].drop("grade"), WORDS[KNOWN])
    rows = model.fitted_.predictor.neighbours.rows
    folder.mkdir()
    shards = tuple(
        write_shard(folder, half, rows.points[half::2], rows.codes[half::2], rows.numbers[half::2])
        for half in (0, 1)
    )
    with_shards(model, Shards(folder, shards, rows.width, rows.classes))
    return model


def _fit(model, convert=np.asarray):
    return lambda: model.fit(convert(NUMBERS[KNOWN]), WORDS[KNOWN])


KINDS = {
    "neighbours": _fit(KNeighborsClassifier(4, weights="distance", class_weight={"low": 2})),
    "sparse-neighbours": _fit(KNeighborsClassifier(metric="cosine"), sparse.csr_array),
    "tuned-neighbours": _fit(KNeighborsClassifierCV(range(2, 5), p=1)),
    "perceptron": _fit(MLPClassifier(4, learning_rate_init=0.1, tol=0.01, random_state=0)),
    "layers": _layers,
    "table": _table,
    "table-network": _two_classes,
}


def queries(kind):
    return TABLE[ASKED] if kind.startswith("table") else NUMBERS[ASKED]


if __name__ == "__main__":
    (folder := Path(__file__).parent / f"format-{FORMAT_VERSION}").mkdir(exist_ok=True)
    sharded = {"table-sharded": lambda: _sharded(folder / "table-sharded.nearnet.shards")}
    for kind, make in (KINDS | sharded).items():
        if not (path := folder / f"{kind}.nearnet").exists():
            save(model := make(), path)
            expected = {"probabilities": model.predict_proba(queries(kind)).round(8).tolist()}
            if kind != "layers":
                expected["labels"] = model.predict(queries(kind)).tolist()
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
