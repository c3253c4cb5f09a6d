"""A log of events: a user, an item and perhaps an amount on each line."""

from collections.abc import Sequence

import pandas as pd

from .._warnings import warn
from ._layout import long_columns, pair_columns, used_columns
from ._long import label_columns
from ._table import Table, listed


def as_events(
    table: Table, columns: Sequence[str] = (), names: Sequence[str] = ()
) -> tuple[pd.DataFrame, str]:
    """The log with two or three columns, and how they were understood. A model may expect `names`."""
    positions = _positions(table, columns, names)
    records = table.select(positions[:2], positions[2:], gaps=False)
    labels = label_columns(table, positions, records.labels)
    if table.options.header is None and not table.dialect.header and len(positions) == 2:
        _warn_of_header(table, labels)
    found = [*labels, *records.numbers.T]
    roles = zip(("users", "items", "amounts"), positions, strict=False)
    frame = pd.DataFrame(dict(enumerate(found))).set_axis([table.called(j) for j in positions], axis=1)
    return frame, ", ".join(["events", *(f"{role} from {table.called(j)}" for role, j in roles)])


def _positions(table: Table, columns: Sequence[str], names: Sequence[str]) -> list[int]:
    if not columns and table.dialect.header and names and all(table.find(n) is not None for n in names[:2]):
        columns = [name for name in names if table.find(name) is not None]
    count = len(columns or used_columns(table, needed=2))
    if count == 3:
        positions = long_columns(table, columns)
        if columns or not table.profiles[positions[2]].text:
            return positions
    if count <= 2:
        return pair_columns(table, columns)
    raise ValueError(
        f"{table.name} has the columns {listed(table.columns)}. Say which to use, with "
        "--columns USER,ITEM or --columns USER,ITEM,AMOUNT."
    )


def _warn_of_header(table: Table, labels: list[pd.Series]) -> None:
    """Above two columns of text, nothing sets names apart but that they never recur."""
    if all((side == side.iloc[0]).sum() == 1 and 2 * side.nunique() < len(side) for side in labels):
        warn(f"{table.place(0)} is read as an event. If it names the columns, pass --header.")
