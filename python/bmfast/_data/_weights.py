"""The weight of each observed cell, from weights in any of the forms that data takes."""

from typing import Any

import numpy as np
from scipy import sparse

from .._objects import native_beside
from ._arrays import as_numbers, borrowed
from ._cells import Cells
from ._frames import WideFrame, column
from ._labels import UNKNOWN, Labels, describe


def of_lines(weights: Any, cells: Cells, table: Any) -> np.ndarray:
    """For data with one line an observation. `table` is the DataFrame or the values that they came from."""
    weights = native_beside(weights)
    if isinstance(weights, str) and _is_frame(table):
        weights = column(table, weights)
    if _is_frame(weights):
        return by_label(weights, cells.row_labels, cells.col_labels, partial=True)[cells.rows, cells.cols]
    if hasattr(weights, "reindex") and hasattr(table, "reindex") and not weights.index.equals(table.index):
        weights = weights.reindex(table.index)
    array = as_numbers(weights, "the weights")
    if array.shape != (len(cells),):
        raise ValueError(
            f"The weights have the shape {array.shape}, but there are {len(cells):,} observations. "
            "Pass one weight for each."
        )
    return borrowed(array)


def of_matrix(weights: Any, cells: Cells, wide: WideFrame | None) -> np.ndarray:
    """For data that is a matrix. A single row or column of weights stands for all."""
    weights = native_beside(weights, cells.row_labels.values)
    if hasattr(weights, "iloc") and not cells.col_labels.by_position:
        weights, wide = by_label(weights, cells.row_labels, cells.col_labels, partial=True), None
    if sparse.issparse(weights) and weights.shape == cells.shape:
        at_cells = sparse.csr_array(weights)[cells.rows, cells.cols] if len(cells) else []
        return as_numbers(at_cells, "the weights")
    array = weights if sparse.issparse(weights) else as_numbers(weights, "the weights")
    if wide is not None and array.ndim == 2 and array.shape[1] == len(wide.columns):
        array = array[:, wide.places]
    fits = array.ndim == 2 and all(
        size in (1, full) for size, full in zip(array.shape, cells.shape, strict=True)
    )
    if not fits or sparse.issparse(array):
        raise ValueError(
            f"The weights have the shape {array.shape}, but the data has the shape {cells.shape}. Give one "
            f"weight per cell, one per row with the shape ({cells.shape[0]}, 1), or one per column with the "
            f"shape (1, {cells.shape[1]})."
        )
    return np.broadcast_to(array, cells.shape)[cells.rows, cells.cols]


def _is_frame(data: Any) -> bool:
    return hasattr(data, "iloc") and data.ndim == 2


def by_label(weights: Any, rows: Labels, cols: Labels, *, partial: bool = False) -> np.ndarray:
    """A DataFrame, or a Series with one weight per row or per column, as a matrix in the data's order.

    With `partial`, a DataFrame may lack labels. Its NaN there is an error only if the cell is observed.
    """
    if weights.ndim == 1:
        sides = [side for side in (rows, cols) if side.index.isin(weights.index).all()]
        if len(sides) != 1:
            raise ValueError(
                "A Series of weights or error bars is matched by label, to the rows or to the columns, and "
                f"this one has all the labels of {'both' if sides else 'neither'}. Pass a DataFrame."
            )
        vector = as_numbers(weights, "the weights")[_aligned(weights.index, sides[0], partial)]
        return vector[:, None] if sides[0] is rows else vector[None]
    at_rows, at_cols = _aligned(weights.index, rows, partial), _aligned(weights.columns, cols, partial)
    present = at_cols != UNKNOWN
    # The last row, which UNKNOWN picks, stays NaN.
    matrix = np.full((len(weights) + 1, cols.size), np.nan)
    matrix[:-1, present] = as_numbers(weights.iloc[:, at_cols[present]], "the weights")
    return matrix[at_rows]


def _aligned(index: Any, labels: Labels, partial: bool) -> np.ndarray:
    if index.equals(labels.index):
        return np.arange(labels.size)
    if not partial and len(lacking := labels.index[~labels.index.isin(index)]):
        raise ValueError(
            f"The weights or error bars lack the data's {describe(labels.side, lacking)}. "
            "They are matched by label."
        )
    # The data's text columns may well be in the weights too, so these may hold more labels than needed.
    return Labels.of_index(f"weights' {labels.side}", index).find(labels.index)
