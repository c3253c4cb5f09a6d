"""Any form of input as cells, and the filled matrix back in that form."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._warnings import warn
from . import _arrays, _frames, _weights
from ._cells import Cells
from ._frames import WideFrame
from ._labels import UNKNOWN, Labels


@dataclass(frozen=True, eq=False)
class Form:
    """How the data came. With no field set, it was an array, a sparse matrix or (rows, cols, values)."""

    long_columns: tuple[Any, ...] | None = None
    wide: WideFrame | None = None
    one_row: bool = False

    def dress(self, matrix: np.ndarray, cells: Cells) -> Any:
        """An array if the data was addressed by position, and otherwise a wide DataFrame."""
        if cells.row_labels.by_position:
            return matrix[0] if self.one_row else matrix
        import pandas as pd

        if self.wide is None:
            return pd.DataFrame(matrix, cells.row_labels.index, cells.col_labels.index, copy=False)
        frame = self.wide.around(matrix, cells.row_labels.index)
        return frame.iloc[0] if self.one_row else frame


def read(
    data: Any, *, weights: Any = None, columns: Any = None, layout: str | None = None
) -> tuple[Cells, Form]:
    """The listed cells of the data, not yet checked."""
    data = _unwrapped(data)
    if columns is not None and layout == "wide":
        raise ValueError('columns= names the columns of a long table, so it cannot go with layout="wide".')
    if _is_triple(data) and layout != "wide":
        if columns is not None:
            raise ValueError("columns= names the columns of a DataFrame. (rows, cols, values) needs none.")
        return _weighted(_arrays.from_triples(*data), _weights.of_lines, weights, data[2]), Form()
    if columns is not None or layout == "long":
        frame, names = _long_table(data, columns)
        return _weighted(_frames.from_long(frame, names), _weights.of_lines, weights, frame), Form(names)
    if not _is_pandas(data, dimensions=2):
        cells = _arrays.from_sparse(data) if sparse.issparse(data) else _arrays.from_array(data)
        return _weighted(cells, _weights.of_matrix, weights, None), Form()
    cells, wide = _frames.from_wide(data)
    if layout is None and len(cells):
        _frames.refuse_if_long(data, cells, wide)
    return _weighted(cells, _weights.of_matrix, weights, wide), Form(wide=wide)


def read_new(data: Any, fitted: Labels, form: Form) -> tuple[Cells, Form]:
    """The listed cells of rows that the fit never saw, in the fit's columns."""
    data = _unwrapped(data)
    if isinstance(data, Mapping) or _is_pandas(data, dimensions=1):
        import pandas as pd

        row = pd.Series(data, dtype=object).to_frame(getattr(data, "name", None) or 0).T.infer_objects()
        cells, new_form = _read_new_wide(row, fitted, form)
        return cells, replace(new_form, one_row=True)
    if _is_pandas(data, dimensions=2):
        if form.long_columns is None or not all(name in data.columns for name in form.long_columns):
            return _read_new_wide(data, fitted, form)
        return _in_columns(_frames.from_long(data, form.long_columns), fitted), Form()
    if _is_triple(data):
        return _in_columns(_arrays.from_triples(*data), fitted), Form()
    matrix = data if sparse.issparse(data) else _arrays.as_numbers(data, "the new rows")
    cells, _ = read(matrix.reshape(1, -1) if matrix.ndim == 1 else matrix)
    _check_width(cells, fitted)
    return replace(cells, col_labels=fitted), Form(one_row=matrix.ndim == 1)


def _read_new_wide(frame: Any, fitted: Labels, form: Form) -> tuple[Cells, Form]:
    if fitted.by_position and frame.columns.dtype.kind not in "iu":
        cells, wide = _frames.from_wide(frame)
        _check_width(cells, fitted)
        return replace(cells, col_labels=fitted), Form(wide=wide)
    cells, wide = _frames.from_new_wide(frame, fitted, [] if form.wide is None else form.wide.other_columns)
    return cells, Form(wide=wide)


def _in_columns(cells: Cells, fitted: Labels) -> Cells:
    positions = fitted.find(cells.col_labels.index).astype(np.int32)
    if len(unknown := np.flatnonzero(positions == UNKNOWN)):
        warn(f"The fit never saw {cells.col_labels.describe(unknown)}: left unused and unfilled.")
    cols = positions[cells.cols]
    return replace(cells, cols=cols, col_labels=fitted).take(cols != UNKNOWN)


def _check_width(cells: Cells, fitted: Labels) -> None:
    if cells.shape[1] != fitted.size:
        raise ValueError(
            f"The new rows have {cells.shape[1]:,} columns, but the fit has {fitted.size:,}. "
            "Give them the fit's columns, in its order, with NaN for the gaps."
        )


def _weighted(cells: Cells, reader: Any, weights: Any, source: Any) -> Cells:
    return cells if weights is None else replace(cells, weights=reader(weights, cells, source))


def _long_table(data: Any, columns: Any) -> tuple[Any, tuple[Any, ...]]:
    import pandas as pd

    if sparse.issparse(data):
        raise ValueError('A sparse matrix is the matrix itself. Leave out columns= and layout="long".')
    frame = data if _is_pandas(data, dimensions=2) else pd.DataFrame(data)
    names = (
        (columns,) if isinstance(columns, str) else tuple(frame.columns[:3] if columns is None else columns)
    )
    if len(names) != 3 or len(set(names)) != 3:
        raise ValueError(
            f"A long table needs three different columns (row, column and value), not {names}. "
            'Name them like this: columns=("user", "film", "rating").'
        )
    return frame, names


def _unwrapped(data: Any) -> Any:
    """Another library's table (Polars, Arrow) as pandas', so that its labels and checks are not lost."""
    return data.to_pandas() if hasattr(type(data), "to_pandas") else data


def _is_pandas(data: Any, *, dimensions: int) -> bool:
    return hasattr(data, "iloc") and data.ndim == dimensions


def _is_triple(data: Any) -> bool:
    return isinstance(data, tuple) and len(data) == 3 and any(hasattr(part, "__len__") for part in data)
