"""Alternating exact row solves with momentum: unlike single steps, they are blind to the weights' range."""

from dataclasses import dataclass

import numpy as np

from ..._checks import Array
from ..._model._rows import Design
from ..._program import Program
from ..._program._column_means import ColumnMeans
from ..._program._factors import balancing, triangular_root
from ...solvers import Alternating
from ...solvers._base import Goal, Outcome, Solver, Stall, momentum

_HIGHEST_RANK = 40  # a sweep costs rank^2 a cell; above this, single steps are sooner done
_ROUNDING = 1e-8  # here the value has all its digits, and without a penalty no bound needs more
_NOISE = 1e-13  # of the value
_PATIENCE = 20  # sweeps without a lower value or a smaller step that count as a stall


@dataclass(frozen=True, kw_only=True)
class RowSolves(Solver):
    """For the sides `ColumnMeans`. Below, `columns` is V with the mean as its last column."""

    def improve(self, program: Program, factor: Array, goal: Goal) -> Outcome:
        sides, lam, rank = program.sides, program.lam, program.sides.rank(factor)
        assert isinstance(sides, ColumnMeans)
        if rank > _HIGHEST_RANK:
            return Alternating().improve(program, factor, goal)
        U, columns = sides.halves(factor)
        U = sides.terms(U)
        if not lam:  # a row or a column with too few cells to fix it gets the least fit, not the start's
            U = U * (sides.row_counts >= rank)[:, None]
            columns = columns * (sides.col_counts > rank)[:, None]
        before, iteration, streak, stall, previous = columns, 0, 0, Stall(_PATIENCE), np.inf
        while True:
            moved, solved, decrement = _sweep(sides, lam, U, columns + momentum(streak) * (columns - before))
            moved, solved, kept = _tidied(sides, moved, solved, columns)
            value = program.at(_stacked(moved, solved)).objective
            iteration += 1
            if streak and not value <= previous:
                streak = 0
                continue
            accuracy = goal.measure(decrement, value)
            stall.record(value, accuracy, _NOISE * value)
            U, columns, before, previous, streak = moved, solved, kept, value, streak + 1
            stalled = bool(stall) or (accuracy < _ROUNDING and not lam)
            if stalled or goal.ends(accuracy, value, iteration):
                return Outcome(_stacked(U, columns), accuracy, iteration, stalled=stalled)


def _sweep(sides: ColumnMeans, lam: float, U: Array, columns: Array) -> tuple[Array, Array, float]:
    """The best U for these columns, then the best columns for that U, and the decrement between the two."""
    V, weights, penalty = columns[:, :-1], sides.weights, np.full(U.shape[1], lam)
    pulls = sides.weighted @ V - weights @ (columns[:, -1:] * V)
    U, _ = Design(V, penalty, sides.col_mass / len(U)).least_squares(weights, pulls, U)
    design = np.column_stack([U, np.ones(len(U))])
    pulls, mass = sides.weighted.T @ design, sides.row_mass / len(V)
    solved, decrement = Design(design, np.append(penalty, 0), mass).least_squares(weights.T, pulls, columns)
    return U, solved, decrement


def _tidied(sides: ColumnMeans, U: Array, columns: Array, earlier: Array) -> tuple[Array, Array, Array]:
    """The same fit with centred scores and balanced factors, and `earlier` in the same basis."""
    share = sides.row_share
    shift = share @ U
    U = U - np.outer(share > 0, shift)
    Tu, Tv, _ = balancing(triangular_root(U), triangular_root(columns[:, :-1]))
    change = np.block([[Tv, shift[:, None]], [np.zeros(Tv.shape[1]), 1]])
    return U @ Tu, columns @ change, earlier @ change


def _stacked(U: Array, columns: Array) -> Array:
    return np.vstack([np.column_stack([U, np.zeros(len(U))]), columns])
