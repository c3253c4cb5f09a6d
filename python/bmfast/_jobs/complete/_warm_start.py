"""An earlier fit as the starting point for new data, matched by label."""

import numpy as np

from ..._data._cells import Cells
from ..._data._units import Units
from ..._fitting._model import Model
from ..._warnings import warn
from ._features import by_label
from ._predictor import Predictor


def start_from(earlier: Predictor, cells: Cells, units: Units) -> Model | None:
    if earlier.units.loss.name != units.loss.name or (earlier.units.scales is None) != (units.scales is None):
        raise ValueError(
            "init= is a fit with another loss or another standardize setting, so its factors are in other "
            "units. Use the same settings, or leave init= out."
        )
    rows, cols = (earlier.cells.row_labels, cells.row_labels), (earlier.cells.col_labels, cells.col_labels)
    for before, now in (rows, cols):
        if not by_label(np.ones(before.size), before, now).any():
            warn(f"init= shares no {now.side} label with the data, so the fit starts from nothing.")
            return None
    model = earlier.model
    U, V = by_label(model.U, *rows), by_label(model.V, *cols)
    return Model(
        U, V, model.intercept, by_label(model.row_offsets, *rows), by_label(model.col_offsets, *cols)
    )
