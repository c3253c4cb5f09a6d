"""Cells from DataFrames, long or wide, and the way back to a wide one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._memory import require_memory
from .._storage._schema import stored
from .._warnings import warn
from ._arrays import as_numbers, from_matrix, from_triples, is_number
from ._cells import Cells
from ._errors import ObservationError
from ._labels import UNKNOWN, Labels, describe, show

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

    @property
    def other_columns(self) -> Any:
        return self.columns.delete(self.places)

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
    """The numeric columns are the matrix."""
    places = _numeric_places(frame)
    if len(places) == 0 and frame.size:
        raise ValueError("The table has no numeric column. Convert its numbers with pandas.to_numeric.")
    cells = _cells(frame, places)
    return cells, WideFrame(frame.columns, places, _kept(frame, places, cells))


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
    strangers = frame.loc[:, (positions == UNKNOWN) & ~frame.columns.isin(passed_through)]
    if len(numeric := _numeric_places(strangers)):
        warn(
            f"The fit never saw {describe('column', strangers.columns[numeric])}. Those values are ignored, "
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


def refuse_if_long(frame: Any, cells: Cells, wide: WideFrame) -> None:
    """Stop a table with one line an observation from being completed as if it were the matrix."""
    if len(cells) == cells.shape[0] * cells.shape[1]:
        raise ValueError(f"The table has no gaps, so it is most likely a long one. {_HOW_TO_SAY}")
    gaps = wide.places[np.bincount(cells.cols, minlength=cells.shape[1]) < len(frame)]
    if gaps.tolist() == [2] and frame.shape[1] <= 5 and _look_like_keys(frame.iloc[:, :2]):
        raise ValueError(f"The table looks like a long one with some values missing. {_HOW_TO_SAY}")


def _look_like_keys(pair: Any) -> bool:
    """Whether two columns are labels that recur, though never together."""
    recur = all(labels.dtype.kind != "f" and not labels.is_unique for _, labels in pair.items())
    return recur and not pair.duplicated().any()


def _cells(frame: Any, places: np.ndarray) -> Cells:
    numeric = frame if len(places) == frame.shape[1] else frame.iloc[:, places]
    labels = Labels.of_index("row", frame.index), Labels.of_index("column", numeric.columns)
    return from_matrix(_matrix(numeric), *labels)


def _matrix(frame: Any) -> np.ndarray:
    require_memory(8 * frame.size, "The wide table as floats")
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        return frame.to_numpy(dtype=np.float64, na_value=np.nan)
    return np.column_stack([as_numbers(values, f"column {show(name)}") for name, values in frame.items()])


def _kept(frame: Any, places: np.ndarray, cells: Cells) -> Any:
    is_full = np.bincount(cells.cols, minlength=len(places)) == len(frame)
    keep = np.ones(frame.shape[1], dtype=bool)
    keep[places] = is_full & np.array(
        [dtype.kind in "biu" for dtype in frame.dtypes.iloc[places]], dtype=bool
    )
    return frame.iloc[:, keep].set_axis(np.flatnonzero(keep), axis=1).reset_index(drop=True).copy()


def _numeric_places(frame: Any) -> np.ndarray:
    return np.flatnonzero(
        [
            dtype.kind in "biufc"
            or (dtype.kind in "OU" and dtype.name != "category" and _holds_numbers(frame.iloc[:, place]))
            for place, dtype in enumerate(frame.dtypes)
        ]
    )


def _holds_numbers(values: Any) -> bool:
    """Whether a column of objects or text belongs to the matrix. One that nearly does is reported."""
    items = values.dropna().to_numpy(dtype=object)
    is_text = np.array([isinstance(item, str) for item in items], dtype=bool)
    reads_as_number = np.array([is_number(item) for item in items], dtype=bool)
    if reads_as_number.all() and not is_text.any():
        return True
    if 2 * reads_as_number.sum() <= len(items):
        return False
    name, stray = show(values.name), items[reads_as_number.argmin()]
    advice = "Convert it with pandas.to_numeric, or make it categorical to say that it holds labels."
    if not is_text.all():
        position = np.flatnonzero(values.notna())[np.argmax(is_text | ~reads_as_number)]
        cause = f"column {name} mixes numbers with {show(values.iloc[position])}"
        raise ObservationError(cause, advice, (int(position),))
    if not reads_as_number.all() or len(items) < len(values):
        warn(f"Column {name} is passed through unfilled: its numbers are text, like {show(stray)}. {advice}")
    return False
