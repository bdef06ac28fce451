"""Fitting the sparse members, and turning them into a few features for each text column.

The linear models learn from all the columns at once, and each text column has a network of its
own. So their weighted sum splits into one term for each column, which depends on no other.
"""

from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from nearnet.base.progress import track
from nearnet.base.types import Array
from nearnet.evaluation.splits import FOLDS
from nearnet.tables.encoders.encoding import Encoding
from nearnet.tabular.dataset import Dataset
from nearnet.tabular.deadline import Deadline
from nearnet.tabular.networks.network import smooth_clip
from nearnet.tabular.text.encoder import NgramEncoder, TextMember
from nearnet.tabular.text.network import NetworkFit
from nearnet.tabular.text.problem import Problem, run_jobs
from nearnet.tabular.text.stacking import stacking_weights
from nearnet.tabular.text.svm import MOST_OUTPUTS, LinearFit
from nearnet.tabular.text.vocabulary import fit_vocabulary, joined, tfidf_matrix

_MOST_NGRAMS, _MOST_FOR_NETWORK, _MOST_WEIGHTS = 2**19, 2**17, 2**24
# Beside a text's n-grams, whose length is about 1.4: the constant column, the factor on the other
# columns' features, and the greatest length of all those together.
_INTERCEPT, _DENSE_SCALE, _DENSE_LENGTH = 0.4, 0.4, 1.2
_LOGITS_PER_FEATURE = 4.0


class TextFit(NamedTuple):
    """The `encoding` and `dataset` with the texts' scores, and the `member`'s out-of-fold sums."""

    encoding: Encoding
    dataset: Dataset
    member: TextMember
    scores: Array


def fit_text(
    texts: Array,
    encoding: Encoding,
    dataset: Dataset,
    min_rows: int,
    deadline: Deadline,
    random: np.random.Generator,
    threads: int,
) -> TextFit:
    """Learn from the n-grams that `min_rows` rows share. Training rows are scored out of fold."""
    task, columns = dataset.task, range(texts.shape[1])
    before, after = np.hsplit(dataset.features, [dataset.features.shape[1] - dataset.ranked])
    is_linear, seed = task.outputs <= MOST_OUTPUTS, int(random.integers(2**32))
    most = min(_MOST_NGRAMS, _MOST_WEIGHTS // task.outputs) if is_linear else _MOST_FOR_NETWORK
    with track("Learning the text", 3) as advance:
        vocabularies, shared = zip(
            *(fit_vocabulary(texts, one, min_rows, most, threads) for one in columns), strict=True
        )
        vectors = sum(len(encoder.sources) for encoder in encoding.texts)
        dense, factors = _dense_columns(before, vectors)
        edges = accumulate([0, dense.shape[1], *(len(one.hashes) for one in vocabularies)])
        problem = Problem(
            tfidf_matrix(joined(vocabularies, shared), texts, dense, threads),
            [range(*pair) for pair in pairwise(edges)],
            _targets(dataset),
            task.outputs,
            task.name == "regression",
            dataset.folds % FOLDS,
            np.ones(len(texts), "f4") if dataset.weights is None else dataset.weights.astype("f4"),
        )
        advance(1)
        linear_fit = LinearFit(problem, seed)
        network_fits = [
            NetworkFit(problem, part, min(width, _MOST_FOR_NETWORK), seed)
            for part, width in zip(problem.parts[1:], shared, strict=True)
        ]
        jobs = [job for fit in (linear_fit, *network_fits) for job in fit.jobs]
        run_jobs(jobs, deadline, threads, lambda share: advance(2 * share))

    (linear, terms), networks = linear_fit.results(), [fit.results() for fit in network_fits]
    opinions = [*terms.sum(axis=1), *(held_out for _, held_out in networks)]
    unit = 1.0 if problem.is_regression else _LOGITS_PER_FEATURE
    shares = (stacking_weights(opinions, problem, random) / unit).astype(np.float32)
    linear, terms = (np.einsum("s,s...->...", shares[: len(one)], one) for one in (linear, terms))
    encoders = []
    for one, (network, held_out) in enumerate(networks):
        share, part = shares[one - len(networks)], problem.parts[1 + one]
        terms[1 + one] += share * held_out
        weights = linear[part.start : part.stop if is_linear else 0].copy(), network.hidden
        encoders.append(
            NgramEncoder(vocabularies[one], *weights, share * network.output, share * network.bias)
        )
    weights, bias = (
        linear[1 : dense.shape[1]] * factors[:, np.newaxis],
        linear[0] * np.float32(_INTERCEPT),
    )
    ngrams = sum(len(one.hashes) for one in vocabularies)
    member = TextMember(task, len(columns), weights, bias, unit, 0.0, ngrams)
    scores = terms.sum(axis=0)
    return TextFit(
        replace(encoding, texts=(*encoding.texts, *encoders)),
        dataset._replace(features=np.hstack([before, *terms[1:], after])),
        _in_units_of_task(member, scores, dataset) if problem.is_regression else member,
        scores,
    )


def _dense_columns(features: Array, vectors: int) -> tuple[Array, Array]:
    """Return a constant beside the clipped features, and the factors that those were scaled by.

    The last `vectors` features come from a text model, and have a scale of their own.
    """
    dense = np.full((len(features), 1 + features.shape[1]), _INTERCEPT, np.float32)
    factors = np.empty(features.shape[1], np.float32)
    if len(factors):
        dense[:, 1:] = smooth_clip(np.ascontiguousarray(features))
        squares = np.einsum("ij,ij->j", dense, dense)[1:] / len(dense)
        for part in np.split(np.arange(len(factors)), [len(factors) - vectors]):
            factors[part] = min(_DENSE_SCALE, _DENSE_LENGTH / (squares[part].sum() ** 0.5 or 1))
        dense[:, 1:] *= factors
    return dense, factors


def _targets(dataset: Dataset) -> Array:
    """Return class codes as they are, and numbers standardised, in logarithms under a log link."""
    task, targets = dataset.task, dataset.targets
    if task.name != "regression":
        return targets
    targets = task.network_targets(targets)
    if getattr(task, "link", "") == "log":
        targets = np.log(targets + 0.1)
    targets = targets - dataset.mean(targets)
    return np.asarray(targets / (dataset.mean(targets**2) ** 0.5 or 1)).clip(-5, 5)


def _in_units_of_task(member: TextMember, scores: Array, dataset: Dataset) -> TextMember:
    """Fit the line from standardised scores to what a network's output for a number would be."""
    from scipy.optimize import minimize

    rows = np.arange(0, len(scores), 1 + len(scores) // 20_000)
    sample, scores = dataset.take(rows), scores[rows]

    def with_line(line: Array) -> TextMember:
        return replace(member, scale=float(line[0]), offset=float(line[1]))

    def error(line: Array) -> float:
        return sample.error(with_line(line).from_scores(scores))

    return with_line(minimize(error, [0.7, 0.0], bounds=[(0, 5), (-5, 5)]).x)
