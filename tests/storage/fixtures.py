"""The saved models that every release must open, and the made-up rows behind them.

Never write one again: it stands for files that users have.
"""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

FILES = sorted(Path(__file__).parent.glob("format-*/*.nearnet"))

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
NOTES = pl.Series(
    "note",
    [f"order {step} is {word} priority, say {step % 5} of us" for step, word in enumerate(WORDS)],
)
KNOWN, ASKED = slice(0, 40), slice(36, 48)


def queries(kind):
    if kind == "table-text":
        return TABLE.with_columns(NOTES)[ASKED]
    return TABLE[ASKED] if kind.startswith("table") else NUMBERS[ASKED]


def answers(model, kind):
    """Return, by name, all that a model says of the queries."""
    rows, found = queries(kind), {}
    if hasattr(model, "predict_proba"):
        found |= {"probabilities": model.predict_proba(rows), "labels": model.predict(rows)}
    elif hasattr(model, "predict"):
        found["numbers"] = model.predict(rows)
    else:
        found["distances"], found["rows"] = model.kneighbors(rows)
    if hasattr(model, "predict_interval"):
        found["intervals"] = model.predict_interval(rows)
    return {name: np.asarray(one) for name, one in found.items()}
