"""Alternating exact row solves with momentum: unlike single steps, they are blind to the weights' range."""

import math
from dataclasses import dataclass

import numpy as np

from ..._checks import Array
from ..._model._rows import Design
from ..._problems import Problem
from ..._problems._factors import balancing, triangular_root
from ...solvers import Alternating
from ...solvers._base import Goal, Outcome, Solver
from ._program import CentredProblem

_HIGHEST_RANK = 40  # a sweep costs rank^2 a cell; above this, single steps are sooner done
_ROUNDING = 1e-8  # here the value has all its digits, and without a penalty no bound needs more
_PATIENCE = 20  # sweeps without a lower value or a smaller step that count as a stall


@dataclass(frozen=True, kw_only=True)
class RowSolves(Solver):
    """For a `CentredProblem`. Below, `columns` is V with the mean as its last column."""

    def _improve(self, problem: Problem, factor: Array, goal: Goal) -> Outcome:
        assert isinstance(problem, CentredProblem)
        if problem._rank(factor) > _HIGHEST_RANK:
            return Alternating()._improve(problem, factor, goal)
        U, columns = problem._halves(factor)
        U = U[:, :-1]
        if (
            not problem.lam
        ):  # a row or a column with too few cells to fix it gets the least fit, not the start's
            U = U * (problem.program.row_counts >= U.shape[1])[:, None]
            columns = columns * (problem.program.col_counts > U.shape[1])[:, None]
        before = columns
        iteration, streak, last_gain, best_accuracy, previous = 0, 0, 0, math.inf, math.inf
        while True:
            ahead = columns + streak / (streak + 3) * (columns - before)
            moved, solved, decrement = _sweep(problem, U, ahead)
            moved, solved, kept = _tidied(problem, moved, solved, columns)
            value = problem._at(_stacked(moved, solved)).objective
            iteration += 1
            if streak and not value <= previous:
                streak = 0
                continue
            accuracy = goal.measure(decrement, value)
            if accuracy < 0.9 * best_accuracy or value < previous * (1 - 1e-13):
                last_gain, best_accuracy = iteration, min(accuracy, best_accuracy)
            U, columns, before, previous, streak = moved, solved, kept, value, streak + 1
            stalled = iteration - last_gain > _PATIENCE or (accuracy < _ROUNDING and not problem.lam)
            if stalled or goal.ends(accuracy, value, iteration):
                return Outcome(_stacked(U, columns), accuracy, iteration, stalled=stalled)


def _sweep(problem: CentredProblem, U: Array, columns: Array) -> tuple[Array, Array, float]:
    """The best U for these columns, then the best columns for that U, and the decrement between the two."""
    program, V = problem.program, columns[:, :-1]
    weights, penalty = program.weights, np.full(U.shape[1], problem.lam)
    pulls = program.weighted @ V - weights @ (columns[:, -1:] * V)
    U, _ = Design(V, penalty, program.col_mass / len(U)).least_squares(weights, pulls, U)
    design = np.column_stack([U, np.ones(len(U))])
    pulls, mass = program.weighted.T @ design, program.row_mass / len(V)
    solved, decrement = Design(design, np.append(penalty, 0), mass).least_squares(weights.T, pulls, columns)
    return U, solved, decrement


def _tidied(problem: CentredProblem, U: Array, columns: Array, earlier: Array) -> tuple[Array, Array, Array]:
    """The same fit with centred scores and balanced factors, and `earlier` in the same basis."""
    share = problem.program.row_share
    shift = share @ U
    U = U - np.outer(share > 0, shift)
    Tu, Tv, _ = balancing(triangular_root(U), triangular_root(columns[:, :-1]))
    change = np.block([[Tv, shift[:, None]], [np.zeros(Tv.shape[1]), 1]])
    return U @ Tu, columns @ change, earlier @ change


def _stacked(U: Array, columns: Array) -> Array:
    return np.vstack([np.column_stack([U, np.zeros(len(U))]), columns])
