"""The role of each column of a DataFrame. Every job and command asks here, and says which roles it takes."""

import enum
import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from .._checks import Array
from .._native._pieces import chunks
from .._objects import plain
from ._columns import read_number
from ._names import (
    for_each_name,
    is_blank,
    names_axis,
    names_code,
    names_identifier,
    names_labels,
    names_serial_number,
    names_time,
    names_year,
)
from ._times import are_times, holds_dates

FEW_LEVELS = 10  # up to here one repeat shows that values are levels; beyond, each must average two
_MOST_LEVELS = 100  # of a category that is not declared to be one
_FEWEST_SERIAL = 8  # rising whole numbers, before they count as numbering the rows
LARGEST_EXACT = 2**53  # of the whole numbers that a float holds
_JUDGED = 2000  # cells of a column of text
_STRAY_SHARE = 0.05  # of a column's cells; words that fill more of it may be levels
_FIRST_ROWS = 64  # these show a fraction in nearly every column that has one
_CODE = re.compile(r"^(0\d+|\+\d{7,})$", re.MULTILINE)  # digits with a zero in front, or a telephone number
_FRACTION = re.compile(r"[.,]\d*[1-9]")
# Digits with grouping, a currency, a percent sign or brackets: meant as a number, if not always read as one.
FORMATTED_NUMBER = re.compile(r"[^\w\[{]{0,3}(\d+|\d{1,3}([.,' ]\d{3})+)([.,]\d+)?\W{0,3}")
_FLAGGED = re.compile(r"[<>~]? ?-?\d+([.,]\d+)?( ?\*+| [A-Za-z]{1,3})")  # as in 84 b or 12*
_LETTERED = re.compile(r"[A-Z]*\d+[A-Z]*")  # as in 136A


class Role(enum.StrEnum):
    LABEL = "label"  # names each row: distinct text or identifiers, or row numbers
    IDENTIFIER = "identifier"  # names something that recurs, and so puts the rows into groups
    TIME = "time"
    AMOUNT = "amount"
    COUNT = "count"  # whole numbers of any type, and booleans
    CATEGORY = "category"
    UNUSED = "unused"  # empty, free text, or other objects


NUMBERS = (Role.AMOUNT, Role.COUNT)
_DECLARED = "bmfast: numbers"  # a key of DataFrame.attrs


def declared(frame: Any, but: Sequence[Any] = ()) -> Any:
    """Mark a frame's numeric columns as chosen for data, whatever their names, but for those named."""
    frame.attrs[_DECLARED] = tuple(but)
    return frame


def roles_of(frame: Any) -> list[Role]:
    """Each column's role, by position.

    A column of numbers with a few stray words has the role of its numbers, and `numbers_of` names the first.
    """
    if len(frame) == 0:
        return [Role.UNUSED] * frame.shape[1]
    names = _telling_names(frame.columns)
    is_declared = _DECLARED in frame.attrs
    is_numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes.tolist()], dtype=bool)
    roles = np.full(len(names), Role.UNUSED, dtype=object)
    needs_a_look = ~is_numeric
    for part in chunks(int(is_numeric.sum()), len(frame)):
        places = np.flatnonzero(is_numeric)[part]
        roles[places], needs_a_look[places] = _plain_roles(frame.iloc[:, places])
    if is_declared:
        needs_a_look = ~is_numeric | frame.columns.isin(frame.attrs[_DECLARED])
    else:
        needs_a_look |= np.array(for_each_name(_says_something, names), dtype=bool)
        needs_a_look[:1] |= names[:1] != [None]
    for place in np.flatnonzero(needs_a_look).tolist():
        roles[place] = role_of(frame.iloc[:, place].rename(names[place]), first=place == 0 and len(names) > 1)
    could_be_corner = len(names) > 2 and roles[0] in NUMBERS and not is_declared
    if could_be_corner and _is_corner(names) and frame.iloc[:, 0].is_unique:
        roles[0] = Role.LABEL
    return roles.tolist()


