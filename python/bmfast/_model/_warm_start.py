"""An earlier fit as the starting point for new data, matched by label."""

import numpy as np

from .._data._cells import Cells
from .._data._labels import UNKNOWN, Labels
from .._data._units import Units
from .._warnings import warn
from ._model import Model
from ._predictor import Predictor


def start_from(earlier: Predictor, cells: Cells, units: Units) -> Model | None:
    if earlier.units.loss.name != units.loss.name or (earlier.units.scales is None) != (units.scales is None):
        raise ValueError(
            "init= is a fit with another loss or another standardize setting, so its factors are in other "
            "units. Use the same settings, or leave init= out."
        )
    rows = _earlier_positions(earlier.cells.row_labels, cells.row_labels)
    cols = _earlier_positions(earlier.cells.col_labels, cells.col_labels)
    for side, positions in (("row", rows), ("column", cols)):
        if (positions == UNKNOWN).all():
            warn(f"init= shares no {side} label with the data, so the fit starts from scratch.")
            return None
    model = earlier.model
    return Model(
        U=_carried(model.U, rows),
        V=_carried(model.V, cols),
        intercept=model.intercept,
        row_offsets=_carried(model.row_offsets, rows),
        col_offsets=_carried(model.col_offsets, cols),
    )


def _earlier_positions(earlier: Labels, now: Labels) -> np.ndarray:
    return np.arange(now.size) if earlier.index.equals(now.index) else earlier.match(now.index)


def _carried(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    carried = values[positions]
    carried[positions == UNKNOWN] = 0.0
    return carried
