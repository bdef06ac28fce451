"""Data for the benchmarks. Real tables come from the folder that `NEARNET_DATA` names."""

import gzip
import os
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from nearnet.base.types import Array

Split = tuple[Array, Array, Array, Array]

# Where Debian's dataset-fashion-mnist package puts its files.
FASHION_FOLDER = Path("/usr/share/datasets/fashion-mnist")


def data_file(*patterns: str) -> Path:
    """Find a file anywhere under the data folder, or raise FileNotFoundError."""
    if folder := os.environ.get("NEARNET_DATA"):
        for pattern in patterns:
            for path in Path(folder).rglob(pattern):
                return path
    raise FileNotFoundError(f"{patterns[0]} is not under NEARNET_DATA")


def tables_of(collection: str) -> pd.DataFrame:
    """Return the peers' recorded errors, with a row for each table of a collection."""
    return pd.read_csv(data_file(f"{collection}/peer_errors.csv"), index_col="table")


def labelled_table(name: str, rows: int | None = 6000) -> tuple[pd.DataFrame, pd.Series]:
    """Shuffle a table as it was for the peers' recorded errors, and cut it to so many rows."""
    frame = pd.read_csv(data_file(f"{name}.csv.gz"), keep_default_na=False, na_values=[""])
    frame = frame.iloc[np.random.RandomState(0).permutation(len(frame))[:rows]]
    return frame.drop(columns="target"), frame["target"]


def real_table(name: str) -> Split:
    """Shuffle a numeric table and split it 80/20 into X_train, y_train, X_test, y_test."""
    path = data_file(f"{name}.csv.gz", f"{name}.npz")
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            X, y = arrays["X"], arrays["y"]
    else:
        frame = pl.read_csv(path, infer_schema_length=None)
        X, y = frame.drop("target").to_numpy(), frame["target"].to_numpy()
    order = np.random.default_rng(0).permutation(len(X))
    X, y = X[order].astype(np.float32, order="C"), np.unique(y, return_inverse=True)[1][order]
    cut = len(X) - len(X) // 5
    return X[:cut], y[:cut], X[cut:], y[cut:]


def fashion() -> Split:
    def read(name: str, header: int) -> Array:
        content = gzip.decompress((FASHION_FOLDER / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    def images(part: str) -> Array:
        return read(f"{part}-images-idx3", 16).reshape(-1, 784) / np.float32(255)

    def labels(part: str) -> Array:
        return read(f"{part}-labels-idx1", 8).astype(np.int64)

    return images("train"), labels("train"), images("t10k"), labels("t10k")


def blobs(rows: int, columns: int, queries: int, classes: int = 10, spread: float = 1.0) -> Split:
    """Unit Gaussian clouds, one for each class, whose centres have standard deviation `spread`."""
    random = np.random.default_rng(0)
    centres = spread * random.standard_normal((classes, columns), np.float32)
    y = random.integers(classes, size=rows + queries)
    X = random.standard_normal((rows + queries, columns), np.float32)
    X += centres[y]
    return X[:rows], y[:rows], X[rows:], y[rows:]
