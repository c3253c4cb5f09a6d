"""One sweep of exact solves, for the rows and then the columns, in float32 while that suffices."""

from typing import NamedTuple

import numpy as np

from ..._checks import Array
from ..._fitting._rows import DAMPING
from ..._native import kernels, thread_count
from ..._native._pieces import copied
from ..._program._column_means import ColumnMeans
from ..._program._factors import inner

_EPS = float(np.finfo(np.float32).eps)
# Of the lines. Float32 takes 0.6 of the time, so it gains nothing if more need float64 too.
_MOST_REDONE = 0.4
# Of the data's squares. Rounding the residuals gives under _EPS^2 of them.
_LEAST_DECREMENT = (30 * _EPS) ** 2
_LARGEST_MASS = 1e18  # from its inverse up to this, every weight that matters is far inside float32's range


class Sweep(NamedTuple):
    """`rows` is [U 1] and `columns` is [V mean]. The decrement is that of the columns' step."""

    rows: Array
    columns: Array
    value: float
    decrement: float


class Sweeps:
    """The first sweep that float32 cannot resolve is made again in float64, as are all later ones."""

    def __init__(self, sides: ColumnMeans, lam: float) -> None:
        self.sides, self.lam, self.threads = sides, lam, thread_count()
        self.typical = sides.col_mass / len(sides.row_mass), sides.row_mass / len(sides.col_mass)
        masses = np.concatenate([sides.row_mass, sides.col_mass])
        in_range = masses.max() < _LARGEST_MASS and masses[masses > 0].min() > 1 / _LARGEST_MASS
        self.single = (
            (copied(sides.values, np.float32), copied(sides.weights, np.float32)) if in_range else None
        )
        self.least_decrement = _LEAST_DECREMENT * sides.col_squares.sum()
        self.noise = 0.0  # the share of a value by which rounding may set it apart from the one before

    def sweep(self, rows: Array, columns: Array, ceiling: float) -> Sweep:
        """From these factors, which are left unchanged. In exact arithmetic, the value is below `ceiling`."""
        self.noise = _EPS if self.single else 0.0
        if self.single:
            sweep, redone = self._solve(rows, columns)
            resolved = sweep.decrement > self.least_decrement and sweep.value < ceiling * (1 + _EPS)
            if not resolved or redone > _MOST_REDONE:
                self.single = None
            if resolved:
                return sweep
        return self._solve(rows, columns)[0]

    def _solve(self, rows: Array, columns: Array) -> tuple[Sweep, float]:
        """The sweep, and the share of it that was made in float64."""
        solve, lam, threads = kernels.regressions.solve, self.lam, self.threads
        values, weights = self.single or (None, None)
        table = self.sides.values, self.sides.weights, values, weights
        rows, columns, penalty = rows.copy(), columns.copy(), np.zeros(rows.shape[1])
        penalty[:-1] = lam
        _, _, of_rows = solve(*table, False, columns, self.typical[0], penalty[:-1], DAMPING, rows, threads)
        squares, fall, of_columns = solve(
            *table, True, rows, self.typical[1], penalty, DAMPING, columns, threads
        )
        value = max(squares - fall, 0) / 2 + (lam and lam * inner(rows[:, :-1], rows[:, :-1]) / 2)
        return Sweep(rows, columns, value, fall), (of_rows / len(rows) + of_columns / len(columns)) / 2
