"""Gradient descent from a random start."""

import math
from dataclasses import dataclass

from .._checks import Array, positive
from .._program import Point, Program
from .._program._factors import inner
from ._base import Goal, Outcome, Solver
from ._line_search import line_search
from ._progress import Progress

PATIENCE = 100


@dataclass(frozen=True, kw_only=True)
class GradientDescent(Solver):
    """Steps against the gradient, from a random start, which almost surely avoids every strict saddle.

    Parameters
    ----------
    step : float, optional
        A fixed step length, halved only when a step would raise the value or leave the domain. By default
        each length comes from a line search that starts at Barzilai and Borwein's guess.
    max_iterations : int
        The largest number of iterations in the whole solve.

    Examples
    --------
    >>> import bmfast as bm
    >>> f = bm.Objective(bm.operators.Identity((2, 2)), [[4.0, 0.0], [0.0, 1.0]])
    >>> bm.solve(bm.PSDProblem(f), solver=bm.solvers.GradientDescent()).singular_values.round(3)
    array([4., 1.])
    """

    step: float | None = None
    starts_at_random = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.step is not None:
            positive(self.step, "step")

    def improve(self, program: Program, factor: Array, goal: Goal) -> Outcome:
        progress = Progress(goal, PATIENCE)
        progress.record(program.at(factor))
        length = self._first_length(progress)
        while not (progress.accurate or progress.spent):
            found = self._descend(progress.point, length)
            if found is None:
                return progress.outcome(stalled=True)
            point, length = found
            progress.record(point)
        return progress.outcome()

    def _first_length(self, progress: Progress) -> float:
        return self.step or float(progress.inverse.min())

    def _descend(self, point: Point, length: float) -> tuple[Point, float] | None:
        """A lower point, and the length to try next."""
        if self.step:
            return _fixed_step(point, length)
        found = line_search(point, -length * point.gradient)
        if found is None:
            return None
        step, change = found[0].factor - point.factor, found[0].gradient - point.gradient
        bend = inner(step, change)
        guess = bend / inner(change, change) if bend > 0 else math.inf
        return found[0], guess if 0 < guess < math.inf else length * found[1]


def _fixed_step(point: Point, length: float) -> tuple[Point, float] | None:
    program = point.program
    for _ in range(200):
        trial = program.at(program.manifold.retract(point.factor - length * point.gradient))
        if trial.value <= point.value + 1e-14 * point.magnitude:
            return trial, length
        length /= 2
    return None
