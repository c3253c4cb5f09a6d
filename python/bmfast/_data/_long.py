"""Tell a long table (row, column, value) from a wide one, and find the columns of a long table or a log."""

from collections.abc import Collection
from typing import Any

from .._objects import plain
from ._columns import numbers_of
from ._labels import describe, show
from ._names import COLUMN_NAMES, ROW_NAMES, VALUE_NAMES, for_each_name, is_blank, names_identifier, stem
from ._roles import NUMBERS, Role, roles_of
from ._times import are_unix_times

_MOST_FURTHER_NUMBERS = 2  # such as a time and a weight; more make a table look wide
_MOST_UNLABELLED = 0.05  # the share of a long table's lines whose label may be left out by mistake
_MOST_COLUMNS = 1000  # in a wider table, the usual names are among the others by chance
_JUDGED = 20_000  # lines
_NUMBERED = 20  # the first lines, which even a sample of a file has in a row


def guess_layout(frame: Any) -> str | None:
    """ "long" or "wide", or None if the table could be either."""
    if _named(frame, ROW_NAMES, COLUMN_NAMES, VALUE_NAMES):
        return "long"
    used, roles = used_columns(frame), _roles(frame)
    if len(used) < 3:
        return "wide"
    first, second = (plain(frame.iloc[:, place]) for place in used[:2])
    values = [place for place in used[2:] if _holds_numbers(frame, place, roles)]
    gappy = int(frame.iloc[:_JUDGED, values].isna().any().sum())
    few = len(values) <= 1 + _MOST_FURTHER_NUMBERS
    unlabelled = first.hasnans or second.hasnans
    are_text = [not _holds_numbers(frame, place, roles) for place in used[:2]]
    could_label = all(
        roles[place] is not Role.AMOUNT and labels.isna().mean() <= _MOST_UNLABELLED
        for place, labels in zip(used, (first, second), strict=False)
    )
    if not values:
        return "wide"
    if not could_label:
        # With nothing to fill and two columns that recur, the labels may be fractions, such as doses.
        return None if few and not (gappy or unlabelled or first.is_unique or second.is_unique) else "wide"
    if len(values) == 1 and all(are_text):
        return "long"  # as a wide table it would have one column
    if first.is_unique:
        return "wide" if gappy or unlabelled or not few else None
    if len(values) == 1 or (few and not gappy):
        return "long"
    return "wide" if gappy > 1 and (are_text[1] or not few) else None


def is_named_long(frame: Any) -> bool:
    """Whether a table has the usual names of a long one, and no gap in any other column of numbers."""
    if frame.shape[1] > _MOST_COLUMNS:
        return False
    named = _named(frame, ROW_NAMES, COLUMN_NAMES, VALUE_NAMES)
    others = (cells for place, (_, cells) in enumerate(frame.items()) if place not in named)
    return bool(named) and not any(cells.dtype.kind in "iuf" and cells.hasnans for cells in others)


def long_columns(frame: Any, but: Collection[int] = ()) -> list[int] | None:
    """The places of the row, column and value: those with the usual names, or else the first three.

    None if there are too few columns beside those at `but`, such as the weights.
    """
    used = [place for place in used_columns(frame) if place not in but]
    if len(used) < 3:
        return None
    roles, value = _roles(frame), _named(frame, VALUE_NAMES, but=but)
    pair = _pair(frame, [place for place in used if place not in value], roles)
    rest = [place for place in used if place not in pair]
    numbers = [place for place in rest if roles[place] in NUMBERS]
    return pair + (value or numbers or rest)[:1]


def pair_columns(frame: Any) -> list[int] | None:
    """The places of the row and column labels, or None if there is only one column."""
    used = used_columns(frame, needed=2)
    return _pair(frame, used, _roles(frame)) if len(used) > 1 else None


