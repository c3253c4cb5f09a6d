"""Gradient descent from a random start, plain or with random pushes."""

import math
from dataclasses import dataclass

from .._checks import Array, positive
from .._program import Point, Program
from .._program._factors import gaussian, inner
from ._base import Goal, Outcome, Solver
from ._descent import Progress, line_search

_PATIENCE = 100
_PUSH_EVERY = 10  # iterations; a push before every step spoils the step lengths, and took ten times as many
_LINGER = 10  # iterations in a row that must be accurate, which gives a push the time to grow at a saddle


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
        progress = Progress(goal, _PATIENCE)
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
        return self.step or 1 / float(progress.point.positive_diagonal().max())

    def _descend(self, point: Point, length: float) -> tuple[Point, float] | None:
        """A lower point, and the length to try next."""
        if self.step:
            return _fixed_step(point, length)
        found = line_search(point, -length * point.gradient)
        if found is None:
            return None
        step, change = found[0].factor - point.factor, found[0].gradient - point.gradient
        curvature = inner(step, change)
        guess = curvature / inner(change, change) if curvature > 0 else math.inf
        return found[0], guess if 0 < guess < math.inf else length * found[1]


def _fixed_step(point: Point, length: float) -> tuple[Point, float] | None:
    program = point.program
    for _ in range(200):
        trial = program.at_retracted(point.factor - length * point.gradient)
        if trial.value <= point.value + 1e-14 * point.magnitude:
            return trial, length
        length /= 2
    return None


@dataclass(frozen=True, kw_only=True)
class NoisyGradientDescent(GradientDescent):
    """Gradient descent with isotropic Gaussian noise on every tenth step, drawn from the solve's seed.

    Parameters
    ----------
    noise : float
        The size of each push, as a share of a Newton step, at most 0.5. It shrinks with the gradient, down to
        the accuracy that is being sought, so the iterates still converge.
    step : float, optional
        As for `GradientDescent`.
    max_iterations : int
        The largest number of iterations in the whole solve.

    Examples
    --------
    >>> import bmfast as bm
    >>> f = bm.Objective(bm.operators.Identity((2, 2)), [[4.0, 0.0], [0.0, 1.0]])
    >>> saddle, solver = [[0.0], [1.0]], bm.solvers.NoisyGradientDescent()
    >>> bm.solve(bm.PSDProblem(f), rank=1, init=saddle, solver=solver).singular_values.round(3)
    array([4.])
    """

    noise: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if positive(self.noise, "noise") > 0.5:
            raise ValueError(
                f"noise must be at most 0.5, or the noise outweighs the steps; it is {self.noise}."
            )

    def improve(self, program: Program, factor: Array, goal: Goal) -> Outcome:
        progress = Progress(goal, _PATIENCE)
        progress.record(program.at(factor))
        length, streak = self._first_length(progress), 0
        while not (streak >= _LINGER or progress.spent):
            pushing = progress.iteration % _PUSH_EVERY == 0
            found = self._descend(self._pushed(progress), length) if pushing else None
            if found is None or found[0].value > progress.point.value + goal.accuracy**2 * progress.scale:
                found = self._descend(progress.point, length)  # no push, or one that cost too much
            if found is None:
                return progress.outcome(stalled=not progress.accurate)
            point, length = found
            progress.record(point)
            streak = streak + 1 if progress.accurate else 0
        return progress.outcome()

    def _pushed(self, progress: Progress) -> Point:
        point, goal = progress.point, progress.goal
        push = gaussian(goal.rng, point.factor.shape, point.factor)
        size = self.noise * min(max(progress.accuracy, goal.accuracy), 1.0)
        push *= size * math.sqrt(progress.scale / inner(push, push * point.positive_diagonal()))
        moved = point.program.at_retracted(point.factor + push)
        return moved if math.isfinite(moved.value) else point
