"""Gradient descent with regular random pushes, which leaves a saddle even from the saddle itself."""

import math
from dataclasses import dataclass

from .._checks import Array, positive
from .._program import Point, Program
from .._program._factors import gaussian, inner
from ._base import Goal, Outcome
from ._gradient_descent import PATIENCE, GradientDescent
from ._progress import Progress

_PUSH_EVERY = 10  # iterations; a push before every step spoils the step lengths, and took ten times as many
_LINGER = 10  # iterations in a row that must be accurate, which gives a push the time to grow at a saddle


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
        progress = Progress(goal, PATIENCE)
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
        push *= size * math.sqrt(progress.scale / inner(push, push / progress.inverse))
        moved = point.program.at(point.program.manifold.retract(point.factor + push))
        return moved if math.isfinite(moved.value) else point
