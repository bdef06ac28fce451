"""The bag of networks, each trained without one fold.

Smooth networks suit some tables, and those with ramps suit others. One of each kind trains on the
same rows first, and the rest of the bag is made up in the proportion that their best mix suggests.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from nearnet import nn
from nearnet.base.progress import track
from nearnet.base.types import Array
from nearnet.kernels.runtime.threads import parallel_map
from nearnet.tabular.blending import brier, fit_temperature
from nearnet.tabular.examples import Deadline, Examples
from nearnet.tabular.networks.training import Member, Plan, train_member, without_ramps
from nearnet.tabular.predictor import Network, squash

_ROWS_COMPARED = 5000

# Trains a network for each fold and plan, given their seeds, a deadline and a bar to advance.
Trainers: TypeAlias = Callable[
    [Sequence[tuple[int, Plan]], Array, Deadline, Callable[[float], None]], list[Member]
]


def train_bag(
    examples: Examples,
    effort: Plan,
    deadline: Deadline,
    random: np.random.Generator,
    threads: int,
    elsewhere: Trainers | None = None,
) -> list[Member]:
    squashed, folds = squash(examples.features), folds_used(examples, effort)
    smooth = without_ramps(effort)
    kinds = [effort, smooth] if effort.ramps else [effort]
    left = len(folds) - 1 + len(kinds)

    def train_all(jobs: Sequence[tuple[int, Plan]]) -> list[Member]:
        nonlocal left
        seeds, at_once = random.integers(2**32, size=len(jobs)), max(1, min(threads, len(jobs)))
        if elsewhere is not None and jobs:
            own, left = deadline.part(len(jobs) / left), left - len(jobs)
            return elsewhere(jobs, seeds, own, advance)

        def train(job: int) -> Member:
            nonlocal left
            own, left = deadline.part(1 / -(-left // at_once)), left - 1
            return train_member(
                examples,
                squashed,
                *jobs[job],
                seed=seeds[job],
                deadline=own,
                threads=threads // at_once,
                advance=advance,
            )

        return parallel_map(train, range(len(jobs)), at_once)

    with track("Training networks", left) as advance:
        if len(kinds) == 1:
            return train_all([(fold, effort) for fold in folds])
        pilots = train_all([(0, kind) for kind in kinds])
        rows = np.flatnonzero(examples.folds == 0)[:_ROWS_COMPARED]
        logits = [pilot.judged.logits(squashed[rows], threads) for pilot in pilots]
        share = _first_share(logits, examples.codes[rows])
        sharp = round(share * (len(folds) + 1)) - 1
        rest = train_all([(fold, effort if fold <= sharp else smooth) for fold in folds[1:]])
    kept = pilots[1:] if sharp < 0 else pilots[:1] if sharp >= len(folds) else pilots
    return kept + rest


def folds_used(examples: Examples, effort: Plan) -> range:
    """The folds that are held out, each by at least one network."""
    return range(min(effort.members - bool(effort.ramps), examples.folds.max() + 1))


def _first_share(logits: Sequence[Array], truth: Array) -> float:
    """Return the first of two networks' share in their best mix, nearer a half for few rows."""
    one, other = (nn.softmax(own * fit_temperature(own, truth)) for own in logits)
    shares = np.linspace(0, 1, 21)
    errors = np.array([brier(truth, share * one + (1 - share) * other) for share in shares])
    return float(shares[np.argmin(len(truth) * errors + 2 * (shares - 0.5) ** 2)])


def calibrated(
    members: Sequence[Member], unseen: Examples, threads: int
) -> tuple[tuple[Network, ...], Array]:
    """Give the networks one temperature. Return them, and their probabilities for held-out rows."""
    logits = np.zeros((len(unseen.codes), unseen.classes), np.float32)
    folds = [member.fold for member in members]
    for _, network, fold, _ in members:
        if (own := unseen.folds == fold).any():
            logits[own] += network.logits(squash(unseen.features[own]), threads) / folds.count(fold)
    factor = fit_temperature(logits, unseen.codes)
    networks = tuple(
        replace(
            one,
            weights=(*one.weights[:-1], one.weights[-1] * factor),
            biases=(*one.biases[:-1], one.biases[-1] * factor),
        )
        for one, *_ in members
    )
    return networks, nn.softmax(logits * factor)


def mean_curves(members: Sequence[Member]) -> list[Array]:
    """Return the epochs of the longest run, and the members' mean of each curve at them."""
    epochs = max((member.curves[:, 0] for member in members), key=lambda own: own[-1])
    return [epochs] + [
        np.mean([np.interp(epochs, one.curves[:, 0], one.curves[:, place]) for one in members], 0)
        for place in (1, 2, 3)
    ]