def role_of(column: Any, *, first: bool = False) -> Role:
    """The role of one column. `first` says that it leads a table, where labels usually stand."""
    import pandas as pd

    column = plain(column)
    present = column.dropna()
    if len(present) == 0 or column.dtype.kind == "c":
        return Role.UNUSED if len(present) == 0 else Role.AMOUNT
    if isinstance(column.dtype, pd.CategoricalDtype):
        distinct = present.nunique()
        if column.dtype.ordered or distinct <= FEW_LEVELS or _recur(distinct, len(present)):
            return Role.CATEGORY
        return Role.LABEL if distinct == len(present) else Role.IDENTIFIER
    if column.dtype.kind in "biuf":
        return _role_of_numbers(column, column.to_numpy(dtype=np.float64, na_value=np.nan), first)
    if holds_dates(present):
        return Role.TIME
    numbers, words = _read_cells(present)
    if not all(map(pd.api.types.is_scalar, words)):
        return Role.UNUSED
    if _are_numbers(column.name, numbers, words):
        codes, distinct = column.factorize()
        values = np.array([*map(read_number, distinct.tolist()), None], dtype=np.float64)[codes]
        return _role_of_numbers(column, values, first)
    return _role_of_levels(present)


def matrix_places(frame: Any, roles: Sequence[Role]) -> Array:
    """The columns that make a wide table's matrix: amounts, counts, and empty ones that could hold them."""

    def is_unfilled(column: Any) -> bool:
        is_named = _DECLARED not in frame.attrs and names_labels(column.name)
        return _is_text_or(column, "biuf") and not is_named and plain(column).isna().all()

    empty = [place for place in places_of(roles, Role.UNUSED) if is_unfilled(frame.iloc[:, place])]
    return np.union1d(places_of(roles, *NUMBERS), empty).astype(np.intp)


def stray_words(frame: Any, roles: Sequence[Role], matrix: Collection[int]) -> dict[int, Any]:
    """By place, the first word of each column of text that is not in the `matrix`, but may be meant to be.

    Such a column is mostly numbers, perhaps with units or flags, or has some and stands amid the matrix.
    """
    found, first, last = {}, min(matrix, default=0), max(matrix, default=0)
    for place in sorted(set(range(frame.shape[1])).difference(matrix)):
        column = frame.iloc[:, place]
        if roles[place] is Role.TIME or names_labels(column.name) or not _is_text_or(column):
            continue
        numbers, words = _read_cells(column)
        texts = [word for word in words if isinstance(word, str)]
        formatted = sum(bool(FORMATTED_NUMBER.fullmatch(text) or _FLAGGED.fullmatch(text)) for text in texts)
        needed = 1 if first < place < last and numbers else len(words) - formatted
        if texts and len(numbers) + formatted >= needed and not are_codes(map(str, numbers)):
            found[place] = texts[0]
    return found


def are_codes(texts: Iterable[str]) -> bool:
    """Whether digits are written as no number would be, as in 007, and with no fraction beside them."""
    joined = "\n".join(texts)
    return bool(_CODE.search(joined)) and not _FRACTION.search(joined)


def places_of(roles: Sequence[Role], *wanted: Role) -> Array:
    """Where the columns with these roles stand."""
    return np.flatnonzero([role in wanted for role in roles])


def _is_text_or(column: Any, kinds: str = "") -> bool:
    """Whether a column holds text or objects, or one of NumPy's `kinds`, and is not declared a category."""
    return column.dtype.kind in f"OU{kinds}" and plain(column).dtype.name != "category"


def _telling_names(columns: Any) -> list[str | None]:
    """Each column's name, or None where it says nothing: among codes of states, ID is Idaho."""
    names = [name if isinstance(name, str) else None for name in columns.tolist()]
    codes = sum(len(name) == 2 and name.isalpha() and name.isupper() for name in names if name)
    if codes > max(FEW_LEVELS, 0.9 * len(names)):
        return [None if place and name == "ID" else name for place, name in enumerate(names)]
    return names


def _says_something(name: str | None) -> bool:
    return names_labels(name) or names_serial_number(name) or names_time(name) or names_year(name)


def _is_corner(names: list[str | None]) -> bool:
    """Whether the first name is a word and the others are numbers, as in depth, 1990, 1991."""
    corner, *others = names
    if corner is None or read_number(corner) is not None:
        return False
    return all(name is not None and read_number(name) is not None for name in others)


def _plain_roles(block: Any) -> tuple[Array, Array]:
    """The roles that numeric columns have by their values alone, and which of them could be identifiers."""
    values = block.to_numpy(dtype=np.float64, na_value=np.nan)
    is_whole = ~_has_fraction(values[:_FIRST_ROWS])
    candidates = values if is_whole.all() else values[:, is_whole]
    largest = np.ones(len(is_whole))
    largest[is_whole] = np.fmax.reduce(candidates)
    is_whole[is_whole] = ~_has_fraction(candidates)
    roles = np.array([Role.AMOUNT, Role.COUNT, Role.UNUSED], dtype=object)[is_whole + np.isnan(largest) * 1]
    counts_up = (values[0] <= 1) & (values[-1] == largest) & (largest >= _FEWEST_SERIAL - 1)
    return roles, is_whole & (counts_up | (largest > LARGEST_EXACT))


