"""Cells from arrays, sparse matrices and (rows, cols, values)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._checks import advice_on
from .._native._pieces import filled, in_pieces
from .._objects import native
from ._cells import Cells
from ._errors import ObservationError
from ._labels import UNKNOWN, Labels, number, show

_LONGEST_SIDE = np.iinfo(np.int32).max


def as_numbers(data: Any, what: str) -> np.ndarray:
    """Real numbers as float64, with NaN for every kind of gap. Nothing is copied without need."""
    if np.ma.isMaskedArray(data):
        return np.where(np.ma.getmaskarray(data), np.nan, as_numbers(data.data, what))
    try:
        array = np.asarray(native(data))
    except ValueError as error:
        raise ValueError(f"The rows of {what} differ in length. Pad the short ones with NaN.") from error
    if array.dtype.kind in "biuf":
        return array.astype(np.float64, copy=False)
    if array.dtype.kind not in "OUT" or array.ndim == 0:
        found = type(data).__name__ if array.ndim == 0 else array.dtype
        raise TypeError(f"Expected real numbers in {what}, not {found}.{advice_on(array.dtype)}")
    return _objects_as_floats(array.astype(object, copy=False), what)


def _objects_as_floats(objects: np.ndarray, what: str) -> np.ndarray:
    import pandas as pd

    objects = np.where(pd.isna(objects), np.nan, objects)
    try:
        return objects.astype(np.float64)
    except (TypeError, ValueError):
        place, item = next((place, item) for place, item in np.ndenumerate(objects) if not is_number(item))
    raise ObservationError(
        f"{show(item)} in {what}, at position {', '.join(map(str, place))}, is not a number",
        "Correct it, or use NaN for a gap.",
        place[:1],
    )


def is_number(item: Any) -> bool:
    try:
        float(item)
    except (TypeError, ValueError):
        return False
    return True


def from_matrix(matrix: np.ndarray, row_labels: Labels, col_labels: Labels) -> Cells:
    """The cells of a float64 matrix that are not NaN."""
    counts = filled(
        np.empty(len(matrix), np.intp),
        lambda k: np.count_nonzero(~np.isnan(matrix[k]), axis=1),
        matrix.shape[1],
    )
    starts = np.append(0, np.cumsum(counts))
    rows, cols, values = (np.empty(starts[-1], dtype) for dtype in (np.int32, np.int32, matrix.dtype))

    def gather(piece: slice) -> None:
        places, cells = (
            np.flatnonzero(~np.isnan(matrix[piece])),
            slice(starts[piece.start], starts[piece.stop]),
        )
        within = np.arange(piece.stop - piece.start, dtype=np.int32).repeat(counts[piece])
        rows[cells], cols[cells] = piece.start + within, places.astype(np.int32) - within * matrix.shape[1]
        matrix[piece].take(places, out=values[cells], mode="clip")  # the default mode would copy

    in_pieces(gather, *matrix.shape)
    return Cells(rows, cols, values, row_labels, col_labels, origins=rows)


def from_array(data: Any) -> Cells:
    if isinstance(data, list) and len(data) == 3 and all(map(_could_be_labels, data[:2])):
        raise ValueError(
            "A list of three arrays is ambiguous. Pass the tuple (rows, cols, values), or, if these are "
            "the rows of a matrix, one array."
        )
    matrix = as_numbers(data, "the data")
    return from_matrix(matrix, *_sides_by_position(matrix.shape))


def from_sparse(matrix: Any) -> Cells:
    """The stored cells, zeros and repeats included."""
    row_labels, col_labels = _sides_by_position(matrix.shape)
    stored = matrix.tocoo(copy=False)
    rows = borrowed(row_labels.checked(stored.row).astype(np.int32, copy=False))
    cols = borrowed(col_labels.checked(stored.col).astype(np.int32, copy=False))
    return Cells(rows, cols, _borrowed_values(stored.data, "the data"), row_labels, col_labels, origins=rows)


def from_triples(rows: Any, cols: Any, values: Any) -> Cells:
    rows, cols, values = map(native, (rows, cols, values))
    for name, part in (("rows", rows), ("cols", cols), ("values", values)):
        if isinstance(part, str) or getattr(part, "ndim", int(isinstance(part, Sequence))) != 1:
            raise ValueError(
                f"In (rows, cols, values), {name} must be a flat sequence with one item per observation."
            )
    if not len(rows) == len(cols) == len(values):
        raise ValueError(
            f"rows, cols and values must have the same length, but have {len(rows):,}, {len(cols):,} and "
            f"{len(values):,} items."
        )
    row_positions, row_labels = _positions_and_labels("row", rows)
    col_positions, col_labels = _positions_and_labels("column", cols)
    numbers = _borrowed_values(values, "the values")
    if numbers.ndim != 1:
        raise ValueError("In (rows, cols, values), each of the values must be a single number.")
    return Cells(row_positions, col_positions, numbers, row_labels, col_labels)


def borrowed(array: np.ndarray) -> np.ndarray:
    """A view of what may be the user's array. It is read-only, by which `Cells.owned` knows to copy it."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def _borrowed_values(data: Any, what: str) -> np.ndarray:
    """As `as_numbers`, but float32 stays so: the fit makes its own sorted copy in float64."""
    is_single = getattr(data, "dtype", None) == np.float32 and not np.ma.isMaskedArray(data)
    return borrowed(np.asarray(data) if is_single else as_numbers(data, what))


def _could_be_labels(part: Any) -> bool:
    return hasattr(part, "dtype") and part.dtype.kind != "f"


def _positions_and_labels(side: str, labels: Any) -> tuple[np.ndarray, Labels]:
    positions, distinct = number(side, labels)
    if len(positions) and positions.min() == UNKNOWN:
        first = int(positions.argmin())
        raise ObservationError(
            f"the observation at position {first} has no {side} label", "Label it, or drop it.", (first,)
        )
    return positions, distinct


def _sides_by_position(shape: tuple[int, ...]) -> tuple[Labels, Labels]:
    if len(shape) != 2:
        raise ValueError(
            f"The data must have two dimensions, rows and columns, but its shape is {shape}. "
            "Pass a matrix, a DataFrame or the tuple (rows, cols, values)."
        )
    if max(shape) > _LONGEST_SIDE:
        raise ValueError(
            f"The shape {shape} has a side longer than {_LONGEST_SIDE:,}. Pass (rows, cols, values), "
            "which leaves out the empty rows and columns."
        )
    return Labels("row", shape[0]), Labels("column", shape[1])
