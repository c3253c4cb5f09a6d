"""A trust region, with Steihaug and Toint's truncated conjugate gradients.

Lengths are measured by the preconditioner M, so a squared radius has the units of the value.
"""

import math
from dataclasses import dataclass

import numpy as np

from .._checks import Array, whole_number
from .._program import Point, Program
from .._program._factors import gaussian, inner
from ._base import Goal, Outcome, Solver
from ._descent import Progress

_PATIENCE = 25
_PROBE_STEPS = 20  # Hessian products spent looking for negative curvature where the gradient has vanished
_NOISE = 1e-13  # of a value, relative to its size


@dataclass(frozen=True, kw_only=True)
class TrustRegion(Solver):
    """Newton steps within a trust region. It follows negative curvature, and looks for it before it stops.

    Parameters
    ----------
    max_inner : int
        The largest number of Hessian products per step.
    max_iterations : int
        The largest number of steps in the whole solve.

    Examples
    --------
    >>> import bmfast as bm
    >>> f = bm.Objective(bm.operators.Identity((2, 2)), [[4.0, 0.0], [0.0, 1.0]])
    >>> saddle, solver = [[0.0], [1.0]], bm.solvers.TrustRegion()
    >>> bm.solve(bm.PSDProblem(f), rank=1, init=saddle, solver=solver).singular_values.round(3)
    array([4.])
    """

    max_inner: int = 250
    max_iterations: int = 10_000

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number(self.max_inner, "max_inner", 1)

    def improve(self, program: Program, factor: Array, goal: Goal) -> Outcome:
        progress = Progress(goal, _PATIENCE, refresh=1)
        progress.record(program.at(factor))
        radius = math.sqrt(progress.scale) or 1.0
        while not progress.spent:
            if not progress.accurate:
                point, radius = self._step(progress, radius)
            elif (lower := _escape(progress)) is not None:
                point = lower
            else:
                break
            progress.record(point)
        return progress.outcome()

    def _step(self, progress: Progress, radius: float) -> tuple[Point, float]:
        """The next point, which is the same one if the step fails, and the next radius."""
        point, goal = progress.point, progress.goal
        # Superlinear convergence, without solving further than the round asks.
        forcing = max(min(0.1, math.sqrt(progress.accuracy)), 0.3 * goal.accuracy / progress.accuracy)
        model = _truncated_cg(progress, point.gradient, radius, forcing, self.max_inner)
        trial = point.program.at_retracted(point.factor + model.step)
        # The guard makes the ratio 1 once both changes are lost in rounding.
        guard = _NOISE * point.magnitude + np.finfo(float).tiny
        ratio = (point.value - trial.value + guard) / (model.gain + guard)
        if not ratio > 0.25:
            radius = model.length / 4
        elif ratio > 0.75 and model.length == radius:
            radius *= 2
        return trial if ratio > 0.01 else point, radius


@dataclass(frozen=True)
class _Model:
    """A step, its length, the quadratic model's fall along it, and any negative curvature that ended it."""

    step: Array
    length: float
    gain: float
    downhill: Array | None = None


def _truncated_cg(progress: Progress, gradient: Array, radius: float, forcing: float, most: int) -> _Model:
    """Lower <gradient, s> + <s, H s> / 2 over |s| <= radius, until the residual has shrunk by `forcing`."""
    step, residual, direction = np.zeros_like(gradient), gradient.copy(), -progress.precondition(gradient)
    size = first_size = -inner(residual, direction)
    gain, step_step, step_along, along_along = 0.0, 0.0, 0.0, size  # inner products under M
    for _ in range(most):
        image = progress.point.hessian_vector(direction)
        curvature = inner(direction, image)
        share = size / curvature if curvature > 0 else math.inf
        reached = step_step + share * (2 * step_along + share * along_along)
        if not reached < radius * radius:
            if radius == math.inf:
                return _Model(
                    step, radius, gain, direction / math.sqrt(along_along) if curvature < 0 else None
                )
            room = math.sqrt(step_along * step_along + along_along * (radius * radius - step_step))
            share = (room - step_along) / along_along
            return _Model(step + share * direction, radius, gain + share * (size - share * curvature / 2))
        step += share * direction
        residual += share * image
        gain, step_step = gain + share * size / 2, reached
        scaled = progress.precondition(residual)
        size, previous = inner(residual, scaled), size
        if size <= forcing * forcing * first_size or progress.goal.should_stop():
            break
        carry = size / previous
        direction = carry * direction - scaled
        step_along = carry * (step_along + share * along_along)
        along_along = size + carry * carry * along_along
    return _Model(step, math.sqrt(step_step), gain)


def _escape(progress: Progress) -> Point | None:
    """A clearly lower point along negative curvature, sought by conjugate gradients from a random vector."""
    point, goal = progress.point, progress.goal
    start = gaussian(goal.rng, point.factor.shape, point.factor) * np.sqrt(point.positive_diagonal())
    direction = _truncated_cg(progress, start, math.inf, 1e-6, _PROBE_STEPS).downhill
    if direction is None:
        return None
    direction *= -math.copysign(math.sqrt(progress.scale), inner(direction, point.gradient))
    clearly = point.value - max(goal.accuracy**2 * progress.scale, _NOISE * point.magnitude)
    trials = (point.program.at_retracted(point.factor + direction / 4**k) for k in range(6))
    return next((trial for trial in trials if trial.value < clearly), None)
