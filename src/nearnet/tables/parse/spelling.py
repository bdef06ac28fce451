"""The one rule for when two spellings are the same label or category, and which mean missing."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime
from decimal import Context

import numpy as np
import polars as pl

from nearnet.base.errors import notice
from nearnet.base.types import Array, Data
from nearnet.tables.frames import as_series, as_text, is_null, map_distinct
from nearnet.tables.phrases import listed

MISSING, UNSEEN = -1, -2

# A spreadsheet saves TRUE and FALSE in its user's language.
TRUTHS = dict.fromkeys(("true", "yes", "y", "t", "1", "wahr", "vrai", "verdadero"), 1)
TRUTHS |= dict.fromkeys(("false", "no", "n", "f", "0", "falsch", "faux", "falso"), 0)

_MISSING_MARK = re.compile(
    r"|\?|NA|(?i:n/a|null|<na>|\((null|blank)\))|nan|NaN|NAN|NaT|\\N"
    r"|#(?i:n/?[abdv]|[¡¿]?[a-z/0]{3,8}[!?])|#{4,}"  # spreadsheets' errors, in any language
)
_PLAIN_NUMBER = re.compile(r"[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]\d{1,3})?", re.ASCII)
_REGIONS = {"EMEA", "APAC", "LATAM", "EU", "EUROPE", "ASIA"}
_CAPITAL_WORDS = {"NO", "YES", "OK", "LOW", "MED", "MID", "HIGH", "GOOD", "BAD", "PASS", "FAIL"}
_CAPITAL_WORDS |= {"TRUE", "MALE", "POS", "NEG", "ON", "OFF", "UP", "DOWN", "WIN", "WON", "LOST"}
_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\ufeff"))


def tidy(text: str) -> str:
    """Return the text in one Unicode form, with single spaces and none at either end."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_INVISIBLE).split())


def is_missing(text: str) -> bool:
    return _MISSING_MARK.fullmatch(tidy(text)) is not None


def spelling(text: str) -> str:
    """Return the form in which two cells are compared.

    >>> [spelling(text) for text in (" +1.0", "1e+3", "007", "New  York")]
    ['1', '1000', '007', 'New York']
    """
    text = tidy(text)
    if not _PLAIN_NUMBER.fullmatch(text):
        return text
    exact = Context(prec=len(text))
    return f"{exact.create_decimal(text).normalize(exact):zf}"


def find_levels(text: pl.Series, literal: Collection[str] | bool = ()) -> tuple[str, ...]:
    """Return a column's distinct values, commonest first, each in its commonest spelling.

    Marks of missing are values too if they are among `literal`, or if that is True.
    """
    rows: Counter[str] = Counter()
    typed: dict[str, str] = {}
    counts = text.drop_nulls().alias("cell").value_counts()
    for cell, count in counts.sort("count", "cell", descending=[True, False]).iter_rows():
        key = spelling(cell)
        # 3.1 and 3.10 side by side are versions or sections, and not one number.
        if "." in key and tidy(typed.get(key, cell)).lstrip("+0") != tidy(cell).lstrip("+0"):
            key = f"{key} {tidy(cell)}"
        rows[key] += count
        typed.setdefault(key, cell.strip())
    marks = [key for key in rows if is_missing(key)]
    marks = [key for key in marks if not key or not (literal is True or key in (literal or ()))]
    if _are_short_codes(rows.keys() - marks):
        marks = [mark for mark in marks if mark != "NA"]
    for mark in marks:
        del rows[mark]
    cases: dict[str, list[str]] = {}
    for key, _ in rows.most_common():
        cases.setdefault(key.casefold(), []).append(key)
    merged = [keys for keys in cases.values() if len(keys) > 1 and _is_one_word(keys)]
    if _are_answers(cases):
        ranked = [key for key, _ in rows.most_common()]
        sides = ([key for key in ranked if TRUTHS[key.casefold()] == side] for side in (0, 1))
        merged = [keys for keys in sides if len(keys) > 1]
    for commonest, *others in merged:
        rows[commonest] += sum(map(rows.pop, others))
    if merged:
        notice(f"{listed([text.name])}: spellings such as {listed(merged[0])} count as one value")
    return tuple(typed[key] for key in sorted(rows, key=lambda key: (-rows[key], key)))


def _are_short_codes(keys: Collection[str]) -> bool:
    """Say whether these are codes, among which NA may mean Namibia or North America."""
    codes = [bool(re.fullmatch("[A-Z]{2,4}", key)) and key not in _CAPITAL_WORDS for key in keys]
    return 2 * sum(codes) > len(codes) or any(key.upper() in _REGIONS for key in keys)


