"""Where a table ends, and which of the rows under its header are data."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, pairwise

import numpy as np
import polars as pl

from nearnet.base.errors import NearnetError, notice
from nearnet.base.types import Array
from nearnet.tables.frames import as_text, match_names
from nearnet.tables.io.layout import MOST_TITLE_ROWS, Layout, is_value
from nearnet.tables.io.options import Options
from nearnet.tables.parse.numerals import is_blank, marked_cells, proven_mark, read_numbers
from nearnet.tables.parse.spelling import tidy
from nearnet.tables.phrases import counted, listed

_TOTAL = (
    r"(sub[ -]?|sous-|grand |overall )?total[es]?|totaal|(zwischen)?summe|sum|somme|suma|gesamt\w*"
)
_MEAN = r"average|avg|mean|mittelwert|durchschnitt|moyenne|promedio"
# The label of a row that sums up a group, such as "North total" or "Mean for North".
_SUBTOTAL, _GROUP_MEAN = (rf"(?i)^(\S+ ){{0,3}}({it})\W*( \S+){{0,3}}$" for it in (_TOTAL, _MEAN))
_HINTS = ["tota", "sum", "somme", "gesamt", *_MEAN.split("|")]  # much quicker to rule out
_SAYS_SUBTOTAL = re.compile(r"(?i)(.* )?(sub.?|sous-|zwischen)(total|summe)\W*($|[:(])")
_SUMMARY = re.compile(
    rf"(?i)(({_TOTAL})( g[eé]n[eé]ral| \(.*\))?|{_MEAN}|median|minimum|maximum|count)\W*"
)
_SUMMARY_HEADING = re.compile(rf"(?i)({_TOTAL}|{_MEAN}|median|count|summary|statistics)\b")
_NOTE = re.compile(r"^[*#]|^\D.*: |^\D\S*( \S+){4}|^(?i:end of) ")


def data_rows(
    frames: Iterable[pl.DataFrame], layout: Layout, options: Options
) -> Iterator[pl.DataFrame]:
    """Yield the table without what stands beside it, between its rows or below it."""
    held, outside, skipped = None, None, Counter[str]()

    def without_others(frame: pl.DataFrame) -> pl.DataFrame:
        others = {
            "empty row": _is_empty(frame),
            "repeated header": _repeats_header(frame, layout),
            "subtotal": _is_subtotal(frame),
        }
        skipped.update({name: int(rows.sum()) for name, rows in others.items()})
        if not (rows := np.any(list(others.values()), axis=0)).any():
            return frame
        # At predict a skipped row keeps its line, unless it is the spacing of double-spaced text.
        if options.predicting and not (len(rows) > 4 and (rows[::2].all() or rows[1::2].all())):
            skipped.pop("empty row")
            return pl.DataFrame([one.scatter(np.flatnonzero(rows), None) for one in frame.clone()])
        return frame.filter(~rows)

    for frame in frames:
        if outside is None and not _is_empty(frame).all():
            outside = _columns_outside(frame, layout, options)
        if outside:
            frame = frame[:, [name for name in frame.columns if name not in outside]]
        if not _is_empty(frame).all():
            if held is not None:
                yield without_others(held)
            held = frame
        elif held is not None and frame.height:
            held = pl.concat([held, frame.cast(held.schema)])
    if held is None:
        raise NearnetError("it has a header but no rows")
    last = without_others(_without_footer(held, layout))
    if skipped := +skipped:
        notice(f"skipped {' and '.join(counted(rows, name) for name, rows in skipped.items())}")
    yield last


def _is_empty(frame: pl.DataFrame) -> Array:
    if not all(column.has_nulls() for column in frame):
        return np.zeros(frame.height, bool)
    return frame.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()


def _columns_outside(frame: pl.DataFrame, layout: Layout, options: Options) -> set[str]:
    """Return the empty columns that have no name, and those of a key or stray cells at a side."""
    unnamed = {name for name, cell in zip(layout.names, layout.header, strict=False) if not cell}
    if not unnamed:
        return set()
    counts = {column.name: column.count() for column in frame}
    gaps = {name for name in unnamed if not counts[name]}
    expected, rows = match_names(frame.columns, options.expect).values(), max(counts.values())
    aside: list[str] = []
    for names in (frame.columns, frame.columns[::-1]):
        # Inwards from an edge, named columns are outside only once a gap has set them apart.
        pending: list[str] = []
        for name in names:
            is_full = 2 * counts[name] > rows
            span = np.ptp(frame[name].is_not_null().arg_true().to_list() or 0) + 1
            if name in gaps or (name in unnamed and not pending and not is_full):
                aside, pending = [*aside, *pending, name], []
            elif span > min(MOST_TITLE_ROWS, 0.7 * rows) or name in expected:
                break
            else:
                pending.append(name)
    aside = [name for name in aside if name not in expected and counts[name] < rows]
    if cells := [cell for name in aside for cell in frame[name].drop_nulls().head(1)]:
        notice(f"ignored the cells beside the table, such as {listed(cells, 3)}")
    return gaps | set(aside)


def _repeats_header(frame: pl.DataFrame, layout: Layout) -> Array:
    cells = zip(layout.names, layout.header, strict=False)
    if not layout.header or set(frame.dtypes) != {pl.String}:
        return np.zeros(frame.height, bool)
    present = set(frame.columns)
    tests = [pl.col(name).eq_missing(cell) for name, cell in cells if cell and name in present]
    return frame.select(pl.all_horizontal(tests[:50])).to_series().to_numpy()


def _is_subtotal(frame: pl.DataFrame) -> Array:
    """Mark the rows that say "Subtotal", or hold the sums or means of the rows above them."""
    texts = [column for column in frame[:, :50] if column.dtype == pl.String]
    found = np.zeros(frame.height, bool)
    hints = pl.all().str.contains_any(_HINTS, ascii_case_insensitive=True).any()
    hinted = pl.DataFrame(texts[:3]).select(hints).row(0) if texts else ()
    for column in compress(texts, hinted):
        totals, means = (
            column.str.contains(label).fill_null(False).to_numpy()
            for label in (_SUBTOTAL, _GROUP_MEAN)
        )
        runs = _runs(frame, means, skipped=totals)
        found |= means & (2 * sum(_has_means(run, column.name) for run in runs) > len(runs))
        runs = _runs(frame, totals, skipped=found)
        found |= totals & (
            2 * sum(_has_sums(run, 2 if runs[1:] else 3) for run in runs) > len(runs)
        )
    worded = [one for one in texts if not all(map(is_value, _filled(one.head(5))))]
    if worded and all(column.has_nulls() for column in worded):
        wordless = _is_empty(pl.DataFrame(worded)) & ~_is_empty(frame)
        # A row with no label must hold only sums. A grand total's run has no other rows.
        runs = [run for run in _runs(frame, wordless, skipped=found) if run.height > 1]
        sums = (_adds_up(one, 3) for run in runs for one in run if one[-1] is not None)
        found |= wordless & (len(runs) >= max(1, min(wordless.sum(), 5) - 1) and all(sums))
    return found


def _runs(frame: pl.DataFrame, is_end: Array, skipped: Array) -> list[pl.DataFrame]:
    """Return the first five runs of rows that close with a marked one, less the `skipped` rows."""
    edges = [0, *(np.flatnonzero(is_end)[:5] + 1).tolist()]
    return [frame[a:b].filter(is_end[a:b] | ~skipped[a:b]) for a, b in pairwise(edges)]


def _has_sums(run: pl.DataFrame, fewest: int) -> bool:
    words = [cell for cell in _filled(run.row(-1)) if not is_value(cell)]
    if run.width == 1 or len(words) > 2:
        return False
    is_named = any(map(_SAYS_SUBTOTAL.match, words))
    return is_named or any(_adds_up(column, fewest) for column in run[:, :50])


def _adds_up(column: pl.Series, fewest: int) -> bool:
    """Say whether the last cell is the sum of the numbers above, if there are at least `fewest`."""
    numbers = np.nan_to_num(_numbers(column))
    close = abs(numbers[-1] - numbers[:-1].sum()) <= 1e-3 * abs(numbers[-1])
    return bool(close and len(np.flatnonzero(numbers)) > fewest)


def _has_means(run: pl.DataFrame, label: str) -> bool:
    """Say whether every number in the last row is the mean of those above it, as it is rounded."""
    above, last = run[:-1, :50], run[-1:, :50]
    # "Average" may be a rating, so the row must be emptier or stand under the name of one group.
    if above.height < 2 or not (_is_emptier(run) or above[label].n_unique() == 1):
        return False
    varies = False
    for name in (one.name for one in last if one.name != label and one.count()):
        *numbers, mean = _numbers(run[name]).tolist()
        if not (numbers := [number for number in numbers if number == number]):
            continue
        decimals = len(f"{mean:.6f}".rstrip("0").partition(".")[2])
        if (
            not abs(mean - np.mean(numbers))
            <= min(0.51 / 10**decimals, np.ptp(numbers) / 50) + 1e-6
        ):
            return False
        varies |= len(set(numbers)) > 1
    return varies


def _is_emptier(frame: pl.DataFrame) -> bool:
    """Say whether the last row lacks a cell that most rows have."""
    return any(column[-1] is None and 2 * column.count() >= len(column) for column in frame)


def _numbers(column: pl.Series) -> Array:
    text = as_text(column)
    return read_numbers(text, proven_mark(marked_cells(text)) or ".")


def _filled(row: Iterable[object]) -> list[str]:
    return [str(cell) for cell in row if cell is not None]


def _without_footer(frame: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Cut off a second table, and then any closing totals, notes and empty rows."""
    empty = _is_empty(frame)
    filled = np.flatnonzero(~empty)
    after_gaps = filled[1:][np.diff(filled) > 1][-20:]
    headings = [at for at in filled[2:-1][-MOST_TITLE_ROWS:] if _heads_a_summary(frame, int(at))]
    starts = sorted({*after_gaps, *headings})
    end = next((at for at in starts if _is_another_table(frame, filled, at, layout)), None)
    kept = len(filled) if end is None else int(np.searchsorted(filled, end))
    fewest = max(1, kept - MOST_TITLE_ROWS)
    while kept > fewest and _is_footer(frame.head(filled[kept - 1] + 1)):
        kept -= 1
    if kept < len(filled):
        words = [_filled(frame.row(row))[0] for row in filled[kept:][:7]]
        notice(f"skipped {counted(len(filled) - kept, 'row')} below the table: {listed(words, 7)}")
    return frame.head(filled[kept - 1] + 1)


