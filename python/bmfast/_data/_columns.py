"""The values of a DataFrame's column, whatever type holds them, and the way back into that type."""

import decimal
import math
from typing import Any

import numpy as np

from .._checks import Array, advice_on
from .._objects import plain
from ._errors import ObservationError
from ._labels import show

# What stands for a gap among numbers, in lower case.
GAP_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none", "missing", "\\n"}
    | {"?", ".", "..", "...", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
)
TRUTHS = {"true": 1.0, "false": 0.0}


def read_number(item: Any) -> float | None:
    """A cell's number, NaN for a gap, or None for a word or any other object."""
    if isinstance(item, str):
        text = item.strip().lower()
        if text in GAP_WORDS:
            return math.nan
        if text in TRUTHS or "_" in text:  # float() would read the label 1_2 as twelve
            return TRUTHS.get(text)
    try:
        return float(item)
    except (TypeError, ValueError, OverflowError):
        return None


def numbers_of(column: Any) -> Array:
    """A column as float64 with NaN for its gaps. Numbers may be held as text, and a word is an error."""
    column = plain(column)
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    if column.dtype.kind in "cmM":
        advice = advice_on(column.dtype)
        raise TypeError(f"Expected real numbers in column {show(column.name)}, not {column.dtype}.{advice}")
    codes, distinct = column.factorize()
    numbers = [read_number(item) for item in distinct.tolist()]
    if None in numbers:
        position = int(np.argmax(codes == numbers.index(None)))
        raise ObservationError(
            f"column {show(column.name)} mixes numbers with {show(column.iloc[position])}, in row "
            f"{show(column.index[position])}",
            "Correct that cell, or make the column categorical to say that it holds labels.",
            (position,),
        )
    return np.array([*numbers, np.nan])[codes]


def with_fills(column: Any, gaps: Array, fills: Array) -> Any:
    """A copy of a column, of its own type, with these numbers or levels where the mask `gaps` is true."""
    import pandas as pd

    dtype, cells = column.dtype, plain(column)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        new = pd.Index(pd.unique(fills)).difference(cells.array.categories, sort=False)
        array = cells.array.add_categories(new)
    else:
        array, fills = cells.array.copy(), _as_held(fills, cells, gaps)
    array[gaps] = fills
    if isinstance(cells.dtype, pd.CategoricalDtype) and isinstance(dtype, pd.ArrowDtype):
        import pyarrow as pa

        array = pd.arrays.ArrowExtensionArray(pa.array(array).cast(dtype.pyarrow_dtype))
    return pd.Series(array, column.index, None if dtype.name == "category" else dtype, column.name)


def _as_held(fills: Array, cells: Any, gaps: Array) -> Array:
    """Numbers in the form that the column's other cells have."""
    dtype = getattr(cells.dtype, "numpy_dtype", cells.dtype)
    if dtype.kind in "iu" and fills.dtype.kind == "f":
        limits = np.iinfo(dtype)
        return np.rint(fills).clip(limits.min, np.nextafter(limits.max + 1.0, 0)).astype(dtype)
    if dtype.kind in "biuf":
        return fills.astype(dtype)
    if fills.dtype.kind != "f":
        return fills
    known, numbers = cells[~gaps].dropna().tolist(), fills.tolist()
    if (fills == np.rint(fills)).all() and not all(isinstance(cell, float) for cell in known):
        numbers = [int(number) for number in numbers]
    if known and all(isinstance(cell, decimal.Decimal) for cell in known):
        places = max((-cell.as_tuple().exponent for cell in known if cell.is_finite()), default=0)
        numbers = [decimal.Decimal(f"{number:.{max(places, 0)}f}") for number in numbers]
    elif cells.dtype != object or (known and all(isinstance(cell, str) for cell in known)):
        numbers = [str(number) for number in numbers]
    return np.array(numbers, dtype=object)
