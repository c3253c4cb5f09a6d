"""Tell a long table (row, column, value) from a wide one, and find a long table's three columns."""

from collections.abc import Sequence

import numpy as np

from ._names import COLUMN_NAMES, ROW_NAMES, VALUE_NAMES, stem
from ._profile import Profile
from ._table import Table, listed

_MOST_FURTHER_NUMBERS = 2  # such as a time and a weight; more make a table look wide


def guess_layout(table: Table) -> str:
    """ "long" or "wide", or an error that asks which."""
    columns = table.profiles
    if _named(table, ROW_NAMES, COLUMN_NAMES, VALUE_NAMES):
        return "long"
    used = used_columns(table)
    if len(used) < 3:
        return "wide"
    first, second = (columns[j] for j in used[:2])
    values = [columns[j] for j in used[2:] if not columns[j].text]
    gappy = sum(column.gaps > 0 for column in values)
    few = len(values) <= 1 + _MOST_FURTHER_NUMBERS
    if not (values and first.could_label and second.could_label):
        # With nothing to fill and two columns that recur, the labels may be fractions: doses, times.
        if not (values and few) or gappy or first.gaps or second.gaps or first.distinct or second.distinct:
            return "wide"
    elif len(values) == 1 and first.text and second.text:
        return "long"  # as a wide table it would have one column
    elif not _repeats(table, used[0], first):
        if gappy or first.gaps or second.gaps or not few:
            return "wide"
    elif len(values) == 1 or (few and not gappy):
        return "long"
    elif gappy > 1 and (second.text or not few):
        return "wide"
    raise ValueError(
        f"{table.name} could be a long table, with a row label, a column label and a value on each line, "
        "or a wide one, with a row of the matrix on each. Pass --layout long or --layout wide."
    )


def long_columns(table: Table, chosen: Sequence[str] = (), weights: int | None = None) -> list[int]:
    """The row, column and value columns: those chosen, those with the usual names, or the first three.

    The column of `weights` is none of them, unless it is chosen.
    """
    if chosen:
        return _chosen(table, chosen, "row,column,value")
    if named := _named(table, ROW_NAMES, COLUMN_NAMES, VALUE_NAMES, but=weights):
        return named
    used, columns = [j for j in used_columns(table) if j != weights], table.profiles
    if len(used) < 3:
        raise ValueError(
            f"{table.name} has {len(used)} column{'s' * (len(used) != 1)} in use, "
            "but a long table needs three: row, column and value."
        )
    pair = _named(table, ROW_NAMES, COLUMN_NAMES)
    value = _named(table, VALUE_NAMES, but=weights)
    pair = pair or [j for j in used if j not in value][:2]
    rest = [j for j in used if j not in pair]
    numeric = [j for j in rest if not columns[j].text]
    return pair + (value or numeric or rest)[:1]


def pair_columns(table: Table, chosen: Sequence[str] = (), names: Sequence[str] = ()) -> list[int]:
    """The row and column columns: those chosen, those called `names` or by usual names, or the first two."""
    if chosen:
        return _chosen(table, chosen, "row,column")
    expected = [j for name in names if (j := table.find(name)) is not None]
    if table.dialect.header and len(set(expected)) == 2:
        return expected
    pair = _named(table, ROW_NAMES, COLUMN_NAMES) or used_columns(table)[:2]
    if len(pair) < 2:
        raise ValueError(f"{table.name} has one column, but each line needs a row label and a column label.")
    return pair


def _chosen(table: Table, chosen: Sequence[str], roles: str) -> list[int]:
    positions = [table.position(column) for column in chosen]
    if len(set(positions)) != len(positions) or len(positions) != len(roles.split(",")):
        raise ValueError(f"--columns takes different columns as {roles}, from {listed(table.columns)}.")
    return positions


def _named(table: Table, *roles: Sequence[str], but: int | None = None) -> list[int]:
    """The one column with a usual name for each role, or nothing."""
    stems = [stem(column) for column in table.columns]
    found = [[j for j, name in enumerate(stems) if name in names and j != but] for names in roles]
    return [one[0] for one in found] if all(len(one) == 1 for one in found) else []


def used_columns(table: Table, needed: int = 3) -> list[int]:
    """The columns less the empty unnamed ones, and less pandas' or R's row numbers if `needed` are left."""
    columns = table.profiles
    unnamed = [not (table.dialect.header and name) for name in table.columns]
    used = [j for j, column in enumerate(columns) if not (unnamed[j] and column.empty)]
    numbered = table.dialect.header and unnamed[0] and columns[0].whole and columns[0].distinct
    return used[1:] if numbered and len(used) > needed and used[0] == 0 else used


def _repeats(table: Table, position: int, column: Profile) -> bool:
    """Whether labels recur, as a long table's rows do. A sample of a large table may not show it."""
    if not column.distinct or len(table.sample) == len(table):
        return not column.distinct
    codes = table.select([position], blank_labels=True).labels[0].codes
    return bool(np.bincount(codes).max() > 1)
