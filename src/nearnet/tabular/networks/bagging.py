"""The bag of networks, each trained without one fold.

Smooth networks suit some tables, and those with piecewise-linear encoding suit others. One of each
kind trains on the same rows first, and the rest of the bag is made up in the proportion that their
best mix suggests.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from nearnet.base.progress import track
from nearnet.base.types import Array
from nearnet.kernels.runtime.threads import parallel_map
from nearnet.tabular.dataset import Dataset
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.networks.network import Network, smooth_clip
from nearnet.tabular.networks.training import Plan, TrainedNetwork, train_network, without_bins

_ROWS_COMPARED = 5000

# Trains a network for each fold and plan, given their seeds, a deadline and a bar to advance.
Trainers: TypeAlias = Callable[
    [Sequence[tuple[int, Plan]], Array, Deadline, Callable[[float], None]], list[TrainedNetwork]
]


def train_bag(
    dataset: Dataset,
    plan: Plan,
    deadline: Deadline,
    random: np.random.Generator,
    threads: int,
    elsewhere: Trainers | None = None,
) -> list[TrainedNetwork]:
    clipped, folds = smooth_clip(dataset.features), folds_used(dataset, plan)
    smooth = without_bins(plan)
    kinds = [plan, smooth] if plan.bins else [plan]
    left = len(folds) - 1 + len(kinds)

    def train_all(jobs: Sequence[tuple[int, Plan]]) -> list[TrainedNetwork]:
        nonlocal left
        seeds, at_once = random.integers(2**32, size=len(jobs)), max(1, min(threads, len(jobs)))
        if elsewhere is not None and jobs:
            own, left = deadline.part(len(jobs) / left), left - len(jobs)
            return elsewhere(jobs, seeds, own, advance)

        def train(job: int) -> TrainedNetwork:
            nonlocal left
            own, left = deadline.part(1 / -(-left // at_once)), left - 1
            return train_network(
                dataset,
                clipped,
                *jobs[job],
                seed=seeds[job],
                deadline=own,
                threads=threads // at_once,
                advance=advance,
            )

        return parallel_map(train, range(len(jobs)), at_once)

    with track("Training networks", left) as advance:
        if len(kinds) == 1:
            return train_all([(fold, plan) for fold in folds])
        pilots = train_all([(0, kind) for kind in kinds])
        rows = np.flatnonzero(dataset.folds == 0)[:_ROWS_COMPARED]
        outputs = [pilot.checkpoint.outputs(clipped[rows], threads) for pilot in pilots]
        share = _first_share(outputs, dataset.take(rows))
        sharp = round(share * (len(folds) + 1)) - 1
        rest = train_all([(fold, plan if fold <= sharp else smooth) for fold in folds[1:]])
    kept = pilots[1:] if sharp < 0 else pilots[:1] if sharp >= len(folds) else pilots
    return kept + rest


def folds_used(dataset: Dataset, plan: Plan) -> range:
    """The folds that are held out, each by at least one network."""
    return range(min(plan.members - bool(plan.bins), dataset.folds.max() + 1))


def _first_share(outputs: Sequence[Array], unseen: Dataset) -> float:
    """Return the first of two networks' share in their best mix, nearer a half for few rows."""
    one, other = (unseen.task.from_outputs(own * _output_scale(own, unseen)) for own in outputs)
    shares = np.linspace(0, 1, 21)
    errors = np.array([unseen.error(share * one + (1 - share) * other) for share in shares])
    return float(shares[np.argmin(len(one) * errors + 2 * (shares - 0.5) ** 2)])


def _output_scale(outputs: Array, unseen: Dataset) -> float:
    return unseen.task.fit_output_scale(outputs, unseen.targets, unseen.weights)


def calibrated(
    members: Sequence[TrainedNetwork], unseen: Dataset, threads: int
) -> tuple[tuple[Network, ...], Array]:
    """Give the networks one temperature. Return them, and their answers for held-out rows."""
    outputs = np.zeros((len(unseen.targets), unseen.task.outputs), np.float32)
    folds = [member.fold for member in members]
    for _, checkpoint, fold, _ in members:
        if (own := unseen.folds == fold).any():
            clipped = smooth_clip(unseen.features[own])
            outputs[own] += checkpoint.outputs(clipped, threads) / folds.count(fold)
    factor = _output_scale(outputs, unseen)
    networks = tuple(
        replace(
            one,
            weights=(*one.weights[:-1], one.weights[-1] * factor),
            biases=(*one.biases[:-1], one.biases[-1] * factor),
        )
        for one, *_ in members
    )
    return networks, unseen.task.from_outputs(outputs * factor)


def mean_curves(members: Sequence[TrainedNetwork]) -> list[Array]:
    """Return the epochs of the longest run, and the members' mean of each curve at them."""
    epochs = max((member.curves[:, 0] for member in members), key=lambda own: own[-1])
    return [epochs] + [
        np.mean([np.interp(epochs, one.curves[:, 0], one.curves[:, place]) for one in members], 0)
        for place in (1, 2, 3)
    ]
