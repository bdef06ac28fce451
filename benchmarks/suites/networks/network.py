"""Training at equal network, batch, epochs and threads, beside scikit-learn, PyTorch and JAX."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning

from benchmarks.data import blobs
from benchmarks.harness import Comparison, best_time, print_table
from benchmarks.network_peers import Job, jax_training, torch_training
from nearnet import MLPClassifier
from nearnet.kernels.runtime.cpu import ISA
from nearnet.kernels.runtime.threads import thread_count

THREADS = thread_count(None)

# Rows, widths, batch and epochs.
CASES = [
    (104, (4, 100, 3), 104, 500),
    (16_000, (16, 100, 26), 200, 10),
    (51_200, (54, 128, 128, 7), 128, 3),
    (51_200, (54, 256, 256, 256, 7), 256, 2),
    (25_600, (784, 256, 128, 10), 256, 2),
    (20_000, (37, 75, 51, 5), 100, 5),
    (16_000, (54, 128, 128, 7), 32, 2),
    (12_800, (128, 512, 512, 10), 256, 2),
]


def run(only: str) -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    print_table(f"Network: Adam in float32 ({ISA}, {THREADS} threads)", comparisons(only))


def comparisons(only: str) -> Iterator[Comparison]:
    for rows, widths, batch, epochs in CASES:
        name = f"{'-'.join(map(str, widths))}, batch {batch}, {rows:,} rows x {epochs}"
        if only in name:
            # The clouds overlap alike at any width, so that every loss stays well above 0.
            X, y, _, _ = blobs(rows, widths[0], 0, widths[-1], spread=2 / np.sqrt(widths[0]))
            yield compare(name, Job(X, y, widths, batch, epochs, THREADS))


def compare(name: str, job: Job) -> Comparison:
    fit_estimator(MLPClassifier, job)  # Compiling could take the whole budget.
    ours, loss = best_time(partial(fit_estimator, MLPClassifier, job))
    peers = {"scikit-learn": partial(fit_estimator, neural_network.MLPClassifier, job)}
    for peer, prepare in {"PyTorch": torch_training, "JAX": jax_training}.items():
        with suppress(ImportError):
            peers[peer] = prepare(job)
    times, losses = {}, {}
    for peer, train in peers.items():
        times[peer], losses[peer] = best_time(train)
    np.testing.assert_allclose(list(losses.values()), loss, rtol=0.1, err_msg=name)
    note = (
        f"{times['scikit-learn'] / ours:.1f}x scikit-learn; loss {loss:.3f}, "
        f"peers {min(losses.values()):.3f} to {max(losses.values()):.3f}"
    )
    return Comparison(name, ours, times, note)


def fit_estimator(kind: type, job: Job) -> float:
    """The estimators alone also pay for checking their input, and for the default L2 penalty."""
    model = kind(
        job.widths[1:-1],
        batch_size=job.batch,
        max_iter=job.epochs,
        n_iter_no_change=job.epochs,
        random_state=0,
    )
    return float(model.fit(job.X, job.y).loss_)
