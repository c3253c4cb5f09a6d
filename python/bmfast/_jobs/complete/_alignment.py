"""Turn a fit's factors to match an earlier fit's, so that vectors from the two can be compared."""

import numpy as np
from scipy.linalg import orthogonal_procrustes

from ..._checks import Array
from ..._data._labels import UNKNOWN, Labels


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
