"""Tell a row of column names from a row of data."""

import enum
import re
from collections import Counter

import numpy as np

from .._data._names import is_usual_name
from .._data._times import YEARS
from ._cells import Kind, kind_of, value_of
from ._table import ReadOptions

_CELLS_JUDGED = 20_000
_COLUMNS_JUDGED = 2000
_NAMES_JUDGED = 50
_NEGLIGIBLE_CHANCE = 1e-3
_DIGIT = re.compile(r"\d")


class Header(enum.IntEnum):
    """Whether a row is a header. One that is only likely is read as a header, with a warning."""

    NO = 0
    LIKELY = 1
    YES = 2


def judge_header(row: list[str], below: list[list[str]], options: ReadOptions) -> Header:
    """Whether `row` names the columns of the rows below it."""
    missing = options.missing
    if any(name in row and kind_of(name) is Kind.WORD for name in options.names):
        return Header.YES
    row, below = row[:_COLUMNS_JUDGED], [cells[:_COLUMNS_JUDGED] for cells in below]
    kinds = [kind_of(cell, missing) for cell in row]
    usual = sum(map(is_usual_name, row[:_NAMES_JUDGED])) >= min(2, len(row))
    if not below:
        return Header.YES if usual or Kind.NUMBER not in kinds else Header.NO
    below = below[: max(5, _CELLS_JUDGED // len(row))]
    columns = list(zip(*below, strict=True))
    seen = ([kind_of(cell, missing) for cell in column] for column in columns)
    is_numeric = [column.count(Kind.NUMBER) > column.count(Kind.WORD) for column in seen]
    numeric = [j for j in range(len(row)) if is_numeric[j]]
    words = [j for j in numeric if kinds[j] is Kind.WORD]
    if len(words) == len(numeric) > 1 or (usual and words):
        return Header.YES
    if not numeric and Kind.NUMBER not in kinds and has_only_new_words(row, columns, options.expects_header):
        return Header.YES
    verdict = Header.YES if usual else _judge_by_numbers(row, kinds, columns, numeric, missing)
    # A name is seldom also one of the labels below it.
    recur = [row[j] in columns[j] for j, kind in enumerate(kinds) if kind is Kind.WORD and not is_numeric[j]]
    if any(recur) and row not in below:
        return Header.NO if all(recur) and numeric else min(verdict, Header.LIKELY)
    return verdict


def has_only_new_words(row: list[str], columns: list[tuple[str, ...]], expected: bool = False) -> bool:
    """Whether no cell of a row is in its column and, unless that is `expected`, hardly by chance."""
    if not columns or any(cell in column for cell, column in zip(row, columns, strict=True) if cell):
        return False
    return expected or _chance(row, columns) < _NEGLIGIBLE_CHANCE


def _chance(row: list[str], columns: list[tuple[str, ...]]) -> float:
    """The chance that a row of data is as unlike the others as this one, which shares no cell with them.

    A column's next cell is new about as often as its cells occur only once (Good and Turing). It is rarely
    the first to have no digit, as a name above dates or codes is.
    """
    chance = 1.0
    for name, column in zip(row, columns, strict=True):
        lacks_digit = not _DIGIT.search(name) and all(map(_DIGIT.search, column))
        singles = 0 if lacks_digit else [*Counter(column).values()].count(1)
        chance *= (singles + 1) / (len(column) + 1)
    return chance


def _judge_by_numbers(
    row: list[str],
    kinds: list[Kind],
    columns: list[tuple[str, ...]],
    numeric: list[int],
    missing: tuple[str, ...],
) -> Header:
    """Judge by what stands above the columns of numbers."""
    if is_usual_name(row[0]) and row[0] not in columns[0] and all(cell.isdecimal() for cell in row[1:]):
        return Header.YES if len(set(row)) == len(row) else Header.NO
    words = [j for j in numeric if kinds[j] is Kind.WORD]
    numbers = [j for j in numeric if kinds[j] is Kind.NUMBER]
    names = np.array([value_of(row[j]) for j in numbers])
    body = np.array([[value_of(cell) for cell in columns[j]] for j in numbers]).T
    if words and len(words) >= len(numbers):
        return Header.YES if not numbers or _are_far(names, body) else Header.LIKELY
    if len(numbers) < 2 or len(set(names)) < len(names) or any(kinds[j] is Kind.GAP for j in numeric if j):
        return Header.NO
    # The names would be numbers: years, wavelengths, product codes.
    firsts = np.array([value_of(cell) for cell in columns[0]])
    is_full = all(kind_of(cell, missing) is not Kind.GAP for cell in columns[0])
    first_is_label = (
        is_full and len(set(columns[0])) == len(firsts) and not (firsts[np.isfinite(firsts)] % 1).any()
    )
    if first_is_label and (words == [0] or is_usual_name(row[0])):
        return Header.YES
    if first_is_label and not row[0]:
        # Above numbers that do not count the rows, an empty corner may be a gap.
        is_numbering = numeric[0] > 0 or (np.diff(firsts) == 1).all()
        return Header.YES if is_numbering else max(Header.LIKELY, _stand_apart(names, body))
    return _stand_apart(names, body)


def _are_far(names: np.ndarray, body: np.ndarray) -> bool:
    """Whether most of the names lie outside the range of the numbers below."""
    values = body[np.isfinite(body)]
    return bool(values.size and np.mean((names < values.min()) | (names > values.max())) > 0.5)


def _stand_apart(names: np.ndarray, body: np.ndarray) -> Header:
    """Whether a row of distinct numbers is too orderly, or too far from the rest, to be data."""
    values = body[np.isfinite(body)]
    if not values.size or not np.isfinite(names).all():
        return Header.NO
    steps, far = np.diff(names), _are_far(names, body)
    whole, whole_below = bool((names % 1 == 0).all()), bool((values % 1 == 0).all())
    ordered = bool((steps > 0).all() or (steps < 0).all())
    if whole and ordered and YEARS[0] <= names.min() and names.max() <= YEARS[1] and np.ptp(steps) == 0:
        stands_apart = len(names) > 2 or far
    else:
        only_it_rises = (
            len(names) >= 8 and ordered and np.mean((np.diff(body) * steps[0] > 0).all(axis=1)) < 0.1
        )
        codes = whole and far and len(names) > 2 and len(body) >= 5
        # 0,1,2 heads a table that pandas wrote, but may as well open a long table or an edge list.
        is_numbering = len(names) > 2 and names[0] in (0, 1) and bool((steps == 1).all())
        could_be_long = (body[:, :2] % 1 == 0).all()
        could_be_ratings = whole_below and values.min() <= names[0] and names[-1] <= values.max()
        stands_apart = (
            only_it_rises
            or codes
            or (is_numbering and (len(names) > 5 or not (could_be_long or could_be_ratings)))
        )
    if not stands_apart:
        return Header.NO
    return Header.YES if ordered and (far or (whole and not whole_below)) else Header.LIKELY
