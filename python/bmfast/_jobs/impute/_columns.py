"""Which of a table's columns are modelled, and the way between the table and one matrix of their values.

The matrix has the numbers first. A column with ordered levels, or with only two, counts as whole numbers
from 0. A date counts as its day, and is never filled. The categories follow, each as the position of its
level, the commonest first.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._checks import LARGEST, Array, advice_on
from ..._data._arrays import as_numbers
from ..._data._columns import numbers_of, plain, with_fills
from ..._data._gap_codes import refuse_new_gap_codes
from ..._data._labels import Labels, describe, show
from ..._data._times import time_values
from ..._objects import native
from ..._storage._schema import stored
from ..._warnings import warn

_NUMERIC = ("integer", "integer-na", "floating", "mixed-integer-float")


@stored("table columns")
@dataclass(frozen=True, eq=False)
class TableColumns:
    """`names` and `kinds` are of all the table's columns. The rest follows the matrix's order."""

    names: Any
    kinds: tuple[str, ...]
    places: Array  # in the table
    levels: dict[int, Any]  # an Index for each column that has levels
    level_counts: tuple[Array, ...]  # for each category
    # For each number: its observed range, and whether it is whole.
    low: Array
    high: Array
    whole: Array
    dates: dict[int, str | None] = field(default_factory=dict)  # each one's format, if it is text
    fences: Array | None = None  # two rows: from where on a new row's numbers are wild
    keys: Array = field(default_factory=lambda: np.empty(0, np.intp))  # the places that group or order rows

    @property
    def numbers(self) -> int:
        return len(self.low)

    @property
    def binary(self) -> Array:
        return self.whole & (self.high - self.low == 1)

    @property
    def constant(self) -> Array:
        return self.low == self.high

    @property
    def used_names(self) -> Any:
        return self.names[self.places]

    @property
    def is_filled(self) -> Array:
        return ~np.isin(np.arange(len(self.places)), list(self.dates))

    @property
    def passed(self) -> list[int]:
        """The places of the columns that the fit does not use."""
        return np.setdiff1d(np.arange(len(self.names)), np.append(self.places, self.keys)).tolist()

    @property
    def saved(self) -> Array:
        """The places of the columns that a saved result holds: those that it uses, and empty ones."""
        is_empty = np.array(self.kinds) == "empty"
        return np.flatnonzero(is_empty | ~np.isin(np.arange(len(self.names)), self.passed))

    def indicator_shares(self, column: int, indicators: int) -> Array:
        """Of a category's cells with each indicator, the share that have its commonest level."""
        counts = self.level_counts[column - self.numbers][indicators - 1 :]
        return np.append(np.ones(indicators - 1), counts[0] / counts.sum())

    def likeliest(self, column: int, chances: Array) -> Array:
        """The level for each row of a category's indicators' means."""
        return (chances * self.indicator_shares(column, chances.shape[1])).argmax(axis=1)

    def locate(self, frame: Any, places: Array) -> Array:
        """Where the fitted table's columns at these places stand in a table of new rows, or -1."""
        if frame.columns.equals(self.names):
            return places
        if frame.columns.equals(self.names[self.saved]):
            return np.searchsorted(self.saved, places)
        if not (frame.columns.is_unique and self.names.is_unique):
            raise ValueError(
                "A column's label is repeated. Give the new rows the fit's columns, in its order."
            )
        return frame.columns.get_indexer(self.names[places])

    def places_in(self, frame: Any) -> Array:
        """The same for the matrix's columns, of which new rows may lack only dates."""
        places = self.locate(frame, self.places)
        if (is_absent := (places < 0) & self.is_filled).any():
            absent = describe("column", self.used_names[is_absent])
            raise ValueError(f"The new rows lack the fit's {absent}. Add them, empty if need be.")
        return places

    def read(self, frame: Any) -> Array:
        """The matrix of values. A level that the fit never saw is NaN, like a gap."""
        return read_values(frame, self.places_in(frame), self.levels, self.dates)

    def refuse_codes(self, values: Array) -> None:
        """Refuses a code for a gap in new rows, among the columns in which they leave the observed range."""
        numbers = values[:, : self.numbers]
        is_outside = ((numbers < self.low) | (numbers > self.high)).any(axis=0)
        if len(own := np.flatnonzero(is_outside & self.is_filled[: self.numbers])):
            labels = Labels("row", len(values)), Labels.of_index("column", self.used_names[own])
            refuse_new_gap_codes(numbers[:, own], labels, self.low[own] > 0)

    def wild_in(self, values: Array) -> tuple[Array, ...]:
        """The places of new rows' numbers that lie beyond the fences."""
        low, high = (-np.inf, np.inf) if self.fences is None else self.fences
        return np.nonzero((values[:, : self.numbers] <= low) | (values[:, : self.numbers] >= high))

    def write(self, frame: Any, values: Array) -> Any:
        """A copy of the table with these values in its gaps. `values` is used up."""
        places, dtypes = self.places_in(frame), frame.dtypes.to_numpy()
        is_plain = np.array([dtype == np.float64 for dtype in dtypes[places]], dtype=bool)
        is_plain[[*self.levels, *self.dates]] = False
        bare = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
        block = values if is_plain.all() else values[:, is_plain]
        written = {
            places[k]: self._written(k, bare[places[k]], values[:, k])
            for k in np.flatnonzero(~is_plain & self.is_filled).tolist()
        }
        parts = [
            pd.DataFrame(block, columns=places[is_plain], copy=False),
            pd.DataFrame(written),
            bare.drop(columns=places[self.is_filled]).copy(),
        ]
        table = pd.concat([part for part in parts if part.shape[1]], axis=1).sort_index(axis=1)
        table.index, table.columns, table.attrs = frame.index, frame.columns, frame.attrs
        return table

    def _written(self, k: int, column: Any, values: Array) -> Any:
        is_gap = plain(column).isna().to_numpy() if k in self.levels else np.isnan(numbers_of(column))
        gaps = is_gap & ~np.isnan(values)
        if not gaps.any():
            return column.copy()
        fills = self.levels[k].to_numpy()[values[gaps].astype(np.intp)] if k in self.levels else values[gaps]
        if gaps.all() and (column.dtype.kind == "f" or column.dtype == object):  # pandas guessed this dtype
            is_whole = column.dtype == object and k not in self.levels and self.whole[k]
            return pd.Series(fills.astype(np.int64) if is_whole else fills)
        if column.dtype.kind == "f" and fills.dtype.kind not in "biuf":  # new rows may hold levels otherwise
            column = column.astype(object)
        return with_fills(column, gaps, fills)


