"""The bag of networks, each trained without one fold.

First one network of each kind, a *pilot*, trains without fold 0. The weights of the pilots' best
mixture then decide how many networks of each kind train for the other folds.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import TypeAlias

import numpy as np

from nearnet.base.progress import track
from nearnet.base.types import Array
from nearnet.kernels.runtime.threads import parallel_map
from nearnet.tabular.dataset import Dataset
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.networks.inference import Bag
from nearnet.tabular.networks.network import Network, smooth_clip
from nearnet.tabular.networks.plans import Plan
from nearnet.tabular.networks.training import TrainedNetwork, train_network

_LEAST_SHARE = 0.2  # for a pilot to be kept
_MIX_PRIOR = 30.0  # the strength, in rows, of the prior that the mixture is equal

# Trains a network for each fold and plan, given their seeds, a deadline and a bar to advance.
Trainers: TypeAlias = Callable[
    [Sequence[tuple[int, Plan]], Array, Deadline, Callable[[float], None]], list[TrainedNetwork]
]


def train_bag(
    dataset: Dataset,
    kinds: Sequence[Plan],
    folds: range,
    deadline: Deadline,
    random: np.random.Generator,
    threads: int,
    elsewhere: Trainers | None = None,
) -> list[TrainedNetwork]:
    clipped, left = smooth_clip(dataset.features), len(folds) - 1 + len(kinds)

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
            return train_all([(fold, kinds[0]) for fold in folds])
        pilots = train_all([(0, kind) for kind in kinds])
        unseen = dataset.few(np.flatnonzero(dataset.folds == 0))
        outputs = [Bag([pilot.checkpoint]).outputs(unseen.features, threads) for pilot in pilots]
        shares = _best_mix(outputs, unseen)
        # The rest go one at a time to the kind that is furthest short of its share.
        counts = (shares >= _LEAST_SHARE).astype(int)
        jobs, total = [], counts.sum() + len(folds) - 1
        for fold in folds[1:]:
            counts[kind := int(np.argmax(shares * total - counts))] += 1
            jobs.append((fold, kinds[kind]))
        rest = train_all(jobs)
    return [one for one, share in zip(pilots, shares, strict=True) if share >= _LEAST_SHARE] + rest


def folds_used(dataset: Dataset, rows: int) -> range:
    """The folds that are held out, each by at least one network, for a table of so many rows."""
    return range(min(5 if rows < 30_000 else 3, dataset.folds.max() + 1))


def _best_mix(outputs: Sequence[Array], unseen: Dataset) -> Array:
    """Return networks' shares in their best mix, nearer to equal ones where rows are few."""
    task, count = unseen.task, len(outputs)
    answers = [task.from_outputs(own * _output_scale(own, unseen)) for own in outputs]
    # The squared error of a mix is a quadratic form, which the errors of the pairs determine.
    pairs = np.array([[unseen.error((one + other) / 2) for one in answers] for other in answers])
    products = 2 * pairs - (pairs.diagonal() + pairs.diagonal()[:, np.newaxis]) / 2
    products *= len(unseen.targets) / (pairs.min() + 1e-12)
    mixes = np.array([mix for mix in product(range(11), repeat=count) if sum(mix) == 10]) / 10
    errors = np.einsum("mi,ij,mj->m", mixes, products + _MIX_PRIOR * np.eye(count), mixes)
    return np.asarray(mixes[errors.argmin()])


def _output_scale(outputs: Array, unseen: Dataset) -> float:
    return unseen.task.fit_output_scale(outputs, unseen.targets, unseen.weights)


def calibrated(
    members: Sequence[TrainedNetwork], unseen: Dataset, threads: int
) -> tuple[tuple[Network, ...], Array]:
    """Give the networks one temperature. Return them, and their answers for held-out rows."""
    outputs = np.zeros((len(unseen.targets), unseen.task.outputs), np.float32)
    for fold in {member.fold for member in members}:
        bag = Bag([one.checkpoint for one in members if one.fold == fold])
        own = unseen.folds == fold
        outputs[own] = bag.outputs(unseen.features[own], threads)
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


def gain_from_averaging(members: Sequence[TrainedNetwork], unseen: Dataset) -> float:
    """Return by what share the pilots' mean errs less than the best of them alone."""
    pilots = [member.checkpoint for member in members if member.fold == 0]
    if not len(rows := np.flatnonzero(unseen.folds == 0)):
        return 0.0
    unseen, task = unseen.few(rows), unseen.task
    outputs = [Bag([pilot]).outputs(unseen.features) for pilot in pilots]
    *alone, together = (
        unseen.error(task.from_outputs(one)) for one in (*outputs, np.mean(outputs, 0))
    )
    return float(np.clip(1 - np.sqrt(together / (min(alone) + 1e-30)), 0, 0.15))


def mean_curves(members: Sequence[TrainedNetwork]) -> list[Array]:
    """Return the epochs of the longest run, and the members' mean of each curve at them."""
    epochs = max((member.curves[:, 0] for member in members), key=lambda own: own[-1])
    return [epochs] + [
        np.mean([np.interp(epochs, one.curves[:, 0], one.curves[:, place]) for one in members], 0)
        for place in (1, 2, 3)
    ]