def log_columns(
    frame: Any, how: str = 'columns=("user", "item") or columns=("user", "item", "plays")'
) -> list[int]:
    """The places of a log's user, item and perhaps amount. `how` tells users the way to name them."""
    used = used_columns(frame, needed=2)
    if len(used) not in (2, 3):
        raise ValueError(
            f"A log needs a user, an item and perhaps an amount, but this has "
            f"{describe('column', frame.columns[used])}. Name them like this: {how}."
        )
    roles, value = _roles(frame), _named(frame, VALUE_NAMES) if len(used) == 3 else []
    pair = _pair(frame, [place for place in used if place not in value], roles)
    rest = [place for place in used if place not in pair]
    if rest and (held := _held_instead_of_amounts(frame.iloc[:, rest[0]], roles[rest[0]])):
        name, both = show(frame.columns[rest[0]]), " and ".join(map(show, frame.columns[pair]))
        if frame.iloc[:, rest[0]].dtype.kind not in "iuf":
            raise ValueError(f"The column {name} holds {held}, not amounts. Name only {both}: {how}.")
        raise ValueError(
            f"The column {name} seems to hold {held}, not amounts. To leave it out, name only {both}, and to "
            f"use it, name all three: {how}."
        )
    return pair + rest


def used_columns(frame: Any, needed: int = 3) -> list[int]:
    """All but the empty unnamed columns, and but R's or pandas' row numbers if `needed` are left."""
    used = [
        place
        for place, name in enumerate(frame.columns)
        if (isinstance(name, str) and not is_blank(name)) or frame.iloc[:, place].notna().any()
    ]
    if len(used) > needed and is_blank(frame.columns[used[0]]):
        first = frame.iloc[:, used[0]]
        return used[1:] if first.dtype.kind in "iuf" and first.is_unique else used
    return used


def _roles(frame: Any) -> list[Role]:
    return roles_of(frame.iloc[:_JUDGED])


def _holds_numbers(frame: Any, place: int, roles: list[Role]) -> bool:
    return roles[place] in NUMBERS or frame.iloc[:0, place].dtype.kind in "biuf"


def _pair(frame: Any, places: list[int], roles: list[Role]) -> list[int]:
    """The two columns of labels. A name decides, then being named as an identifier, and then the order."""
    row, column = _named(frame, ROW_NAMES), _named(frame, COLUMN_NAMES)
    if not (row and column):  # alone, i is as likely an item as a row
        row, column = ([at for at in named if len(stem(frame.columns[at])) > 1] for named in (row, column))
    others = [place for place in places if place not in row + column]
    identifiers = [place for place in others if names_identifier(frame.columns[place])]
    if len(row + column + identifiers) == 2:
        others = identifiers
    elif len(row + column + others) > 2:
        others.sort(key=lambda at: _labels_nothing(frame.iloc[:_JUDGED, at], roles[at], len(places)))
    return [named[0] if named else others.pop(0) for named in (row, column)]


def _labels_nothing(column: Any, role: Role, among: int) -> bool:
    """Whether it is a time or an amount that hardly recurs, or numbers the lines where others can label."""
    if role is Role.LABEL and column.dtype.kind in "iu":
        return among > 3 and bool((column.iloc[:_NUMBERED].diff().iloc[1:] == 1).all())
    return role in (Role.TIME, Role.AMOUNT) and 2 * column.nunique() > len(column)


def _named(frame: Any, *kinds: Collection[str], but: Collection[int] = ()) -> list[int]:
    """The one column with a usual name of each kind, or nothing."""
    stems = for_each_name(stem, frame.columns.tolist())
    found = [[at for at, name in enumerate(stems) if name in names and at not in but] for names in kinds]
    return [places[0] for places in found] if all(len(places) == 1 for places in found) else []


def _held_instead_of_amounts(column: Any, role: Role) -> str | None:
    if role is Role.TIME or (role in NUMBERS and are_unix_times(numbers_of(column))):
        return "times" if column.dtype.kind in "iuf" else "dates"
    if role in (Role.LABEL, Role.IDENTIFIER, Role.CATEGORY):
        return "labels"
    return None