def _is_one_word(keys: Sequence[str]) -> bool:
    """Say whether letter case is only typing habit here. In codes (hid, hId; Co, CO) it is not."""
    habitual = all(key in (key.lower(), key.upper(), key.title(), key.capitalize()) for key in keys)
    return habitual and (sum(map(str.isalpha, keys[0])) > 2 or keys[0].lower() == "no")


def _are_answers(words: Collection[str]) -> bool:
    """Say whether these all mean yes or no. Among T, F and N, the last two may well differ."""
    if not all(word in TRUTHS for word in words):
        return False
    spelled_out = any(len(word) > 1 for word in words)
    initials = [
        TRUTHS[one] for one in words if len(one) == 1 and (one.isalpha() or not spelled_out)
    ]
    return len(set(initials)) == len(initials) and len({TRUTHS[word] for word in words}) == 2


def loose_spelling(level: str) -> str:
    """Return the spelling without case, or punctuation at its ends, to find likely typos."""
    return spelling(level).casefold().strip(".!'\" ")


def mention_lookalikes(levels: Iterable[str], name: str) -> None:
    alike: dict[str, list[str]] = {}
    for level in levels:
        alike.setdefault(loose_spelling(level), []).append(level)
    if groups := [listed(group) for group in alike.values() if len(group) > 1]:
        notice(f"{name} has values that look alike but are kept apart: {'; '.join(groups[:5])}")


class Lookup:
    """Finds cells among known levels: as spelled, or else by the one level that they resemble."""

    def __init__(self, levels: Sequence[str]) -> None:
        keys = [spelling(level) for level in levels]
        self._exact = {key: code for code, key in enumerate(keys)}
        self._as_typed = {level: code for code, level in enumerate(levels)}
        likenesses: list[Callable[[str], object]] = [str.casefold, _as_spreadsheets_save]
        if all(key.casefold() in TRUTHS for key in keys):
            likenesses.append(_as_truth)
        self._alike = []
        for likeness in likenesses:
            codes: dict[object, int] = {}
            for code, form in enumerate(map(likeness, keys)):
                codes[form] = UNSEEN if form in codes else code
            self._alike.append((likeness, codes))

    def code(self, cell: str) -> int:
        if (code := self._as_typed.get(cell.strip())) is not None:
            return code
        key = spelling(cell)
        if key in self._exact:
            return self._exact[key]
        if is_missing(key):
            return MISSING
        for likeness, codes in self._alike:
            if likeness(key) in codes:
                return codes[likeness(key)]
        return UNSEEN

    def code_of(self, cell: object) -> int:
        """Find a cell of any type, as `codes` would in a column."""
        if isinstance(cell, str):
            return self.code(cell)
        if is_null(cell):
            return MISSING
        code = self.code(str(cell).lower() if isinstance(cell, bool) else str(cell))
        # Polars spells some types, such as dates, in its own way.
        if code == UNSEEN and isinstance(cell, datetime):
            return self.code(cell.isoformat(" ", "microseconds"))
        if code == UNSEEN and isinstance(cell, float) and abs(cell) < 1e38:
            return self.code(str(np.float32(cell))) if float(np.float32(cell)) == cell else code
        return code

    def codes(self, values: pl.Series) -> Array:
        text = as_text(values)
        if len(text) <= 4 * len(self._as_typed):
            return map_distinct(text, self.code, np.int32)
        # Nearly all cells are spelled just as a level is, and one cast finds those.
        places = text.cast(pl.Enum(list(self._as_typed)), strict=False).to_physical()
        codes = np.array([*self._as_typed.values(), MISSING], np.int32)
        codes = codes.take(places.cast(pl.Int32).fill_null(-1).to_numpy())
        if places.null_count() > text.null_count():
            rest = (places.is_null() & text.is_not_null()).arg_true()
            codes[rest.to_numpy()] = map_distinct(text.gather(rest), self.code, np.int32)
        return codes


def _as_truth(key: str) -> object:
    return TRUTHS.get(key.casefold())


def _as_spreadsheets_save(key: str) -> str:
    """Drop a number's leading zeros, and make its decimal comma a point."""
    number = re.fullmatch(r"0*(\d+(,\d\d?)?)", key)
    return spelling(number[1].replace(",", ".")) if number else key


def group_codes(values: Data) -> Array:
    """Return one int32 code for each distinct value, or -1 where the cell is missing."""
    text = as_text(as_series(values))
    return Lookup(find_levels(text)).codes(text)
