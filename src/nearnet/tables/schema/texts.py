"""Telling free text from categories, and from the codes and names that only identify a row."""

import re
from statistics import fmean

import polars as pl

from nearnet.base.types import Data
from nearnet.tables.cells import Cells
from nearnet.tables.frames import as_text, is_null
from nearnet.tables.parse.spelling import is_missing
from nearnet.tables.schema.columns import Column

_CELLS_SAMPLED, _CHARACTERS_READ = 120, 160
_FEWEST_IF_COMMON = 20  # rows
_FEW = 20  # distinct values, which are categories however long they are
_WORDS_IN_TITLE, _WORDS_IN_SENTENCE = 1.3, 4.0
_UNSPACED_PER_WORD = 2.5
# A category is no use in a row whose value comes only once.
_MOST_UNSHARED = 0.15

_SEPARATOR = re.compile(r"[\s,;|<>]+")
_CODE = re.compile(r"[0-9@_\\=]|://|\w[./]\w")
_LETTERS = re.compile(r"[^\W\d_]")
# Thai, Lao, Myanmar and Khmer, then Japanese and Chinese, are written without spaces.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]")
_PERSON_HEADER = re.compile(
    r"(?i)(first|last|full|sur|given|family|customer|client|contact|person|employee|patient|"
    r"student|passenger|member|author|owner|user|agent)[\W_]*(name)?"
)
_GIVEN_NAME = re.compile(
    "(?i)mr|mrs|ms|miss|dr|ahmed|ali|alice|amanda|ana|andrew|anna|anne|anthony|barbara|bob|brian|"
    "carlos|carol|charles|christopher|daniel|david|elena|elizabeth|emily|emma|eric|fatima|george|"
    "hans|helen|james|jan|jane|jean|jennifer|jessica|john|jose|joseph|juan|julia|karen|kevin|laura|"
    "linda|lisa|luis|maria|marie|mark|martin|mary|matthew|michael|michelle|mohammed|olivia|"
    "patricia|paul|peter|priya|richard|robert|sarah|sofia|stephen|steven|susan|thomas|wei|william"
)


def is_column_of_texts(X: Data) -> bool:
    """Tell whether this is one column of strings, such as a list, in place of a table."""
    if not (isinstance(X, list | tuple | pl.Series) or getattr(X, "ndim", 0) == 1):
        return False
    return isinstance(next((cell for cell in X if not is_null(cell)), ""), str)


def read_texts(cells: Cells) -> list[str]:
    """Return the cells as strings, with the empty string for a missing one."""
    if isinstance(cells, pl.Series):
        cells = cells.to_list()
    texts = (cell if type(cell) is str else "" if is_null(cell) else str(cell) for cell in cells)
    return ["" if len(text) < 8 and is_missing(text) else text for text in texts]


def text_column(values: pl.Series) -> Column:
    """Its `levels` are the texts that are very common, and `typical` is the mean length."""
    text = as_text(values).fill_null("").alias("cell")
    least = max(_FEWEST_IF_COMMON, len(text) / 100)
    common = text.value_counts().filter(pl.col("count") >= least)["cell"].sort()
    length = max(1.0, float(text.str.len_chars().cast(pl.Int64).sum())) / len(text)
    return Column(values.name, "text", levels=tuple(filter(None, common)), typical=length)


def is_free_text(text: pl.Series) -> bool:
    """Tell whether the words of a column of strings say more than its whole cells do."""
    present = text.filter(text.str.len_bytes() > 0)
    counts = present.unique_counts()
    if len(counts) < 4 or len(counts) <= min(_FEW, len(present) / 2):
        return False
    distinct = present.unique(maintain_order=True)
    sample = distinct.gather_every(1 + len(distinct) // _CELLS_SAMPLED)
    cells = sample.str.slice(0, _CHARACTERS_READ).to_list()
    words = [_words(cell) for cell in cells]
    unspaced = ["".join(_UNSPACED.findall(cell)) for cell in cells]
    length = fmean(map(len, words)) + fmean(map(len, unspaced)) / _UNSPACED_PER_WORD
    is_unshared = (counts == 1).sum() > _MOST_UNSHARED * len(present)
    if length < (_WORDS_IN_TITLE if is_unshared and len(counts) > _FEW else _WORDS_IN_SENTENCE):
        return False
    # "Order number 17" differs from "Order number 18" in no word.
    if len(set(zip(map(tuple, words), unspaced, strict=True))) < 2:
        return False
    return not _are_people(text.name, words)


def _words(cell: str) -> list[str]:
    """Return the parts of a cell that are words, and not codes, addresses or numbers."""
    parts = (part.strip("\"'().:!?") for part in _SEPARATOR.split(_UNSPACED.sub(" ", cell)))
    return [part for part in parts if len(_LETTERS.findall(part)) > 1 and not _CODE.search(part)]


def _are_people(header: str, words: list[list[str]]) -> bool:
    if fmean(0 < len(own) < 7 and (own[0][0] + own[-1][0]).isupper() for own in words) < 0.85:
        return False
    is_given = (any(map(_GIVEN_NAME.fullmatch, own)) for own in words)
    return _PERSON_HEADER.fullmatch(header) is not None or fmean(is_given) > 0.08
