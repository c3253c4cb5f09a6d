"""Cells from DataFrames, long or wide, and the way back to a wide one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._memory import require_memory
from .._storage._schema import stored
from .._warnings import warn
from ._arrays import from_matrix, from_triples
from ._cells import Cells
from ._columns import numbers_of
from ._labels import UNKNOWN, Labels, describe, show
from ._roles import matrix_places, roles_of, stray_words

_HOW_TO_SAY = (
    "If it has one line an observation, pass columns=(row, column, value) with the names of those columns. "
    'If it is the matrix itself, pass layout="wide".'
)


@stored("wide table")
@dataclass(frozen=True, eq=False)
class WideFrame:
    """What a wide DataFrame holds besides its matrix of floats."""

    columns: Any
    # Where each column of the matrix stands among `columns`.
    places: np.ndarray
    # By place: the other columns, and those of the matrix that have no gaps and a type worth keeping.
    kept: Any
    # False once loaded: a file that has the other columns keeps them when it is saved again.
    _is_private: bool = False

    @property
    def other_columns(self) -> Any:
        return self.columns.delete(self.places)

    @property
    def others(self) -> Any:
        """The columns that pass through."""
        others = self.kept.loc[:, ~self.kept.columns.isin(self.places)]
        return others.set_axis(self.columns[others.columns.to_numpy(dtype=np.intp)], axis=1)

    def as_saved(self) -> "WideFrame":
        """Without the columns that pass through, which may be private and which the fit did not use."""
        if not self._is_private:
            return self
        used = np.sort(self.places)
        kept = self.kept.loc[:, self.kept.columns.isin(used)]
        kept = kept.set_axis(np.searchsorted(used, kept.columns), axis=1)
        return WideFrame(self.columns[used], np.searchsorted(used, self.places), kept)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.as_saved())

    def __deepcopy__(self, memo: Any) -> "WideFrame":
        """A copy in memory keeps every column, and nothing changes them."""
        return self

    def around(self, matrix: np.ndarray, index: Any) -> Any:
        """The user's table with this matrix in it."""
        import pandas as pd

        frame = pd.DataFrame(matrix, columns=self.places, copy=False)
        kept = self.kept
        typed = kept.columns.intersection(frame.columns)
        # A weight of 0 makes a gap even in a full column.
        refilled = (_matrix(kept[typed]) != frame[typed].to_numpy()).any(axis=0)
        kept = kept.drop(columns=typed[refilled])
        if kept.shape[1]:
            frame = pd.concat([frame.drop(columns=typed[~refilled]), kept], axis=1)
        frame = frame.sort_index(axis=1)
        frame.index, frame.columns = index, self.columns
        return frame


def from_long(frame: Any, columns: tuple[Any, ...]) -> Cells:
    return from_triples(*(column(frame, name) for name in columns))


def column(frame: Any, name: Any) -> Any:
    if name not in frame.columns:
        raise ValueError(f"The table has no column {show(name)}. It has {describe('column', frame.columns)}.")
    if frame[name].ndim != 1:
        raise ValueError(f"The table has several columns named {show(name)}. Rename all but one.")
    return frame[name]


def from_wide(frame: Any) -> tuple[Cells, WideFrame]:
    """The amounts and counts are the matrix. Labels, identifiers, times and categories pass through."""
    roles = roles_of(frame)
    places = matrix_places(frame, roles)
    others = frame.iloc[:, np.setdiff1d(np.arange(frame.shape[1]), places)]
    if len(places) == 0 and frame.size:
        raise ValueError(
            f"The table has no numeric column to fit: its {describe('column', frame.columns)} hold labels, "
            "times or categories. If they are amounts, pass the table's to_numpy(float)."
        )
    if left := [name for name, values in others.items() if values.dtype.kind in "iuf" and values.hasnans]:
        warn(f"Gaps are left in {describe('column', left)}, taken for identifiers, codes or times.")
    for place, word in stray_words(frame, roles, places.tolist()).items():
        warn(
            f"Column {show(frame.columns[place])} passes through unfitted, since it has {show(word)} among "
            "its numbers. Write a plain number, or NaN for a gap. If it holds labels, make it categorical."
        )
    return _split(frame, places)