def read_values(frame: Any, places: Array, levels: dict[int, Any], dates: dict[int, str | None]) -> Array:
    """A new matrix of the columns at these places. `levels` and `dates` go by positions in it."""
    is_plain = np.array([dtype.kind in "iuf" for dtype in frame.dtypes.to_numpy()[places]], dtype=bool)
    is_plain[[*levels, *dates]] = False
    values = frame.iloc[:, places[is_plain]].to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    if not is_plain.all():
        numeric, values = values, np.empty((len(frame), len(places)), order="F")
        values[:, is_plain] = numeric
    for k in np.flatnonzero(~is_plain).tolist():
        column = frame.iloc[:, places[k]]
        if k in dates:
            values[:, k] = (
                time_values(column, dates[k]) if places[k] >= 0 and column.notna().any() else np.nan
            )
        elif k in levels:
            codes, distinct = pd.factorize(plain(column))
            known = {level: position for position, level in enumerate(levels[k])}
            if unseen := [level for level in distinct if level not in known]:
                warn(
                    f"The fit never saw {describe('level', unseen)} in column {show(column.name)}. "
                    "Such cells are kept, and not used."
                )
            values[:, k] = np.array([*(known.get(level, np.nan) for level in distinct), np.nan])[codes]
        else:
            values[:, k] = numbers_of(column)
    if values.size and max(np.fmax.reduce(values, None), -np.fmin.reduce(values, None)) > LARGEST:
        row, k = np.argwhere(np.abs(values) > LARGEST)[0]
        raise ValueError(
            f"Row {show(frame.index[row])}, column {show(frame.columns[places[k]])} has the value "
            f"{values[row, k]:g}. Its size must be at most {LARGEST:g}. Use NaN for a gap."
        )
    return values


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
