"""Sweeps of exact solves, for the rows and then the columns, and Anderson's acceleration of them."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from ..._checks import Array
from ..._fitting._rows import DAMPING
from ..._native import kernels, thread_count
from ..._native._pieces import copied
from ..._program._column_means import ColumnMeans
from ..._program._factors import inner

_EPS = float(np.finfo(np.float32).eps)
# Float32 takes 0.6 of the time, so it gains nothing if over this share of the solves need float64 too.
_MOST_REDONE = 0.4
# Float32 resolves a decrement above this share of the data's squares. Rounding alone gives under _EPS^2.
_LEAST_DECREMENT = (30 * _EPS) ** 2
_LARGEST_MASS = 1e18  # from its inverse up to this, every weight that matters is far inside float32's range
_DEPTH, _FEWEST = 8, 3  # the most and the fewest sweeps that are mixed
_RIDGE = 1e-10  # of each step's squared length, since the steps become nearly dependent
_FIRST_REST = 8  # sweeps without mixing, after the first bad guess


class Sweep(NamedTuple):
    """`rows` is [U 1] and `columns` is [V mean]. The decrement is that of the columns' step."""

    rows: Array
    columns: Array
    value: float
    decrement: float


class Sweeps:
    """Sweeps in float32. The first that it cannot resolve is made again in float64, as are all later ones."""

    def __init__(self, variable: ColumnMeans, lam: float) -> None:
        self.variable, self.lam, self.threads = variable, lam, thread_count()
        self.typical = variable.col_mass / len(variable.row_mass), variable.row_mass / len(variable.col_mass)
        masses = np.concatenate([variable.row_mass, variable.col_mass])
        in_range = masses.max() < _LARGEST_MASS and masses[masses > 0].min() > 1 / _LARGEST_MASS
        self.single = (
            (copied(variable.values, np.float32), copied(variable.weights, np.float32)) if in_range else None
        )
        self.least_decrement = _LEAST_DECREMENT * variable.col_squares.sum()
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
        table = self.variable.values, self.variable.weights, values, weights
        rows, columns, penalty = rows.copy(), columns.copy(), np.zeros(rows.shape[1])
        penalty[:-1] = lam
        _, _, of_rows = solve(*table, False, columns, self.typical[0], penalty[:-1], DAMPING, rows, threads)
        squares, fall, of_columns = solve(
            *table, True, rows, self.typical[1], penalty, DAMPING, columns, threads
        )
        value = max(squares - fall, 0) / 2 + (lam and lam * inner(rows[:, :-1], rows[:, :-1]) / 2)
        return Sweep(rows, columns, value, fall), (of_rows / len(rows) + of_columns / len(columns)) / 2


class Mixing:
    """Anderson's acceleration: near a minimum a sweep is almost linear, so a few of them point to its limit.

    After each bad guess, it rests for twice as long as before.
    """

    def __init__(self, variable: ColumnMeans) -> None:
        self.variable, self.count, self.rest = variable, 0, _FIRST_REST

    def record(self, rows: Array, start: Array, end: Array) -> None:
        """A sweep took the columns from `start` to `end`."""
        self.count += 1
        if self.count < 1:
            return
        if self.count == 1:
            # Steps are measured by the change in the fit, under separable weights, so units do not matter.
            self.metric = rows.T * (self.variable.row_mass / self.variable.row_mass.sum()) @ rows
            self.steps, self.ends = np.empty((2, _DEPTH, end.size))
            self.gram = np.empty((_DEPTH, _DEPTH))
        slot, used, step = (self.count - 1) % _DEPTH, min(self.count, _DEPTH), end - start
        self.steps[slot], self.ends[slot] = step.ravel(), end.ravel()
        measured = step @ self.metric * self.variable.col_mass[:, None]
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
        return (shares / shares.sum() @ self.ends[:used]).reshape(len(self.variable.col_mass), -1)

    def reject(self) -> None:
        """The last guess raised the value, as it does near a saddle."""
        self.count, self.rest = -self.rest, 2 * self.rest