def from_new_wide(
    frame: Any, fitted: Labels, passed_through: Any, *, one_row: bool
) -> tuple[Cells, WideFrame]:
    """New rows, whose columns are matched to the fit's by label. Those that they lack go at the end."""
    if fitted.index.equals(frame.columns[~frame.columns.isin(passed_through)]):
        positions = np.full(frame.shape[1], UNKNOWN)
        positions[~frame.columns.isin(passed_through)] = np.arange(fitted.size)
    else:
        positions = fitted.match(frame.columns)
    present = np.flatnonzero(positions != UNKNOWN)
    if len(present) == 0 and frame.shape[1] and not one_row:
        raise ValueError(
            f"The new rows have {describe('column', frame.columns)}, and none is among the fit's "
            f"{describe('column', fitted.index)}. Use the fit's labels, or pass (rows, cols, values)."
        )
    if len(np.unique(positions[present])) < len(present):
        raise ValueError("The new rows repeat a column's label. Give them the fit's columns, in its order.")
    unknown = frame.loc[:, (positions == UNKNOWN) & ~frame.columns.isin(passed_through)]
    if len(numeric := matrix_places(unknown, roles_of(unknown))):
        warn(
            f"The fit never saw {describe('column', unknown.columns[numeric])}. Those values are ignored, "
            "and their gaps are not filled."
        )

    absent = np.setdiff1d(np.arange(fitted.size), positions)
    places = np.empty(fitted.size, dtype=np.intp)
    places[positions[present]] = present
    places[absent] = frame.shape[1] + np.arange(len(absent))
    columns = frame.columns.append(fitted.index[absent]) if len(absent) else frame.columns
    cells = _cells(frame, present)
    wide = WideFrame(columns, places, _kept(frame, present, cells))
    return replace(cells, cols=positions[present].astype(np.int32)[cells.cols], col_labels=fitted), wide


def from_unnamed_wide(frame: Any, width: int) -> tuple[Cells, WideFrame]:
    """New rows for the fit of an array, in which every column of numbers was data, whatever its name."""
    places = np.flatnonzero([dtype.kind in "biuf" for dtype in frame.dtypes])
    return _split(frame, places) if len(places) == width else from_wide(frame)


def refuse_if_long(frame: Any, cells: Cells, wide: WideFrame) -> None:
    """Stop a table with one line an observation from being completed as if it were the matrix."""
    if len(cells) == cells.shape[0] * cells.shape[1]:
        raise ValueError(
            f"The table has no gaps, so it is most likely a long one. {_HOW_TO_SAY} If a code such as -999 "
            "stands for its gaps, pass that as missing=."
        )
    gaps = wide.places[np.bincount(cells.cols, minlength=cells.shape[1]) < len(frame)]
    if gaps.tolist() == [2] and frame.shape[1] <= 5 and _look_like_keys(frame.iloc[:, :2]):
        raise ValueError(f"The table looks like a long one with some values missing. {_HOW_TO_SAY}")


def _look_like_keys(pair: Any) -> bool:
    """Whether two columns are labels that recur, though never together."""
    recur = all(labels.dtype.kind != "f" and not labels.is_unique for _, labels in pair.items())
    return recur and not pair.duplicated().any()


def _split(frame: Any, places: np.ndarray) -> tuple[Cells, WideFrame]:
    cells = _cells(frame, places)
    return cells, WideFrame(frame.columns, places, _kept(frame, places, cells), _is_private=True)


def _cells(frame: Any, places: np.ndarray) -> Cells:
    numeric = frame if len(places) == frame.shape[1] else frame.iloc[:, places]
    labels = Labels.of_index("row", frame.index), Labels.of_index("column", numeric.columns)
    return from_matrix(_matrix(numeric), *labels)


def _matrix(frame: Any) -> np.ndarray:
    require_memory(8 * frame.size, "The wide table as floats")
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        return frame.to_numpy(dtype=np.float64, na_value=np.nan)
    return np.column_stack([numbers_of(values) for _, values in frame.items()])


def _kept(frame: Any, places: np.ndarray, cells: Cells) -> Any:
    is_full = np.bincount(cells.cols, minlength=len(places)) == len(frame)
    keep = np.ones(frame.shape[1], dtype=bool)
    keep[places] = is_full & np.array([dtype.kind != "f" for dtype in frame.dtypes.iloc[places]], dtype=bool)
    return frame.iloc[:, keep].set_axis(np.flatnonzero(keep), axis=1).reset_index(drop=True).copy()
