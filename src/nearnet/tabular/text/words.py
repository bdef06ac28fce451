"""Which words move a model's answer, found by asking it about texts with and without them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from nearnet.base.types import Array
from nearnet.kernels.runtime.threads import blocks
from nearnet.tables.encoders.encoding import Encoding
from nearnet.tabular.text.encoder import NgramEncoder

# In Chinese and Japanese, which have no spaces, two characters stand for a word.
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W\u3040-\u9fff]+(?:['’-]\w+)*|[\U0001f300-\U0001faff]")  # noqa: RUF001
_TEXTS_READ, _CHARACTERS_READ = 5000, 2000
_MOST_CANDIDATES, _TEXTS_AT_ONCE = 3000, 64
_CONTEXT = 24  # characters
_NEGLIGIBLE = 0.25  # of the strongest word's effect


def words_by_class(
    encoding: Encoding, column: int, texts: Iterable[str], n: int = 8
) -> list[list[str]]:
    """Return the `n` words of these texts that speak most for each class, the strongest first.

    `column` is a place in `schema.textual`. For a number, the two lists hold the words that lower
    it and those that raise it. A word must come in two texts, and a common one counts for more.
    """
    texts, encoder = list(texts), _encoder(encoding, column)
    if encoder.is_coded:
        return []
    texts = texts[:: 1 + len(texts) // _TEXTS_READ]
    rows = Counter(word for text in texts for word in dict.fromkeys(_words(text.lower())))
    words = [word for word, count in rows.most_common(_MOST_CANDIDATES) if count > 1]
    scores = _by_class(encoder.scores(np.array(words or [""], object)))[: len(words)]
    if words:
        scores -= np.median(scores, axis=0)
    strengths = scores.T * np.log([1 + rows[word] for word in words])
    return [[words[one] for one in np.argsort(-own)[:n] if own[one] > 0] for own in strengths]


def telling_words(
    encoding: Encoding, column: int, texts: Array, codes: Array, signs: Array, n: int = 3
) -> list[list[str]]:
    """Return the `n` words of each text that do most to move its class in the way of its sign.

    A word's effect is what the score loses without it. For a number, the codes are all 1.
    """
    encoder, found = _encoder(encoding, column), []
    if encoder.is_coded:
        return [[] for _ in texts]
    for part in blocks(len(texts), _TEXTS_AT_ONCE):
        matches = [list(_WORD.finditer(text[:_CHARACTERS_READ])) for text in texts[part]]
        pairs = [_with_and_without(match) for own in matches for match in own]
        scores = _by_class(encoder.scores(np.array(pairs, object).ravel()))
        losses = np.split(scores[::2] - scores[1::2], np.cumsum(list(map(len, matches))))
        for own, loss, code, sign in zip(matches, losses, codes[part], signs[part], strict=False):
            effects: defaultdict[str, float] = defaultdict(float)
            for match, effect in zip(own, (np.sign(sign) * loss[:, code]).tolist(), strict=True):
                effects[match[0].lower()] += effect
            least = _NEGLIGIBLE * max([1e-6, *effects.values()])
            strongest = sorted(effects, key=effects.__getitem__, reverse=True)[:n]
            found.append([word for word in strongest if effects[word] > least])
    return found


def _with_and_without(word: re.Match[str]) -> tuple[str, str]:
    """Only the text near a word is scored, or the work would be quadratic in its length."""
    before = word.string[max(0, word.start() - _CONTEXT) : word.start()]
    after = word.string[word.end() : word.end() + _CONTEXT]
    return before + word[0] + after, before + after


def _words(text: str) -> list[str]:
    return _WORD.findall(text[:_CHARACTERS_READ])


def _by_class(scores: Array) -> Array:
    return np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores


def _encoder(encoding: Encoding, column: int) -> NgramEncoder:
    return [one for one in encoding.texts if isinstance(one, NgramEncoder)][column]
