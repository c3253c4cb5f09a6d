"""Anderson's acceleration: near a minimum a sweep is almost linear, so a few of them point to its limit."""

import numpy as np
from scipy.linalg.lapack import dposv

from ..._checks import Array
from ..._program._column_means import ColumnMeans

_DEPTH, _FEWEST = 8, 3  # sweeps that are mixed
_RIDGE = 1e-10  # of each step's squared length, since the steps become nearly dependent
_FIRST_REST = 8  # sweeps


class Mixing:
    """Remembers the columns' last steps. After each bad guess, it rests for twice as long as before."""

    def __init__(self, sides: ColumnMeans) -> None:
        self.sides, self.count, self.rest = sides, 0, _FIRST_REST

    def record(self, rows: Array, start: Array, end: Array) -> None:
        """A sweep took the columns from `start` to `end`."""
        self.count += 1
        if self.count < 1:
            return
        if self.count == 1:
            # Steps are measured by the change in the fit, under separable weights, so units do not matter.
            self.metric = rows.T * (self.sides.row_mass / self.sides.row_mass.sum()) @ rows
            self.steps, self.ends = np.empty((2, _DEPTH, end.size))
            self.gram = np.empty((_DEPTH, _DEPTH))
        slot, used, step = (self.count - 1) % _DEPTH, min(self.count, _DEPTH), end - start
        self.steps[slot], self.ends[slot] = step.ravel(), end.ravel()
        measured = step @ self.metric * self.sides.col_mass[:, None]
        self.gram[slot, :used] = self.gram[:used, slot] = self.steps[:used] @ measured.ravel()
        self.gram[slot, slot] *= 1 + _RIDGE

    def guess(self) -> Array | None:
        """The affine combination of the ends whose steps combine to the shortest."""
        used = min(self.count, _DEPTH)
        if used < _FEWEST:
            return None
        _, shares, failed = dposv(self.gram[:used, :used], np.ones(used))
        if failed:
            return None
        return (shares / shares.sum() @ self.ends[:used]).reshape(len(self.sides.col_mass), -1)

    def reject(self) -> None:
        """The last guess raised the value, as it does near a saddle."""
        self.count, self.rest = -self.rest, 2 * self.rest
