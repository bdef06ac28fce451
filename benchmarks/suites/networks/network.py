"""Training at equal network, batch, epochs and threads, beside scikit-learn, PyTorch and JAX."""

import warnings
from contextlib import suppress
from functools import partial

import numpy as np
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning

import nearnet
from benchmarks.data import blobs
from benchmarks.harness import Comparison, best_time, print_table
from benchmarks.network_peers import Job, jax_training, torch_training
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
WIDE_CASES = [
    (25_600, (768, 1024, 1024, 100), 512, 1),
    (12_800, (384, 512, 512, 77), 256, 2),
    (25_600, (784, 256, 128, 10), 256, 2),
]


def run(only: str) -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    regression = [(rows, (*widths[:-1], 1), *effort) for rows, widths, *effort in CASES]
    for task, precision, cases in [
        ("classification", "float32", CASES),
        ("regression", "float32", regression),
        ("classification", "bfloat16", WIDE_CASES),
    ]:
        title = f"{task} in {precision}"
        if chosen := [case for case in cases if only in f"{title} {name_of(*case)}"]:
            rows = (compare(name_of(*case), make_job(*case, precision)) for case in chosen)
            print_table(f"Network: {title}, with Adam ({ISA}, {THREADS} threads)", rows)


def name_of(rows: int, widths: tuple[int, ...], batch: int, epochs: int) -> str:
    return f"{'-'.join(map(str, widths))}, batch {batch}, {rows:,} rows x {epochs}"


def make_job(rows: int, widths: tuple[int, ...], batch: int, epochs: int, precision: str) -> Job:
    # The clouds overlap alike at any width, so that every loss stays well above 0.
    classes = widths[-1] if widths[-1] > 1 else 5
    X, y, _, _ = blobs(rows, widths[0], 0, classes, spread=2 / np.sqrt(widths[0]))
    if widths[-1] == 1:
        y = ((y - y.mean()) / y.std()).astype(np.float32)
    return Job(X, y, widths, batch, epochs, THREADS, precision)


def compare(name: str, job: Job) -> Comparison:
    kind = "MLPRegressor" if job.is_regression else "MLPClassifier"
    fit = partial(fit_estimator, getattr(nearnet, kind), job, precision=job.precision)
    fit()  # Compiling could take the whole budget.
    ours, loss = best_time(fit)
    peers, others = {}, {"PyTorch": torch_training}
    if job.precision == "float32":
        peers["scikit-learn"] = partial(fit_estimator, getattr(neural_network, kind), job)
        others["JAX"] = jax_training
    for peer, prepare in others.items():
        with suppress(ImportError):
            peers[peer] = prepare(job)
    times, losses = {}, {}
    for peer, train in peers.items():
        times[peer], losses[peer] = best_time(train)
    np.testing.assert_allclose(list(losses.values()), loss, rtol=0.1, err_msg=name)
    note = f"loss {loss:.3f}; peers " + ", ".join(f"{one:.3f}" for one in losses.values())
    return Comparison(name, ours, times, note)


def fit_estimator(kind: type, job: Job, **options: str) -> float:
    """The estimators alone also pay for checking their input, and for the default L2 penalty."""
    model = kind(
        hidden_layer_sizes=job.widths[1:-1],
        batch_size=job.batch,
        max_iter=job.epochs,
        n_iter_no_change=job.epochs,
        random_state=0,
        **options,
    )
    return float(model.fit(job.X, job.y).loss_)