def _has_fraction(values: Array) -> Array:
    return ((np.rint(values) != values) & ~np.isnan(values)).any(axis=0)


def _role_of_numbers(column: Any, numbers: Array, first: bool) -> Role:
    name, known = column.name, numbers[~np.isnan(numbers)]
    if len(known) == 0:
        return Role.UNUSED
    if are_times(name, numbers):
        return Role.TIME
    if _has_fraction(known):
        return Role.LABEL if first and is_blank(name) and column.is_unique else Role.AMOUNT
    if not isinstance(name, str):
        return Role.COUNT
    # In a matrix of counts or ratings, a column may be called anything, and is mostly zeros or gaps.
    is_named = 2 * np.count_nonzero(known) >= len(numbers) and known.min() >= -1 and column.dtype.kind != "b"
    is_inexact = column.dtype.kind != "f" and LARGEST_EXACT < known.max() < np.inf
    is_serial = column.dtype.kind != "f" and not names_axis(name) and _numbers_the_rows(numbers, first)
    is_serial |= names_serial_number(name) and len(np.unique(known)) == len(known) > 2 * FEW_LEVELS
    if is_inexact or is_serial or (is_named and names_identifier(name)):
        distinct = column.nunique()
        if distinct == len(known):
            return Role.LABEL
        return Role.CATEGORY if distinct <= FEW_LEVELS else Role.IDENTIFIER
    if is_named and names_code(name) and len(np.unique(known)) > 2:
        return _role_of_levels(column.dropna())
    return Role.COUNT


def _numbers_the_rows(numbers: Array, first: bool) -> bool:
    """Whether whole numbers count the rows or equal runs of them, or rise like identifiers at the left."""
    steps = np.diff(numbers)
    rises = np.flatnonzero(steps)
    if len(rises) + 1 < (3 if first else _FEWEST_SERIAL) or not (steps >= 0).all():
        return False
    runs = np.diff(rises, prepend=-1, append=len(steps))
    if numbers[0] in (0, 1) and steps.max() == 1 and runs.min() == runs.max():
        return bool(runs[0] == 1 or len(runs) > FEW_LEVELS)
    # A sorted measurement rises too, but from a small number or by long steps.
    is_dense = np.median(steps) <= FEW_LEVELS and (numbers[0] >= 100 or len(numbers) >= 100)
    return bool(first and len(numbers) >= _FEWEST_SERIAL and steps.min() > 0 and is_dense)


def _read_cells(column: Any) -> tuple[list[Any], list[Any]]:
    """The numbers and the words among a sample of a column's text or objects. Gaps are neither."""
    present = column.dropna()
    cells = present.iloc[:: len(present) // _JUDGED + 1].tolist()
    numbers = [read_number(cell) for cell in cells]
    words = [cell for cell, number in zip(cells, numbers, strict=True) if number is None]
    return list(itertools.compress(cells, ~np.isnan(np.array(numbers, dtype=np.float64)))), words


def _are_numbers(name: Any, numbers: list[Any], words: list[Any]) -> bool:
    """Whether cells of text or objects are meant as numbers, allowing for stray words."""
    texts = [cell.strip() for cell in numbers if isinstance(cell, str)]
    if are_codes(texts):
        return False
    if not words:
        return True
    # Words are levels if they recur beside a few numbers, as in 1, 2, 3+, or are codes, or are many.
    distinct, some = len(set(words)), _STRAY_SHARE * (len(numbers) + len(words))
    is_scale = texts and len(set(numbers)) <= 2 * FEW_LEVELS and len(words) >= max(2 * distinct, some)
    are_lettered = len(words) >= 2 * distinct and all(_LETTERED.fullmatch(str(word)) for word in words)
    are_levels = is_scale or are_lettered or distinct > max(FEW_LEVELS, some) or len(words) >= len(numbers)
    return not (are_levels or names_labels(name))


def _role_of_levels(present: Any) -> Role:
    distinct = present.nunique()
    if _recur(distinct, len(present)):
        return Role.CATEGORY if distinct <= _MOST_LEVELS else Role.IDENTIFIER
    if distinct == len(present):
        return Role.LABEL
    return Role.IDENTIFIER if names_labels(present.name) else Role.UNUSED


def _recur(distinct: int, count: int) -> bool:
    return distinct <= max(count / 2, min(FEW_LEVELS, count - 1), 2)
