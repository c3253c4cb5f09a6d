"""A wide table: a block of numbers, and text columns that label its rows and pass through to the output."""

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from .._warnings import warn
from ._cells import Kind, kind_of
from ._names import names_labels
from ._profile import Profile
from ._table import Dialect, Table, listed

_FEWEST_COUNTED = 8  # this many rising whole numbers are row numbers, not chance
_FLAGGED = re.compile(r"[<>~]? ?-?\d+([.,]\d+)?( ?\*+| [A-Za-z]{1,3})?")  # as in 84 b, <0.5 or 12*


@dataclass(frozen=True)
class Wide:
    """A table read as a matrix."""

    table: Table
    frame: pd.DataFrame  # floats with NaN for gaps; rows and columns have distinct text labels
    positions: list[int]  # where the frame's columns stand in the table
    text: dict[int, pd.Categorical]  # the other columns, by position
    dialect: Dialect
    form: str  # how the columns were understood, for the summary


def as_wide(table: Table, labels: Sequence[str] = (), columns: Sequence[str] = ()) -> Wide:
    """Split a table into numbers and text. `labels` picks text columns that might pass for numbers.

    `columns` picks the columns of numbers, and all the others are then text. Rows take their labels from
    the first text column with no repeat and no gap, or else count from 1.
    """
    chosen, everything = table.positions(labels), range(len(table.columns))
    labelling = _text_columns(table, chosen)
    positions = sorted(
        set(table.positions(columns)) - set(chosen) if columns else set(everything) - set(labelling)
    )
    text_columns = sorted(set(everything) - set(positions))
    if not positions:
        raise ValueError(f"{table.name} has no column of numbers. It was read as: {table.form}.")
    names = [table.columns[j] or f"column {j + 1}" for j in positions]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"{table.name} has more than one column named {listed(repeated)}. "
            "Rename them, or pass --no-header if the first line is data."
        )
    records = table.select(text_columns, positions, blank_labels=True, optional=True)
    text = dict(zip(text_columns, records.labels, strict=True))
    if not columns:
        _warn_of_flagged(table, [j for j in text if j > positions[0] and j not in chosen])
    candidates = (j for j in [*chosen, *labelling] if j in text)
    keys = (j for j in candidates if len(text[j].categories) == len(table) and "" not in text[j].categories)
    key = next(keys, None)
    if key is None:
        index, form = pd.Index([str(row + 1) for row in range(len(table))]), "rows numbered from 1"
    else:
        index = pd.Index(text[key].categories, name=table.columns[key] if table.dialect.header else None)
        form = f"rows labelled by {table.called(key)}"
    if others := [table.called(j) for j in text if j != key and list(text[j].categories) != [""]]:
        form += f", text in {listed(others)}"
    frame = pd.DataFrame(records.numbers, index=index, columns=names, copy=False)
    dialect = dataclasses.replace(table.dialect, decimal=records.decimal)
    return Wide(table, frame, positions, text, dialect, f"wide table, {form}")


def _warn_of_flagged(table: Table, passed: list[int]) -> None:
    """A column in which most numbers carry a flag looks like text, and would go unfilled."""
    for j in passed:
        column = table.profiles[j]
        words = [cell for cell in column.cells if kind_of(cell, table.options.missing) is Kind.WORD]
        if 2 * sum(_FLAGGED.fullmatch(word) is not None for word in words) > len(words):
            warn(
                f"{table.name}, column {table.columns[j] or j + 1} is passed through as text, since it has "
                f"cells such as {words[0]!r}. If it is data, keep the numbers alone. "
                "If not, name it in --labels."
            )


def _text_columns(table: Table, chosen: list[int]) -> list[int]:
    columns = table.profiles
    numeric = [j for j, column in enumerate(columns) if column.numbers and not column.text]
    text = []
    for j, column in enumerate(columns):
        name = table.columns[j] if table.dialect.header else None
        # Amid the numbers, a column with one number in it has stray words, which must be reported.
        amid = bool(numeric) and numeric[0] < j < numeric[-1] and column.numbers > 0
        margin = column.empty and name is not None and (name == "" or names_labels(name))
        numbered = j == 0 and not chosen and _numbers_the_rows(table, column)
        if j in chosen or margin or numbered or (column.text and not amid) or _identifies(column, name):
            text.append(j)
    return text


def _identifies(column: Profile, name: str | None) -> bool:
    """Whether a column of digits holds codes, to judge by its name or by zeros in front."""
    if not column.whole:
        return False
    if name and names_labels(name):
        return True
    return not column.gaps and any(re.fullmatch(r"0\d+", cell) for cell in column.cells)


def _numbers_the_rows(table: Table, first: Profile) -> bool:
    """Whether a first column of numbers is one of labels."""
    if first.gaps or not first.distinct or len(table.columns) == 1:
        return False
    if table.dialect.header:
        corner, *names = (kind_of(name) for name in table.columns)
        if corner is Kind.GAP or (corner is Kind.WORD and Kind.WORD not in names):
            return True
    if not all(cell.isdecimal() for cell in first.cells):
        return first.words > 1 and first.whole
    counts = [int(cell) for cell in first.cells]
    if len(counts) >= _FEWEST_COUNTED:
        return all(a < b for a, b in itertools.pairwise(counts))
    return len(counts) > 2 and counts in (list(range(len(counts))), list(range(1, len(counts) + 1)))
