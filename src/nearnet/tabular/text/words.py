"""Which words move a model's answer, found by asking it about texts with and without them."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from nearnet.base.types import Array
from nearnet.tables.encoders.encoding import Encoding
from nearnet.tabular.text.encoder import NgramEncoder

# In Chinese and Japanese, which have no spaces, two characters stand for a word.
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W\u3040-\u9fff]+(?:['’-]\w+)*|[\U0001f300-\U0001faff]")  # noqa: RUF001
_TEXTS_READ, _CHARACTERS_READ = 5000, 2000
_MOST_CANDIDATES = 3000
_NEGLIGIBLE = 0.25  # of the strongest word's effect


def words_by_class(
    encoding: Encoding, column: int, texts: Iterable[str], n: int = 8
) -> list[list[str]]:
    """Return the `n` words of these texts that speak most for each class, the strongest first.

    `column` is a place in `schema.textual`. For a number, the two lists hold the words that lower
    it and those that raise it. A word must come in two texts, and a common one counts for more.
    """
    texts, encoder = list(texts), _encoder(encoding, column)
    texts = texts[:: 1 + len(texts) // _TEXTS_READ]
    rows = Counter(word for text in texts for word in dict.fromkeys(_words(text.lower())))
    words = [word for word, count in rows.most_common(_MOST_CANDIDATES) if count > 1]
    scores = _by_class(encoder.scores(np.array(words or [""], object)))[: len(words)]
    if words:
        scores -= np.median(scores, axis=0)
    strengths = scores.T * np.log([1 + rows[word] for word in words])
    return [[words[one] for one in np.argsort(-own)[:n] if own[one] > 0] for own in strengths]


def telling_words(
    encoding: Encoding, column: int, texts: Array, classes: Array, signs: Array, n: int = 3
) -> list[list[str]]:
    """Return the `n` words of each text without which its score would be furthest from what it is.

    Only words that push the row's class in the direction of its sign are given. With two classes,
    or for a number, the sign is that of the second class, or of the number.
    """
    encoder, found = _encoder(encoding, column), []
    for text, code, sign in zip(texts.tolist(), classes.tolist(), signs.tolist(), strict=True):
        found.append(_telling(encoder, text[:_CHARACTERS_READ], code, sign)[:n])
    return found


def _telling(encoder: NgramEncoder, text: str, code: int, sign: float) -> list[str]:
    places = [match.span() for match in _WORD.finditer(text)]
    # Only the text near a word is scored, so that the work grows with the length, not its square.
    pairs = [
        (
            text[max(0, first - 24) : last + 24],
            text[max(0, first - 24) : first] + text[last : last + 24],
        )
        for first, last in places
    ]
    scores = encoder.scores(np.array(pairs, object).ravel())
    own = scores[:, code if scores.shape[1] > 1 else 0]
    effects: Counter[str] = Counter()
    for (first, last), effect in zip(places, (own[::2] - own[1::2]).tolist(), strict=True):
        effects[text[first:last].lower()] += effect if sign >= 0 else -effect
    least = _NEGLIGIBLE * max([1e-6, *effects.values()])
    return [word for word, effect in effects.most_common() if effect > least]


def _words(text: str) -> list[str]:
    return _WORD.findall(text[:_CHARACTERS_READ])


def _by_class(scores: Array) -> Array:
    return np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores


def _encoder(encoding: Encoding, column: int) -> NgramEncoder:
    return [one for one in encoding.texts if isinstance(one, NgramEncoder)][column]
