"""A long table: a row label, a column label and a value on each line."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._warnings import warn
from ._labels import in_order, warn_of_lookalikes
from ._layout import long_columns
from ._table import Table


@dataclass(frozen=True)
class Long:
    """A table read as observations. The labels are categorical Series, named as their columns are."""

    rows: pd.Series
    cols: pd.Series
    values: np.ndarray  # NaN for a gap
    weights: np.ndarray | None
    form: str  # how the columns were understood, for the summary


def as_long(table: Table, columns: Sequence[str] = (), weights: str | None = None) -> Long:
    """Read the three columns named, or else the likeliest three, and perhaps one of weights."""
    weighting = [] if weights is None else [table.position(weights)]
    positions = long_columns(table, columns, *weighting)
    records = table.select(positions[:2], positions[2:] + weighting)
    labels, values = label_columns(table, positions, records.labels), records.numbers[:, 0]
    if table.options.header is None and not table.dialect.header:
        _warn_of_size_line(table, labels, values)
    roles = zip(("rows", "columns", "values", "weights"), positions + weighting, strict=False)
    form = ", ".join(["long table", *(f"{role} from {table.called(j)}" for role, j in roles)])
    return Long(labels[0], labels[1], values, records.numbers[:, 1] if weighting else None, form)


def label_columns(table: Table, positions: Sequence[int], read: Sequence[pd.Categorical]) -> list[pd.Series]:
    """The labels that were read from these columns, named and with their categories in order."""
    labels = []
    for j, typed in zip(positions, read, strict=False):
        warn_of_lookalikes(table, typed)
        ordered = typed.reorder_categories(in_order(typed.categories))
        labels.append(pd.Series(ordered, name=table.columns[j] if table.dialect.header else None))
    return labels


def _warn_of_size_line(table: Table, labels: list[pd.Series], values: np.ndarray) -> None:
    """A Matrix Market file that has lost its banner opens with its numbers of rows, columns and entries."""
    is_last = all(side.iloc[0].isdecimal() and side.iloc[0] == side.cat.categories[-1] for side in labels)
    if is_last and values[0] == len(values) - 1:
        warn(
            f"{table.place(0)} is read as an observation, but may be the numbers of rows, columns and "
            "entries. If so, start it with #. If not, pass --no-header."
        )