def _heads_a_summary(frame: pl.DataFrame, row: int) -> bool:
    """Say whether the row has only words, and one is a heading such as "Mean" that is new here."""
    cells = frame[row, :50].row(0, named=True)
    names = (name for name, cell in cells.items() if _SUMMARY_HEADING.match(str(cell)))
    is_named = any(cells[name] not in frame[name][:row] for name in names)
    return is_named and not any(map(is_value, _filled(cells.values())))


def _is_another_table(frame: pl.DataFrame, filled: Array, start: int, layout: Layout) -> bool:
    """Say whether the rows from `start` have a header of their own, or are of another shape."""
    above, below = frame[filled[filled < start][-30:]], frame[filled[filled >= start][:200]].rows()
    holds_values = [set(map(is_value, _filled(column))) for column in above]
    width = np.median([len(_filled(row)) for row in above.rows()])

    def is_misplaced(row: Sequence[object]) -> bool:
        """A number stands under words, or a word under numbers."""
        pairs = zip(row, holds_values, strict=True)
        cells = ((str(cell), usual) for cell, usual in pairs if cell is not None)
        return any(usual == {not is_value(cell)} and not is_blank(cell) for cell, usual in cells)

    names = _filled(below[0])
    are_words = not any(map(is_value, names))
    if are_words and is_misplaced(below[0]) and len(names) == frame.width and len(below) > 1:
        return 2 * len(match_names(layout.header, names)) <= len(names)
    if not (is_misplaced(below[0]) or (are_words and len(names) == 1)):
        return False
    is_other = (is_misplaced(row) or len(_filled(row)) < width for row in below)
    return bool(len(below) > 1 or len(names) < width) and all(is_other)


def _is_footer(frame: pl.DataFrame) -> bool:
    """Say whether the last row is a total or a note."""
    last = frame.row(-1)
    place, word = next((place, cell) for place, cell in enumerate(last) if cell is not None)
    if not isinstance(word, str) or (frame.to_series(place) == word).sum() > 1:
        return False
    others = _filled(last[place + 1 :])
    if not _SUMMARY.fullmatch(tidy(word)):
        return not others and frame.width > 2 and _NOTE.search(word) is not None
    # "Average" may be a rating and "Total" a brand, so the row must also differ from those above.
    differs = _is_emptier(frame) or is_value(frame.item(0, place) or "")
    return (differs or any(_adds_up(one, 3) for one in frame)) and all(map(is_value, others))
