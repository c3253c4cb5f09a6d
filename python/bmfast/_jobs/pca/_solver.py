"""Sweeps of exact solves, for the rows and then the columns, with momentum and Anderson's acceleration.

Unlike single steps, they are blind to the weights' range.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from ..._checks import Array
from ..._fitting._rows import DAMPING
from ..._native import kernels, thread_count
from ..._native._pieces import copied
from ..._program import Program
from ..._program._column_means import ColumnMeans
from ..._program._factors import balancing, inner, triangular_root
from ...solvers import Alternating
from ...solvers._base import Goal, Outcome, Solver, Stall, momentum

_HIGHEST_RANK = 40  # a sweep costs rank^2 a cell; above this, single steps are sooner done
_ROUNDING = 1e-8  # here the value has all its digits, and without a penalty no bound needs more
_NOISE = 1e-13  # of the value
_PATIENCE = 20  # sweeps without a lower value or a smaller step that count as a stall
_NEAR = 2e-3  # the accuracy from which sweeps are mixed; at 1e-2, saddles drew in fits of uneven weights
# With no penalty, a fit may lower its objective for ever by sending its gaps to infinity. Sound fits of
# planted matrices stay within 2 ranges of the data, and the others pass 1,000.
_RANGES = 100
_FIRST_LOOK = 50  # sweeps; each later look for an explosion comes after as many again as have been made
_STILL_FALLING = 0.5  # a value that falls to this share between looks may be on its way to an exact fit
_EPS = float(np.finfo(np.float32).eps)
# Float32 takes 0.6 of the time, so it gains nothing if over this share of the solves need float64 too.
_MOST_REDONE = 0.4
# Float32 resolves a decrement above this share of the data's squares. Rounding alone gives under _EPS^2.
_LEAST_DECREMENT = (30 * _EPS) ** 2
_LARGEST_MASS = 1e18  # from its inverse up to this, every weight that matters is far inside float32's range
_DEPTH, _FEWEST = 8, 3  # the most and the fewest sweeps that are mixed
_RIDGE = 1e-10  # of each step's squared length, since the steps become nearly dependent
_FIRST_REST = 8  # sweeps without mixing, after the first bad guess


@dataclass(frozen=True, kw_only=True)
class RowSolves(Solver):
    """For the variable `ColumnMeans`. Below, `rows` is [U 1] and `columns` is [V mean]."""

    needs_falling_lam = False

    def improve(self, program: Program, factor: Array, goal: Goal) -> Outcome:
        """An exploded fit is reported as stalled, so that the loop spends no more sweeps on it."""
        if not _may_explode(program):
            return self._sweep(program, factor, goal)
        sweeps = min(goal.iterations, max(_FIRST_LOOK, goal.spent))
        outcome = self._sweep(program, factor, replace(goal, iterations=sweeps))
        if outcome.iterations < sweeps or not explodes(program, outcome.factor):
            return outcome
        if program.at(outcome.factor).objective < _STILL_FALLING * program.at(factor).objective:
            return outcome
        return replace(outcome, accuracy=0.0, stalled=True)

    def _sweep(self, program: Program, factor: Array, goal: Goal) -> Outcome:
        variable, lam, rank = program.variable, program.lam, program.variable.rank(factor)
        assert isinstance(variable, ColumnMeans)
        if rank > _HIGHEST_RANK:
            return Alternating().improve(program, factor, goal)
        rows, columns = (half.copy() for half in variable.halves(factor))
        if not lam:  # a row or a column with too few cells to fix it gets the least fit, not the start's
            rows[variable.row_counts < rank] = columns[variable.col_counts <= rank] = 0
        rows[:, -1] = 1
        before, iteration, streak, stall, previous = columns, 0, 0, Stall(_PATIENCE), math.inf
        sweeps, mixing = Sweeps(variable, lam), Mixing(variable)
        while True:
            guess = mixing.guess() if streak else None
            start = columns + momentum(streak) * (columns - before) if guess is None else guess
            moved, solved, value, decrement = sweeps.sweep(rows, start, math.inf if streak else previous)
            kept = columns
            if lam:
                moved, solved, kept, saving = _balanced(variable, moved, solved, columns)
                value -= lam * saving
            iteration += 1
            if streak and not value <= previous * (1 + sweeps.noise):
                if guess is not None:
                    mixing.reject()
                streak = 0
                continue
            accuracy = goal.measure(decrement, value)
            stall.record(value, accuracy, _NOISE * value)
            if not lam and (accuracy < _NEAR or mixing.count > 0):
                mixing.record(moved, start, solved)
            rows, columns, before, previous, streak = moved, solved, kept, value, streak + 1
            stalled = bool(stall) or (accuracy < _ROUNDING and not lam)
            if stalled or goal.ends(accuracy, value, iteration):
                rows[:, -1] = 0
                # With no penalty, the columns' solve has left every term at its best size.
                return Outcome(
                    np.vstack([rows, columns]), accuracy, iteration, stalled=stalled, pruned=not lam
                )


def _balanced(
    variable: ColumnMeans, rows: Array, columns: Array, earlier: Array
) -> tuple[Array, Array, Array, float]:
    """The same fit with centred scores and balanced factors, `earlier` in that basis, and the trace saved."""
    U, V, share = rows[:, :-1], columns[:, :-1], variable.row_share
    trace, shift = (inner(U, U) + inner(V, V)) / 2, share @ U
    U = U - np.outer(share > 0, shift)
    Tu, Tv, sizes = balancing(triangular_root(U), triangular_root(V))
    change = np.eye(len(Tv) + 1, len(sizes) + 1, len(sizes) - len(Tv))
    change[:-1, :-1], change[:-1, -1] = Tv, shift
    return np.column_stack([U @ Tu, rows[:, -1]]), columns @ change, earlier @ change, trace - sizes.sum()


def explodes(program: Program, factor: Array) -> bool:
    """Whether, with no penalty, some gap's fit is vastly larger than any value's distance from its mean."""
    variable = program.variable
    if not _may_explode(program) or not isinstance(variable, ColumnMeans):
        return False
    U, columns = variable.halves(factor)
    fitted = variable.terms(U) @ columns[:, :-1].T + columns[:, -1]
    largest = np.abs(fitted).max(where=(variable.weights == 0) & (variable.col_mass > 0), initial=0)
    return bool(largest > _RANGES * np.ptp(variable.values))


def _may_explode(program: Program) -> bool:
    variable = program.variable
    return (
        not program.lam
        and isinstance(variable, ColumnMeans)
        and variable.row_counts.sum() < variable.weights.size
    )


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
