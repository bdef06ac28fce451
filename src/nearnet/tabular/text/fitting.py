"""Fitting the sparse members, and turning them into a few features for each text column.

The linear models learn from all the columns at once, and each text column has a network of its
own. So their weighted sum splits into one term for each column, which depends on no other.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from math import ceil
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
from nearnet.tabular.text.network import NetworkFit, SparseNetwork
from nearnet.tabular.text.problem import Problem, run_jobs
from nearnet.tabular.text.stacking import stacking_weights
from nearnet.tabular.text.svm import LinearFit
from nearnet.tabular.text.vocabulary import fit_vocabulary, joined, tfidf_matrix

_MOST_NGRAMS, _MOST_FOR_NETWORK, _MOST_WEIGHTS = 2**19, 2**17, 2**24
# Beside a text's n-grams, whose length is about 1.4: the constant column, the factor on the other
# columns' features, and the greatest length of all those together.
_INTERCEPT, _DENSE_SCALE, _DENSE_LENGTH = 0.4, 0.4, 1.2
_LOGITS_PER_FEATURE = 4.0
_MOST_SCORES_ALWAYS, _MOST_SCORES, _MOST_CELLS, _CODE_LENGTH = 96, 1024, 2**26, 60


class TextFit(NamedTuple):
    """The `encoding` and `dataset` with the texts' scores, and the `member`'s out-of-fold sums.

    Very many classes have no member. `share` is the texts' part in the variance of the sums.
    """

    encoding: Encoding
    dataset: Dataset
    member: TextMember | None
    scores: Array
    share: float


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
    before, after = np.hsplit(dataset.features, [dataset.features.shape[1] - dataset.ranked])
    dense, factors = _dense_columns(before, sum(len(one.sources) for one in encoding.texts))
    codebook, seed = _codebook(dataset, random), int(random.integers(2**32))
    is_coded = 2 < codebook.shape[1] < len(codebook)
    most = min(_MOST_NGRAMS, _MOST_WEIGHTS // codebook.shape[1]) // ceil(texts.shape[1] / 2)
    with track("Learning the text", 3) as advance:
        found = [
            fit_vocabulary(texts, one, min_rows, most, threads) for one in range(texts.shape[1])
        ]
        vocabularies, shared = zip(*found, strict=True)
        edges = accumulate([0, dense.shape[1], *(len(one.hashes) for one in vocabularies)])
        parts = [range(*pair) for pair in pairwise(edges)]
        matrix = tfidf_matrix(joined(vocabularies, shared), texts, dense, threads)
        problem = Problem(matrix, parts, codebook, *_by_row(dataset))
        advance(1)
        widths = () if is_coded else [min(count, _MOST_FOR_NETWORK) for count in shared]
        linear, terms, networks = _fit_members(problem, widths, seed, deadline, threads, advance)
    matrix.release()

    unit = 1.0 if problem.is_regression else _LOGITS_PER_FEATURE
    shares: Array = np.ones(1, np.float32)
    if not is_coded:
        shares = stacking_weights(terms, [own for _, own in networks], problem, random) / unit
    linear, terms = (np.einsum("s,s...->...", shares[: len(one)], one) for one in (linear, terms))
    encoders = []
    for place, part in enumerate(parts[1:]):
        network = SparseNetwork.silent(problem.outputs)
        if networks:
            (network, held_out), share = networks[place], shares[place - len(networks)]
            network = network._replace(output=share * network.output, bias=share * network.bias)
            terms[1 + place] += share * held_out
        own = linear[part.start : part.stop].copy()
        encoders.append(NgramEncoder(vocabularies[place], own, *network, is_coded))
    scores, member = terms.sum(axis=0), None
    if not is_coded:
        weights = linear[1 : dense.shape[1]] * factors[:, np.newaxis], linear[0] * _INTERCEPT
        ngrams = parts[-1].stop - parts[0].stop
        member = TextMember(dataset.task, len(encoders), *weights, unit, 0.0, ngrams)
        member = _in_units_of_task(member, scores, dataset) if problem.is_regression else member
    variances = terms[:, :: 1 + len(texts) // 5000].var(axis=1).sum(axis=1)
    own = [one for pair in zip(terms[1:], matrix.unfamiliar.T, strict=True) for one in pair]
    return TextFit(
        replace(encoding, texts=(*encoding.texts, *encoders)),
        dataset._replace(features=np.column_stack([before, *own, after])),
        member,
        scores,
        float(variances[1:].sum() / (variances.sum() or 1)),
    )


def _fit_members(
    problem: Problem,
    widths: Sequence[int],
    seed: int,
    deadline: Deadline,
    threads: int,
    advance: Callable[[float], None],
) -> tuple[Array, Array, list[tuple[SparseNetwork, Array]]]:
    """Return the results of the linear models, and of a network of each of these widths."""
    linear = LinearFit(problem, seed)
    pairs = zip(problem.parts[1:], widths, strict=False)
    networks = [NetworkFit(problem, part, width, seed) for part, width in pairs]
    jobs = linear.jobs + [job for network in networks for job in network.jobs]
    run_jobs(jobs, deadline, threads, lambda share: advance(2 * share))
    return *linear.results(), [network.results() for network in networks]


def _codebook(dataset: Dataset, random: np.random.Generator) -> Array:
    """Return each class's targets for the linear models, which are 1 or -1. A number has none.

    Where a score for each class would take too much memory, classes get random codes instead, as in
    error-correcting output codes. The table's networks and neighbours then tell them apart.
    """
    classes = dataset.task.outputs
    if classes > max(_MOST_SCORES_ALWAYS, min(_MOST_SCORES, _MOST_CELLS // len(dataset.targets))):
        return random.choice(np.array([-1, 1], np.float32), (classes, _CODE_LENGTH))
    if dataset.task.name == "regression":
        return np.empty((0, 1), np.float32)
    return 2 * np.eye(classes, dtype=np.float32)[:, int(classes == 2) :] - 1


def _by_row(dataset: Dataset) -> tuple[Array, Array, Array]:
    weights = np.ones(len(dataset.targets)) if dataset.weights is None else dataset.weights
    return _targets(dataset), dataset.folds % FOLDS, weights.astype(np.float32)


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
