"""Users' tables as DataFrames, and the way back to an array."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._checks import advice_on
from ..._data._arrays import as_numbers
from ..._objects import native

_NUMERIC = ("integer", "integer-na", "floating", "mixed-integer-float")


def as_frame(table: Any) -> tuple[Any, str | None]:
    """A DataFrame, and the dtype of the array that it was, if it was one."""
    if isinstance(table := native(table), pd.DataFrame):
        return table, None
    if sparse.issparse(table):
        raise TypeError("A sparse matrix is not a table with gaps. Pass it to bmfast.complete.")
    array = table if isinstance(table, np.ndarray) else np.array(table, dtype=object)
    if array.ndim != 2:
        raise ValueError(
            f"A table needs two dimensions, with rows of equal length, but this {type(table).__name__} has "
            f"the shape {array.shape}. Pass a DataFrame or a matrix, even for one row or one column."
        )
    if array.dtype.kind in "biuf":
        return pd.DataFrame(as_numbers(array, "the table"), copy=False), array.dtype.str
    if array.dtype.kind not in "OUT":
        raise TypeError(
            f"A table holds real numbers, text or objects, not {array.dtype}.{advice_on(array.dtype)}"
        )
    objects = np.where(np.ma.getmaskarray(array), np.array(None), np.asarray(array, dtype=object))
    if array is not table and pd.api.types.infer_dtype(objects.ravel()) in _NUMERIC:
        return as_frame(as_numbers(objects, "the table"))
    return pd.DataFrame(objects, dtype=object), "O"


def as_new_frame(new: Any, names: Any) -> tuple[Any, str | None]:
    """The same for new rows. An array has the fit's columns, in its order."""
    frame, dtype = as_frame(new)
    if dtype is None:
        return frame, None
    if frame.shape[1] != len(names):
        raise ValueError(
            f"The new rows have {frame.shape[1]:,} columns, but the fit's table has {len(names):,}."
        )
    return frame.set_axis(names, axis=1), dtype


def as_given(frame: Any, dtype: str | None) -> Any:
    """The frame, or an array of this dtype. Whole numbers among which gaps are left come back masked."""
    if dtype is None:
        return frame
    if np.dtype(dtype).kind in "fO":
        return frame.to_numpy(dtype=dtype, copy=True)
    array = np.ma.masked_invalid(frame.to_numpy())
    whole = array.filled(0).astype(dtype)
    return np.ma.array(whole, mask=array.mask) if array.mask.any() else whole
