"""Alternating row updates with momentum, for the nuclear program on cells of the matrix."""

import math
from dataclasses import dataclass

import numpy as np

from .._checks import Array
from .._problems import NuclearProblem, Problem
from ._base import Goal, Outcome, Solver
from ._sweeps import Sweeps

_TIDY_EVERY = 6  # sweeps between rebalancings
_PATIENCE = 60  # sweeps without a lower value or a smaller step that count as a stall


def alternates(problem: Problem) -> bool:
    """Whether the problem separates into rows, each with a compiled loss."""
    return isinstance(problem, NuclearProblem) and problem.f._cells is not None


@dataclass(frozen=True, kw_only=True)
class Alternating(Solver):
    """Update the rows of U, then those of V, each by one preconditioned step, with momentum between sweeps.

    It takes a `NuclearProblem` with the `Entries` or `Identity` operator and a compiled loss, and is the fastest
    solver for those. It works in float32 while that is accurate enough; certificates never do.

    Parameters
    ----------
    max_iterations : int
        Sweeps, over the whole solve.
    """

    def _improve(self, problem: Problem, factor: Array, goal: Goal) -> Outcome:
        if not (isinstance(problem, NuclearProblem) and alternates(problem)):
            raise ValueError(
                "The alternating solver needs a NuclearProblem on Entries or Identity, with a compiled loss and"
                " no constraints. Leave solver unset, or pass bmfast.solvers.LBFGS()."
            )
        done = 0
        if _single_precision_suffices(problem, goal):
            outcome = _run(Sweeps(problem, factor, np.float32), goal, 0)
            if not outcome.stalled:
                return outcome
            done, factor = outcome.iterations, outcome.factor if np.isfinite(outcome.factor).all() else factor
        return _run(Sweeps(problem, factor, np.float64), goal, done)


def _single_precision_suffices(problem: NuclearProblem, goal: Goal) -> bool:
    assert problem.f._cells
    return problem.lam > 0 and goal.accuracy > 5e-7 and problem.f._cells.fits_float32


def _run(sweeps: Sweeps, goal: Goal, done: int) -> Outcome:
    noise = 8 * float(np.finfo(sweeps.dtype).eps)
    patience = _PATIENCE if sweeps.dtype is np.float64 else _PATIENCE // 4
    streak, last_gain, best_accuracy, best_value, previous = 0, done, math.inf, math.inf, math.inf
    iteration = done
    while True:
        value, decrement, overshot = sweeps.sweep(streak / (streak + 3))
        iteration += 1
        accuracy = goal.measure(decrement, value)
        if not math.isfinite(value + decrement):
            if streak == 0:
                return Outcome(sweeps.factor(), math.inf, iteration, stalled=True)
            sweeps.undo()
            streak = 0
            continue
        streak = 0 if overshot or value > previous * (1 + noise) else streak + 1
        previous = value
        if accuracy < 0.9 * best_accuracy or value < best_value * (1 - noise):
            last_gain, best_accuracy, best_value = iteration, min(accuracy, best_accuracy), value
        stalled = iteration - last_gain > patience
        finished = stalled or goal.ends(accuracy, value, iteration)
        if finished or (iteration - done) % _TIDY_EVERY == 2:
            changed = sweeps.tidy()
            if changed:
                previous = best_accuracy = math.inf
            if finished and (not changed or stalled or goal.ends(math.inf, math.inf, iteration)):
                return Outcome(sweeps.factor(), accuracy, iteration, stalled=stalled, pruned=True)
