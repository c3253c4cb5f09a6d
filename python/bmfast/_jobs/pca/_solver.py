"""Alternating exact row solves with momentum: unlike single steps, they are blind to the weights' range."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..._checks import Array
from ..._program import Program
from ..._program._column_means import ColumnMeans
from ..._program._factors import balancing, inner, triangular_root
from ...solvers import Alternating
from ...solvers._base import Goal, Outcome, Solver, Stall, momentum
from ._sweeps import Mixing, Sweeps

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
