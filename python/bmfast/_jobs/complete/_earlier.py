"""Match an earlier fit by label: as the start for new data, or as the target to turn a fit's factors to."""

import numpy as np
from scipy.linalg import orthogonal_procrustes

from ..._checks import Array
from ..._data._cells import Cells
from ..._data._labels import UNKNOWN, Labels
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


def aligned(
    U: Array, V: Array, labels: Labels, earlier: Array, earlier_labels: Labels
) -> tuple[Array, Array]:
    """U Q and V Q, for the Q with orthonormal rows that brings V nearest to the `earlier` V."""
    positions = earlier_labels.match(labels.index)
    shared = positions != UNKNOWN
    if not shared.any():
        raise ValueError(
            "The earlier fit shares no column label with this one, so there is nothing to match."
        )
    width = max(V.shape[1], earlier.shape[1])
    U, V, target = (np.pad(F, ((0, 0), (0, width - F.shape[1]))) for F in (U, V, earlier[positions[shared]]))
    turn = orthogonal_procrustes(V[shared], target)[0] if width else np.eye(0)
    return U @ turn, V @ turn
