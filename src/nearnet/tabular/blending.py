"""Fitting the `Blend` to the members' answers for held-out rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearnet.base.types import Array
from nearnet.tabular.dataset import Dataset
from nearnet.tabular.ensemble import Blend, Member

_BAG_ODDS = 2.5
_LEAST_SHARE = 0.02


def fit_blend(
    dataset: Dataset, rows: Array, by_member: Sequence[Array], networks: int, has_neighbours: bool
) -> tuple[Blend, Array]:
    """Return the blend, and answers for each half of the rows from one fitted to the other.

    `by_member` has the held-out answers of the bag, the neighbours and the others, where present.
    """
    task, prior = dataset.task, dataset.task.prior(dataset.targets, dataset.weights)
    stacked, answers = np.stack(by_member), np.empty(by_member[0].shape)

    def fit(part: Array) -> tuple[Array, Any]:
        weights = None if dataset.weights is None else dataset.weights[rows[part]]
        return task.fit_blend(list(stacked[:, part]), dataset.targets[rows[part]], weights, prior)

    is_odd = dataset.folds[rows] % 2 == 1
    for half in (is_odd, ~is_odd):
        shares, calibration = fit(half if half.all() else ~half)
        answers[half] = calibration.apply(np.einsum("m,mij->ij", shares, stacked[:, half]))
    shares, calibration = fit(np.arange(len(rows)))
    first_other, duplicate_weight = bool(networks) + has_neighbours, 0.0
    if has_neighbours:
        by_row = dataset.duplicates, dataset.targets
        duplicate_weight = task.fit_duplicate_weight(*by_row, rows, answers)
    blend = Blend(
        network_shares=np.full(networks, shares[0] / max(1, networks)),
        neighbour_share=float(shares[first_other - 1]) if has_neighbours else 0.0,
        other_shares=shares[first_other:],
        calibration=calibration,
        duplicate_weight=duplicate_weight,
    )
    return blend, answers


def with_bag_favoured(blend: Blend) -> Blend:
    """Raise the networks' share: a held-out row met one of them, but new rows meet their mean."""
    return _rescaled(blend, replace(blend, network_shares=blend.network_shares * _BAG_ODDS))


def without_minor_members(
    blend: Blend, others: Sequence[Member]
) -> tuple[Blend, tuple[Member, ...]]:
    """Drop the further members that have almost no share."""
    largest = max([blend.network_shares.sum(), blend.neighbour_share, *blend.other_shares])
    kept = np.flatnonzero(blend.other_shares >= _LEAST_SHARE * largest)
    fewer = replace(blend, other_shares=blend.other_shares[kept])
    return _rescaled(blend, fewer), tuple(others[place] for place in kept.tolist())


def _rescaled(old: Blend, new: Blend) -> Blend:
    """Scale the `new` shares to the sum that the `old` had."""
    before, after = (
        float(one.network_shares.sum() + one.neighbour_share + one.other_shares.sum())
        for one in (old, new)
    )
    return replace(
        new,
        network_shares=new.network_shares * (before / after),
        neighbour_share=new.neighbour_share * (before / after),
        other_shares=new.other_shares * (before / after),
    )
