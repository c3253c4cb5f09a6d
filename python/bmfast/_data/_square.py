"""A table whose rows and columns name the same things: vertices, points, or a program's variables."""

from typing import Any

import numpy as np

from .._checks import Array
from .._memory import require_memory
from .._objects import has_default_labels
from ._arrays import as_numbers
from ._labels import describe, show


def labelled_square(table: Any, name: str, absent: float) -> tuple[Array | None, Array]:
    """The labels of a DataFrame, if it has any, and its cells as a square matrix in their order.

    The rows' labels come first, and then any that only the columns have, as in a cross-tabulation of pairs.
    A cell that the table lacks is `absent`.
    """
    table = _labelled_alike(table, name)
    if all(map(has_default_labels, table.axes)):
        return None, as_numbers(table, name)
    only_in_columns = ~_as_text(table.columns).isin(_as_text(table.index))
    labels = np.concatenate([table.index.to_numpy(object), table.columns[only_in_columns].to_numpy(object)])
    if table.shape[0] == table.shape[1] and only_in_columns.any():
        _refuse_misspelt(table, only_in_columns, name)
    return labels, in_order_of(labels, table, name, absent)


def in_order_of(labels: Array, table: Any, name: str, absent: float) -> Array:
    """Another table of the same things, as a matrix in the order of these labels."""
    import pandas as pd

    table, known = _labelled_alike(table, name), _as_text(pd.Index(labels, tupleize_cols=False))
    if all(map(has_default_labels, table.axes)) and set(_as_text(table.index)) != set(known):
        return as_numbers(table, name)
    require_memory(8 * len(labels) ** 2, f"A table of {len(labels):,} labels")
    rows, cols = (known.get_indexer(_as_text(side)) for side in (table.index, table.columns))
    if lacking := [*table.index[rows < 0], *table.columns[cols < 0]]:
        unknown = describe("label", list(dict.fromkeys(lacking)))
        raise ValueError(f"{name} has {unknown} that the data lacks. Tables are matched by label.")
    matrix = np.full((len(labels), len(labels)), absent)
    matrix[np.ix_(rows, cols)] = as_numbers(table, name)
    return matrix


def _as_text(labels: Any) -> Any:
    """Labels as text, since a file that is read back has numbers for its rows and text for its columns."""
    return labels.to_flat_index().map(str).astype(object).str.removesuffix(".0")


def _labelled_alike(table: Any, name: str) -> Any:
    """The table with labels on both sides or on neither. A side that is only numbered takes the other's."""
    if has_default_labels(table.index) and table.shape[1] == len(table) + 1 and _holds_text(table.iloc[:, 0]):
        table = table.set_index(table.columns[0])
    rows, cols = _as_text(table.index), _as_text(table.columns)
    for side, labels in (("rows", rows), ("columns", cols)):
        if labels.has_duplicates:
            raise ValueError(f"{name} has two {side} for {show(labels[labels.duplicated()][0])}.")
    if set(rows) == set(cols):
        return table
    for axis, (index, other) in enumerate((table.axes, table.axes[::-1])):
        is_numbered = list(_as_text(index)) in (
            [str(k + first) for k in range(len(index))] for first in (0, 1)
        )
        # Beside other numbers, 0, 1, 2 are labels like any others.
        is_named = other.dtype.kind not in "iuf" and not rows.isin(cols).any()
        if len(rows) == len(cols) and (has_default_labels(index) or (is_numbered and is_named)):
            return table.set_axis(other, axis=axis)
    if has_default_labels(table.index) or has_default_labels(table.columns):
        raise ValueError(
            f"{name} has the shape {table.shape}, but must be square, or have labels on its rows and columns."
        )
    return table


def _holds_text(column: Any) -> bool:
    return column.dtype.kind == "O" and all(isinstance(cell, str) for cell in column)


def _refuse_misspelt(table: Any, only_in_columns: Array, name: str) -> None:
    """A symmetric or triangular table with an empty diagonal is meant to have one set of labels."""
    values = np.nan_to_num(as_numbers(table, name))
    is_triangle = not np.tril(values).any() or not np.triu(values).any()
    if len(values) > 1 and (
        is_triangle or (np.array_equal(values, values.T) and not values.diagonal().any())
    ):
        only_in_rows = table.index[~_as_text(table.index).isin(_as_text(table.columns))][0]
        raise ValueError(
            f"{name} has a row {show(only_in_rows)} but no such column, and a column "
            f"{show(table.columns[only_in_columns][0])} but no such row. If those are one, spell them alike. "
            "If not, give both sides all the labels."
        )
