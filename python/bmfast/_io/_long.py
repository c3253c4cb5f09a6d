"""A long table: a row label, a column label and a value on each line."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._warnings import warn
from ._layout import long_columns
from ._table import Table


@dataclass(frozen=True)
class Long:
    """A table read as observations. The labels are categorical Series, named as their columns are."""

    rows: pd.Series
    cols: pd.Series
    values: np.ndarray  # NaN for a gap
    form: str  # how the columns were understood, for the summary


def as_long(table: Table, columns: Sequence[str] = ()) -> Long:
    """Read the three columns named, or else the likeliest three."""
    positions = long_columns(table, columns)
    records = table.select(positions[:2], positions[2:])
    labels = []
    for j, typed in zip(positions, records.labels, strict=False):
        _warn_of_lookalikes(table, typed)
        labels.append(pd.Series(_sorted(typed), name=table.columns[j] if table.dialect.header else None))
    row, col, value = map(table.called, positions)
    form = f"long table, rows from {row}, columns from {col}, values from {value}"
    return Long(labels[0], labels[1], records.numbers[:, 0], form)


def _sorted(labels: pd.Categorical) -> pd.Categorical:
    """The categories in order, so that the order of lines does not matter. 9 comes before 10."""
    names = sorted(labels.categories)
    if "".join(names).isdecimal():
        names.sort(key=len)
    return labels.reorder_categories(pd.Index(names, dtype=object))


def _warn_of_lookalikes(table: Table, labels: pd.Categorical) -> None:
    """Labels stay as typed, so Heat and heat are two. That is more often a slip than meant."""
    names = labels.categories.tolist()
    if "".join(names).isdecimal():
        return
    seen: dict[str, str] = {}
    for name in names:
        key = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".0").rstrip(".")
        if (earlier := seen.setdefault(key, name)) != name:
            rows = (int(np.argmax(labels == label)) for label in (earlier, name))
            warn(f"{table.place(*rows)}: {earlier!r} and {name!r} are taken as two labels. Are they one?")
            return
