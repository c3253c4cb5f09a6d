"""Fit rows to a fixed V under the squared loss, where the cells that are not listed are zeros of weight 1.

The zeros enter only through D'D. In a basis where that and the penalty are both diagonal, a row's Hessian is
the identity plus a term for each listed cell, so a short row needs only a system of its own length.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import eigh

from .._checks import Array
from .._data._cells import Cells
from .._data._chunks import chunks

# Of the Hessian's diagonal. It holds still the directions that neither the cells nor a penalty fix.
_DAMPING = 1e-12


class RowsAmongZeros:
    """Row i predicts levels + D u, at the cost of sum((scales[i] * scaled + fixed) * u^2) / 2."""

    def __init__(
        self, D: Array, scaled: Array, fixed: Array | float = 0.0, levels: Array | None = None
    ) -> None:
        typical = D.T @ D + np.diag(scaled + fixed)
        typical += np.diag(np.where(typical.diagonal() > 0, _DAMPING * typical.diagonal(), 1))
        self._shares: Array
        self._shares, self._basis = eigh(np.diag(scaled), typical) if D.size else (scaled, typical)
        self._design = D @ self._basis
        self._scaled, self._fixed = scaled, fixed
        self._levels = levels if levels is not None and levels.any() else None
        self._pull = 0.0 if levels is None else -levels @ self._design

    def fit(self, cells: Cells, scales: Array, centres: Array | None = None) -> Array:
        """Each row's u. With `centres`, the penalty is on u - centres[i]."""
        weights = np.ones(len(cells)) if cells.weights is None else cells.weights
        bends, pulls = weights - 1, weights * cells.values
        if self._levels is not None:
            pulls -= bends * self._levels[cells.cols]
        roots = 1 / np.sqrt(1 + _DAMPING + (scales[:, None] - 1) * self._shares)
        found = roots * self._pull
        if centres is not None:
            found += roots * (((scales[:, None] * self._scaled + self._fixed) * centres) @ self._basis)
        for rows, own in _of_equal_length(cells, len(self._basis)):
            A = self._design.take(cells.cols[own], axis=0)
            A *= roots[rows, None]
            found[rows] = _solved(A, bends[own], found[rows] + (pulls[own][:, None] @ A)[:, 0])
        return (roots * found) @ self._basis.T


def _of_equal_length(cells: Cells, width: int) -> Iterator[tuple[Any, Any]]:
    """Groups of rows, each with the places of its cells, one line for each row."""
    if cells.shape[0] == 1:  # a visitor is waiting, and sorting would double the time
        yield np.s_[:], np.s_[None, :]
        return
    starts, _, order = cells.by_rows()
    lengths = np.diff(starts)
    for length in np.unique(lengths[lengths > 0]):
        alike = np.flatnonzero(lengths == length)
        for part in chunks(len(alike), length * width):
            yield alike[part], order[starts[alike[part], None] + np.arange(length)]


def _solved(A: Array, bends: Array, pulls: Array) -> Array:
    """For each row, the x with (I + A' diag(bends) A) x = pulls."""
    _, length, size = A.shape
    At, bends, pulls = A.swapaxes(1, 2), bends[:, :, None], pulls[:, :, None]
    if length >= size:
        return np.linalg.solve(np.eye(size) + At @ (bends * A), pulls)[:, :, 0]
    return (pulls - At @ np.linalg.solve(np.eye(length) + bends * (A @ At), bends * (A @ pulls)))[:, :, 0]
