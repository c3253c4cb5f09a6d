"""Any form of input as cells, and the filled matrix back in that form."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._objects import native
from .._storage._schema import stored
from .._warnings import warn
from . import _arrays, _frames, _weights
from ._cells import Cells
from ._frames import WideFrame
from ._labels import UNKNOWN, Labels
from ._long import is_named_long, long_columns


@stored("form")
@dataclass(frozen=True, eq=False)
class Form:
    """How the data came. With no field set, it was an array, a sparse matrix or (rows, cols, values)."""

    long_columns: tuple[Any, ...] | None = None
    wide: WideFrame | None = None
    one_row: bool = False
    weights_column: str | None = None

    def to_input_format(self, matrix: np.ndarray, cells: Cells) -> Any:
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
    data = native(data)
    if columns is not None and layout == "wide":
        raise ValueError(
            'columns= names the columns of a long table, so it cannot be combined with layout="wide".'
        )
    if _is_triple(data) and layout != "wide":
        if columns is not None:
            raise ValueError("columns= names the columns of a DataFrame. (rows, cols, values) needs none.")
        return _weighted(_arrays.from_triples(*data), _weights.of_lines, weights, data[2]), Form()
    if layout is None and _is_pandas(data, dimensions=2) and is_named_long(data):
        layout = "long"
    if columns is not None or layout == "long":
        frame, names = _long_table(data, columns, weights)
        form = Form(names, weights_column=weights if isinstance(weights, str) else None)
        return _weighted(_frames.from_long(frame, names), _weights.of_lines, weights, frame), form
    if not _is_pandas(data, dimensions=2):
        cells = _arrays.from_sparse(data) if sparse.issparse(data) else _arrays.from_array(data)
        return _weighted(cells, _weights.of_matrix, weights, None), Form()
    cells, wide = _frames.from_wide(data)
    if layout is None and len(cells):
        _frames.refuse_if_long(data, cells, wide)
    return _weighted(cells, _weights.of_matrix, weights, wide), Form(wide=wide)


def read_new(data: Any, fitted: Labels, form: Form, weights: Any = None) -> tuple[Cells, Form]:
    """The listed cells of rows that the fit never saw, in the fit's columns."""
    data = native(data)
    is_frame, names = _is_pandas(data, dimensions=2), form.long_columns
    is_long = is_frame and names is not None and all(name in data.columns for name in names)
    if is_long and weights is None and form.weights_column in data.columns:
        weights = form.weights_column
    if is_long or _is_triple(data):
        return _in_columns(read(data, weights=weights, columns=names if is_long else None)[0], fitted), Form()
    if isinstance(data, Mapping) or _is_pandas(data, dimensions=1):
        cells, form = _read_new_wide(
            _as_row(data, getattr(data, "name", None) or 0), fitted, form, one_row=True
        )
        form = replace(form, one_row=True)
    elif is_frame:
        cells, form = _read_new_wide(data, fitted, form)
    else:
        matrix = data if sparse.issparse(data) else _arrays.as_numbers(data, "the new rows")
        cells, _ = read(matrix.reshape(1, -1) if matrix.ndim == 1 else matrix)
        _check_width(cells, fitted)
        cells, form = replace(cells, col_labels=fitted), Form(one_row=matrix.ndim == 1)
    return _weighted(cells, _weights.of_matrix, row_weights(weights, cells, form), form.wide), form


def read_among(data: Any, cells: Cells, form: Form) -> Cells:
    """More listed cells of the matrix that `cells` are from. Others are left out, with a warning."""
    try:
        more, _ = read_new(data, cells.col_labels, form)
    except ValueError as error:
        raise ValueError(
            f"validation= takes held-out cells, in the form that the data has. {error}"
        ) from None
    theirs, ours = more.row_labels, cells.row_labels
    if theirs.by_position and theirs.size != ours.size:
        raise ValueError(
            f"validation= has {theirs.size:,} rows, but the data has {ours.size:,}. Give it the data's shape."
        )
    same = theirs.by_position or theirs.index.equals(ours.index)
    positions = np.arange(ours.size) if same else ours.find(theirs.index)
    if len(unknown := np.flatnonzero(positions == UNKNOWN)):
        warn(f"The data lacks {theirs.describe(unknown)} of validation=: left unused.")
    rows = positions.astype(np.int32)[more.rows]
    return replace(more, rows=rows, row_labels=ours).subset(rows != UNKNOWN)


def row_weights(weights: Any, cells: Cells, form: Form) -> Any:
    """The weights of a single new row as a matrix, and any others as they are."""
    if form.one_row and (isinstance(weights, Mapping) or _is_pandas(weights, dimensions=1)):
        return _as_row(weights, cells.row_labels.index[0])
    return np.reshape(weights, (1, -1)) if form.one_row and np.ndim(weights) == 1 else weights


def _as_row(items: Any, label: Any) -> Any:
    import pandas as pd

    return pd.Series(items, dtype=object).to_frame(label).T.infer_objects()


def _read_new_wide(frame: Any, fitted: Labels, form: Form, *, one_row: bool = False) -> tuple[Cells, Form]:
    if fitted.by_position and frame.columns.dtype.kind not in "iu":
        cells, wide = _frames.from_unnamed_wide(frame, fitted.size)
        _check_width(cells, fitted)
        return replace(cells, col_labels=fitted), Form(wide=wide)
    cells, wide = _frames.from_new_wide(
        frame, fitted, [] if form.wide is None else form.wide.other_columns, one_row=one_row
    )
    return cells, Form(wide=wide)


def _in_columns(cells: Cells, fitted: Labels) -> Cells:
    positions = fitted.find(cells.col_labels.index).astype(np.int32)
    if len(unknown := np.flatnonzero(positions == UNKNOWN)):
        warn(
            f"The fit never saw {cells.col_labels.describe(unknown)}. Those values are ignored, and their "
            "gaps are not filled."
        )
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


def _long_table(data: Any, columns: Any, weights: Any) -> tuple[Any, tuple[Any, ...]]:
    import pandas as pd

    if sparse.issparse(data):
        raise ValueError('A sparse matrix is not a long table. Leave out columns= and layout="long".')
    frame = data if _is_pandas(data, dimensions=2) else pd.DataFrame(data)
    if columns is None:
        taken = np.flatnonzero(frame.columns == weights).tolist() if isinstance(weights, str) else []
        columns = frame.columns[long_columns(frame, but=taken) or slice(3)]
    names = (columns,) if isinstance(columns, str) else tuple(columns)
    if len(names) != 3 or len(set(names)) != 3:
        raise ValueError(
            f"A long table needs three different columns (row, column and value), not {names}. "
            'Name them like this: columns=("user", "film", "rating").'
        )
    return frame, names


def _is_pandas(data: Any, *, dimensions: int) -> bool:
    return hasattr(data, "iloc") and data.ndim == dimensions


def _is_triple(data: Any) -> bool:
    return isinstance(data, tuple) and len(data) == 3 and any(hasattr(part, "__len__") for part in data)
