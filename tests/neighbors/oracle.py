"""The voting rule, written as naively as possible."""

import numpy as np


def distances(queries, rows, metric="euclidean", p=None, w=None):
    queries, rows = np.asarray(queries, np.float64), np.asarray(rows, np.float64)
    if metric == "cosine":
        blank = ~queries.any(axis=1)[:, None] | ~rows.any(axis=1)
        halves = _sum(np.square(_unit(queries)[:, None] - _unit(rows))) / 2
        return np.where(blank, 1.0, np.where(halves < 1e-24, 0.0, halves))
    if metric == "inner_product":
        return -_sum(queries[:, None] * rows)
    gaps = np.abs(queries[:, None] - rows)
    if metric == "chebyshev":
        return gaps.max(axis=2)
    if metric == "hamming":
        return (gaps > 0).mean(axis=2)
    p = {"euclidean": 2, "manhattan": 1}.get(metric, p)
    return _sum(gaps**p * (1 if w is None else w)) ** (1 / p)


def _unit(rows):
    lengths = np.sqrt(_sum(rows * rows))[:, None]
    return rows * (1 / np.where(lengths > 0, lengths, 1))


def _sum(terms):
    """Add along the last axis in the documented order."""
    lanes = np.zeros((*terms.shape[:-1], 8))
    for column in range(terms.shape[-1]):
        lanes[..., column % 8] += terms[..., column]
    while (half := lanes.shape[-1] // 2) > 0:
        lanes = lanes[..., :half] + lanes[..., half:]
    return lanes[..., 0]


def leave_out(matrix):
    return np.where(np.eye(len(matrix), dtype=bool), np.nan, matrix)


def nearest(matrix, k):
    order = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(matrix, order, axis=1), order


def votes(matrix, k, power=0):
    """Each row's vote for each query."""
    all_votes = np.zeros(matrix.shape)
    for row, given in zip(matrix, all_votes, strict=True):
        (closest,), (order,) = nearest(row[None], k)
        exact = power > 0 and closest[0] == 0
        weights = (closest == 0) * 1.0 if exact else (closest / (closest[0] or 1)) ** -power
        tied = np.abs(row - closest[-1]) <= 1e-9 * closest[-1]
        closer = ~tied[order]
        given[order[closer]] = weights[closer]
        given[tied] = weights[~closer].sum() / tied.sum()
    return all_votes


def probabilities(matrix, codes, k, power=0, class_weights=1, row_weights=1):
    shares = (votes(matrix, k, power) * row_weights) @ np.eye(codes.max() + 1)[codes]
    shares *= class_weights
    return shares / shares.sum(axis=1, keepdims=True)


def means(matrix, values, k, power=0, row_weights=1):
    weights = votes(matrix, k, power) * row_weights
    return weights / weights.sum(axis=1, keepdims=True) @ values
