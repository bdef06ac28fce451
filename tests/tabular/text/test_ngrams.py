import re
from collections import Counter
from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from nearnet.tabular.text.ngrams import CHARACTERS, KIND_BITS, PAIR, WORD, count_ngrams
from nearnet.tabular.text.vocabulary import fit_vocabulary, joined, tfidf_matrix


def counted(text, kind=None, column=0):
    _, hashes, counts = count_ngrams(np.array([[text]], object), column)
    return {
        key: count
        for key, count in zip(hashes.tolist(), counts.tolist(), strict=True)
        if kind in (None, key & KIND_BITS)
    }


def test_the_hashes_never_change_since_saved_models_hold_them():
    hashes = counted("Größe: 42 EUR, ΟΔΟΣ 退款 😀 ﬁne")
    assert (len(hashes), sum(hashes)) == (136, 278162179175)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text("abAÉé1 \n,.退款😀", max_size=40))
def test_the_counts_are_those_of_a_naive_tokeniser(text):
    tokens = re.findall(r"[abé1]+|\S", text.lower())
    padded = [f" {chunk} " for chunk in text.lower().split()]
    runs = [one[i : i + n] for one in padded for n in range(2, 6) for i in range(len(one) - n + 1)]
    for kind, ngrams in (
        (WORD, tokens),
        (PAIR, pairwise(tokens)),
        (CHARACTERS, runs),
    ):
        assert sorted(counted(text, kind).values()) == sorted(Counter(ngrams).values())


def test_case_spacing_and_unicode_form_change_no_word_but_the_column_does():
    plain = counted("café жизнь 12", WORD)
    assert counted(" CAFE\u0301\u00a0\t\u0416\u0418\u0417\u041d\u042c \uff11\uff12", WORD) == plain
    assert not counted("café жизнь 12", WORD, column=1).keys() & plain.keys()


def test_rows_hold_the_weights_of_known_ngrams_whatever_the_batch(tickets):
    texts = np.array(tickets(1500)[0], object)[:, np.newaxis]
    vocabulary, _ = fit_vocabulary(texts[:50], 0, min_rows=2, most=10**6, threads=1)
    matrix = tfidf_matrix(joined([vocabulary]), texts, np.ones((1500, 1)), threads=2)
    places = {key: place for place, key in enumerate(vocabulary.hashes.tolist())}
    for row in (0, 700, 1499):
        expected = np.zeros(1 + len(places))
        for key, count in counted(texts[row, 0]).items():
            if key in places:
                expected[1 + places[key]] = vocabulary.weights[places[key]] * count**0.5
        is_run = vocabulary.hashes & KIND_BITS == CHARACTERS
        for family in (is_run, ~is_run):
            expected[1:][family] /= np.sqrt(1 + (expected[1:][family] ** 2).sum())
        expected[0], own = 1, slice(*matrix.starts[row : row + 2])
        found = np.bincount(matrix.columns[own], matrix.values[own], matrix.width)
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_large_table_gives_up_common_runs_of_characters_but_no_word(tickets, monkeypatch):
    texts = np.array(tickets(100)[0], object)[:, np.newaxis]
    whole, _ = fit_vocabulary(texts, 0, 1, 10**6, 1)
    monkeypatch.setattr("nearnet.tabular.text.vocabulary._MOST_ENTRIES", 8000)
    fewer, _ = fit_vocabulary(texts, 0, 1, 10**6, 1)
    sizes = [len(one.rows_of(texts, np.empty((100, 0))).values) for one in (whole, fewer)]
    assert 7900 <= sizes[1] <= 8100 < 12_000 < sizes[0]
    assert WORD not in np.setdiff1d(whole.hashes, fewer.hashes) & KIND_BITS
