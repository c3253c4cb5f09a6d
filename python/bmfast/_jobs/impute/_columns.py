"""Which of a table's columns are modelled, and the way between the table and one matrix of their values.

The matrix has the numbers first. A column with ordered levels, or with only two, counts as whole numbers
from 0. The categories follow, each as the position of its level, the commonest first.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._checks import LARGEST, SMALLEST, Array
from ..._data._columns import numbers_of, plain, with_fills
from ..._data._labels import describe, show
from ..._data._roles import roles_of
from ..._memory import require_memory
from ..._storage._schema import stored
from ..._warnings import warn
from . import _kinds as kinds

_COPIES = 4  # of the values that a fit holds at once: the table's, the matrix, its coding, and the fill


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
    def passed(self) -> list[int]:
        """The places of the columns that pass through."""
        return np.setdiff1d(np.arange(len(self.names)), self.places).tolist()

    def indicator_shares(self, column: int, indicators: int) -> Array:
        """Of a category's cells with each indicator, the share that have its commonest level."""
        counts = self.level_counts[column - self.numbers][indicators - 1 :]
        return np.append(np.ones(indicators - 1), counts[0] / counts.sum())

    def likeliest(self, column: int, chances: Array) -> Array:
        """The level for each row of a category's indicators' means."""
        return (chances * self.indicator_shares(column, chances.shape[1])).argmax(axis=1)

    def places_in(self, frame: Any) -> Array:
        """Where the matrix's columns stand in a table of new rows."""
        if frame.columns.equals(self.names):
            return self.places
        if not (frame.columns.is_unique and self.names.is_unique):
            raise ValueError(
                "A column's label is repeated. Give the new rows the fit's columns, in its order."
            )
        places = frame.columns.get_indexer(self.used_names)
        if (places < 0).any():
            absent = describe("column", self.used_names[places < 0])
            raise ValueError(f"The new rows lack the fit's {absent}. Add them, empty if need be.")
        return places

    def read(self, frame: Any) -> Array:
        """The matrix of values. A level that the fit never saw is NaN, like a gap."""
        return _read(frame, self.places_in(frame), self.levels)

    def write(self, frame: Any, values: Array) -> Any:
        """A copy of the table with these values in its gaps. `values` is used up."""
        places, dtypes = self.places_in(frame), frame.dtypes.to_numpy()
        is_plain = np.array([dtype == np.float64 for dtype in dtypes[places]], dtype=bool)
        is_plain[list(self.levels)] = False
        bare = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
        block = values if is_plain.all() else values[:, is_plain]
        written = {
            places[k]: self._written(k, bare[places[k]], values[:, k])
            for k in np.flatnonzero(~is_plain).tolist()
        }
        parts = [
            pd.DataFrame(block, columns=places[is_plain], copy=False),
            pd.DataFrame(written),
            bare.drop(columns=places).copy(),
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


def survey(frame: Any, categorical: Collection[int], exclude: Collection[int]) -> tuple[TableColumns, Array]:
    """A table's columns and its matrix. `categorical` and `exclude` hold places that the user has named."""
    require_memory(8 * _COPIES * frame.size, f"Imputing {len(frame):,} x {frame.shape[1]:,} cells")
    found, levels, counts = [], {}, {}
    for place, role in enumerate(roles_of(frame)):
        if place in exclude:
            kind = kinds.EXCLUDED
        elif place in categorical:
            kind = kinds.CATEGORY if frame.iloc[:, place].notna().any() else kinds.EMPTY
        else:
            kind = kinds.kind_of(frame.iloc[:, place], role)
        if kind in (kinds.ORDERED, kinds.CATEGORY):
            levels[place], counts[place] = _levels(plain(frame.iloc[:, place]), kind)
        found.append(kind)

    categories = [place for place in levels if found[place] == kinds.CATEGORY and len(levels[place]) > 2]
    is_number = np.isin(found, [kinds.NUMBER, kinds.INTEGER, kinds.ORDERED, kinds.CATEGORY])
    is_number[categories] = False
    places = np.append(np.flatnonzero(is_number), categories).astype(np.intp)
    values = _read(frame, places, _by_position(levels, places))

    numbers = values[:, : is_number.sum()]
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    magnitudes = np.maximum(-low, high)
    if (tiny := (magnitudes > 0) & (magnitudes < SMALLEST)).any():
        name = frame.columns[places[tiny.argmax()]]
        raise ValueError(f"Column {show(name)} is all below {SMALLEST:g}. Rescale it.")
    columns = TableColumns(
        names=frame.columns,
        kinds=tuple(found),
        places=places,
        levels=_by_position(levels, places),
        level_counts=tuple(counts[place] for place in categories),
        low=low,
        high=high,
        whole=np.array(found)[places[: len(low)]] != kinds.NUMBER,
    )
    return columns, values


def _by_position(levels: dict[int, Any], places: Array) -> dict[int, Any]:
    return {k: levels[place] for k, place in enumerate(places.tolist()) if place in levels}


def _levels(column: Any, kind: str) -> tuple[Any, Array]:
    """A column's levels and their counts. Ordered ones, and a pair, keep their own order."""
    if kind == kinds.ORDERED:
        return column.array.categories, np.empty(0)
    codes, distinct = pd.factorize(column, sort=True)
    counts = np.bincount(codes[codes >= 0])
    order = np.argsort(-counts, kind="stable") if len(counts) > 2 else np.arange(len(counts))
    return pd.Index(np.asarray(distinct)[order]), counts[order]


def _read(frame: Any, places: Array, levels: dict[int, Any]) -> Array:
    is_plain = np.array([dtype.kind in "iuf" for dtype in frame.dtypes.to_numpy()[places]], dtype=bool)
    is_plain[list(levels)] = False
    values = frame.iloc[:, places[is_plain]].to_numpy(dtype=np.float64, na_value=np.nan)
    if not is_plain.all():
        numeric, values = values, np.empty((len(frame), len(places)), order="F")
        values[:, is_plain] = numeric
    for k in np.flatnonzero(~is_plain).tolist():
        column = frame.iloc[:, places[k]]
        if k in levels:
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
